// Drains a backlog into a PostgreSQL that is a 150 ms round trip away, against a local one.
import { TestProxy } from "../test/support/proxy.ts";
import { makeBacklog } from "./harness/draining.ts";
import { readFlags } from "./harness/flags.ts";
import { atLeast, compare, heading, shown } from "./harness/report.ts";
import { newDatabase, startPostgres } from "./harness/store.ts";

const ROUND_TRIP_MS = 150;

const { readings, seconds, rounds } = readFlags({ readings: 1_000_000, seconds: 10 });

async function drainThrough(port: number) {
  await using database = await newDatabase(postgres);
  return await backlog.drain(database, { url: database.urlThrough(port), seconds });
}

heading(`A backlog of ${shown(readings)} readings, for at most ${seconds} s after a warm-up`);
await using postgres = await startPostgres();
await using link = await TestProxy.start(postgres.port, { roundTripMs: ROUND_TRIP_MS });
await using backlog = await makeBacklog(readings);
const { local, far } = await compare("rows/s", rounds, {
  local: () => drainThrough(postgres.port),
  far: () => drainThrough(link.port),
});
atLeast(`a ${ROUND_TRIP_MS} ms round trip against local`, far / local, 0.3);
