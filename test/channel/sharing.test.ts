import assert from "node:assert/strict";
import { test } from "node:test";
import { createLog } from "../../src/base/log.ts";
import { Committer } from "../../src/channel/committer.ts";
import { SimulatedClock } from "../simulation/clock.ts";

function committerOnPaper() {
  const clock = new SimulatedClock();
  const commits: number[] = [];
  const append = async ({ count }) => commits.push(count) && { kind: "stored" };
  const channel = { store: { append }, ledger: { nextSequence: 1 }, watch() {}, setBlockedBy() {} };
  const log = createLog({ level: "off" });
  const committer = new Committer({ channel, clock, log, commitIntervalMs: 0, newEpoch: () => "e" });
  const reading = { service: "s", servicePath: "/", entityType: "T", entityId: "a", attrs: [] };
  const entries = [{ reading, gateway: "g", receivedAt: "2026-01-01T00:00:00.000Z", to: ["a"] }];
  function submit(mayLinger: boolean, isPressing = false) {
    void committer.commit({ entries, bytes: 1, isPressing }, { canWait: true, mayLinger }, undefined);
    return clock.advance(100);
  }
  return { clock, commits, submit };
}

test("readings that nobody waits for share a commit, and the first after a pause does not wait", async () => {
  const { clock, commits, submit } = committerOnPaper();
  for (let count = 0; count < 20; count++) await submit(true);
  await clock.advance(1500);
  assert.deepEqual(commits, [1, 14, 5]);
});

test("a message that is waited for, or urgent, is stored at once and takes the others along", async () => {
  const { commits, submit } = committerOnPaper();
  for (const terms of [[true], [true], [false], [true], [true], [true, true]]) await submit(...terms);
  assert.deepEqual(commits, [1, 2, 3]);
});
