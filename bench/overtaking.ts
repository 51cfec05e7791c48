// How soon an urgent event and a new reading reach PostgreSQL behind a backlog, on a link of 64 kbit/s with a round
// trip of 600 ms: straight from the site, and through a hub. The backlog then drains on a fast link, and is counted.
import { setTimeout as sleep } from "node:timers/promises";
import { freePort, until } from "../test/support/basics.ts";
import { TestGateway } from "../test/support/gateway.ts";
import { TestProxy } from "../test/support/proxy.ts";
import { startCygnet } from "./harness/cygnet.ts";
import { logIn, publishPacket } from "./harness/device.ts";
import { readFlags } from "./harness/flags.ts";
import { publishMany } from "./harness/load.ts";
import { atMost, heading, median, shown } from "./harness/report.ts";
import { type Database, expectCount, newDatabase, startPostgres } from "./harness/store.ts";
import { secondsSince } from "./harness/usage.ts";

const { readings, rounds } = readFlags({ readings: 1_000_000, rounds: 8 });
const THIN = { roundTripMs: 600, bitsPerSecond: 64_000 };
const rules = [{ when: { entityType: "alarm" }, urgent: true }];
const PATIENCE_MS = 600_000;

interface Way {
  name: string;
  port: number;
  sinkThrough(port: number): object;
  /** In seconds. */
  goals: { alarm: number; fresh: number };
}

async function measure(database: Database, { name, port: storePort, sinkThrough, goals }: Way) {
  await using link = await TestProxy.start(storePort, THIN);
  const sinkOn = (port: number) => ({ ...sinkThrough(port), order: "live-first" });
  await using site = await startCygnet(undefined, { sink: sinkOn(link.port), rules, copyOf: filler.dataFolder });
  const device = await logIn(site.port, "device");
  device.resume();
  await site.tellSink("resume");

  let sent = 0;
  async function secondsToStore(table: string) {
    const [seq, startedAtMs] = [sent++, performance.now()];
    device.write(publishPacket({ topic: `site/${table}/one`, body: { seq } }, seq));
    const isStored = async () => (await database.query(`SELECT 1 FROM ${table} WHERE seq = ${seq}`)).length > 0;
    await until(`the ${table} reading`, isStored, PATIENCE_MS);
    return secondsSince(startedAtMs);
  }
  const seconds = { alarm: [], fresh: [] };
  for (let round = 0; round < rounds; round++) {
    await sleep(1000 + 370 * round);
    await Promise.all(Object.entries(seconds).map(async ([table, all]) => all.push(await secondsToStore(table))));
  }
  device.destroy();
  const { delivered, queued } = await site.sinkStatus();
  console.log(`${name}: ${shown(delivered)} events were delivered meanwhile, and ${shown(queued)} still waited`);
  for (const [table, what] of Object.entries({ alarm: "an urgent event", fresh: "a new reading" })) {
    const figures = `median ${shown(median(seconds[table]))}, first ${shown(seconds[table][0])}`;
    atMost(`${name}: seconds for ${what} (${figures}), at worst`, Math.max(...seconds[table]), goals[table]);
  }

  await site.gateway.stop("SIGKILL");
  await using rest = await startCygnet(undefined, { sink: sinkOn(storePort), copyOf: site.dataFolder });
  await rest.drained();
  const isWhole = async () => (await database.countRows()) >= readings + sent;
  await until("the backlog to be stored", isWhole, PATIENCE_MS);
  expectCount("rows", await database.countRows(), readings + sent);
}

heading(`${shown(readings)} readings wait behind a link of 64 kbit/s with a round trip of 600 ms`);
await using postgres = await startPostgres();
await using filler = await startCygnet(undefined);
await filler.tellSink("pause");
await publishMany(filler.port, readings);
await filler.gateway.stop();

{
  await using database = await newDatabase(postgres);
  const sinkThrough = (port: number) => ({ url: database.urlThrough(port) });
  await measure(database, { name: "postgres", port: postgres.port, sinkThrough, goals: { alarm: 15, fresh: 30 } });
}
{
  await using database = await newDatabase(postgres);
  const port = await freePort();
  await using _hub = await TestGateway.start({
    sources: { sites: { type: "edges", port } },
    sinks: { history: { type: "postgres", url: database.url } },
  });
  const sinkThrough = (through: number) => ({ type: "hub", url: `ws://127.0.0.1:${through}` });
  await measure(database, { name: "hub", port, sinkThrough, goals: { alarm: 5, fresh: 15 } });
}
console.log("Each backlog arrived whole, after a kill.");
