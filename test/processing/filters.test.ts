import assert from "node:assert/strict";
import { test } from "node:test";
import { planSpace } from "../../src/channel/space.ts";
import { at, Rig, timeAt } from "./rig.ts";

const SLOW = { timeout: 120_000 };
const numbers = (rig: Rig) => rig.values().map(({ n }) => n);

function forwarded(position: number, stream = "s") {
  const origin = { eventId: `edge-${position}`, gateway: "edge", receivedAt: timeAt(5), via: { stream, position } };
  return at(1, { n: position }, "dev1", { origin });
}

test("with nothing configured, no state is written", SLOW, async () => {
  const rig = await Rig.start();
  await rig.send(at(1, { n: 1 }), at(1, { n: 1 }));
  await rig.advance(120_000);
  assert.deepEqual([numbers(rig), rig.stateRows("notes")], [[1, 1], 0]);
});

test("a forwarded event keeps its origin, and each stream's repeats are dropped across restarts", SLOW, async () => {
  const rig = await Rig.start();
  await rig.send(forwarded(1), forwarded(4));
  await rig.restart();
  await rig.send(forwarded(1), forwarded(4), forwarded(5), forwarded(2, "other"));
  assert.deepEqual(numbers(rig), [1, 4, 5, 2]);
  const { eventId, gateway, receivedAt } = rig.events()[0];
  assert.deepEqual([eventId, gateway, receivedAt], ["edge-1", "edge", timeAt(5)]);
  assert.deepEqual([rig.status.accepted, rig.status.filtered, rig.status.repeats], [6, 2, 2]);
});

test("a resend is stored once within the window, and again after it", SLOW, async () => {
  const rig = await Rig.start({ rules: [{ dedupe: { window: "30s" } }] });
  await rig.send(at(1, { n: 1, m: 2 }), at(1, { m: 2, n: 1 }), at(1, { n: 1, m: 2 }, "dev2"), at(2, { n: 1, m: 2 }));
  await rig.restart();
  await rig.advance(25_000);
  await rig.send(at(1, { n: 1, m: 2 }));
  assert.deepEqual([rig.events().length, rig.status.duplicates, rig.status.filtered], [3, 2, 2]);
  await rig.advance(6000);
  await rig.send(at(1, { n: 1, m: 2 }));
  assert.equal(rig.events().length, 4);
  await rig.advance(45_000);
  assert.equal(rig.stateRows("dedupe"), 0);
});

test("an event that lacks a chosen field is never a duplicate", SLOW, async () => {
  const rig = await Rig.start({ rules: [{ when: { entityId: "dev2" }, dedupe: { by: ["seq"] } }, { dedupe: {} }] });
  await rig.send(at(undefined, { n: 1 }), at(undefined, { n: 1 }), at(1, { n: 2 }, "dev2"), at(1, { n: 2 }, "dev2"));
  assert.deepEqual(numbers(rig), [1, 1, 2, 2]);
});

test("a step of the wall clock expires nothing", SLOW, async () => {
  const rig = await Rig.start({ rules: [{ dedupe: {} }] });
  await rig.send(at(1, { n: 1 }));
  rig.world.clock.wallOffsetMs += 1e12;
  await rig.advance(3000);
  await rig.restart();
  await rig.send(at(1, { n: 1 }));
  assert.deepEqual(numbers(rig), [1]);
});

test("a request that was refused leaves no trace, so it is stored when it comes again", SLOW, async () => {
  const rules = [{ dedupe: {}, attributes: [{ deadband: 10 }] }];
  const rig = await Rig.start({ rules, rollups: { r: { window: "1m", to: ["cloud"] } } });
  await rig.send(at(0, { n: 100 }));
  rig.world.diskFailureRate = 1;
  assert.equal(await rig.send(forwarded(7)), false);
  rig.world.diskFailureRate = 0;
  await rig.advance(1000);
  assert.equal(await rig.send(forwarded(7)), true);
  await rig.closeWindows();
  assert.deepEqual([numbers(rig), rig.values("cloud")[0].n_sum, rig.status.filtered], [[100, 7], 107, 0]);
});

test("a group that is halved, and a message that is too large, forget what they had noted", SLOW, async () => {
  const rig = await Rig.start({ rules: [{ dedupe: { by: ["n"] } }], plan: { transactionBytes: 1500 } });
  const noise = (bytes: number) => Buffer.from(crypto.getRandomValues(new Uint8Array(bytes))).toString("base64");
  const answers = [1, 2, 3, 4, 5, 6].map((n) => rig.offer(at(1, { n, noise: noise(n === 4 ? 3000 : 500) })));
  await rig.advance(200);
  assert.deepEqual(await Promise.all(answers), [true, true, true, false, true, true]);
  await rig.send(at(1, { n: 4 }), at(1, { n: 5 }));
  assert.deepEqual(numbers(rig), [1, 2, 3, 5, 6, 4]);
});

test("a deadband compares with the value that was last stored, and lets one through now and then", SLOW, async () => {
  const rig = await Rig.start({ rules: [{ attributes: [{ name: "n", deadband: 0.1, atLeastEvery: "1m" }] }] });
  await rig.send(at(0, { n: 20.2 }), at(1, { n: 20.3 }), at(2, { n: 20.31 }), at(3, { n: 20.3 }, "dev2"));
  await rig.restart();
  await rig.send(at(61, { n: 20.3 }), at(62, { n: 20.3 }), at(63, { n: 20.3, m: 1 }), at(-500, { n: 20.3 }));
  assert.deepEqual(rig.values(), [{ n: 20.2 }, { n: 20.31 }, { n: 20.3 }, { n: 20.3 }, { m: 1 }, { n: 20.3 }]);
  const { accepted, filtered, deadbanded, deadbandedValues } = rig.status;
  assert.deepEqual([accepted, filtered, deadbanded, deadbandedValues], [8, 2, 2, 3]);
});

test("a deadband passes every change of other values, and of large integers", SLOW, async () => {
  const rig = await Rig.start({ rules: [{ attributes: [{ deadband: 0 }] }] });
  const big = 2n ** 60n;
  await rig.send(...["a", "a", null, null, { x: 1 }, { x: 1 }, 1, "1", big].map((n) => at(0, { n })));
  await rig.restart();
  await rig.send(at(0, { n: big }), at(0, { n: big + 1n }));
  assert.deepEqual(numbers(rig), ["a", null, { x: 1 }, 1, "1", big, big + 1n]);
});

test("state stays within its share of the smallest channel, which keeps accepting", SLOW, async () => {
  const rules = [{ dedupe: {}, attributes: [{ deadband: 1 }] }];
  const rollups = { r: { window: "1m", functions: ["count"], to: ["cloud"] } };
  const rig = await Rig.start({ rules, rollups, channel: { maxBytes: "100MB" } });
  const fleet = (round: number, size: number) =>
    Array.from({ length: size }, (_, n) => ({ ...forwarded(1, `${round}.${n}`), entityId: `${round}.${n}` }));
  for (let round = 0; round < 2; round++) await rig.send(...fleet(round, 1500));
  // The state alone is now more than the channel has room for.
  rig.world.setup.plan = planSpace(1e6, 1e5);
  await rig.restart({ channel: { maxBytes: "1MB" } });
  for (let round = 2; round < 200; round++) assert.ok(await rig.send(...fleet(round, 5)));
  assert.ok(await rig.send(...fleet(200, 1500)));
  assert.ok(await rig.send(at(1, { n: 1 }, "x".repeat(200_000))));
  for (const name of ["forwarded", "dedupe", "deadband", "rollups"]) {
    const { bytes, maxBytes, evicted } = rig.status.memory[name];
    assert.ok(bytes <= maxBytes && bytes > maxBytes / 2 && evicted > 0, JSON.stringify(rig.status.memory));
  }
  await rig.closeWindows();
  const counted = rig.values("cloud").reduce((sum, { n_count }) => sum + n_count, 0);
  assert.deepEqual([rig.events().length, counted], [5491, 5491]);
  assert.match(rig.world.logged.join(""), /the memory for "rollups" is full, so some windows close early/);
});
