import assert from "node:assert/strict";
import { test } from "node:test";
import { BatchReader } from "../../src/delivery/batch.ts";
import { World } from "../simulation/world.ts";

const rooms = (count: number) => Array(count).fill("room");

async function start(options: object, setup = {}) {
  const world = await World.start({ sinks: { sql: { ...options } }, ...setup });
  return { world, store: world.stores.sql, clock: world.clock };
}

test("a batch leaves at its size, and the remainder at the timeout", async () => {
  const { world, store, clock } = await start({ batch: { size: 100, timeout: "1m" } });
  world.send(rooms(250));
  await clock.advance(59_000);
  assert.deepEqual(
    store.writes.map(({ sizes }) => sizes),
    [[100], [100]],
  );
  await clock.advance(2000);
  assert.deepEqual(store.writes.at(-1).sizes, [50]);
});

test("a batch leaves at its byte limit, and stays within it", async () => {
  const { world, store, clock } = await start({ batch: { maxBytes: "10KB", timeout: "1h" } });
  for (let message = 0; message < 8; message++) {
    world.send(["room"], { padding: "x".repeat(3000) });
    await clock.advance(100);
  }
  assert.ok(store.rows.length >= 3);
  assert.equal(Math.max(...store.writes.flatMap(({ sizes }) => sizes)), 3);
});

test("workers write different destinations at once, each in one sub-batch", async () => {
  const { world, store, clock } = await start({ workers: 3 });
  world.send(["a", "b", "c", "d", "e", "f", "a", "b"]);
  await clock.advance(2000);
  assert.equal(store.mostAtOnce, 3);
  assert.deepEqual(
    store.writes.map(({ sizes }) => sizes),
    [
      [2, 2],
      [1, 1],
      [1, 1],
    ],
  );
});

test("an unset size grows while a backlog drains, and shrinks after a time-out", async () => {
  const { world, store, clock } = await start({ timeout: "5s", retry: { intervals: ["1s"] } });
  for (let message = 0; message < 7; message++) world.send(rooms(1000));
  await clock.advance(3000);
  assert.deepEqual(
    store.writes.flatMap(({ sizes }) => sizes),
    [1000, 2000, 4000],
  );
  store.link = "silent";
  world.send(rooms(4000));
  await clock.advance(14_500);
  assert.deepEqual(
    store.writes.slice(3).flatMap(({ sizes }) => sizes),
    [4000, 2000, 1000],
  );
});

test("the next batch is read while the store has the last, and is written only after it", async () => {
  const { world, store, clock } = await start({ batch: { size: 100 }, timeout: "5s", retry: { intervals: ["1s"] } });
  let reads = 0;
  world.channel.watch((method) => (reads += Number(method === "read")));
  store.link = "silent";
  world.send(rooms(400));
  await clock.advance(1000);
  assert.deepEqual([reads, store.writes.length], [2, 1]);
  store.link = "up";
  await clock.advance(10_000);
  assert.deepEqual(store.numbers(), world.acknowledged.sql);
});

test("an event that is skipped after it was read ahead is not written", async () => {
  const { world, store, clock } = await start({ batch: { size: 10 }, maxBytesPerSecond: "3KB" });
  world.send(rooms(40));
  await clock.advance(100);
  assert.equal(store.rows.length, 10);
  const queue = { sink: "sql", lane: "" };
  const reading = new BatchReader(world.channel).read(queue, { maxEvents: 1, maxBytes: 1e6, through: 1000 });
  await clock.advance(100);
  const [{ eventId }] = (await reading).events;
  world.runners.sql.betweenBatches(() => world.channel.store.skip("sql", eventId));
  await clock.advance(10_000);
  assert.deepEqual(store.numbers(), world.acknowledged.sql.toSpliced(10, 1));
});

test("a batch that is merely too large is split, and makes no dead letter", async () => {
  const { world, store, clock } = await start({});
  store.largestBatch = 30;
  world.send(rooms(100));
  await clock.advance(2000);
  assert.deepEqual(store.numbers(), world.acknowledged.sql);
  assert.equal(world.counts("sql").dead, 0);
});

test("maxBytesPerSecond paces a backlog", async () => {
  const { world, store, clock } = await start({ maxBytesPerSecond: "10KB", batch: { timeout: 0 } });
  world.send(rooms(100), { padding: "x".repeat(730) });
  await clock.advance(4500);
  assert.ok(store.rows.length >= 40 && store.rows.length <= 55, `${store.rows.length} events of 1 KB`);
  await clock.advance(7000);
  assert.equal(store.rows.length, 100);
});

test("messages that arrive during a commit share the next, and commitInterval spaces commits", async () => {
  const { world, clock } = await start({ batch: { timeout: "1h" } }, { commitIntervalMs: 1000 });
  for (let message = 0; message < 20; message++) {
    world.send(["room"]);
    await clock.advance(100);
  }
  await clock.advance(1000);
  assert.deepEqual(
    world.acknowledged.sql,
    Array.from({ length: 20 }, (_, index) => index + 1),
  );
  assert.equal(world.segmentCount(), 3);
});

test("a segment is stored once, and goes when the last sink that needs it has it", async () => {
  const world = await World.start({ sinks: { quick: {}, slow: {} } });
  world.stores.slow.link = "down";
  for (const to of [["quick", "slow"], ["quick"], ["quick"]]) {
    world.send(["room"], { to });
    await world.clock.advance(10);
  }
  assert.equal(world.segmentCount(), 3);
  await world.clock.advance(2000);
  assert.deepEqual([world.stores.quick.numbers(), world.segmentCount()], [[1, 2, 3], 1]);
  world.stores.slow.heal();
  await world.clock.advance(5000);
  assert.deepEqual([world.stores.slow.numbers(), world.segmentCount()], [[1], 0]);
});

test("a trickle's segments are merged, also parked ones, and keep their ids and routes", async () => {
  const world = await World.start({ sinks: { a: { batch: { timeout: 0 } }, b: {} } });
  world.stores.a.denied.add("room");
  world.stores.b.link = "down";
  for (let message = 1; message <= 100; message++) {
    world.send(["room"], { to: message % 2 ? ["a", "b"] : ["a"] });
    await world.clock.advance(50);
  }
  const before = [world.held("a"), world.held("b")];
  assert.equal(world.segmentCount(), 150);
  for (let step = 0; step < 6; step++) world.channel.store.upkeepStep();
  await world.clock.advance(10);
  assert.equal(world.segmentCount(), 2);
  assert.deepEqual([world.held("a"), world.held("b")], before);
});
