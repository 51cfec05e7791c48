// What polling and codecs cost: 10,000 Modbus points a second, a flood of LoRaWAN frames, and a site with everything.
import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import mqtt from "mqtt";
import { startWebServer } from "../test/sinks/web-server.ts";
import { freePort, until } from "../test/support/basics.ts";

import { TestGateway } from "../test/support/gateway.ts";
import { TestOpcua } from "../test/support/plc.ts";
import { readFlags } from "./harness/flags.ts";
import { atLeast, atMost, compare, heading } from "./harness/report.ts";
import { cpuSeconds, meter, peakBytes, secondsSince } from "./harness/usage.ts";

const { seconds, rounds } = readFlags({ seconds: 15 });
const WARM_UP_SECONDS = Math.min(8, seconds);
const IN_FLIGHT = 2000;

const CODEC = `function decodeUplink({ bytes }) {
  const word = (at) => (bytes[at] << 8) | bytes[at + 1];
  return { data: { battery: (word(0) & 0x3fff) / 1000, temperature: ((word(2) << 16) >> 16) / 100, humidity: word(4) / 10 } };
}`;

/** A stand-in, since pymodbus would take more of the machine than the gateway does. Every float differs at each read. */
async function startUnits() {
  const server = createServer((socket) =>
    socket
      .on("error", () => {})
      .on("data", (request: Buffer) => {
        const bytes = 2 * request.readUInt16BE(10);
        const reply = Buffer.concat([request.subarray(0, 8), Buffer.alloc(1 + bytes, bytes)]);
        reply.writeUInt16BE(3 + bytes, 4);
        for (let at = 9; at + 4 <= reply.length; at += 4) reply.writeFloatBE(230 + Math.random(), at);
        socket.write(reply);
      }),
  );
  const port = await freePort();
  await once(server.listen(port, "127.0.0.1"), "listening");
  return { url: `tcp://127.0.0.1:${port}`, [Symbol.dispose]: () => void server.close() };
}

function modbusSource(url: string, units: number, pointCount: number) {
  const points = Array.from({ length: pointCount }, (_, index) => [`v${index}`, { holding: 2 * index, as: "f32" }]);
  const device = (unit: number) => ({
    unit,
    entityType: "Meter",
    entityId: `m${unit}`,
    points: Object.fromEntries(points),
  });
  return { type: "modbus", url, every: "1s", devices: Array.from({ length: units }, (_, index) => device(index + 1)) };
}

const local = { type: "libsql", url: "file:history.db" };
const loraSource = (port: number) => ({
  type: "mqtt-listener",
  port,
  inputs: [{ match: "up/{entityId}", codec: "codec.js" }],
});

function sendFrame(client, number: number) {
  const frame = Buffer.from([11, 200, 8, number % 251, 1, number % 199, 0, 0, 0, 0, 0]);
  return client.publishAsync(`up/d${number % 1000}`, frame, { qos: 1 });
}

async function modbusShare() {
  using units = await startUnits();
  await using gateway = await TestGateway.start({
    sources: { plc: modbusSource(units.url, 100, 100) },
    sinks: { local },
  });
  const { pid } = gateway.process.child;
  await sleep(WARM_UP_SECONDS * 1000);
  const [before, cpuBefore] = [await gateway.status(), cpuSeconds(pid)];
  await sleep(seconds * 1000);
  const [cpu, after] = [cpuSeconds(pid) - cpuBefore, await gateway.status()];
  const events = after.sinks.local.delivered - before.sinks.local.delivered;
  assert.ok(events >= 100 * (seconds - 2), `only ${events} readings were delivered`);
  return { value: (100 * cpu) / seconds, peakMegabytes: peakBytes(pid) / 1e6 };
}

async function codecRate() {
  const port = await freePort();
  const config = { sources: { lora: loraSource(port) }, sinks: { out: { type: "file", path: "out" } } };
  await using gateway = await TestGateway.start(config, { "codec.js": CODEC });
  const client = await mqtt.connectAsync(`mqtt://127.0.0.1:${port}`, { reconnectPeriod: 0 });
  let sent = 0;
  async function flood(forSeconds: number) {
    const endMs = performance.now() + forSeconds * 1000;
    const sender = async () => {
      while (performance.now() < endMs) await sendFrame(client, sent++);
    };
    await Promise.all(Array.from({ length: IN_FLIGHT }, sender));
    assert.equal((await gateway.drained("out")).delivered, sent);
  }
  await flood(WARM_UP_SECONDS / 2);
  const [finish, sentBefore, startedAtMs] = [meter({ pids: [gateway.process.child.pid] }), sent, performance.now()];
  await flood(seconds);
  const run = finish(sent - sentBefore, secondsSince(startedAtMs));
  await client.endAsync();
  return run;
}

/** 60 Modbus readings a second, 20 frames, 10 from OPC UA and 10 pages, with computed values, alarms, a rollup and a hub. */
async function siteMemory() {
  using units = await startUnits();
  await using plc = await TestOpcua.start();
  await using page = await startWebServer((_request, _body, response) => response.end(`{"watts":${Math.random()}}`));
  const [port, hubPort] = [await freePort(), await freePort()];
  await using hub = await TestGateway.start({ sources: { sites: { type: "edges", port: hubPort } }, sinks: { local } });
  const tank = { entityId: "t1", points: { level: "ns=2;s=Tank.Level" } };
  const sources = {
    plc: modbusSource(units.url, 60, 6),
    lora: loraSource(port),
    scada: { type: "opcua", url: plc.url, every: "100ms", devices: [tank] },
    solar: { type: "http-poll", url: `http://127.0.0.1:${page.port}/`, every: "100ms" },
  };
  const when = { entityType: "Meter" };
  const rules = [{ when, compute: { power: "v0 * v1 / 1000", slope: "rate(v2)", mean: "(v3 + v4 + v5) / 3" } }];
  const config = {
    sources,
    rules: "rules.json",
    alarms: { high: { when, raise: "v0 > 230.999" }, quiet: { when, silentFor: "1m" } },
    rollups: { minutely: { window: "1m", to: ["local"] } },
    sinks: { local, hub: { type: "hub", url: `ws://127.0.0.1:${hubPort}` } },
  };
  await using gateway = await TestGateway.start(config, { "codec.js": CODEC, "rules.json": JSON.stringify({ rules }) });
  const client = await mqtt.connectAsync(`mqtt://127.0.0.1:${port}`, { reconnectPeriod: 0 });
  const ticks = 10 * 4 * seconds;
  for (let tick = 0; tick < ticks; tick++) {
    plc.write("Level", tick, new Date().toISOString());
    await Promise.all([sendFrame(client, 2 * tick), sendFrame(client, 2 * tick + 1), sleep(100)]);
  }
  await client.endAsync();
  await until("the hub to have the readings", async () => (await hub.status()).accepted >= 9 * ticks);
  for (const [name, { problem }] of Object.entries((await gateway.status()).sources))
    assert.equal(problem, undefined, name);
  return { value: peakBytes(gateway.process.child.pid) / 1e6 };
}

heading("Polling and codecs");
const { modbus } = await compare("% of a core", rounds, { modbus: modbusShare });
atMost("% of a core for 10,000 points a second from 100 units, into libSQL", modbus, 20);
atLeast(
  "frames a second from MQTT through a codec into files",
  (await compare("frames/s", rounds, { codec: codecRate })).codec,
  20_000,
);
atMost("peak MB of a whole site at 100 readings a second", (await compare("MB", 1, { site: siteMemory })).site, 300);
