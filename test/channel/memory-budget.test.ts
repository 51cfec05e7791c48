import assert from "node:assert/strict";
import { test } from "node:test";
import { HugeTurn } from "../../src/base/huge-turn.ts";
import { MemoryBudget } from "../../src/base/memory-budget.ts";
import { seededRandom } from "../support/basics.ts";

test("stalled large holders leave room for a small one, and never hold up decoding", () => {
  const budget = new MemoryBudget(48e6);
  const admitted = Array.from({ length: 8 }, () => budget.open("receiving").tryResize(8e6));
  assert.deepEqual(admitted, [true, true, true, true, true, false, false, false]);
  assert.ok(budget.open("receiving").tryResize(25_000));
  assert.ok(budget.open("decoding").tryResize(100e6));
  assert.ok(!budget.open("decoding").tryResize(100e6));
});

test("holders that grow bit by bit all finish, and stay within the budget and one holder more", async () => {
  for (let seed = 1; seed <= 50; seed++) {
    const random = seededRandom(seed);
    const budget = new MemoryBudget(1000);
    async function receive(size: number, isDeclared: boolean) {
      using held = budget.open("receiving");
      for (let bytes = 0; bytes < size; ) {
        bytes = Math.min(size, bytes + Math.ceil(random() * 50));
        await held.resize(bytes, isDeclared ? size : bytes);
        assert.ok(budget.usedBytes <= 1000 + 1500);
      }
    }
    await Promise.all(Array.from({ length: 40 }, () => receive(Math.ceil(random() ** 3 * 1500), random() < 0.5)));
    assert.equal(budget.usedBytes, 0);
  }
});

test("a release ends the holder's own wait, and takes nothing", async () => {
  const budget = new MemoryBudget(10);
  const [first, second] = [budget.open("receiving"), budget.open("receiving")];
  await first.resize(100);
  const waiting = second.resize(100);
  second.release();
  await waiting;
  first.release();
  assert.equal(budget.usedBytes, 0);
});

test("huge work takes turns in order, and a waiter goes on when it is stopped or out of patience", async () => {
  const [first, second, stopped, impatient] = [new HugeTurn(), new HugeTurn(), new HugeTurn(), new HugeTurn(20)];
  const [stop, went] = [new AbortController(), []];
  await first.take();
  const waiting = second.take().then(() => went.push("second"));
  const stopping = stopped.take(stop.signal).then(() => went.push("stopped"));
  await impatient.take();
  assert.deepEqual(went, []);
  stop.abort();
  await stopping;
  first.release();
  await waiting;
  assert.deepEqual(went, ["stopped", "second"]);
  for (const turn of [second, stopped, impatient]) turn.release();
});
