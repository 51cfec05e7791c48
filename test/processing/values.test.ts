import assert from "node:assert/strict";
import { test } from "node:test";
import { fileSinks, load, mistakeOf, reading, rulesOf } from "../config/support.ts";
import { seededRandom } from "../support/basics.ts";

const withValues = (values: object) =>
  reading({ attrs: Object.entries(values).map(([name, value]) => ({ name, value })) });

function converts(change: object, pairs: [unknown, unknown][]) {
  const rules = rulesOf({ rules: [{ attributes: [{ name: "x", ...change }] }] });
  const outputs = pairs.map(([x]) => rules.apply(withValues({ x })).reading.attrs[0].value);
  assert.deepEqual(
    outputs,
    pairs.map(([, expected]) => expected),
  );
}

test("scale and offset give the decimal that one would write", () => {
  converts({ scale: 0.1 }, [
    [3, 0.3],
    [215, 21.5],
    ["+0215", 21.5],
    [-7, -0.7],
    ["n/a", "n/a"],
    [null, null],
    [true, true],
  ]);
  converts({ scale: 0.1, offset: -273.15 }, [
    [2931.5, 20],
    [2731.5, 0],
  ]);
  converts({ scale: 1e-7 }, [[481234567, 48.1234567]]);
  converts({ scale: 1 / 3 }, [[1, 1 / 3]]);
  converts({ scale: 1e10 }, [[1e300, null]]);
});

test("whole factors keep large integers exact", () => {
  converts({ offset: 1 }, [
    [9007199254740993n, 9007199254740994n],
    ["9007199254740993", 9007199254740994n],
  ]);
  converts({ scale: 1000 }, [[9007199254741, 9007199254741000n]]);
});

test("a cast converts what it can, and keeps the rest", () => {
  converts({ cast: "number" }, [
    [" 21.50 ", 21.5],
    ["007", 7],
    ["-0.5", -0.5],
    [true, 1],
    ["", ""],
    ["0x10", "0x10"],
    ["1,5", "1,5"],
  ]);
  converts({ cast: "integer" }, [
    [2.5, 3],
    [-2.5, -3],
    ["2.4", 2],
    [-0.2, 0],
    [[1], [1]],
  ]);
  converts({ cast: "string" }, [
    [7, "7"],
    [9007199254740993n, "9007199254740993"],
    [{ a: 1 }, '{"a":1}'],
    [null, null],
  ]);
  converts({ cast: "boolean" }, [
    ["ON", true],
    ["no", false],
    [0, false],
    ["2", true],
    ["ajar", "ajar"],
  ]);
  converts({ scale: 0.1, cast: "integer" }, [[215, 22]]);
});

test("a mapped value is neither scaled nor cast", () => {
  const map = { ON: true, "-9999.0": null, null: 0, false: "shut" };
  converts({ map, scale: 0.1 }, [
    ["ON", true],
    [-9999, null],
    ["-9999", null],
    [null, 0],
    [false, "shut"],
    [50, 5],
  ]);
  converts({ map }, [
    ["on", "on"],
    ["toString", "toString"],
    [{}, {}],
  ]);
});

test("a condition routes each event by its own values", () => {
  const rules = rulesOf({ rules: [{ when: { attrs: { t: { gt: 80 }, mode: { ne: "test" } } }, to: ["a", "c"] }] });
  const routes = [81, 80, "81", null, 2n ** 60n, 79].map((t) => rules.apply(withValues({ t, mode: "run" })).to.join());
  assert.deepEqual(routes, ["a,c", "a,b", "a,b", "a,b", "a,c", "a,b"]);
  assert.deepEqual(rules.apply(withValues({ t: 81, mode: "test" })).to, ["a", "b"]);
  assert.deepEqual(rules.apply(withValues({ t: 81 })).to, ["a", "b"]);
});

test("each kind of test holds for the right values", () => {
  const holds = (condition) => {
    const rules = rulesOf({ rules: [{ when: { attrs: { x: condition } }, drop: true }] });
    const inputs = [{ x: 1 }, { x: 2 }, { x: 3 }, { x: null }, { y: 1 }];
    return inputs.map((values) => Number(rules.apply(withValues(values)).to.length === 0)).join("");
  };
  const tests = [
    { gte: 2 },
    { lt: 2 },
    { gt: 1, lte: 2 },
    { eq: null },
    { in: [1, 3] },
    { exists: true },
    { exists: false },
  ];
  assert.deepEqual(tests.map(holds), ["01100", "10000", "01000", "00010", "10100", "11110", "00001"]);
});

test("conditions see earlier rules' changes, and remembered decisions equal fresh ones", () => {
  const rules = [
    { attributes: [{ name: "raw", rename: "t", scale: 0.1 }], continue: true },
    { name: "hot", when: { attrs: { t: { gt: 8 } } }, attributes: [{ name: "t", offset: 100 }], continue: true },
    { name: "odd", when: { attrs: { door: { eq: true } } }, to: ["c"], continue: true },
    { name: "hotter", when: { attrs: { t: { gt: 109 } } }, to: ["a"] },
  ];
  const compiled = rulesOf({ rules });
  const random = seededRandom(1);
  for (let round = 0; round < 300; round++) {
    const [raw, door] = [70 + Math.floor(random() * 30), random() < 0.5];
    const { matched } = compiled.apply(withValues({ raw, door }));
    assert.deepEqual(matched.slice(1), [raw > 80 && "hot", door && "odd", raw > 90 && "hotter"].filter(Boolean));
  }
});

test("mistakes in the new options name their key and their cause", () => {
  const ofRule = (rule) => mistakeOf(() => rulesOf({ rules: [rule] }));
  assert.match(ofRule({ attributes: [{ atLeastEvery: "1m" }] }), /atLeastEvery": this goes with "deadband"/);
  assert.match(ofRule({ attributes: [{ scale: 2, drop: true }] }), /no value to change/);
  assert.match(ofRule({ when: { attrs: { t: {} } } }), /when.attrs.t": expected a test such as/);
  assert.match(ofRule({ dedupe: { window: "0s" } }), /above zero/);
  const ofConfig = (config) => mistakeOf(() => load({ sinks: fileSinks("cloud"), ...config }));
  const ofRollup = (more) => ofConfig({ rollups: { r: { window: "1s", to: ["cloud"], ...more } } });
  assert.match(ofRollup({ to: ["clod"] }), /there is no sink "clod".*"cloud"/);
  assert.match(ofRollup({ grace: "1h" }), /at most 100 windows/);
  assert.match(ofRollup({ when: { entityId: "(" } }), /when.entityId": expected a regular expression/);
  assert.match(ofConfig({ enrich: { e: {} } }), /either "file" or "query"/);
});
