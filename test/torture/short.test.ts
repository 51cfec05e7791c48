import assert from "node:assert/strict";
import { tmpdir } from "node:os";
import { test } from "node:test";
import { withoutPostgres } from "../support/postgres.ts";
import { isRoot, skipWithout } from "../support/programs.ts";
import { audit, isClean } from "./audit.ts";
import { failEachCall } from "./each-call.ts";
import { control, torture } from "./run.ts";
import { wasServed } from "./subscribers.ts";

const plan = { counts: {}, stores: ["postgres", "libsql"], seed: 1, folder: tmpdir(), readingsPerSecond: 2000 };
// Deno holds the compiler and the source too.
const memoryCapBytes = "Deno" in globalThis ? undefined : 300e6;
const options = { timeout: 600_000, skip: withoutPostgres };

test("a short torture run loses nothing, repeats nothing and keeps the order", options, async (context) => {
  const ofStores = { "store-restarts": 2, "black-holes": 1, "lost-replies": 4 };
  const ofDisk = { "power-cuts": 4, "full-disks": 1, "full-starts": 1, "failing-fsyncs": 2 };
  const counts = { kills: 10, "large-messages": 2, ...ofDisk, ...ofStores };
  const { skipped, acknowledged, findings, subscribers } = await torture({
    ...plan,
    counts,
    memoryCapBytes,
    hasSubscribers: true,
  });
  assert.ok(acknowledged > 500, `only ${acknowledged} readings were acknowledged`);
  for (const [store, found] of Object.entries(findings))
    assert.ok(isClean(found), `${store}: ${JSON.stringify(found)}`);
  assert.deepEqual(Object.values(subscribers).map(wasServed), [true, true, true], JSON.stringify(subscribers));
  const missed = Object.entries(skipped).map(([name, reason]) => `${name} (${reason})`);
  if (missed.length > 0) context.skip(isRoot ? skipWithout(missed.join(), false) : `without ${missed}`);
});

test("when single I/O calls of the channel fail, what was acknowledged arrives once", {
  timeout: 600_000,
}, async (context) => {
  const { skipped, runs } = await failEachCall({
    calls: ["fsync", "pwrite64"],
    first: 9,
    step: 4,
    last: 13,
    folder: tmpdir(),
  });
  if (skipped) return context.skip(skipWithout(skipped, false));
  assert.equal(runs, 4);
});

test("with syncing off, a power cut loses events", {
  ...options,
  skip: withoutPostgres || (!isRoot && "needs root"),
}, async (context) => {
  const { skipped, findings } = await control({ ...plan, stores: ["postgres"] });
  if (skipped["power-cuts"]) return context.skip(skipWithout(`power cuts (${skipped["power-cuts"]})`, false));
  assert.ok(findings.postgres.lost > 0);
});

test("the audit finds each kind of flaw", async () => {
  const senders = [{ id: "a", isAcknowledged: [true, true, true, false] }];
  async function flawsOf(...rows: [seq: number, eventId: string][]) {
    const stored = rows.map(([seq, eventId]) => ({ entity_id: "a", seq, event_id: eventId }));
    const { examples } = await audit(senders, { rows: async (table) => (table === "kind0" ? stored : []) });
    return examples.map((example) => example.split(":")[0]);
  }
  assert.deepEqual(await flawsOf([0, "x-1"], [1, "x-2"], [2, "y-1"]), []);
  assert.deepEqual(await flawsOf([0, "x-1"], [2, "x-3"], [3, "x-4"]), ["lost"]);
  assert.deepEqual(await flawsOf([0, "x-1"], [1, "x-2"], [2, "x-3"], [2, "y-1"]), ["repeated"]);
  assert.deepEqual(await flawsOf([0, "x-1"], [1, "x-2"], [2, "x-2"]), ["repeated"]);
  assert.deepEqual(await flawsOf([0, "x-1"], [2, "x-2"], [1, "x-3"]), ["outOfOrder"]);
  assert.deepEqual(await flawsOf([0, "x-2"], [1, "x-1"], [2, "x-3"]), ["outOfOrder"]);
  assert.deepEqual(await flawsOf([0, "x-1"], [1, "y-1"], [2, "x-2"]), ["outOfOrder"]);
  assert.deepEqual(await flawsOf([0, "x-1"], [1, "x-2"], [2, "x-3"], [4, "x-4"]), ["stray"]);
  senders[0].requests = [{ first: 2, count: 2 }];
  assert.deepEqual(await flawsOf([0, "x-1"], [1, "x-2"], [2, "x-3"]), ["torn"]);
});
