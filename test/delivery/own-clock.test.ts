import assert from "node:assert/strict";
import { test } from "node:test";
import { createLog } from "../../src/base/log.ts";
import { WallClock } from "../../src/base/wall-clock.ts";
import { correctTimesFor } from "../../src/delivery/time-corrections.ts";
import { OwnClock } from "../../src/gateway/own-clock.ts";

const [MINUTE, DAY] = [60_000, 86_400_000];
const TRUE_BOOT_MS = Date.UTC(2030, 0, 1);
const at = (ms: number) => new Date(ms).toISOString();
const trueAt = (minutes: number) => at(TRUE_BOOT_MS + minutes * MINUTE);

/** A machine whose clocks the test moves, with a channel that outlasts its gateways. */
function box(offsetMs: number) {
  const machine = { offsetMs, bootMs: 0, bootId: "first" };
  const notes = new Map();
  const ledger = { nextSequence: 1 };
  const store = { state: async () => notes, note: async ([{ key, value }]) => void notes.set(key, value) };
  const sources = {
    systemMs: () => machine.offsetMs + machine.bootMs,
    bootMs: () => machine.bootMs,
    bootId: () => machine.bootId,
  };

  async function start(writtenAtMs?: number) {
    const clock = new WallClock(sources, Date.UTC(2026, 0, 1));
    const own = await OwnClock.open(clock, { store, ledger }, createLog({ level: "off" }), writtenAtMs);
    own.setWait(10 * MINUTE);
    let epoch = own.newEpoch();
    await own.start(
      async () => {},
      () => (epoch = own.newEpoch()),
    );
    const settle = () => new Promise((done) => setTimeout(done, 0, clock.nowMs()));
    return {
      clock,
      own,
      arrive(minutes: number, more = {}) {
        machine.bootMs = minutes * MINUTE;
        const [sequence, time] = [ledger.nextSequence++, at(clock.nowMs())];
        return { eventId: `${epoch}-${sequence}`, sequence, receivedAt: time, time, attrs: [], ...more };
      },
      setSystem(offsetMs: number) {
        machine.offsetMs = offsetMs;
        return settle();
      },
      hear(offsetMs: number) {
        clock.hear(offsetMs + machine.bootMs);
        return settle();
      },
      /** Gives the events as the store was offered them. */
      async offer(events, outcome = { kind: "written" }, more = {}) {
        let offered;
        const write = async ([batch]) => {
          offered = batch.events;
          return [outcome];
        };
        const sink = { destination: () => ({}), write, ...more };
        correctTimesFor(sink, "store", own);
        await sink.write([{ events }]);
        return offered;
      },
    };
  }
  return { machine, start };
}

const times = (events) => events.map(({ time }) => time);

test("arrivals under an unset clock get their true times, across a restart, and a device's own stay", async () => {
  const { start } = box(0);
  const first = await start();
  const early = [
    first.arrive(1),
    first.arrive(2, { time: "2029-05-05T00:00:00.000Z" }),
    first.arrive(3, { time: at(2 * MINUTE), isTimeRelative: true }),
  ];
  const second = await start();
  const later = second.arrive(4);
  assert.deepEqual(second.own.status(), {
    state: "waiting",
    source: "system",
    waitSeconds: 360,
    corrected: 0,
    uncorrected: 0,
  });
  await second.setSystem(TRUE_BOOT_MS);
  const offered = await second.offer([...early, later, second.arrive(5)]);
  assert.deepEqual(times(offered), [trueAt(1), "2029-05-05T00:00:00.000Z", trueAt(2), trueAt(4), trueAt(5)]);
  assert.deepEqual(
    offered.map(({ receivedAt }) => receivedAt),
    [1, 2, 3, 4, 5].map(trueAt),
  );
  assert.equal(second.own.status().corrected, 4);
});

test("a correction outlasts a reboot, and what an earlier boot left unset is counted", async () => {
  const { machine, start } = box(0);
  const lost = (await start()).arrive(1);
  Object.assign(machine, { bootId: "second", bootMs: 0 });
  const second = await start();
  const saved = second.arrive(1);
  await second.setSystem(TRUE_BOOT_MS);
  Object.assign(machine, { bootId: "third", bootMs: 0, offsetMs: TRUE_BOOT_MS + DAY });
  const third = await start();
  assert.deepEqual(times(await third.offer([lost, saved])), [at(MINUTE), trueAt(1)]);
  assert.deepEqual([third.own.status().corrected, third.own.status().uncorrected], [1, 1]);
});

test("from 1970 by way of a restored time, both steps count, and no later one does", async () => {
  const it = await box(0).start();
  const events = [it.arrive(1)];
  await it.setSystem(TRUE_BOOT_MS - 3 * DAY);
  events.push(it.arrive(2));
  await it.setSystem(TRUE_BOOT_MS);
  events.push(it.arrive(3));
  await it.setSystem(TRUE_BOOT_MS + 400 * DAY);
  await it.setSystem(TRUE_BOOT_MS - 3 * DAY);
  events.push(it.arrive(4));
  assert.deepEqual(times(await it.offer(events)), [trueAt(1), trueAt(2), trueAt(3), trueAt(4 - 3 * 1440)]);
});

test("an event that a store may have keeps its time there, unless the store drops repeats", async () => {
  const it = await box(TRUE_BOOT_MS - DAY).start();
  const events = [1, 2, 3].map((minutes) => it.arrive(minutes));
  await it.offer([events[0]], { kind: "unavailable", reason: "socket hang up" });
  await it.offer([events[1]], { kind: "unavailable", reason: "connect ECONNREFUSED 127.0.0.1:1" });
  await it.setSystem(TRUE_BOOT_MS);
  assert.deepEqual(times(await it.offer(events)), [trueAt(1 - 1440), trueAt(2), trueAt(3)]);
  assert.equal(it.own.status().uncorrected, 1);

  const other = await box(TRUE_BOOT_MS - DAY).start();
  const [event, keepsMarks] = [other.arrive(1), { readMark() {} }];
  await other.offer([event], { kind: "unavailable", reason: "socket hang up" }, keepsMarks);
  await other.setSystem(TRUE_BOOT_MS);
  assert.deepEqual(times(await other.offer([event], undefined, keepsMarks)), [trueAt(1)]);
});

for (const [end, minutes] of [
  ["a crash", 2 - 1440],
  ["a stop", 2],
]) {
  test(`after ${end} amid good writes, what waited has the time that is safe`, async () => {
    const { machine, start } = box(TRUE_BOOT_MS - DAY);
    const first = await start();
    await first.offer([first.arrive(1)]);
    const waiting = first.arrive(2);
    if (end === "a stop") await first.own.stop();
    machine.offsetMs = TRUE_BOOT_MS;
    assert.deepEqual(times(await (await start()).offer([waiting])), [trueAt(minutes)]);
  });
}

test("a hub's time serves an unset clock, also after a restart, until the system has its own", async () => {
  const { start } = box(0);
  const first = await start();
  const events = [first.arrive(1)];
  await first.hear(TRUE_BOOT_MS);
  events.push(first.arrive(2));
  const second = await start();
  events.push(second.arrive(3));
  assert.equal(second.own.status().source, "hub");
  await second.setSystem(TRUE_BOOT_MS);
  assert.equal(second.own.status().source, "system");
  assert.deepEqual(times(await second.offer([...events, second.arrive(4)])), [1, 2, 3, 4].map(trueAt));
});

test("a hub is believed over a clock that looks set only if the box booted with a restored time", async () => {
  for (const [offlineMs, minutes] of [
    [0, 1],
    [DAY, 1 - 3 * 1440],
  ]) {
    const { machine, start } = box(TRUE_BOOT_MS - 5 * DAY);
    await start();
    Object.assign(machine, { bootId: "second", offsetMs: TRUE_BOOT_MS - 3 * DAY });
    const it = await start(machine.offsetMs - offlineMs);
    const event = it.arrive(1);
    await it.hear(TRUE_BOOT_MS);
    assert.deepEqual(times(await it.offer([event])), [trueAt(minutes)]);
  }
});
