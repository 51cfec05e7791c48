import assert from "node:assert/strict";
import { test } from "node:test";
import { seededRandom } from "../support/basics.ts";
import { expectedOf, ROLLUPS, RULES, resultOf, samplesOf } from "./batch.ts";
import { at, Rig, START_MS, timeAt, valuesOf } from "./rig.ts";

const SLOW = { timeout: 300_000 };
const YEAR_S = 365 * 86_400;

const sums = (more = {}) => ({ r: { window: "1m", grace: "10s", functions: ["sum"], to: ["cloud"], ...more } });
const secondsOf = (event) => (Date.parse(event.time) - START_MS) / 1000;

/** Each as "entity start sum", and a star if it is partial. */
function results(rig: Rig) {
  return rig.events("cloud").map((event) => {
    const { n_sum, partial } = valuesOf(event);
    return `${event.entityId} ${secondsOf(event)} ${n_sum}${partial ? "*" : ""}`;
  });
}

test("a result is an event of its own, with each function of each attribute", SLOW, async () => {
  const rig = await Rig.start({ rollups: { minutely: { window: "1m", to: ["cloud"] } } });
  await rig.send(at(50, { n: 4, state: "on", list: [1] }), at(10, { n: 1, state: "off" }), at(55, { n: null }));
  await rig.send(at(69.999, { n: 100 }));
  assert.deepEqual(rig.events("cloud"), []);
  await rig.send(at(70, { n: 100 }));
  const [{ entityId, entityType, time, gateway }] = rig.events("cloud");
  assert.deepEqual([entityId, entityType, time, gateway], ["dev1", "Meter_minutely", timeAt(0), "gw"]);
  const expected = { n_min: 1, n_max: 4, n_avg: 2.5, n_sum: 5, n_count: 2, n_last: 4, state_last: "on" };
  assert.deepEqual(rig.values("cloud"), [{ ...expected, partial: false }]);
  assert.deepEqual([rig.status.accepted, rig.status.filtered, rig.events().length], [6, 0, 5]);
});

test("large integers and awkward names survive a restart", SLOW, async () => {
  const rig = await Rig.start({ rollups: sums({ functions: ["max", "sum"], entityType: "{entityType}/1m" }) });
  const odd = (value) => at(1, Object.fromEntries([["__proto__", value]]), "dev1", { entityType: "$&" });
  await rig.send(odd(9007199254740993n));
  await rig.restart();
  await rig.send(odd(2));
  await rig.closeWindows();
  const expected = { __proto___max: 9007199254740993n, __proto___sum: 9007199254740995n, partial: true };
  assert.deepEqual([rig.values("cloud"), rig.events("cloud")[0].entityType], [[expected], "$&/1m"]);
});

test("a rollup takes what it selects: not the dropped, but what a deadband leaves out", SLOW, async () => {
  const rules = [{ when: { entityId: "dev2" }, drop: true }, { attributes: [{ deadband: 5 }] }];
  const rig = await Rig.start({ rules, rollups: sums({ when: { entityId: "dev.*" }, attributes: ["n"] }) });
  await rig.send(at(1, { n: 1, m: 1 }), at(2, { n: 2 }), at(1, { n: 1 }, "dev2"), at(1, { n: 1 }, "pump"));
  await rig.closeWindows();
  assert.deepEqual(rig.values("cloud"), [{ n_sum: 3, partial: true }]);
});

for (const [late, expected] of [
  ["skip", []],
  ["separate", ["dev1 0 4*"]],
]) {
  test(`a late event is counted and reaches its own sinks, with "late": "${late}"`, SLOW, async () => {
    const rig = await Rig.start({ rollups: sums({ late }) });
    await rig.send(at(1, { n: 1 }), at(70, { n: 2 }), at(2, { n: 4 }));
    assert.deepEqual([results(rig), rig.status.rollups.r.late, rig.events().length], [["dev1 0 1", ...expected], 1, 3]);
  });
}

test("a wrong clock closes no other device's window, and one from the future not even its own", SLOW, async () => {
  const rig = await Rig.start({ rollups: sums() });
  await rig.send(at(1, { n: 1 }), at(9000, { n: 1 }, "fast"), at(70 * YEAR_S, { n: 64 }), at(2, { n: 2 }));
  await rig.send(at(70, { n: 4 }));
  assert.deepEqual([results(rig), rig.status.rollups.r.late], [["dev1 0 3"], 0]);
});

test("windows go on after the gateway's own clock is put back", SLOW, async () => {
  const rig = await Rig.start({ rollups: sums() });
  rig.world.clock.wallOffsetMs = START_MS + 10 * YEAR_S * 1000;
  await rig.send(at(undefined, { n: 1 }));
  rig.world.clock.wallOffsetMs = START_MS;
  await rig.send(at(undefined, { n: 2 }));
  await rig.advance(72_000);
  assert.deepEqual(results(rig), [`dev1 ${10 * YEAR_S} 1*`, "dev1 0 2"]);
});

test("a silent entity's window closes by running time, which a block does not use up", SLOW, async () => {
  const rig = await Rig.start({ rollups: sums() });
  await rig.send(at(1, { n: 1 }));
  rig.world.clock.wallOffsetMs += 1e12;
  rig.world.diskFailureRate = 1;
  await rig.send(at(2, { n: 2 }));
  await rig.advance(100_000);
  rig.world.diskFailureRate = 0;
  await rig.advance(65_000);
  await rig.restart();
  assert.deepEqual(results(rig), []);
  await rig.advance(15_000);
  await rig.send(at(3, { n: 4 }));
  assert.deepEqual([results(rig), rig.status.rollups.r.late], [["dev1 0 1"], 1]);
});

test("after the windows are closed early, the rest of each is another part", SLOW, async () => {
  const rig = await Rig.start({ rollups: sums() });
  await rig.send(...Array.from({ length: 2500 }, (_, n) => at(1, { n: 1 }, `dev${n}`)));
  await rig.closeWindows();
  assert.equal(results(rig).filter((result) => result.endsWith(" 0 1*")).length, 2500);
  await rig.restart();
  await rig.send(at(2, { n: 2 }), at(61, { n: 4 }), at(200, { n: 0 }));
  assert.deepEqual(results(rig).slice(2500), ["dev1 0 2*", "dev1 60 4"]);
});

test("new rules and rollups take over the state, and a rollup that is gone closes its windows", SLOW, async () => {
  const rig = await Rig.start({ rules: [{ dedupe: { by: ["time"] } }], rollups: sums() });
  await rig.send(at(1, { n: 1 }));
  const rules = [{ dedupe: { by: ["time"] }, attributes: [{ scale: 10 }] }];
  await rig.reload({ rules, rollups: sums({ grace: "0s" }) });
  await rig.send(at(1, { n: 1 }), at(2, { n: 2 }), at(60, { n: 3 }));
  await rig.reload({ rollups: sums({ window: "5m" }) });
  await rig.send(at(61, { n: 4 }));
  await rig.advance(2000);
  await rig.restart({ rollups: {} });
  await rig.advance(2000);
  assert.deepEqual([results(rig), rig.stateRows("rollups")], [["dev1 0 21", "dev1 60 30*", "dev1 0 40*"], 0]);
});

test(
  "dedupe and rollups equal a batch computation, whatever crashes and failed commits come between",
  SLOW,
  async () => {
    let [crashes, refusals] = [0, 0];
    for (let seed = 1; seed <= 10; seed++) {
      const random = seededRandom(seed);
      const rig = await Rig.start({ rules: RULES, rollups: ROLLUPS, seed });
      const inputs = ["a", "b", "c"].map((device, index) => samplesOf(device, 80, seed * 3 + index));
      const queues = inputs.map((samples) => [...samples]);
      rig.world.diskFailureRate = 0.15;
      while (queues.some((queue) => queue.length > 0)) {
        for (const queue of queues.filter((each) => each.length > 0)) {
          const some = queue.slice(0, 1 + Math.floor(random() * 5));
          const readings = some.map(({ device, seconds, seq, level }) => at(seconds, { seq, level }, device));
          void rig.offer(...readings).then((isTaken) => (isTaken ? queue.splice(0, some.length) : refusals++));
        }
        const isCrash = random() < 0.2;
        await rig.advance(isCrash ? Math.floor(random() * 3) : 600);
        if (isCrash) await rig.restart();
        crashes += Number(isCrash);
      }
      const expected = inputs.map(expectedOf);
      for (const [index, [{ device }]] of inputs.entries()) {
        const own = (sink: string) => rig.events(sink).filter(({ entityId }) => entityId === device);
        assert.deepEqual(
          own("raw").map((event) => valuesOf(event).seq),
          expected[index].stored,
        );
        assert.deepEqual(
          own("cloud").map((event) => resultOf(secondsOf(event), valuesOf(event))),
          expected[index].results,
        );
      }
      assert.equal(
        rig.status.rollups.minutely.late,
        expected.reduce((sum, { late }) => sum + late, 0),
      );
      assert.equal(rig.status.accepted, rig.status.filtered + rig.events().length + rig.events("cloud").length);
    }
    assert.ok(crashes > 20 && refusals > 20);
  },
);
