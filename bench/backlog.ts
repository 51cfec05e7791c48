// What a large backlog costs: start-up time and memory against an empty channel, bytes on disk, and whether new
// readings are acknowledged while it drains. It exits with 1 if a target is missed.
import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";
import mqtt from "mqtt";
import { freePort, isListening, until } from "../test/support/basics.ts";
import { launch, TestGateway } from "../test/support/gateway.ts";
import { TestPostgres } from "../test/support/postgres.ts";
import { publishMany } from "./harness/load.ts";
import { median } from "./harness/report.ts";
import { peakBytes } from "./harness/usage.ts";
import { standardInput, standardReadings } from "./standard-reading.ts";

const flag = (fallback: string) => ({ type: "string", default: fallback }) as const;
const { values } = parseArgs({ options: { readings: flag("10000000"), trickle: flag("100000") } });
const [readings, trickle] = [values.readings, values.trickle].map(Number);

const STARTS = 7;
const LIVE_READINGS = 2_000_000;
/** Long enough for merging, and for an idle gateway to give free pages back. */
const SETTLE_MS = 10_000;

await using postgres = await TestPostgres.start({ autovacuum: "off" });
const port = await freePort();
const config = {
  sources: { devices: { type: "mqtt-listener", port, inputs: [standardInput] } },
  sinks: { history: { type: "postgres", url: postgres.url } },
};

const peakMegabytes = ({ process }: TestGateway) => peakBytes(process.child.pid) / 1e6;

/** Sends one reading at a time for as long as `goesOn` says, and gives how long each acknowledgement took. */
async function sendSingly(goesOn: (sent: number) => boolean | Promise<boolean>) {
  const client = await mqtt.connectAsync(`mqtt://127.0.0.1:${port}`, { reconnectPeriod: 0 });
  const readingAt = standardReadings();
  const tookMs: number[] = [];
  while (await goesOn(tookMs.length)) {
    const { topic, body } = readingAt(tookMs.length);
    const startedMs = performance.now();
    await client.publishAsync(topic, JSON.stringify(body), { qos: 1 });
    tookMs.push(performance.now() - startedMs);
  }
  await client.endAsync();
  return tookMs;
}

/** With the store offline: the time until the ports are open, and the peak memory over the first retries. */
async function measureStart(gateway: TestGateway) {
  const startedMs = performance.now();
  gateway.process = launch(["run", "--config", gateway.configPath]);
  while (!(await isListening(gateway.adminPort)) && performance.now() - startedMs < 60_000) await sleep(2);
  const ms = performance.now() - startedMs;
  await sendSingly((sent) => sent < 1);
  await sleep(3000);
  const megabytes = peakMegabytes(gateway);
  await gateway.stop();
  return { ms, megabytes };
}

async function bytesAnEvent(gateway: TestGateway) {
  await sleep(SETTLE_MS);
  const { channel, sinks } = await gateway.status();
  await gateway.stop();
  return channel.bytes / sinks.history.queued;
}

await postgres.stop();
await using trickled = await TestGateway.start(config);
await sendSingly((sent) => sent < trickle);
const trickleBytes = await bytesAnEvent(trickled);

await using full = await TestGateway.start(config);
await publishMany(port, readings);
const backlogBytes = await bytesAnEvent(full);

await using empty = await TestGateway.start(config);
await empty.stop();
const starts = { empty: [], full: [] };
for (let round = 0; round < STARTS; round++) {
  starts.empty.push(await measureStart(empty));
  starts.full.push(await measureStart(full));
}
const [startMs, startMegabytes] = ["ms", "megabytes"].map((key) =>
  [starts.full, starts.empty].map((runs) => median(runs.map((run) => run[key]))),
);

await postgres.start();
await empty.start();
await publishMany(port, Math.min(readings, LIVE_READINGS));
const { delivered: earlier } = await empty.drained("history", 600_000);
const busyMegabytes = peakMegabytes(empty);
await empty.stop();

await full.start();
const drainStartedMs = performance.now();
const acknowledgedMs = await sendSingly(async () => {
  await sleep(50);
  return (await full.status()).sinks.history.queued > 1000 && performance.now() - drainStartedMs < 3_600_000;
});
const drainSeconds = (performance.now() - drainStartedMs) / 1000;
await full.drained("history");
const tables = Array.from({ length: 10 }, (_, kind) => `(SELECT count(*) FROM kind${kind})`);
const [{ rows }] = await until("the count", () => postgres.query(`SELECT ${tables.join(" + ")} AS rows`));
const wanted = earlier + readings + STARTS + acknowledgedMs.length;
if (Number(rows) !== wanted) throw new Error(`counted ${rows} rows for ${wanted} readings`);

function report(name: string, value: number, most: number, detail = "") {
  console.log(`${name.padEnd(58)}${value.toFixed(2).padStart(7)}  (at most ${most})  ${detail}`);
  if (!(value <= most)) process.exitCode = 1;
}
const ratio = (name: string, [own, other]: number[], unit: string) =>
  report(name, own / other, 1.5, `${own.toFixed(0)} against ${other.toFixed(0)} ${unit}`);

console.log(`A backlog of ${readings} standard readings, against an empty channel`);
ratio("start-up time", startMs, "ms");
ratio("peak memory with the store offline", startMegabytes, "MB");
ratio("peak memory draining, against delivering live traffic", [peakMegabytes(full), busyMegabytes], "MB");
report("bytes an event", backlogBytes, 30);
report(`bytes an event, for ${trickle} that came one a commit`, trickleBytes, 30);
console.log(
  `It drained at ${Math.round(readings / drainSeconds)} rows/s, and every row was counted. Meanwhile ` +
    `${acknowledgedMs.length} new readings were acknowledged, in ${median(acknowledgedMs).toFixed(1)} ms at the median ` +
    `and ${Math.max(...acknowledgedMs).toFixed(0)} ms at the worst.`,
);
