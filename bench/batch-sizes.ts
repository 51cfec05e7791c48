// The rate at which a backlog drains for each fixed batch size, and the default against the best of them.
import { makeBacklog } from "./harness/draining.ts";
import { readFlags } from "./harness/flags.ts";
import { atLeast, compare, heading, shown } from "./harness/report.ts";
import { newDatabase, startPostgres } from "./harness/store.ts";

const SIZES = [1, 10, 100, 1000, 3000, 10_000];

const { readings, seconds, rounds } = readFlags({ readings: 800_000, seconds: 2.5 });

async function drainWith(size?: number) {
  await using database = await newDatabase(postgres);
  return await backlog.drain(database, { sink: { batch: { size } }, seconds });
}

heading(`A backlog of ${shown(readings)} readings into PostgreSQL, for at most ${seconds} s after a warm-up`);
await using postgres = await startPostgres();
await using backlog = await makeBacklog(readings);
const { default: adaptive, ...fixed } = await compare("rows/s", rounds, {
  ...Object.fromEntries(SIZES.map((size) => [`size ${shown(size)}`, () => drainWith(size)])),
  default: () => drainWith(),
});
const [[bestName, bestRate]] = Object.entries(fixed).toSorted(([, a], [, b]) => b - a);
atLeast(`the default against the best, ${bestName}`, adaptive / bestRate, 0.9);
