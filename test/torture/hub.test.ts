import assert from "node:assert/strict";
import { tmpdir } from "node:os";
import { test } from "node:test";
import { audit, isClean } from "./audit.ts";
import { torture } from "./run.ts";

const counts = { kills: 4, "store-restarts": 3, "black-holes": 1, "lost-replies": 3 };

test("with kills on both sides and cut links, a hub gets each event once, in order within its priority", {
  timeout: 600_000,
}, async () => {
  const plan = { counts, stores: ["hub"], overtaking: true, seed: 1, folder: tmpdir(), readingsPerSecond: 2000 };
  const { acknowledged, findings } = await torture(plan);
  assert.ok(acknowledged > 500, `only ${acknowledged} readings were acknowledged`);
  assert.ok(isClean(findings.hub), JSON.stringify(findings.hub));
});

test("the audit allows two streams an order each, and no more", async () => {
  const senders = [{ id: "a", isAcknowledged: [true, true, true, true] }];
  async function outOfOrder(...seqs: number[]) {
    const stored = seqs.map((seq) => ({ entity_id: "a", seq, event_id: `x-${seq}` }));
    return (await audit(senders, { rows: async (table) => (table === "kind0" ? stored : []) }, () => 2)).outOfOrder;
  }
  assert.deepEqual([await outOfOrder(2, 0, 3, 1), await outOfOrder(3, 1, 0, 2)], [0, 1]);
});
