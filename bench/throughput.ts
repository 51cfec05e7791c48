// Sends the standard reading through cygnet into PostgreSQL and, in the same run, through Mosquitto and Node-RED.
// The time runs from the first publish until every row can be counted. It exits with 1 if cygnet is the slower.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { availableParallelism, cpus } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";
import { freePort, until } from "../test/support/basics.ts";
import { TestGateway } from "../test/support/gateway.ts";
import { TestMosquitto, withoutMosquitto } from "../test/support/mosquitto.ts";
import { TestPostgres, withoutPostgres } from "../test/support/postgres.ts";
import { standardInput } from "./standard-reading.ts";
import { installNodeRed, NODE_RED_TABLE, NODE_RED_VERSION, startNodeRed } from "./throughput/node-red.ts";

const WARM_UP_READINGS = 50_000;
const BATCH_TIMEOUT_MS = 250;
const STALL_MS = 60_000;

const { values } = parseArgs({
  options: { readings: { type: "string", default: "1000000" }, rounds: { type: "string", default: "3" } },
});
const [readings, rounds] = [values.readings, values.rounds].map(Number);
if (![readings, rounds].every((value) => Number.isInteger(value) && value > 0)) {
  console.error("--readings and --rounds take a whole number above 0");
  process.exit(2);
}

const startBroker = () => TestMosquitto.start({ lines: ["max_inflight_messages 1000", "log_dest none"] });

async function startCygnet(source: object, url: string) {
  const sink = { type: "postgres", url, batch: { timeout: BATCH_TIMEOUT_MS } };
  const sources = { devices: { ...source, inputs: [standardInput] } };
  const gateway = await TestGateway.start({ sources, sinks: { history: sink } });
  await until("cygnet to be ready", async () => (await gateway.admin("/readyz")).ok);
  return gateway;
}

const CYGNET = "cygnet";
const PEER = `Mosquitto and Node-RED ${NODE_RED_VERSION}`;

/** Each starts its programs, and has `measure` send to its MQTT port. */
const pipelines = {
  async [CYGNET](url, _database, measure) {
    const port = await freePort();
    await using _gateway = await startCygnet({ type: "mqtt-listener", port }, url);
    return await measure(port);
  },
  async [PEER](url, database, measure) {
    await database.query(NODE_RED_TABLE);
    await using broker = await startBroker();
    await using _nodeRed = await startNodeRed(broker.port, url, BATCH_TIMEOUT_MS);
    return await measure(broker.port);
  },
  async "Mosquitto and cygnet"(url, _database, measure) {
    await using broker = await startBroker();
    await using _gateway = await startCygnet({ type: "mqtt-client", url: broker.url }, url);
    return await measure(broker.port);
  },
};

/** Gives the time at which it began, once all is acknowledged. */
async function sendLoad(port: number, count: number) {
  const script = fileURLToPath(new URL("throughput/load.ts", import.meta.url));
  const child = spawn(process.execPath, [script, `${port}`, `${count}`], { stdio: ["ignore", "pipe", "inherit"] });
  let startedAtMs = 0;
  child.stdout.once("data", () => (startedAtMs = performance.now()));
  const [code] = await once(child, "close");
  if (code !== 0) throw new Error("the load generator failed");
  return startedAtMs;
}

/** Gives the time at which all rows were there. Counting costs CPU, so it waits until the tables stop growing. */
async function awaitRows(database, wanted: number) {
  const listTables = `SELECT oid::regclass::text AS name, pg_relation_size(oid) AS bytes FROM pg_class
    WHERE relkind = 'r' AND relnamespace = 'public'::regnamespace AND relname NOT LIKE 'cygnet%' ORDER BY 1`;
  let sizes = "";
  let grewAtMs = 0;
  let counted = 0;
  while (performance.now() - grewAtMs < STALL_MS || grewAtMs === 0) {
    const { rows: tables } = await database.query(listTables);
    const nowMs = performance.now();
    if (JSON.stringify(tables) !== sizes) {
      sizes = JSON.stringify(tables);
      grewAtMs = nowMs;
    } else if (nowMs - grewAtMs > BATCH_TIMEOUT_MS && tables.length > 0) {
      const sum = tables.map(({ name }) => `(SELECT count(*) FROM ${name})`).join(" + ");
      counted = Number((await database.query(`SELECT ${sum} AS counted`)).rows[0].counted);
      if (counted === wanted) return nowMs;
      if (counted > wanted) break;
    }
    await sleep(25);
  }
  throw new Error(`counted ${counted} rows for ${wanted} readings`);
}

async function rowsPerSecond(postgres: TestPostgres, pipeline) {
  await postgres.query("CREATE DATABASE bench");
  const database = await postgres.connect("bench");
  try {
    return await pipeline(postgres.urlOf("bench"), database, async (port: number) => {
      await sendLoad(port, WARM_UP_READINGS);
      await awaitRows(database, WARM_UP_READINGS);
      const startedAtMs = await sendLoad(port, readings);
      const endedAtMs = await awaitRows(database, WARM_UP_READINGS + readings);
      return readings / ((endedAtMs - startedAtMs) / 1000);
    });
  } finally {
    await database.end();
    await postgres.query("DROP DATABASE bench WITH (FORCE)");
  }
}

const median = (rates: number[]) => rates.toSorted((a, b) => a - b)[Math.floor(rates.length / 2)];
const whole = (value: number) => Math.round(value).toLocaleString("en");

if (withoutPostgres || withoutMosquitto) throw new Error(`the benchmark ${withoutPostgres || withoutMosquitto}`);
installNodeRed();
await using postgres = await TestPostgres.start({ autovacuum: "off" });
const rates = Object.fromEntries(Object.keys(pipelines).map((name) => [name, []]));
for (let round = 1; round <= rounds; round++) {
  for (const [name, pipeline] of Object.entries(pipelines)) {
    rates[name].push(await rowsPerSecond(postgres, pipeline));
    console.error(`round ${round}, ${name}: ${whole(rates[name].at(-1))} rows/s`);
  }
}

console.log(`${whole(readings)} readings into PostgreSQL, every row counted; the median of ${rounds}`);
console.log(
  `${availableParallelism()} cores of ${cpus()[0]?.model}. cygnet syncs before it acknowledges; Mosquitto stores nothing.`,
);
for (const [name, each] of Object.entries(rates)) {
  const ratio = median(each) / median(rates[PEER]);
  console.log(`${name.padEnd(32)}${whole(median(each)).padStart(9)} rows/s   ratio ${ratio.toFixed(2)}`);
}
if (median(rates[CYGNET]) < median(rates[PEER])) process.exitCode = 1;
