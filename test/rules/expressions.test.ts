import assert from "node:assert/strict";
import { test } from "node:test";
import { compileExpression, Unfit } from "../../src/rules/expressions/expression.ts";
import { mistakeOf, reading, rulesOf } from "../config/support.ts";

const attrsOf = (values) => Object.entries(values).map(([name, value]) => ({ name, value }));
const resultOf = (source: string, values = {}) => compileExpression(source, "value").evaluate(attrsOf(values));

function applied(rules, values, fields = {}) {
  const routed = rulesOf({ rules }).apply(reading({ attrs: attrsOf(values), ...fields }));
  return { ...routed, values: Object.fromEntries(routed.reading.attrs.map(({ name, value }) => [name, value])) };
}

test("arithmetic is a calculator's, whether or not a number is written whole", () => {
  const values = { t: 20, list: [3, 4], name: "pump7", big: 2n ** 60n, nested: { x: 2 }, "PM2.5": 8, type: 3 };
  const cases = {
    "t * 9 / 5 + 32": 68,
    "t * (9 / 5)": 36,
    "(-7) / 2": -3.5,
    "t % 3 + 7.5 % 2": 3.5,
    "0x10 + 1e3 + 1e-12 * 1e12": 1017,
    "(list[0] + list[size(list) - 1]) / size(list)": 3.5,
    "int(t / 3) / 4": 1.5,
    "int(t / 3) / size(name)": 1.2,
    "size(name) == 5 && name.size() > 4": true,
    "t > 30 ? 0 : size(list)": 2,
    "name.substring(size(name) - 1) + string(timestamp(t * 3600).getHours() / 8)": "72.5",
    "['off', 'on'][t / 20] + {10: 'low', 20: 'high'}[t] + (name.split('m'))[1]": "onhighp7",
    "[0.1 + 0.2, 21.3 * 9 / 5, 21.3 * (9 / 5), 1 / 3, 1e-30 * 2]": [0.3, 38.34, 38.34, 0.333333333333333, 2e-30],
    "big / big": 1,
    "t in [10, 20]": true,
    "t > 10 ? 'hot' : 'cold'": "hot",
    "name.substring(0, 4) + '-' + string(t)": "pump-20",
    "name.matches('p\\\\d$')": true,
    "list.exists(x, x > 3) && list.map(t, t * 2)[1] == 8": true,
    "nested.x * attrs['PM2.5'] * attrs.t * type": 960,
    "{'half': t / 2, 'all': [t, 1]}": { half: 10, all: [20, 1] },
    "[round(1.005, 2), round(-2.5), round(1250, -2), round(-0.2)]": [1.01, -3, 1300, 0],
    "[min(t, 3), max(1, 2, t), clamp(t, 0, 5), math.abs(-t), pow(2, 10), log10(1000)]": [3, 20, 5, 20, 1024, 3],
    "[bit(t, 2), bit(t, 3), bit(-1, 15)]": [1, 0, 1],
  };
  for (const [source, expected] of Object.entries(cases)) assert.deepEqual(resultOf(source, values), expected, source);
});

test("a dew point is one line", () => {
  const gamma = "(ln(rh / 100) + 17.62 * t / (243.12 + t))";
  assert.equal(resultOf(`round(243.12 * ${gamma} / (17.62 - ${gamma}), 1)`, { t: 20, rh: 50 }), 9.3);
});

test("a missing attribute, null or a number that is not finite gives no value, and text for a number is unfit", () => {
  const values = { a: 1, none: null, text: "x", nested: {} };
  for (const source of [
    "a + b",
    "none * 2",
    "a / 0",
    "sqrt(-a)",
    "nested.x",
    "[1, 2][a / 2]",
    "b > 1 && a > 0",
    "constructor",
  ]) {
    assert.equal(resultOf(source, values), undefined, source);
  }
  assert.equal(resultOf("b > 1 || a > 0", values), true);
  assert.equal(resultOf("has(b) ? b : has(none) || has(nested.x) ? 1 : a + 1", values), 2);
  assert.deepEqual(resultOf("text * 2", values), new Unfit("no such overload: string * number"));
});

test("a pattern takes linear time on a device's text", () => {
  assert.equal(resultOf("s.matches('^(a+)+$')", { s: `${"a".repeat(5000)}b` }), false);
});

test("mistakes are named with their line when the file loads", () => {
  const mistake = (rule) => mistakeOf(() => rulesOf({ rules: [rule] }));
  assert.match(mistake({ compute: { p: "a *" } }), /^rules.json:5: "rules\[0\].compute.p": .*can't be read/);
  assert.match(mistake({ compute: { p: "a ^ 2" } }), /at character 3.*pow\(x, y\)/);
  assert.match(mistake({ compute: { p: "sqr(a)" } }), /no function sqr\(\): did you mean "sqrt"/);
  assert.match(mistake({ compute: { p: "1 + 'a'" } }), /can't be worked out/);
  assert.match(mistake({ compute: { p: "rate(a * 2)" } }), /rate\(\) takes one attribute's name/);
  assert.match(mistake({ compute: { p: "a.matches(b)" } }), /a pattern in quotes/);
  assert.match(mistake({ compute: { p: "a" }, drop: true }), /gets no new values/);
  assert.match(mistake({ when: { if: "a + 1" } }), /^rules.json:5: .*true or false/);
  assert.match(mistake({ when: { if: "delta(a) > 1" } }), /delta\(\) is worked out after the rules/);
  assert.match(mistake({ attributes: [{ deadband: 1, deadbandFor: ["x"] }] }), /there is no sink "x"/);
  assert.match(mistake({ attributes: [{ deadbandFor: ["a"] }] }), /goes with "deadband"/);
});

test("a value is computed after its rule's attributes, and later values and rules see it", () => {
  const attributes = [
    { name: "V", rename: "voltage", scale: 0.1 },
    { name: "I", drop: true },
  ];
  const rules = [
    { attributes, compute: { power: "voltage * I", kw: "power / 1000" }, continue: true },
    { when: { if: "kw > 1" }, to: ["c"] },
  ];
  const { values, to, filters } = applied(rules, { V: 2300, I: 10 });
  assert.deepEqual([values, to, filters], [{ voltage: 230, power: 2300, kw: 2.3 }, ["c"], undefined]);
  assert.deepEqual(applied(rules, { V: 2300, I: 1 }).to, ["a", "b"]);
  assert.deepEqual(applied(rules, { V: 2300 }).values, { voltage: 230 });
});

test("a computed value replaces an attribute of its name, unless there is none", () => {
  const rules = [{ compute: { t: "t * 9 / 5 + 32", power: "u * i" } }];
  assert.deepEqual(applied(rules, { t: 100, power: 5 }).values, { t: 212, power: 5 });
});

test("rules see the site, else the first gateway, else this one, as the origin", () => {
  const rules = rulesOf({ rules: [{ when: { origin: "plant-(?<n>\\d)|gw" }, set: { entityId: "{origin}/{n}" } }] });
  const origins = [{ site: "plant-1", gateway: "x" }, { gateway: "plant-2" }, undefined, { gateway: "other" }];
  assert.deepEqual(
    origins.map((origin) => rules.apply(reading({ origin })).reading.entityId),
    ["plant-1/1", "plant-2/2", "gw/", "dev1"],
  );
});

test("a coil equals 1 or 0", () => {
  const results = ["on == 1", "on != 1", "off == 0", "1 == off", "on == 2", "one == true"].map((source) =>
    resultOf(source, { on: true, off: false, one: 1 }),
  );
  assert.deepEqual(results, [true, false, true, false, false, true]);
});

test("a part of a missing attribute can be given a default", () => {
  for (const [values, expected] of [
    [{ position: { lat: 5 } }, 5],
    [{ position: {} }, 0],
    [{}, 0],
  ]) {
    assert.equal(resultOf("has(position.lat) ? position.lat : 0", values), expected);
    assert.equal(resultOf("!has(position.lat)", values), expected === 0);
  }
});
