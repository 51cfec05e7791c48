import assert from "node:assert/strict";
import { test } from "node:test";
import { backlogOf } from "../../src/delivery/backlog.ts";
import { numberOf } from "../simulation/store.ts";
import { World } from "../simulation/world.ts";

const URGENT = { more: { urgent: true } };
const rooms = (count: number) => Array(count).fill("room");
const rising = (numbers: number[]) => numbers.toSorted((a, b) => a - b);

/** A backlog that has built up during an outage, and a link of 64 kbit/s that has just come back. */
async function behindBacklog(options: object, setup = {}) {
  const world = await World.start({ sinks: { store: { ...options } }, expectsUrgent: true, ...setup });
  const { clock } = world;
  const store = Object.assign(world.stores.store, { link: "down", latencyMs: 600, bytesPerSecond: 8000 });
  for (let message = 0; message < 5; message++) world.send(rooms(1000));
  await clock.advance(60_000);
  store.heal();

  /** Sends one reading, and tells whether the store has it in time. */
  async function arrivesWithin(limitMs: number, settings = {}, table = "room") {
    world.send([table], settings);
    const number = world.sent;
    await clock.advance(limitMs);
    return store.numbers().includes(number);
  }
  return { world, store, clock, arrivesWithin };
}

for (const kind of ["sql", "bulk", "objects"]) {
  test(`an urgent event ends the wait for a retry, and passes a backlog on a slow link (${kind})`, async () => {
    const { world, store, clock, arrivesWithin } = await behindBacklog({ kind });
    for (let alarm = 0; alarm < 8; alarm++) assert.ok(await arrivesWithin(4000, URGENT), `alarm ${alarm}`);
    assert.ok(world.counts("store").queued > 2000);
    await clock.advance(200_000);
    assert.deepEqual(rising(store.numbers()), world.acknowledged.store);
  });

  test(`with live-first new events pass a backlog, which then arrives whole (${kind})`, async () => {
    const { world, store, clock, arrivesWithin } = await behindBacklog({ kind, order: "live-first" });
    await clock.advance(36_000);
    for (let reading = 0; reading < 5; reading++) assert.ok(await arrivesWithin(8000), `reading ${reading}`);
    assert.ok(world.counts("store").queued > 500);
    await clock.advance(200_000);
    assert.deepEqual(rising(store.numbers()), world.acknowledged.store);
  });
}

for (const [kind, order] of [["sql"], ["sql", "live-first"], ["objects", "live-first"], ["values"]]) {
  test(`urgent events that never let up do not starve the others (${kind}, ${order ?? "oldest-first"})`, async () => {
    const { world, store, clock } = await behindBacklog({ kind, ...(order && { order }) });
    const alarms = [];
    for (let tick = 0; tick < 1600; tick++) {
      world.send(["door"], URGENT);
      alarms.push(world.sent);
      if (tick % 4 === 0) world.send(["room"]);
      await clock.advance(250);
      const due = alarms.at(-20);
      if (due && tick % 7 === 0) assert.ok(store.numbers().includes(due), `the alarm of 5 s before tick ${tick}`);
    }
    assert.ok(world.counts("store").queued < 50, `${world.counts("store").queued} wait`);
    await clock.advance(20_000);
    assert.deepEqual(rising(store.numbers()), world.acknowledged.store);
  });
}

test("an urgent event does not wait for the batch timeout", async () => {
  const world = await World.start({ sinks: { sql: { batch: { timeout: "1h" } } } });
  world.send(["room"]);
  world.send(["room"], URGENT);
  await world.clock.advance(100);
  assert.deepEqual(world.stores.sql.numbers(), [2]);
});

test("a large write is broken off for an urgent event, and is not counted as a failure", async () => {
  const { world, store, clock, arrivesWithin } = await behindBacklog({ timeout: "5m" }, { expectsUrgent: false });
  world.runners.store.retryNow();
  await clock.advance(2000);
  assert.ok(await arrivesWithin(7000, URGENT));
  assert.equal(world.runners.store.status().state, "ok");
  await clock.advance(200_000);
  assert.deepEqual(rising(store.numbers()), world.acknowledged.store);
});

test("live-first keeps the order while the sink keeps up", async () => {
  const world = await World.start({ sinks: { sql: { order: "live-first" } } });
  for (let message = 0; message < 10; message++) {
    world.send(rooms(300));
    await world.clock.advance(700);
  }
  await world.clock.advance(2000);
  assert.deepEqual(world.stores.sql.numbers(), world.acknowledged.sql);
});

test("a live batch in doubt keeps its stream through a crash, a change of order and an export", async () => {
  const { world, store, clock } = await behindBacklog({ order: "live-first" });
  store.link = "losing replies";
  await clock.advance(40_000);
  const live = store.rows.filter(({ priority }) => priority === "live").map(({ event }) => numberOf(event));
  assert.ok(live.length > 0);
  store.link = "down";
  world.setup.sinks.store = {};
  await world.restart();

  const reading = Array.fromAsync(backlogOf(world.channel, "store", store.sink(), { names: "mapped" }));
  await clock.advance(100);
  const exported = (await reading).flatMap(({ parts }) => parts);
  const exportedLive = exported.filter(({ stream }) => stream.destination === "room (live)");
  assert.ok(live.every((number) => exportedLive.some(({ events }) => events.map(numberOf).includes(number))));
  assert.equal(exported.flatMap(({ events }) => events).length, 5000);

  store.heal();
  await clock.advance(300_000);
  assert.deepEqual(rising(store.numbers()), world.acknowledged.store);
});

for (const kind of ["sql", "values"]) {
  test(`the newest heartbeat passes a backlog (${kind})`, async () => {
    const { world, store, clock } = await behindBacklog({ kind });
    await clock.advance(36_000);
    for (let beat = 0; beat < 3; beat++) {
      const after = world.sent;
      world.send(["room", "gateway", "room"]);
      await clock.advance(20);
      world.runners.store.putFirst({ after, through: after + 3, matches: (event) => event.entityType === "gateway" });
      await clock.advance(9000);
      assert.equal(store.numbers("gateway").at(-1), after + 2);
    }
    await clock.advance(200_000);
    assert.deepEqual(store.numbers("room"), rising(store.numbers("room")));
    assert.deepEqual(rising(store.numbers()), world.acknowledged.store);
  });
}

test("where the last write wins, an urgent event takes its entity's older ones along", async () => {
  const { world, store, clock, arrivesWithin } = await behindBacklog({ kind: "values" });
  const pump = { entityId: "p1" };
  world.send(["pump", "pump"], { more: pump });
  assert.ok(await arrivesWithin(4000, { more: { ...pump, urgent: true } }, "pump"));
  assert.deepEqual(store.numbers("pump"), [5001, 5002, 5003]);
  world.send(["room"], { more: { entityId: "r1", urgent: true } });
  await clock.advance(200_000);
  assert.deepEqual(rising(store.numbers()), world.acknowledged.store);
  for (const rows of Map.groupBy(store.rows, ({ stream }) => stream).values()) {
    const positions = rows.map(({ event }) => event.sequence);
    assert.deepEqual(positions, rising(positions), "a receiver may drop what is below a stream's last position");
  }
});

test("behind a hub, a value is left out once a newer one has overtaken it, also after a crash", async () => {
  const world = await World.start({ sinks: { store: { kind: "values", batch: { timeout: 0 } } } });
  async function arrive(sequence: number, values: object, overtook?: true) {
    const attrs = Object.entries(values).map(([name, value]) => ({ name, value }));
    const reading = { service: "default", servicePath: "/", entityId: "p1", entityType: "pump", attrs, overtook };
    const entry = { reading, gateway: "site", receivedAt: "2026-01-01T00:00:00.000Z", eventId: `site-${sequence}` };
    world.committer.commit({ entries: [{ ...entry, to: ["store"] }], bytes: 100 }, { canWait: true }, undefined);
    await world.clock.advance(100);
  }
  await arrive(3, { level: 3 }, true);
  await world.restart();
  await arrive(1, { level: 1 });
  await arrive(2, { level: 2, flow: 2 });
  await arrive(4, { level: 4 });
  const written = world.stores.store.rows.map(({ event }) => event.attrs.map(({ name, value }) => name + value));
  assert.deepEqual(written, [["level3"], ["flow2"], ["level4"]]);
  assert.deepEqual([world.runners.store.usage.superseded, world.counts("store").delivered], [1, 4]);
});
