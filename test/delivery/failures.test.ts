import assert from "node:assert/strict";
import { test } from "node:test";
import { planSpace } from "../../src/channel/space.ts";
import { noise } from "../channel/rig.ts";
import { World } from "../simulation/world.ts";

const HOUR_MS = 3_600_000;

async function start(options: object = {}, plan = {}) {
  const world = await World.start({ sinks: { sql: { batch: { timeout: 0 }, ...options } }, plan });
  return { world, store: world.stores.sql, clock: world.clock };
}

/** Ten minutes of outage with a message each second. Gives the times of the attempts, and the order stored. */
async function outage(stepMs: number) {
  const { world, store, clock } = await start({ retry: { intervals: ["1s", "5s", "30s"] } });
  store.link = "down";
  for (let second = 0; second < 600; second++) {
    world.send(["room"]);
    if (second === 3) clock.wallOffsetMs += stepMs;
    await clock.advance(1000);
  }
  const attempts = store.writes.map(({ atMs }) => atMs);
  const { logged } = world;
  store.heal();
  await clock.advance(40_000);
  return { attempts, logged, stored: store.numbers() };
}

test("retries follow the intervals with jitter, whatever arrives meanwhile, and are logged once", async () => {
  const { attempts, stored, logged } = await outage(0);
  const waits = attempts.slice(1).map((atMs, index) => atMs - attempts[index]);
  waits.forEach((waitMs, index) => {
    const intervalMs = [1000, 5000][index] ?? 30_000;
    assert.ok(Math.abs(waitMs - intervalMs) <= intervalMs * 0.2 + 20, `wait ${index} took ${waitMs} ms`);
  });
  assert.ok(waits.length >= 18 && new Set(waits.map(Math.round)).size > 10);
  assert.deepEqual(
    stored,
    Array.from({ length: 600 }, (_, index) => index + 1),
  );
  assert.deepEqual(
    logged.map((line) => line.slice(25).trim()),
    ["warn  unavailable, so its events wait: link down", "info  delivering again"],
  );
});

test("clock jumps of six hours or ten years, either way, change no retry and no order", async () => {
  const steady = await outage(0);
  for (const stepMs of [6, -6, 87_600, -87_600].map((hours) => hours * HOUR_MS)) {
    const { attempts, stored } = await outage(stepMs);
    assert.deepEqual({ attempts, stored }, { attempts: steady.attempts, stored: steady.stored });
  }
});

test("Retry-After outweighs a shorter interval", async () => {
  const { world, store, clock } = await start();
  Object.assign(store, { link: "down", retryAfterMs: 60_000 });
  world.send(["room"]);
  await clock.advance(59_000);
  assert.equal(store.writes.length, 1);
  await clock.advance(2000);
  assert.equal(store.writes.length, 2);
});

test("a silent store meets the deadline, and keeps its events queued", async () => {
  const { world, store, clock } = await start({ timeout: "3s" });
  store.link = "silent";
  world.send(["room"]);
  await clock.advance(3100);
  assert.match(world.runners.sql.status().lastError, /timed out.*3s/);
  assert.equal(world.counts("sql").queued, 1);
});

for (const maxRetries of [0, 2]) {
  test(`with maxRetries ${maxRetries} a batch is tried ${maxRetries + 1} times, then becomes dead letters`, async () => {
    const { world, store, clock } = await start({ retry: { intervals: ["1s"], maxRetries } });
    store.link = "down";
    world.send(["room", "room"]);
    await clock.advance(60_000);
    assert.equal(store.writes.length, maxRetries + 1);
    const reason = `gave up after ${maxRetries} retries: link down`;
    assert.deepEqual(world.dead("sql"), [
      { number: 1, reason },
      { number: 2, reason },
    ]);

    store.heal();
    world.send(["room"]);
    await clock.advance(100);
    assert.deepEqual(store.numbers(), [3]);
  });
}

test("a write in doubt outlasts maxRetries until its mark is read, and is stored once", async () => {
  const { world, store, clock } = await start({ retry: { intervals: ["1s"], maxRetries: 0 } });
  store.link = "losing replies";
  world.send(["room"]);
  await clock.advance(100);
  store.link = "down";
  await world.restart();
  await clock.advance(60_000);
  assert.deepEqual([world.counts("sql").queued, world.dead("sql")], [1, []]);
  store.heal();
  await clock.advance(2000);
  assert.deepEqual([store.numbers(), world.counts("sql").delivered], [[1], 1]);
});

test("a refused table waits, in order and across a restart, while the others flow and are trimmed", async () => {
  const { world, store, clock } = await start();
  store.denied.add("pump");
  for (let message = 0; message < 3; message++) {
    world.send(["pump", "room"]);
    await clock.advance(100);
  }
  await world.restart();
  await clock.advance(100);
  assert.deepEqual(store.numbers(), [2, 4, 6]);
  assert.deepEqual([world.counts("sql").queued, world.counts("sql").parked], [0, 3]);
  const [parked] = world.runners.sql.status().parkedDestinations;
  assert.deepEqual([parked.destination, parked.reason], ["pump", "permission denied for pump"]);

  store.heal();
  world.send(["pump"]);
  await clock.advance(5000);
  assert.deepEqual(store.numbers("pump"), [1, 3, 5, 7]);
  assert.equal(world.runners.sql.status().state, "ok");
});

test("parked events are not skipped when new options send them to a table that is further on", async () => {
  const { world, store, clock } = await start();
  store.denied.add("pump");
  world.send(["pump", "pump", "pump", "device0"]);
  await clock.advance(100);
  store.tableOf = (event) => event.entityId;
  await clock.advance(5000);
  assert.deepEqual(
    [store.numbers("device0"), store.numbers("device1")],
    [
      [4, 2],
      [1, 3],
    ],
  );
});

test("an event with no destination becomes a dead letter with the sink's reason", async () => {
  const { world, store, clock } = await start();
  store.tableOf = ({ entityType }) => (entityType === "room" ? "room" : assert.fail("the name is too long"));
  world.send(["room", "long", "room"]);
  await clock.advance(100);
  assert.deepEqual([store.numbers(), world.dead("sql")], [[1, 3], [{ number: 2, reason: "the name is too long" }]]);
});

test("a replayed event comes later, with its old id", async () => {
  const { world, store, clock } = await start();
  store.poison.add(2);
  world.send(["room", "room", "room"]);
  await clock.advance(100);
  store.heal();
  world.replay();
  await clock.advance(100);
  assert.deepEqual(
    store.rows.map(({ event }) => event.eventId),
    ["e1-1", "e1-3", "e1-2"],
  );
  assert.deepEqual(world.counts("sql"), { accepted: 3, queued: 0, parked: 0, delivered: 3, dead: 0, dropped: 0 });
});

test("with dead letters full, a rejected event parks its destination from there on", async () => {
  const { world, store, clock } = await start({}, { letterBytes: 600 });
  store.poison.add(2).add(4);
  world.send(["room", "room", "room", "room", "room", "pump"]);
  await clock.advance(200);
  assert.deepEqual(store.numbers().toSorted(), [1, 3, 6]);
  assert.deepEqual([world.counts("sql").dead, world.counts("sql").parked], [1, 2]);
  assert.match(world.runners.sql.status().lastError, /no room for more dead letters/);
});

test("a failed commit acknowledges nothing, and its retry takes a new epoch", async () => {
  const { world, store, clock } = await start();
  world.diskFailureRate = 1;
  const refused = world.send(["room"], { canWait: false });
  world.send(["room"]);
  await clock.advance(100);
  assert.deepEqual([await refused, world.acknowledged.sql], [false, []]);
  world.diskFailureRate = 0;
  await clock.advance(1000);
  assert.deepEqual([store.numbers(), store.rows[0].event.eventId], [[2], "e2-1"]);
});

test("a sink that moved to a new name keeps its marks, so a write in doubt is not repeated", async () => {
  const { world, store, clock } = await start();
  store.link = "losing replies";
  world.send(["room"]);
  await clock.advance(100);
  store.heal();
  world.stores.renamed = store;
  world.setup.sinks = { renamed: { batch: { timeout: 0 } } };
  await world.restart();
  world.send(["room"]);
  await clock.advance(100);
  world.channel.store.move("sql", "renamed");
  await clock.advance(100);
  assert.deepEqual([store.numbers(), world.counts("renamed").delivered], [[1, 2], 2]);
});

test("a message that can't be encoded is refused alone", async () => {
  const { world, store, clock } = await start();
  const padding = { toJSON: () => assert.fail("too long a string") };
  const sent = [world.send(["room"]), world.send(["room"], { padding }), world.send(["room"])];
  await clock.advance(100);
  assert.deepEqual(
    [await Promise.all(sent), store.numbers()],
    [
      [true, false, true],
      [1, 3],
    ],
  );
});

test("a request that a small disk can never take does not block those that it can", async () => {
  const { world, clock } = await start();
  world.channelDb.disk.plan = () => planSpace(1e6, 1e5);
  const large = world.send(["room"], { padding: noise(1, 700_000), canWait: false });
  await clock.advance(2000);
  const small = world.send(["room"], { canWait: false });
  await clock.advance(100);
  assert.deepEqual([await large, await small], [false, true]);
});
