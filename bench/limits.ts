// Peak memory, and how long other senders wait, while large messages of each format are stored and delivered.
import { setTimeout as sleep } from "node:timers/promises";
import { gzipSync } from "node:zlib";
import mqtt from "mqtt";
import { freePort } from "../test/support/basics.ts";
import { TestGateway } from "../test/support/gateway.ts";
import { BODIES, type Body, compressedSparkplug, sparkplugHistory, workbook } from "./harness/bodies.ts";
import { readFlags } from "./harness/flags.ts";
import { HUGE_EVENTS } from "./harness/huge-events.ts";
import { atMost, heading, shown } from "./harness/report.ts";
import { expectCount } from "./harness/store.ts";
import { cpuSeconds, peakBytes } from "./harness/usage.ts";

const MIB = 2 ** 20;
const USUAL_BYTES = 80_000;
const FILE = { files: { type: "file", path: "archive", batch: { timeout: "100ms" } } };
const BOTH = { ...FILE, local: { type: "libsql", url: "file:local.db" } };

const { scale } = readFlags({});
/** Such as ONLY=csv, for the lines whose name matches. */
const only = new RegExp(process.env.ONLY ?? "");
/** Such as SINKS='{"db":{"type":"libsql","url":"file:local.db"}}', in place of the file sink. */
const usualSinks: object = process.env.SINKS ? JSON.parse(process.env.SINKS) : FILE;
const worst = { megabytes: 0, waitMs: 0 };

const gzipped = ({ bytes, events }: Body): Body => ({ bytes: gzipSync(bytes), events });

/** Sends small readings, one after another. The function that it gives ends that, and tells the longest wait. */
function probe(post: (path: string, body: string) => Promise<void>) {
  let isOver = false;
  const running = (async () => {
    const seen = { longestMs: 0, events: 0 };
    for (; !isOver; seen.events++) {
      const startMs = performance.now();
      await post("small", '{"n":1}');
      seen.longestMs = Math.max(seen.longestMs, performance.now() - startMs);
      await sleep(5);
    }
    return seen;
  })();
  running.catch(() => {});
  return () => {
    isOver = true;
    return running;
  };
}

/** Sparkplug B comes only by MQTT. */
async function publish(port: number, bytes: Uint8Array) {
  const client = await mqtt.connectAsync(`mqtt://127.0.0.1:${port}`, { reconnectPeriod: 0 });
  await new Promise((resolve, reject) => {
    client.once("close", () => reject(new Error(`the listener did not take ${bytes.length} bytes`)));
    client.publishAsync("spBv1.0/plant/NDATA/one", Buffer.from(bytes), { qos: 1 }).then(resolve, reject);
  });
  await client.endAsync();
}

/** Sends the bodies all at once to a new gateway, and waits until its sinks have them. */
async function measure(name: string, reading: string | object, make: () => Body[], sinks = usualSinks) {
  if (!only.test(name)) return;
  const bodies = make();
  const [port, mqttPort] = [await freePort(), await freePort()];
  const isMqtt = reading === "sparkplug";
  const input = typeof reading === "object" ? reading : { format: isMqtt ? "auto" : reading };
  const inputs = [
    { match: "/small", entityId: "probe" },
    { match: "/large", entityId: "one", ...input },
  ];
  const sources = {
    web: { type: "http", port, inputs },
    ...(isMqtt && { nodes: { type: "mqtt-listener", port: mqttPort, inputs: [{ match: "spBv1.0/#" }] } }),
  };
  await using gateway = await TestGateway.start({ sources, sinks });
  async function post(path: string, body: string | Uint8Array) {
    const headers = path === "large" && name.includes("cbor") ? { "content-type": "application/cbor" } : {};
    const response = await fetch(`http://127.0.0.1:${port}/${path}`, { method: "POST", body, headers });
    const text = await response.text();
    if (response.status === 503 && path === "large") return await sleep(500).then(() => post(path, body));
    const isPastLimit = path === "large" && bodies[0].events === 0;
    if (response.ok === isPastLimit) throw new Error(`${name}: ${response.status} ${text}`);
  }
  await post("small", '{"n":0}');
  // Or the garbage of making the bodies would count as a wait.
  Bun.gc(true);
  const endProbe = probe(post);
  const { pid } = gateway.process.child;
  const [startMs, cpuBefore] = [performance.now(), cpuSeconds(pid)];
  await Promise.all(bodies.map(({ bytes }) => (isMqtt ? publish(mqttPort, bytes) : post("large", bytes))));
  const tookMs = performance.now() - startMs;
  // Delivery, too, can hold others up.
  const stored = await gateway.status();
  for (const [sink, { queued, delivered, dead }] of Object.entries(stored.sinks)) {
    const isBehind = (now) => now.delivered + now.dead < delivered + dead + queued;
    // Asked seldom, since each status takes some of the CPU time that is being measured.
    while (isBehind((await gateway.status()).sinks[sink])) await sleep(200);
  }
  const { longestMs, events: probes } = await endProbe();
  const events = bodies.reduce((sum, body) => sum + body.events, 0);
  let rejected = 0;
  for (const sink of Object.keys(sinks)) {
    const { delivered, dead } = await gateway.drained(sink);
    // Other stores have size limits of their own.
    rejected += process.env.SINKS ? dead : 0;
    expectCount("events", delivered + (process.env.SINKS ? dead : 0), events + probes + 1);
  }
  const megabytes = peakBytes(pid) / 1e6;
  worst.megabytes = Math.max(worst.megabytes, megabytes);
  worst.waitMs = Math.max(worst.waitMs, longestMs);
  printRow(
    rejected ? `${name} (dead letter)` : name,
    [events, tookMs, cpuSeconds(pid) - cpuBefore, megabytes, longestMs].map(shown),
  );
}

function printRow(name: string, cells: string[]) {
  console.log(name.padEnd(48) + cells.map((cell) => cell.padStart(14)).join(""));
}

heading("Large messages into a file sink, beside a sender of small ones");
printRow("", ["events", "ms to store", "CPU s", "peak MB", "others' ms"]);
for (const [name, make] of Object.entries(BODIES)) {
  const [format] = name.split(" ");
  await measure(`${name}, 80 KB`, format, () => [make(USUAL_BYTES)]);
  await measure(`${name}, 800 KB`, format, () => [make(10 * USUAL_BYTES)]);
  await measure(`${name}, 8 MiB`, format, () => [make(8 * MIB * scale)]);
  await measure(`${name}, 32 MiB in gzip`, format, () => [gzipped(make(32 * MIB * scale))]);
}

for (const [name, size] of Object.entries({ "80 KB": USUAL_BYTES, "800 KB": 10 * USUAL_BYTES })) {
  await measure(`xlsx, ${name} unpacked`, "auto", () => [workbook(size)]);
  await measure(`sparkplug, ${name}`, "sparkplug", () => [sparkplugHistory(size)]);
}
await measure("xlsx, 16 MiB unpacked", "auto", () => [workbook(16 * MIB * scale)]);
await measure("xlsx, 16 MiB of text", "auto", () => [workbook(16 * MIB * scale, "Ω")]);
// More would not fit a packet of 1 MiB.
await measure("sparkplug, 8 MiB compressed", "sparkplug", () => [
  compressedSparkplug(sparkplugHistory(8 * MIB * scale)),
]);

for (const [name, { body, input = {}, events = 1 }] of Object.entries(HUGE_EVENTS)) {
  await measure(`one event: ${name}`, input, () => [gzipped({ bytes: Buffer.from(body(scale)), events })]);
}

for (const name of ["nested arrays", "text, not Latin"]) {
  const body = () => gzipped({ bytes: Buffer.from(HUGE_EVENTS[name].body(scale)), events: 1 });
  await measure(`four at once, to libsql too: ${name}`, {}, () => Array(4).fill(body()), BOTH);
}

const csv = (size: number) => BODIES.csv(size * scale);
const blankLines = () => ({ bytes: gzipSync(`id,n\nd1,1${"\n".repeat(33e6 * scale)}`), events: 1 });
await measure("8 MB of CSV, to libsql too", "csv", () => [csv(8e6)], BOTH);
await measure("the same in 100 bodies, to libsql too", "csv", () => Array(100).fill(csv(8e4)), BOTH);
await measure("one row and 33 million blank lines", "auto", () => [blankLines()]);
await measure("eight 8 MB CSVs at once", "csv", () => Array(8).fill(csv(8e6)));
// With more, the client itself would hold back the small ones.
await measure("200 JSON bodies of 250 KB at once", "json", () => Array(200).fill(BODIES.json(25e4 * scale)));

atMost("MB at the highest peak", worst.megabytes, 300);
atMost("ms at the longest wait of another sender", worst.waitMs, 250);
