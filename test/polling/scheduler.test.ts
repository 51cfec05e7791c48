import assert from "node:assert/strict";
import { test } from "node:test";
import { sleep } from "../../src/base/clock.ts";
import { createLog } from "../../src/base/log.ts";
import { Scheduler } from "../../src/sources/polling/scheduler.ts";
import { SimulatedClock } from "../simulation/clock.ts";

/** One device that is polled each second, starting 300 ms past one. `polledAt` has the seconds of the wall clock. */
function schedule(answer: (clock: SimulatedClock) => unknown = () => {}) {
  const clock = new SimulatedClock();
  clock.wallOffsetMs = 300;
  const [polledAt, submitted] = [[], []];
  const intake = {
    hasRoom: true,
    blockedBy: undefined,
    countShed: () => intake.shed++,
    shed: 0,
    submitPart: async (part) => submitted.push(part),
  };
  async function read() {
    polledAt.push(clock.wallMs() / 1000);
    await answer(clock);
    return { readings: [{ attrs: [] }] };
  }
  const poller = { address: "", devices: [{ name: "d", everyMs: 1000, read }], close: async () => {} };
  const scheduler = new Scheduler(poller, 8000, { intake, log: createLog({ level: "off" }) }, clock);
  return { clock, intake, scheduler, polledAt, submitted, status: () => scheduler.status().devices.d };
}

test("polls fall on the clock's multiples, also after it steps either way", async () => {
  const { clock, polledAt, scheduler } = schedule();
  await clock.advance(2000);
  clock.wallOffsetMs += 100_250;
  await clock.advance(2000);
  clock.wallOffsetMs -= 50_000;
  await clock.advance(2000);
  await scheduler.stop();
  await clock.advance(5000);
  assert.deepEqual(polledAt, [1, 2, 103.25, 104, 55, 56]);
});

test("ticks during a slow answer are skipped and counted, and never made up for", async () => {
  let isSlow = true;
  const { clock, polledAt, status } = schedule(async (time) => {
    if (isSlow) await sleep(time, 3500);
    isSlow = false;
  });
  await clock.advance(7000);
  assert.deepEqual(polledAt, [1, 5, 6, 7]);
  assert.equal(status().skipped, 3);
});

test("a dead device is asked ever more rarely, stores nothing, and is back on time once it answers", async () => {
  const { clock, polledAt, submitted, status } = schedule((time) => {
    if (time.nowMs < 30_000) throw new Error("no answer");
  });
  await clock.advance(26_000);
  const { state, problem, failed, nextTryAt } = status();
  assert.deepEqual([state, problem, failed, nextTryAt], ["failing", "no answer", 6, "1970-01-01T00:00:32.000Z"]);
  assert.equal(submitted.length, 0);
  await clock.advance(8000);
  assert.deepEqual(polledAt, [1, 2, 4, 8, 16, 24, 32, 33, 34]);
  assert.deepEqual([status().state, status().problem, submitted.length], ["ok", undefined, 3]);
});

test("the polls that a full channel costs are counted", async () => {
  const { clock, intake, polledAt, status } = schedule();
  intake.blockedBy = "the channel is full";
  await clock.advance(3000);
  intake.blockedBy = undefined;
  await clock.advance(1000);
  assert.deepEqual([polledAt, status().shed, intake.shed], [[4], 3, 3]);
});
