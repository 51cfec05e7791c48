import assert from "node:assert/strict";
import { test } from "node:test";
import { at, Rig, START_MS } from "./rig.ts";

const SLOW = { timeout: 120_000 };
const column = (rig: Rig, name: string, sink = "raw") => rig.values(sink).map((values) => values[name]);
const NONE = undefined;

test("previous, delta and rate go on across a restart, and an older event moves none of them", SLOW, async () => {
  const compute = { before: "previous(n)", used: "delta(n)", flow: "rate(n) * 3600" };
  const rig = await Rig.start({ rules: [{ compute }] });
  await rig.send(at(0, { n: 100 }), at(10, { n: 101 }), at(0, { n: 7 }, "dev2"));
  await rig.restart();
  await rig.send(at(5, { n: 50 }), at(15, { other: 1 }), at(30, { n: 105 }), at(30, { n: 106 }));
  assert.deepEqual(rig.values(), [
    { n: 100 },
    { n: 101, before: 100, used: 1, flow: 360 },
    { n: 7 },
    { n: 50 },
    { other: 1 },
    { n: 105, before: 101, used: 4, flow: 720 },
    { n: 106, before: 105, used: 1 },
  ]);
  assert.equal(rig.status.compute.older, 1);
});

test("a reset counts from zero, a small fall gives no delta, and change and slope keep their sign", SLOW, async () => {
  const rig = await Rig.start({ rules: [{ compute: { d: "delta(n)", c: "change(n)", s: "slope(n)" } }] });
  await rig.send(...[1000, 999, 4, 10].map((n, index) => at(2 * index, { n })));
  await rig.send(at(0, { n: 2n ** 60n }, "big"), at(1, { n: 2n ** 60n + 3n }, "big"));
  assert.deepEqual(column(rig, "d"), [NONE, NONE, 4, 6, NONE, 3]);
  assert.deepEqual(column(rig, "c"), [NONE, -1, -995, 6, NONE, 3]);
  assert.deepEqual(column(rig, "s"), [NONE, -0.5, -497.5, 3, NONE, 3]);
});

test("a difference has no more decimals than its readings", SLOW, async () => {
  const rig = await Rig.start({ rules: [{ compute: { d: "delta(n)" } }] });
  await rig.send(at(0, { n: 123456.1 }), at(1, { n: 123456.3 }));
  assert.deepEqual(column(rig, "d"), [NONE, 0.2]);
});

test("a resend, a refused request and one time from the far future leave the next delta right", SLOW, async () => {
  const rig = await Rig.start({ rules: [{ dedupe: {}, compute: { d: "delta(n)" } }] });
  await rig.send(at(0, { n: 1 }), at(0, { n: 1 }));
  rig.world.diskFailureRate = 1;
  assert.equal(await rig.send(at(1, { n: 3 })), false);
  rig.world.diskFailureRate = 0;
  await rig.advance(1000);
  await rig.send(at(1, { n: 3 }), at(2e9, { n: 4 }), at(3, { n: 9 }));
  assert.deepEqual(column(rig, "d"), [NONE, 2, 1, 5]);
});

test("a value that looks back can be built on, renamed, scaled, thinned and rolled up", SLOW, async () => {
  const attributes = [
    { name: "n", drop: true },
    { name: "d", deadband: 0 },
  ];
  const rules = [
    { attributes, compute: { d: "delta(n)", twice: "d * 2" }, continue: true },
    { attributes: [{ name: "twice", rename: "tenfold", scale: 5 }] },
  ];
  const rig = await Rig.start({ rules, rollups: { r: { window: "1m", functions: ["sum"], to: ["cloud"] } } });
  await rig.send(...[1, 2, 3, 5].map((n, index) => at(index, { n })));
  await rig.closeWindows();
  assert.deepEqual(rig.values(), [{ d: 1, tenfold: 10 }, { tenfold: 10 }, { d: 2, tenfold: 20 }]);
  assert.deepEqual(rig.values("cloud"), [{ d_sum: 4, tenfold_sum: 40, partial: true }]);
});

test("a counter that is replaced by its delta is never stored as one", SLOW, async () => {
  const rig = await Rig.start({ rules: [{ compute: { n: "delta(n)" } }] });
  await rig.send(at(0, { n: 1000, m: 1 }), at(1, { n: 1002, m: 1 }));
  assert.deepEqual(rig.values(), [{ m: 1 }, { n: 2, m: 1 }]);
});

test("attributes that don't suit an expression are stored, counted and logged", SLOW, async () => {
  const rig = await Rig.start({ rules: [{ compute: { n: "n * 2", d: "delta(m)" } }] });
  await rig.send(at(0, { n: "ERR", m: "7" }));
  assert.deepEqual([rig.values(), rig.status.compute.failed], [[{ n: "ERR", m: "7" }], 2]);
  assert.match(rig.status.compute.problem, /"d" has no value: delta\(\) needs a number in "m"/);
  assert.match(rig.world.logged.join(""), /"n" has no value/);
});

test("a rollup's deltas add up to the counter's advance, across windows, resets and disorder", SLOW, async () => {
  const rig = await Rig.start({ rollups: { r: { window: "1m", functions: ["first", "delta"], to: ["cloud"] } } });
  await rig.send(at(20, { n: 110, s: "b" }), at(10, { n: 100, s: "a" }), at(50, { n: 130 }), at(30, { n: 120 }));
  await rig.restart();
  await rig.send(at(70, { n: 150 }), at(130, { n: 160 }), at(140, { n: 3 }), at(150, { n: 8 }), at(300, { n: 9 }));
  assert.deepEqual(rig.values("cloud"), [
    { n_first: 100, n_delta: 30, s_first: "a", partial: false },
    { n_first: 150, n_delta: 20, partial: false },
    { n_first: 160, n_delta: 18, partial: false },
  ]);
});

/** Gives the function that sets the clock, so that the boot turns out to have been at START_MS. */
async function bootIn1970(rig: Rig) {
  const { clock } = rig.world;
  clock.wallOffsetMs = -clock.monotonicMs();
  rig.boot++;
  await rig.restart();
  return () => {
    clock.wallOffsetMs += START_MS;
  };
}

test("under an unset clock, rollups get their true windows and rates their true intervals", SLOW, async () => {
  const rollups = { r: { window: "1m", attributes: ["n"], functions: ["sum"], to: ["cloud"] } };
  const rig = await Rig.start({ rules: [{ compute: { flow: "round(rate(n) * 40, 1)" } }], rollups });
  const setClock = await bootIn1970(rig);
  for (let n = 1; n <= 6; n++) {
    await rig.advance(n === 1 ? 10_000 : 39_950);
    if (n === 3) await rig.restart();
    if (n === 5) assert.deepEqual([rig.events("cloud"), rig.status.heldForClock], [[], 4]);
    if (n === 5) setClock();
    await rig.send(at(undefined, { n }));
  }
  await rig.advance(80_000);
  const minutes = rig.events("cloud").map(({ time }) => (Date.parse(time) - START_MS) / 60_000);
  assert.deepEqual(
    [minutes, column(rig, "n_sum", "cloud")],
    [
      [0, 1, 2, 3],
      [3, 3, 9, 6],
    ],
  );
  assert.deepEqual([column(rig, "flow"), rig.status.rolledUpUncorrected], [[NONE, 1, 1, 1, 1, 1], 0]);
});

test("a device's own times keep their window while the clock is set", SLOW, async () => {
  const rig = await Rig.start({ rollups: { r: { window: "1m", functions: ["sum"], to: ["cloud"] } } });
  const setClock = await bootIn1970(rig);
  await rig.send(at(1, { n: 1 }));
  setClock();
  await rig.send(at(2, { n: 2 }), at(100, { n: 4 }));
  assert.deepEqual(rig.values("cloud"), [{ n_sum: 3, partial: false }]);
});

test("what an earlier boot held is rolled up as it is and counted, and gives no rate", SLOW, async () => {
  const rollups = { r: { window: "1m", attributes: ["n"], functions: ["sum"], to: ["cloud"] } };
  const rig = await Rig.start({ rules: [{ compute: { flow: "rate(n)", d: "delta(n)" } }], rollups });
  await bootIn1970(rig);
  await rig.send(at(undefined, { n: 1 }));
  await bootIn1970(rig);
  await rig.advance(5000);
  await rig.send(at(undefined, { n: 3 }));
  await rig.advance(700_000);
  assert.deepEqual([rig.values()[1], column(rig, "n_sum", "cloud")], [{ n: 3, d: 2 }, [4]]);
  assert.deepEqual([rig.status.heldForClock, rig.status.rolledUpUncorrected], [0, 2]);
});
