// What each step that remembers costs, as the gateway's processor time for a standard reading on its way to a file.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { availableParallelism, cpus } from "node:os";
import { freePort } from "../test/support/basics.ts";
import { TestGateway } from "../test/support/gateway.ts";
import { DEVICES, standardReadings } from "./standard-reading.ts";

const REQUESTS = 140;
const WARM_UP_REQUESTS = 40;
const SECONDS_BETWEEN_READINGS = 5;
const MICROSECONDS_A_TICK = 10_000;

const dedupe = { by: ["seq"] };
const attributes = [{ name: "temperature|humidity", deadband: 3 }];
const rollups = { minutely: { window: "1m", to: ["out"] } };
const enrich = { sites: { file: "sites.csv" } };
const SETUPS = {
  nothing: {},
  dedupe: { rule: { dedupe } },
  deadband: { rule: { attributes } },
  rollup: { rollups },
  enrich: { enrich },
  "all four": { rule: { dedupe, attributes }, rollups, enrich },
};

const readingAt = standardReadings();
/** Each has one reading of every device, so each commit changes all of their state: the worst case. */
const bodies = Array.from({ length: REQUESTS }, (_, round) => {
  const time = new Date(Date.UTC(2025, 0, 1) + round * SECONDS_BETWEEN_READINGS * 1000);
  const readings = Array.from({ length: DEVICES }, (_, device) => readingAt(round * DEVICES + device));
  return JSON.stringify(readings.map(({ entityId, entityType, body }) => ({ entityId, entityType, time, ...body })));
});
const sites = Array.from({ length: DEVICES }, (_, device) => `dev${device},site${device % 20}\n`).join("");

function processorMicroseconds(gateway: TestGateway) {
  const fields = readFileSync(`/proc/${gateway.process.child.pid}/stat`, "utf8").split(") ")[1].split(" ");
  return (Number(fields[11]) + Number(fields[12])) * MICROSECONDS_A_TICK;
}

async function measure({ rule, ...processing }: { rule?: object }) {
  const port = await freePort();
  const inputs = [{ match: "/", format: "json", fields: { entityId: "entityId", entityType: "entityType" } }];
  const config = {
    sources: { web: { type: "http", port, inputs } },
    sinks: { out: { type: "file", path: "out" } },
    rules: rule ? "rules.json" : [],
    ...processing,
  };
  const files = { "rules.json": JSON.stringify({ rules: [rule] }), "sites.csv": `entityId,site\n${sites}` };
  await using gateway = await TestGateway.start(config, files);
  async function send(some: string[]) {
    for (const body of some) {
      const response = await fetch(`http://127.0.0.1:${port}/`, { method: "POST", body });
      assert.deepEqual(await response.json(), { accepted: DEVICES });
    }
    await gateway.drained("out");
    return processorMicroseconds(gateway);
  }
  const before = await send(bodies.slice(0, WARM_UP_REQUESTS));
  const after = await send(bodies.slice(WARM_UP_REQUESTS));
  const { memory } = (await gateway.status()).processing;
  const stateBytes = Object.keys(memory).reduce((sum, name) => sum + memory[name].bytes, 0);
  return { microseconds: (after - before) / ((REQUESTS - WARM_UP_REQUESTS) * DEVICES), stateBytes };
}

console.log(`${availableParallelism()} cores of ${cpus()[0]?.model}`);
let plain: number | undefined;
for (const [name, setup] of Object.entries(SETUPS)) {
  const { microseconds, stateBytes } = await measure(setup);
  plain ??= microseconds;
  const ratio = (microseconds / plain).toFixed(2);
  console.log(
    `${name.padEnd(10)}${microseconds.toFixed(1)} µs a reading, ${ratio} times; ${stateBytes} bytes of state`,
  );
}
