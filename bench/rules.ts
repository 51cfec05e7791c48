// The cost of the rules for one standard reading, when the rule that matches is the only one or the last of many.
import { parseDocument } from "../src/base/document/document.ts";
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

/** Gives a function that applies the rules to each device's reading, and tells the microseconds an event. */
function prepare(ruleCount: number) {
  const misses = Array.from({ length: ruleCount - 1 }, (_, index) => ({
    when: { entityId: `dev\\d+-${index}[a-z]+` },
  }));
  const attributes = [{ name: "temp(.*)", rename: "t$1" }];
  const hit = { when: { entityId: "dev(\\d+)" }, set: { entityId: "device_$1" }, attributes };
  const document = parseDocument("rules", JSON.stringify({ rules: [...misses, hit] }));
  const ruleSet = compileRules(document, { gatewayId: "bench", sinks: ["out"] });
  const rules = createRules([{ ruleSet }], { out: { routedOnly: false } });
  return () => {
    const start = performance.now();
    for (const reading of readings) {
      if (rules.apply(reading).reading.attrs[1].name !== "terature") throw new Error("the rule did not apply");
    }
    return ((performance.now() - start) * 1000) / DEVICES;
  };
}

const contenders = [prepare(1), prepare(1000)];
// They take turns, so that other load on the machine falls on both.
const [first, ...later] = Array.from({ length: ROUNDS + 1 }, () => contenders.map((round) => round()));
const medians = contenders.map((_, at) => later.map((times) => times[at]).sort((a, b) => a - b)[ROUNDS / 2]);
for (const [at, label] of ["1 rule", "1,000 rules"].entries()) {
  console.log(`${label}: ${first[at].toFixed(0)} µs for an entity's first event, then ${medians[at].toFixed(2)} µs`);
}
console.log(`1,000 rules cost ${(medians[1] / medians[0]).toFixed(2)} times what one does`);
