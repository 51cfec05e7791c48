import assert from "node:assert/strict";
import { test } from "node:test";
import { FILE_SINK, load, mistakeOf } from "../config/support.ts";
import { at, from, Rig, START_MS, valuesOf } from "./rig.ts";

const SLOW = { timeout: 120_000 };
const HIGH = { raise: "level > 4", clear: "level < 3.8", to: ["cloud"] };
const QUIET = { silentFor: "1m", to: ["cloud"] };

const levels = (...pairs: number[][]) => pairs.map(([seconds, level]) => at(seconds, { level }));
const states = (rig: Rig) => rig.values("cloud").map(({ active }) => active);
const seconds = (rig: Rig) => rig.events("cloud").map(({ time }) => (Date.parse(time) - START_MS) / 1000);

test("an alarm is raised once and cleared once, with hysteresis, and status shows it meanwhile", SLOW, async () => {
  const rig = await Rig.start({ alarms: { high: HIGH } });
  await rig.send(...levels([0, 3], [1, 4.1], [2, 5]));
  await rig.restart();
  await rig.send(...levels([3, 3.9], [4, 4.2]), at(5, { other: 1 }));
  const [event] = rig.events("cloud");
  assert.deepEqual([event.entityId, event.entityType, event.urgent], ["dev1", "Alarm", true]);
  assert.deepEqual(valuesOf(event), { alarm: "high", active: true, deviceType: "Meter" });
  const [{ alarm, entityId, since }] = rig.status.activeAlarms;
  assert.deepEqual([alarm, entityId, since, rig.status.alarms.high.active], ["high", "dev1", event.time, 1]);
  await rig.send(...levels([6, 3.7], [7, 3]));
  assert.deepEqual([states(rig), seconds(rig), rig.status.activeAlarms], [[true, false], [1, 6], []]);
});

test("an older event neither raises nor clears, and a refused request changes nothing", SLOW, async () => {
  const rig = await Rig.start({ alarms: { high: { raise: "level > 4", to: ["cloud"] } } });
  await rig.send(...levels([10, 1], [5, 9]));
  rig.world.diskFailureRate = 1;
  assert.equal(await rig.send(...levels([20, 9])), false);
  assert.deepEqual(rig.status.activeAlarms, []);
  rig.world.diskFailureRate = 0;
  await rig.advance(1000);
  await rig.send(...levels([20, 9], [15, 1], [30, 4]));
  assert.deepEqual([seconds(rig), rig.status.alarms.high.older], [[20, 30], 2]);
});

test("a hold time goes by the events' times, and starts anew when the condition fails", SLOW, async () => {
  const rig = await Rig.start({ alarms: { high: { ...HIGH, for: "30s" } } });
  await rig.send(...levels([0, 5], [29, 5], [30, 3.9], [31, 5], [50, 5]));
  await rig.restart();
  await rig.send(...levels([60, 5], [61, 5], [62, 0], [63, 5]));
  assert.deepEqual(seconds(rig), [61, 62]);
});

test("a hold time also runs out for a device that sends only changes, or whose clock stands", SLOW, async () => {
  const rig = await Rig.start({ alarms: { high: { ...HIGH, for: "30s" } } });
  await rig.send(at(0, { level: 5 }), at(0, { level: 5 }, "stuck"), at(undefined, { level: 5 }, "untimed"));
  await rig.advance(28_000);
  await rig.send(at(0, { level: 5 }, "stuck"), at(undefined, { level: 5 }, "untimed"));
  assert.deepEqual(states(rig), []);
  await rig.advance(4000);
  await rig.send(at(29, { level: 0 }));
  assert.deepEqual(states(rig), [true, true, true, false]);
  assert.ok(seconds(rig)[3] > seconds(rig)[0], "the clearing comes after the raising");
});

test("an alarm can look back, and says so when the attributes don't suit it", SLOW, async () => {
  const rig = await Rig.start({ alarms: { leak: { raise: "slope(level) < -1", to: ["cloud"] } } });
  await rig.send(...levels([0, 50], [10, 45], [20, 20], [30, 19]), at(40, { level: "low" }));
  assert.deepEqual([seconds(rig), rig.status.alarms.leak.failed], [[20, 30], 1]);
  assert.match(rig.status.alarms.leak.problem, /needs a number/);
});

test("silence raises an alarm once, and only a new event clears it", SLOW, async () => {
  const rig = await Rig.start({ alarms: { quiet: QUIET } });
  await rig.send(at(10, { n: 1 }));
  await rig.advance(58_000);
  assert.deepEqual(states(rig), []);
  await rig.advance(4000);
  await rig.restart();
  await rig.send(at(5, { n: 1 }));
  await rig.advance(200_000);
  assert.deepEqual(states(rig), [true]);
  await rig.send(at(20, { n: 1 }));
  assert.deepEqual(states(rig), [true, false]);
});

test("neither a deadband, nor downtime, nor a step of the clock makes a device silent", SLOW, async () => {
  const rig = await Rig.start({ rules: [{ attributes: [{ deadband: 1 }] }], alarms: { quiet: QUIET } });
  for (let round = 0; round < 3; round++) {
    await rig.send(at(undefined, { n: 1 }));
    await rig.advance(50_000);
  }
  await rig.send(at(undefined, { n: 1 }, "Other", { entityType: "Alarm" }));
  rig.world.clock.wallOffsetMs += 86_400_000;
  await rig.restart();
  await rig.advance(58_000);
  assert.deepEqual([states(rig), rig.events().length], [[], 2]);
  await rig.advance(4000);
  assert.deepEqual(states(rig), [true]);
});

test("nor does a gateway that is frozen or drained", SLOW, async () => {
  const rig = await Rig.start({ alarms: { quiet: QUIET } });
  await rig.send(at(undefined, { n: 1 }));
  await rig.advance(50_000);
  rig.frozenMs += 20_000;
  await rig.advance(50_000);
  await rig.closeWindows();
  await rig.advance(100_000);
  assert.deepEqual(states(rig), []);
});

test("a reload keeps an alarm that stays, clears one that goes, and applies a shorter silence", SLOW, async () => {
  const alarms = { high: HIGH, gone: HIGH, narrowed: HIGH, quiet: { ...QUIET, silentFor: "1h" } };
  const rig = await Rig.start({ alarms });
  await rig.send(...levels([0, 5]));
  await rig.advance(5000);
  await rig.reload({ alarms: { high: HIGH, narrowed: { ...HIGH, when: { entityId: "x" } }, quiet: QUIET } });
  await rig.advance(60_000);
  assert.deepEqual(
    rig.values("cloud").map(({ alarm, active }) => `${alarm} ${active}`),
    ["high true", "gone true", "narrowed true", "gone false", "narrowed false", "quiet true"],
  );
  assert.deepEqual([rig.stateRows("alarms"), rig.stateRows("watched")], [2, 0]);
});

test("a flood of new entities pushes out no raised alarm", SLOW, async () => {
  const rig = await Rig.start({ alarms: { high: HIGH }, channel: { maxBytes: "10MB" } });
  await rig.send(...levels([0, 5]));
  await rig.send(...Array.from({ length: 2000 }, (_, n) => at(0, { level: 1 }, `new${n}`)));
  await rig.send(...levels([1, 5], [2, 0]));
  assert.deepEqual([states(rig), rig.status.memory.watched.evicted > 0], [[true, false], true]);
});

test("what a source observes can raise an alarm, and is not stored", SLOW, async () => {
  const rig = await Rig.start({ alarms: { lost: { ...QUIET, when: { entityType: "Site" } } } });
  void rig.intake.observe(at(undefined, { connected: true }, "plant-7", { entityType: "Site" }));
  await rig.advance(62_000);
  assert.deepEqual([rig.events(), rig.events("cloud").map(({ entityId }) => entityId)], [[], ["plant-7"]]);
});

test("a hold time does not run out while the site's backlog is to come", SLOW, async () => {
  const rig = await Rig.start({ alarms: { high: { ...HIGH, for: "30s" } } });
  await rig.intake.backlog("a", true);
  await rig.send(from("a", at(0, { level: 5 })));
  await rig.advance(100_000);
  assert.deepEqual(states(rig), []);
  void rig.intake.backlog("a", false);
  await rig.advance(32_000);
  assert.deepEqual([states(rig), rig.events("cloud")[0].gateway], [[true], "a"]);
});

test("mistakes in an alarm are named with their line", () => {
  const mistake = (alarm, sink = FILE_SINK) => mistakeOf(() => load({ alarms: { a: alarm }, sinks: { out: sink } }));
  assert.match(mistake({ raise: "level >" }), /^cygnet.json:4: "alarms.a.raise": the expression can't be read/);
  assert.match(mistake({ raise: "a", clear: "1" }), /"alarms.a.clear": expected a condition/);
  assert.match(mistake({}), /either "raise" or "silentFor"/);
  assert.match(mistake({ silentFor: "1m", for: "1s" }), /no "clear" or "for"/);
  assert.match(mistake({ silentFor: "1m", to: ["ou"] }), /did you mean "out"/);
  assert.match(mistake({ silentFor: "1m" }, { ...FILE_SINK, routedOnly: true }), /add "to"/);
  assert.deepEqual(load({ alarms: { a: QUIET }, sinks: { cloud: { ...FILE_SINK, routedOnly: true } } }).warnings, []);
});
