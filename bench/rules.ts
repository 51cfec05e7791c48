// The cost of the rules for one standard reading, when the rule that matches is the only one or the last of many.
import { parseDocument } from "../src/config/document.ts";
import { compileRules } from "../src/rules/compile.ts";
import { createRules } from "../src/rules/rules.ts";

const DEVICES = 1000;
const ROUNDS = 200;
const ATTRIBUTES = ["seq", "temperature", "humidity", "co2", "battery", "status"];

const readings = Array.from({ length: DEVICES }, (_, device) => ({
  service: "default",
  servicePath: "/",
  entityId: `dev${device}`,
  entityType: `kind${device % 10}`,
  attrs: ATTRIBUTES.map((name, value) => ({ name, value })),
}));

function measure(ruleCount: number) {
  const misses = Array.from({ length: ruleCount - 1 }, (_, index) => ({
    when: { entityId: `dev\\d+-${index}[a-z]+` },
  }));
  const attributes = [{ name: "temp(.*)", rename: "t$1" }];
  const hit = { when: { entityId: "dev(\\d+)" }, set: { entityId: "device_$1" }, attributes };
  const document = parseDocument("rules", JSON.stringify({ rules: [...misses, hit] }));
  const ruleSet = compileRules(document, { gatewayId: "bench", sinks: ["out"] });
  const rules = createRules([{ ruleSet }], { out: { routedOnly: false } });
  function roundMicroseconds() {
    const start = performance.now();
    for (const reading of readings) {
      if (rules.apply(reading).reading.attrs[1].name !== "terature") throw new Error("the rule did not apply");
    }
    return ((performance.now() - start) * 1000) / DEVICES;
  }
  const first = roundMicroseconds();
  const later = Array.from({ length: ROUNDS }, roundMicroseconds).sort((a, b) => a - b)[ROUNDS / 2];
  return { first, later };
}

measure(1);
const [one, thousand] = [measure(1), measure(1000)];
for (const [label, { first, later }] of Object.entries({ "1 rule": one, "1,000 rules": thousand })) {
  console.log(`${label}: ${first.toFixed(1)} µs for an entity's first event, then ${later.toFixed(2)} µs`);
}
console.log(`1,000 rules cost ${(thousand.later / one.later).toFixed(2)} times what one does`);
