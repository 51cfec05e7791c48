// Sends the standard reading through cygnet into PostgreSQL and, in the same run, through Mosquitto and Node-RED.
// The time runs from the first publish until every row can be counted. It exits with 1 if cygnet is the slower.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { root } from "../test/support/programs.ts";
import { barChart } from "./harness/chart.ts";
import { BATCH_TIMEOUT_MS, startCygnet } from "./harness/cygnet.ts";
import { readFlags } from "./harness/flags.ts";
import { publish } from "./harness/load.ts";
import { atLeast, compare, crashLosses, heading, machine, shown } from "./harness/report.ts";
import { type Database, newDatabase, startPostgres } from "./harness/store.ts";
import { type Contender, meter } from "./harness/usage.ts";
import { startMosquitto } from "./peers/brokers.ts";
import { installNodeRed, NODE_RED_TABLE, NODE_RED_VERSION, startNodeRed } from "./peers/node-red.ts";

const WARM_UP_SHARE = 0.1;
/** A row a message is so slow that it gets only this share of the readings. */
const ROW_A_MESSAGE_SHARE = 0.05;
const STALL_MS = 60_000;

const { readings, rounds, chart } = readFlags({ readings: 1_000_000, chart: false });
const sink = { batch: { timeout: BATCH_TIMEOUT_MS } };

/** Gives the time at which all rows were there. Counting costs CPU, so it waits until the tables stop growing. */
async function awaitRows(database: Database, wanted: number) {
  let sizes = "";
  let grewAtMs = performance.now();
  let counted = 0;
  while (performance.now() - grewAtMs < STALL_MS) {
    const tables = JSON.stringify(await database.tables());
    const nowMs = performance.now();
    if (tables !== sizes) {
      sizes = tables;
      grewAtMs = nowMs;
    } else if (nowMs - grewAtMs > BATCH_TIMEOUT_MS) {
      counted = await database.countRows();
      if (counted === wanted) return nowMs;
      if (counted > wanted) break;
    }
    await sleep(25);
  }
  throw new Error(`counted ${counted} rows for ${wanted} readings`);
}

async function rowsPerSecond(database: Database, port: number, contender: Contender, count = readings) {
  const warmUp = await publish(port, Math.ceil(count * WARM_UP_SHARE));
  await awaitRows(database, warmUp.sent);
  const finish = meter(contender);
  const { startedAtMs } = await publish(port, count);
  const endedAtMs = await awaitRows(database, warmUp.sent + count);
  return finish(count, (endedAtMs - startedAtMs) / 1000);
}

async function throughNodeRed(count: number, batchTimeoutMs?: number) {
  await using database = await newDatabase(postgres);
  await database.query(NODE_RED_TABLE);
  await using broker = await startMosquitto();
  await using nodeRed = await startNodeRed(broker.port, database.url, batchTimeoutMs);
  return await rowsPerSecond(database, broker.port, { pids: [...broker.pids, ...nodeRed.pids] }, count);
}

const BATCHING = "Mosquitto and Node-RED, batching";
const ROW_A_MESSAGE = "Mosquitto and Node-RED, a row a message";

heading(`${shown(readings)} readings from MQTT into PostgreSQL, against Node-RED ${NODE_RED_VERSION}`);
installNodeRed();
await using postgres = await startPostgres();
const rates = await compare("rows/s", rounds, {
  async cygnet() {
    await using database = await newDatabase(postgres);
    await using cygnet = await startCygnet(database.url, { sink });
    return await rowsPerSecond(database, cygnet.port, cygnet);
  },
  async "Mosquitto and cygnet"() {
    await using database = await newDatabase(postgres);
    await using broker = await startMosquitto();
    await using cygnet = await startCygnet(database.url, { sink, source: { type: "mqtt-client", url: broker.url } });
    return await rowsPerSecond(database, broker.port, { ...cygnet, pids: [...broker.pids, cygnet.pid] });
  },
  [BATCHING]: () => throughNodeRed(readings, BATCH_TIMEOUT_MS),
  [ROW_A_MESSAGE]: () => throughNodeRed(Math.ceil(readings * ROW_A_MESSAGE_SHARE)),
});
atLeast("cygnet against batching", rates.cygnet / rates[BATCHING], 2);
atLeast("cygnet against a row a message", rates.cygnet / rates[ROW_A_MESSAGE], 15);
console.log(`Every row was counted. A row a message got ${ROW_A_MESSAGE_SHARE * 100}% of the readings.`);
crashLosses("Mosquitto", "Node-RED");
if (rates.cygnet < rates[BATCHING]) process.exitCode = 1;

if (chart) {
  const bars = Object.entries(rates).map(([name, rate]) => [
    `${name} (acknowledges ${name === "cygnet" ? "after fsync" : "from memory"})`,
    rate,
  ]);
  const path = join(root, "docs/internals/throughput.svg");
  writeFileSync(path, barChart("MQTT into PostgreSQL, rows a second", bars, `Median of ${rounds} on ${machine}`));
  console.log(`The chart is in ${path}`);
}
