// Sends the standard reading through cygnet into PostgreSQL and, in the same run, through Mosquitto and Node-RED.
// The time runs from the first publish until every row can be counted. It exits with 1 if cygnet is the slower.

import { BATCH_TIMEOUT_MS, startCygnet } from "./harness/cygnet.ts";
import { readFlags } from "./harness/flags.ts";
import { publish } from "./harness/load.ts";
import { atLeast, compare, crashLosses, heading, shown } from "./harness/report.ts";
import { rowsPerSecond } from "./harness/rows.ts";
import { type Database, newDatabase, startPostgres } from "./harness/store.ts";
import type { Contender } from "./harness/usage.ts";
import { startMosquitto } from "./peers/brokers.ts";
import { installNodeRed, NODE_RED_TABLE, NODE_RED_VERSION, startNodeRed } from "./peers/node-red.ts";

/** A row a message is so slow that it gets only this share of the readings. */
const ROW_A_MESSAGE_SHARE = 0.05;

const { readings, rounds } = readFlags({ readings: 1_000_000 });
const sink = { indexes: false, batch: { timeout: BATCH_TIMEOUT_MS } };

const rateOf = (database: Database, port: number, contender: Contender, count = readings) =>
  rowsPerSecond(database, contender, (share) => publish(port, Math.ceil(count * share)));

async function throughNodeRed(count: number, batchTimeoutMs?: number) {
  await using database = await newDatabase(postgres);
  await database.query(NODE_RED_TABLE);
  await using broker = await startMosquitto();
  await using nodeRed = await startNodeRed(broker.port, database.url, batchTimeoutMs);
  return await rateOf(database, broker.port, { pids: [...broker.pids, ...nodeRed.pids] }, count);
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
    return await rateOf(database, cygnet.port, cygnet);
  },
  async "Mosquitto and cygnet"() {
    await using database = await newDatabase(postgres);
    await using broker = await startMosquitto();
    await using cygnet = await startCygnet(database.url, { sink, source: { type: "mqtt-client", url: broker.url } });
    return await rateOf(database, broker.port, { ...cygnet, pids: [...broker.pids, cygnet.pid] });
  },
  [BATCHING]: () => throughNodeRed(readings, BATCH_TIMEOUT_MS),
  [ROW_A_MESSAGE]: () => throughNodeRed(Math.ceil(readings * ROW_A_MESSAGE_SHARE)),
});
atLeast("cygnet against batching", rates.cygnet / rates[BATCHING], 2);
atLeast("cygnet against a row a message", rates.cygnet / rates[ROW_A_MESSAGE], 15);
console.log(`Every row was counted. A row a message got ${ROW_A_MESSAGE_SHARE * 100}% of the readings.`);
crashLosses("Mosquitto", "Node-RED");
if (rates.cygnet < rates[BATCHING]) process.exitCode = 1;
