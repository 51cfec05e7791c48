// The gateway's peak memory while a million different entities go through the steps that remember.
import assert from "node:assert/strict";
import { freePort } from "../test/support/basics.ts";
import { TestGateway } from "../test/support/gateway.ts";
import { readFlags } from "./harness/flags.ts";
import { atMost, heading, shown } from "./harness/report.ts";
import { cpuSeconds, peakBytes } from "./harness/usage.ts";
import { standardReadings } from "./standard-reading.ts";

const IN_A_REQUEST = 1000;

const { entities } = readFlags({ entities: 1_000_000 });
const port = await freePort();
const inputs = [{ match: "/", format: "json", fields: { entityId: "entityId", entityType: "entityType" } }];
const config = {
  sources: { web: { type: "http", port, inputs } },
  sinks: { out: { type: "file", path: "out" } },
  rules: "rules.json",
  rollups: { minutely: { window: "1m", to: ["out"] } },
};
const rules = [{ dedupe: { by: ["seq"] }, attributes: [{ name: "temperature|humidity", deadband: 3 }] }];

heading(`${shown(entities)} entities with dedupe, a deadband and a rollup, by HTTP into a file`);
await using gateway = await TestGateway.start(config, { "rules.json": JSON.stringify({ rules }) });
const readingAt = standardReadings();
for (let first = 0; first < entities; first += IN_A_REQUEST) {
  const readings = Array.from({ length: IN_A_REQUEST }, (_, offset) => {
    const { entityType, body } = readingAt(first + offset);
    return { entityId: `device-${first + offset}`, entityType, ...body };
  });
  const response = await fetch(`http://127.0.0.1:${port}/`, { method: "POST", body: JSON.stringify(readings) });
  assert.deepEqual(await response.json(), { accepted: IN_A_REQUEST });
}
await gateway.drained("out", 600_000);
const { pid } = gateway.process.child;
console.log(`${shown((cpuSeconds(pid) * 1e6) / entities)} µs of processor time for each`);
atMost("peak MB", peakBytes(pid) / 1e6, 300);
await gateway.stop("SIGKILL");
await gateway.start();
atMost("peak MB of a start with that state", peakBytes(gateway.process.child.pid) / 1e6, 300);
