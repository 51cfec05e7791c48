import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { BoundedCache } from "../../src/base/cache.ts";
import { withOriginalNames } from "../../src/event/event.ts";
import { createRules } from "../../src/rules/rules.ts";
import { FILE_SINK, fileSinks, load, mistakeOf, reading, rulesOf } from "../config/support.ts";
import { seededRandom } from "../support/basics.ts";
import { root } from "../support/programs.ts";

function apply(rules: object[], input = reading()) {
  const { reading: output, to, matched } = rulesOf({ rules }).apply(input);
  return { ...output, names: output.attrs.map(({ name }) => name), to, matched };
}

test("with no rules an event is untouched, and goes to every sink that is not routed-only", () => {
  const input = reading();
  const { reading: output, to } = rulesOf().apply(input);
  assert.equal(output, input);
  assert.deepEqual(to, ["a", "b"]);
});

test("templates take numbered groups, named groups and fields, and the original names stay", () => {
  const when = { service: "city", entityId: "room\\.(?<floor>\\d)(\\d+)" };
  const set = { servicePath: "floor{floor}", entityId: "room_$20", entityType: "{entityType}@{gateway} $$1 {{x}}" };
  const attributes = [{ name: "temp(.*)", rename: "t{floor}$1", retype: "Number" }];
  const rules = rulesOf({ rules: [{ when, set, attributes }] });
  for (const floor of [3, 4]) {
    const input = reading({ service: "city", entityId: `room.${floor}12` }, ["temp_in", "x"]);
    const untouched = structuredClone(input);
    const output = rules.apply(input).reading;
    assert.deepEqual(
      [output.servicePath, output.entityId, output.entityType],
      [`/floor${floor}`, "room_120", "Thing@gw $1 {x}"],
    );
    assert.deepEqual(output.attrs[0], {
      name: `t${floor}_in`,
      value: 0,
      type: "Number",
      original: { name: "temp_in" },
    });
    assert.deepEqual(withOriginalNames(output), { ...untouched, original: undefined });
    assert.deepEqual(input, untouched);
  }
});

test("a pattern must match the whole field", () => {
  const matches = (entityId, pattern) => apply([{ when: { entityId: pattern } }], reading({ entityId })).matched.length;
  assert.deepEqual(
    [matches("ab", "a"), matches("ab", "a|ab"), matches("ab", "a|b"), matches("a\nb", ".*")],
    [0, 1, 0, 1],
  );
  assert.deepEqual(
    [matches("ab", ".*(?<!b)"), matches("ac", ".*(?<!b)"), matches("", ""), matches("É", "(?i)é")],
    [0, 1, 1, 1],
  );
  assert.equal(matches(`${"a".repeat(5000)}!`, "(a+)+"), 0);
});

test("the first match wins, unless it continues: then later rules see its changes and the routes add up", () => {
  const rules = [
    { name: "one", set: { entityType: "Pump" }, to: ["c"], continue: true },
    { name: "stale", when: { entityType: "Thing" }, drop: true },
    { when: { entityType: "Pump" }, to: ["a"] },
    { name: "late", to: ["b"] },
  ];
  const { to, matched } = apply(rules);
  assert.deepEqual(
    [to, matched],
    [
      ["a", "c"],
      ["one", "rules.json#3"],
    ],
  );
});

test("a dropped event, and one that lost its last attribute, go nowhere", () => {
  assert.deepEqual(apply([{ to: ["a"], continue: true }, { drop: true }]).to, []);
  assert.deepEqual(apply([{ attributes: [{ drop: true }] }]).to, []);
});

test("an attribute whose new name is taken keeps its old one", () => {
  const renamed = (renames, names) =>
    apply([{ attributes: Object.entries(renames).map(([name, rename]) => ({ name, rename })) }], reading({}, names));
  const { names, attrs } = renamed({ a: "b" }, ["a", "b"]);
  assert.deepEqual([names, attrs[0].wantedName, attrs[0].original], [["a", "b"], "b", undefined]);
  assert.deepEqual(renamed({ a: "b", b: "a" }, ["a", "b"]).names, ["b", "a"]);
  assert.deepEqual(renamed({ "a|b": "c" }, ["a", "b"]).names, ["c", "b"]);
  assert.deepEqual(renamed({ a: "b", b: "c" }, ["a", "b", "c"]).names, ["a", "b", "c"]);
  assert.deepEqual(renamed({ a: "__proto__" }, ["a"]).names, ["__proto__"]);
});

test("no renaming makes two attributes share a name, or loses the way back", () => {
  const random = seededRandom(5);
  const letters = [..."abcde"];
  const pick = () => letters[Math.floor(random() * letters.length)];
  for (let round = 0; round < 40; round++) {
    const rule = () => ({ attributes: letters.map(() => ({ name: pick(), rename: pick() })), continue: true });
    const input = reading(
      {},
      letters.filter(() => random() < 0.8),
    );
    const output = rulesOf({ rules: [rule(), rule()] }).apply(input).reading;
    assert.equal(new Set(output.attrs.map(({ name }) => name)).size, input.attrs.length);
    assert.deepEqual(withOriginalNames(output).attrs, input.attrs);
  }
});

test("a value computed under a renamed attribute's old name does not share that name with it", () => {
  const rules = [{ attributes: [{ name: "level", rename: "raw" }], compute: { level: "raw + 10" } }];
  const output = rulesOf({ rules }).apply(reading({}, ["level"])).reading;
  assert.deepEqual(withOriginalNames(output).attrs, [
    { name: "raw", value: 0 },
    { name: "level", value: 10 },
  ]);
});

test("several files apply in turn, and an entry may be for some sources only", () => {
  const files = {
    "one.json": { rules: [{ set: { entityId: "{entityId}+1" } }] },
    "two.json": { rules: [{ when: { source: "w.*" }, set: { entityId: "{entityId}+{source}" } }] },
  };
  const { rules } = load(
    {
      sources: { web: { type: "http" }, bus: { type: "mqtt-listener" } },
      rules: ["one.json", "two.json", { sources: ["bus"], file: "one.json", to: ["b"] }],
      sinks: fileSinks("a", "b"),
    },
    {},
    files,
  );
  const from = (source) => rules.apply(reading(), source);
  assert.deepEqual([from("web").reading.entityId, from("web").to], ["dev1+1+web", ["a", "b"]]);
  assert.deepEqual([from("bus").reading.entityId, from("bus").to], ["dev1+1+1", ["b"]]);
  assert.equal(from("bus").reading.original.entityId, "dev1");
});

test("a mistake in a rule is reported with its line", () => {
  const text = `{ "rules": [
    { "when": { "entityId": "(a" } },
    { "to": ["a", "bb"] },
    { "when": { "entityId": "(?<floor>.)" }, "set": { "entityType": "{flor}" } },
    { "when": { "entityId": "(.)" }, "set": { "entityType": "$1" } },
    { "attributes": [{ "name": "x(?!y)" }] },
    { "drop": true, "to": ["a"] },
    { "set": { "service": "\${HOME}" } }
  ] }`;
  const wanted = [
    /^rules.json:2: "rules\[0\].when.entityId": expected a regular expression: missing closing \)/,
    /^rules.json:3: "rules\[1\].to\[1\]": there is no sink "bb": .*"b"/,
    /^rules.json:4: .*there is no group or field \{flor\}: did you mean "floor"/,
    /^rules.json:5: .*there is no group \$1: "when.entityType" is not set/,
    /^rules.json:6: .*look-ahead/,
    /^rules.json:7: .*a dropped event goes no further/,
    /^rules.json:8: .*there is no group or field \{HOME\}/,
  ];
  const lines = mistakeOf(() => rulesOf(text)).split("\n");
  for (const [index, pattern] of wanted.entries()) assert.match(lines[index], pattern);
  assert.match(
    mistakeOf(() => rulesOf({ rules: [{ wen: {} }] })),
    /^rules.json:4: .*did you mean "when"/,
  );
  assert.match(
    mistakeOf(() => load({ rules: "none.json" })),
    /^cygnet.json:2: "rules": cannot read none.json/,
  );
  assert.match(
    mistakeOf(() => load({ rules: [{ fil: "x" }] })),
    /"rules\[0\].fil": unknown key: did you mean "file"/,
  );
});

test("rules are asked once for each identity and each attribute name", () => {
  const asked = { identities: 0, attributes: 0 };
  const step = { key: "k/", change: ({ name }) => ({ name: name + asked.attributes++, type: undefined }) };
  const decide = (draft) => {
    asked.identities++;
    draft.steps.push(step);
  };
  const rules = createRules([{ ruleSet: { decide } }], { a: { routedOnly: false } });
  const ids = [
    { entityId: "ab", entityType: "c" },
    { entityId: "b", entityType: "ca" },
  ];
  const routes = [...ids, ...ids, ...ids].map((id) => rules.apply(reading(id, ["x", "y"])).to);
  assert.deepEqual(asked, { identities: 2, attributes: 2 });
  assert.equal(new Set(routes).size, 1);
});

test("a remembered plan is used only for the same rules, source, identity and answers", () => {
  const filesWith = (prefix: string) => ({
    rules: [
      { when: { entityType: "Meter", attrs: { x: { gt: 1 } } }, to: ["c"] },
      { when: { source: "left" }, set: { entityId: `${prefix}{entityId}` }, continue: true },
      { when: { service: "city" }, attributes: [{ name: "x", rename: "{entityId}" }], to: ["a"] },
      { when: { servicePath: "/lab" }, drop: true },
    ],
  });
  const sinks = { ...fileSinks("a", "b"), c: { ...FILE_SINK, routedOnly: true } };
  const sources = { left: { type: "http", port: 1 }, right: { type: "http", port: 2 } };
  const rulesWith = (prefix: string) =>
    load({ sources, rules: "rules.json", sinks }, {}, { "rules.json": filesWith(prefix) }).rules;
  const choices = {
    prefix: ["old_", "new_"],
    source: ["left", "right"],
    service: ["default", "city"],
    servicePath: ["/", "/lab"],
    entityType: ["Thing", "Meter"],
    entityId: ["one", "two"],
    value: [1, 2],
  };
  const noting = { old_: rulesWith("old_"), new_: rulesWith("new_") };
  const random = seededRandom(9);
  const picked = Object.fromEntries(Object.entries(choices).map(([name, [first]]) => [name, first]));
  for (let step = 0; step < 150; step++) {
    // One thing changes at a time, so that the last plan is right in all else.
    const [name, [first, second]] = Object.entries(choices)[Math.floor(random() * 7)];
    picked[name] = picked[name] === first ? second : first;
    const { prefix, source, value, ...identity } = picked;
    const input = { ...identity, attrs: [{ name: "x", value }] };
    const expected = rulesWith(prefix).apply(input, source);
    for (let repeat = 0; repeat < 4; repeat++) assert.deepEqual(noting[prefix].apply(input, source), expected);
  }
});

test("rules that name no id keep each entity's own when they rename its kind", () => {
  const rules = rulesOf({ rules: [{ set: { entityType: "New{entityType}" } }] });
  const renamed = ["one", "two"].map((entityId) => rules.apply(reading({ entityId })).reading);
  assert.deepEqual(
    renamed.map(({ entityId, entityType, original }) => `${entityId} ${entityType} ${original.entityId}`),
    ["one NewThing one", "two NewThing two"],
  );
});

test("the cache stays within its bound, and still serves a fleet that is larger", () => {
  const cache = new BoundedCache(120_000, 100);
  let hits = 0;
  for (let count = 0; count < 20_000; count++) {
    const key = String(10_000 + (count % 2000));
    if (cache.get(key)) hits++;
    else cache.add(key, true);
    assert.ok(cache.size <= 1000);
  }
  assert.ok(hits > 6000, `${hits} hits`);
});

test("the files in routing/ do what their comments say", () => {
  const names = ["rules.json", "examples/rename.json", "examples/name_mappings.conf", "examples/route.json"];
  const files = Object.fromEntries(names.map((name, at) => [`f${at}`, readFileSync(`${root}/routing/${name}`)]));
  const sinks = { ...fileSinks("history"), alarms: { ...FILE_SINK, routedOnly: true } };
  const { rules, warnings } = load({ rules: Object.keys(files), sinks }, {}, files);
  function summary(fields, attributes?) {
    const {
      reading: { servicePath, entityId, entityType, attrs },
      to,
    } = rules.apply(reading(fields, attributes));
    return `${servicePath} ${entityId}:${entityType} ${attrs.map(({ name }) => name)} > ${to}`;
  }
  assert.deepEqual(warnings, []);
  assert.equal(
    summary({ entityId: "room.312" }, ["Temp_in", "debug_x"]),
    "/floor3 room_12:Room temperature_in > history",
  );
  assert.equal(summary({ entityType: "LeakDetector" }), "/ dev1:LeakDetector x > history,alarms");
  assert.equal(summary({ entityType: "TestRig" }), "/ dev1:TestRig x > ");
  assert.equal(
    summary({ service: "transit", servicePath: "/line4", entityType: "Bus" }, ["v"]),
    "/fleet :Bus speed > history",
  );
});
