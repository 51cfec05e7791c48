// What failing stores and budgets cost in bytes and attempts.
import assert from "node:assert/strict";
import { test } from "node:test";
import { linkStatus, noUsage } from "../../src/delivery/link-usage.ts";
import { World } from "../simulation/world.ts";
import { seededRandom } from "../support/basics.ts";

const [MINUTE_MS, HOUR_MS, DAY_MS] = [60_000, 3_600_000, 86_400_000];
const BACKING_OFF = { retry: { backOff: true } };
const URGENT = { more: { urgent: true } };
const rooms = (count: number) => Array(count).fill("room");

async function start(options: object) {
  const world = await World.start({ sinks: { sql: { ...options } } });
  return { world, store: world.stores.sql, clock: world.clock, status: () => world.runners.sql.status() };
}

test("after a failed write one event finds out whether the store is back", async () => {
  const { world, store, clock } = await start({ retry: { intervals: ["10s"] } });
  store.link = "refusing";
  world.send(rooms(500));
  await clock.advance(30_000);
  store.heal();
  await clock.advance(15_000);
  assert.match(store.writes.flatMap(({ sizes }) => sizes).join(), /^500(,1){3,},499$/);
  assert.deepEqual(store.numbers(), world.acknowledged.sql);
});

for (const alarmsAnHour of [0, 12]) {
  test(`a refusing store costs under 3 MB a day, with ${alarmsAnHour} urgent events an hour`, async () => {
    const { world, store, clock } = await start(BACKING_OFF);
    store.link = "refusing";
    world.send(rooms(200));
    for (let step = 0; step < 24 * (alarmsAnHour || 1); step++) {
      await clock.advance(HOUR_MS / (alarmsAnHour || 1));
      world.send(["room"], alarmsAnHour ? URGENT : {});
    }
    assert.ok(store.bytes < 3e6, `${store.bytes} bytes`);
    store.heal();
    await clock.advance(13 * MINUTE_MS);
    assert.equal(store.rows.length, world.sent);
  });
}

test("a dead link, which costs nothing, is still tried every half minute", async () => {
  const { world, store, clock } = await start(BACKING_OFF);
  store.link = "down";
  world.send(["room"]);
  await clock.advance(HOUR_MS);
  store.heal();
  await clock.advance(37_000);
  assert.deepEqual(store.numbers(), [1]);
});

test("many parked destinations are tried at a bounded rate, and all go once one does", async () => {
  const { world, store, clock } = await start(BACKING_OFF);
  const tables = Array.from({ length: 1000 }, (_, index) => `table${index}`);
  for (const table of tables) store.denied.add(table);
  world.send(tables);
  await clock.advance(MINUTE_MS);
  const before = store.writes.length;
  await clock.advance(MINUTE_MS);
  assert.ok(store.writes.length - before <= 301, `${store.writes.length - before} writes in a minute`);
  store.heal();
  await clock.advance(MINUTE_MS);
  assert.equal(store.rows.length, 1000);
});

test("a write that hangs, and a store that rejects everything, show in status", async () => {
  const { world, store, clock, status } = await start({ batch: { timeout: 0 }, timeout: "10s" });
  store.link = "silent";
  world.send(["room"]);
  await clock.advance(6000);
  assert.deepEqual([status().state, status().lastError], ["waiting", "a write has had no answer for 5s"]);
  store.heal();
  await clock.advance(6000);
  for (const number of [2, 3, 4, 5]) store.poison.add(number);
  world.send(["room"]);
  await clock.advance(100);
  assert.equal(status().state, "ok");
  world.send(rooms(3));
  await clock.advance(100);
  assert.deepEqual([status().state, status().lastError], ["rejecting", "violates a constraint"]);
  world.send(["room"]);
  await clock.advance(100);
  assert.equal(status().state, "ok");
});

for (const order of ["oldest-first", "live-first"]) {
  test(`a month with outages and crashes keeps its budget, and urgent events go at once (${order})`, async () => {
    const maxBytes = 1_500_000;
    const { world, store, clock, status } = await start({ order, budget: { maxBytes }, retry: { intervals: ["20m"] } });
    const random = seededRandom(1);
    const states = new Set<string>();
    for (let hour = 0; hour < 31 * 24; hour += 3) {
      if (random() < 0.1) store.link = store.link === "up" && hour < 27 * 24 ? "down" : "up";
      if (random() < 0.03) await world.restart();
      world.send(rooms(60));
      await clock.advance(HOUR_MS);
      states.add(status().state);
      if (store.link === "up") {
        world.send(["alarm"], URGENT);
        await clock.advance(100);
        assert.equal(store.numbers("alarm").at(-1), world.sent, `the alarm of hour ${hour}`);
      }
      await clock.advance((hour + 3) * HOUR_MS - clock.nowMs - 1000);
      assert.ok(store.bytes < maxBytes * ((hour / 24 + 1.5) / 31), `${store.bytes} bytes by hour ${hour}`);
    }
    assert.ok(store.bytes <= maxBytes && store.bytes > 0.9 * maxBytes, `${store.bytes} bytes in the month`);
    assert.equal(world.runners.sql.usage.monthBytes, store.bytes);
    assert.ok(states.has("rationed") && world.counts("sql").queued > 0);
    await clock.advance(HOUR_MS);
    assert.ok(world.runners.sql.usage.monthBytes < maxBytes / 20, "February starts afresh");
  });
}

test("a month turns only forward, on its reset day, and only on a clock that is set", async () => {
  const { world, clock } = await start({ batch: { timeout: 0 }, budget: { maxBytes: "1MB", resetDay: 31 } });
  async function monthBytesOn(date: string) {
    clock.wallOffsetMs = Date.parse(date) - clock.nowMs;
    world.send(["room"]);
    await clock.advance(100);
    return world.runners.sql.usage.monthBytes;
  }
  assert.equal(await monthBytesOn("2026-01-30"), 750);
  assert.equal(await monthBytesOn("2026-01-31"), 750);
  assert.equal(await monthBytesOn("2026-01-15"), 1500);
  assert.equal(await monthBytesOn("2026-02-27"), 2250);
  world.isClockSet = false;
  await world.restart();
  assert.equal(await monthBytesOn("1970-01-01"), 3000);
  assert.equal(await monthBytesOn("1970-03-01"), 3750);
  world.isClockSet = true;
  assert.equal(await monthBytesOn("2026-02-28"), 750);
});

test("the forecast carries the month's rate to its end", () => {
  const monthSinceMs = Date.UTC(2026, 3, 1);
  const link = linkStatus({ ...noUsage(), monthBytes: 100e6, monthSinceMs }, {}, monthSinceMs + 10 * DAY_MS);
  assert.deepEqual([link.forecastBytes, link.monthEndsAt], [300e6, "2026-05-01T00:00:00.000Z"]);
});
