import assert from "node:assert/strict";
import { test } from "node:test";
import { type Coverage, runSchedule, SITUATIONS } from "./schedule.ts";

const firstSeed = Number(process.env.SEED ?? 1);
const schedules = Number(process.env.SCHEDULES ?? (process.env.SEED ? 1 : 2000));

test(`no schedule of faults loses, repeats or reorders an event (${schedules} tried)`, {
  timeout: 3_600_000,
}, async () => {
  const coverage: Coverage = {};
  for (let seed = firstSeed; seed < firstSeed + schedules; seed++) {
    await runSchedule(seed, coverage).catch((cause) => {
      throw new Error(`seed ${seed} fails; repeat it with SEED=${seed} npm test -- test/simulation\n${cause.message}`, {
        cause,
      });
    });
  }
  const rarelyMet = SITUATIONS.filter((situation) => (coverage[situation] ?? 0) < Math.floor(schedules / 100));
  assert.deepEqual(rarelyMet, [], JSON.stringify(coverage));
});
