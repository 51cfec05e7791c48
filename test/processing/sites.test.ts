// What a hub needs of processing: sites kept apart, events that overtake, and deadbands for some sinks.
import assert from "node:assert/strict";
import { test } from "node:test";
import { at, from, Rig, valuesOf } from "./rig.ts";

const SLOW = { timeout: 120_000 };
const ROLLUPS = { r: { window: "1m", attributes: ["n"], functions: ["sum"], to: ["cloud"] } };
const OVERTOOK = { overtook: true };

const shown = (rig: Rig, sink: string) => rig.events(sink).map((event) => [event.gateway, valuesOf(event)]);
const numbers = (rig: Rig, sink = "raw") => rig.values(sink).map(({ n, n_sum }) => n ?? n_sum);

test("two sites' entities of one name share no state", SLOW, async () => {
  const rules = [{ dedupe: { by: ["time"] }, attributes: [{ name: "m", deadband: 1 }], compute: { d: "delta(n)" } }];
  const rig = await Rig.start({ rules, rollups: ROLLUPS, alarms: { high: { raise: "n > 50", to: ["cloud"] } } });
  const both = (seconds, a, b) => [from("a", at(seconds, { n: a, m: 1 })), from("b", at(seconds, { n: b, m: 1 }))];
  await rig.send(...both(0, 10, 90));
  await rig.restart();
  await rig.send(...both(1, 11, 92));
  await rig.closeWindows();
  assert.deepEqual(rig.values(), [
    { n: 10, m: 1 },
    { n: 90, m: 1 },
    { n: 11, d: 1 },
    { n: 92, d: 2 },
  ]);
  assert.deepEqual(shown(rig, "cloud"), [
    ["b", { alarm: "high", active: true, deviceType: "Meter" }],
    ["a", { n_sum: 21, partial: true }],
    ["b", { n_sum: 182, partial: true }],
  ]);
});

test("another source keeps gateways apart only with perOrigin", SLOW, async () => {
  for (const perOrigin of [false, true]) {
    const rollups = { r: { ...ROLLUPS.r, when: { origin: "a|b" } } };
    const rig = await Rig.start({ perOrigin, rollups });
    await rig.send(...["a", "b", "c"].map((gateway, n) => from(gateway, at(0, { n: n + 1 }), { site: undefined })));
    await rig.advance(72_000);
    assert.deepEqual(numbers(rig, "cloud"), perOrigin ? [1, 2] : [3]);
  }
});

test("neither silence, a restart nor live events close the windows that a backlog will fill", SLOW, async () => {
  const rig = await Rig.start({ rollups: ROLLUPS });
  const send = (seconds, n, more?) => rig.send(from("a", at(seconds, { n }), more));
  await rig.intake.backlog("a", true);
  await send(0, 1);
  await rig.advance(200_000);
  await rig.restart();
  await rig.advance(200_000);
  await rig.intake.backlog("a", true);
  await send(610, 100, OVERTOOK);
  await send(700, 1000, OVERTOOK);
  assert.deepEqual(rig.events("cloud"), []);
  for (const seconds of [30, 90, 100, 605]) await send(seconds, 2);
  void rig.intake.backlog("a", false);
  await rig.advance(65_000);
  assert.deepEqual(numbers(rig, "cloud"), [3, 4]);
  await rig.advance(10_000);
  assert.deepEqual([numbers(rig, "cloud"), rig.status.rollups.r.late], [[3, 4, 102, 1000], 0]);
});

test("an older event passes a deadband without moving it, and an urgent one always passes", SLOW, async () => {
  const rig = await Rig.start({ rules: [{ attributes: [{ deadband: 1 }] }] });
  await rig.send(at(10, { n: 20 }), at(5, { n: 30 }), at(6, { n: 20 }), at(11, { n: 20.5 }));
  await rig.send(at(12, { n: 20.6 }, "dev1", { urgent: true }), at(13, { n: 21.5 }));
  assert.deepEqual(numbers(rig), [20, 30, 20, 20.6]);
});

test("deadbandFor thins the data for those sinks alone", SLOW, async () => {
  const attributes = [
    { name: "n", deadband: 1, deadbandFor: ["cloud"] },
    { name: "m", deadband: 1 },
  ];
  const rig = await Rig.start({ rules: [{ attributes, to: ["raw", "cloud"] }] });
  await rig.send(at(0, { n: 1, m: 1 }), at(1, { n: 1.5, m: 1 }), at(2, { n: 1.6, m: 5 }), at(3, { n: 3, m: 5 }));
  assert.deepEqual(rig.values("raw"), [{ n: 1, m: 1 }, { n: 1.5 }, { n: 1.6, m: 5 }, { n: 3 }]);
  assert.deepEqual(rig.values("cloud"), [{ n: 1, m: 1 }, { m: 5 }, { n: 3 }]);
  assert.deepEqual([rig.status.accepted, rig.status.filtered], [4, 0]);
});
