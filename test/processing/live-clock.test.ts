import assert from "node:assert/strict";
import { test } from "node:test";
import { until } from "../support/basics.ts";
import { fakeTime, withoutFakeTime } from "../support/fake-time.ts";
import { prepare, valuesOf } from "./live.ts";

const WINDOW_MS = 1000;
const OPTIONS = { timeout: 300_000, skip: withoutFakeTime };

test(
  "booted in 1970 and restarted before the time is set, rollups and rates go by the true times",
  OPTIONS,
  async () => {
    const rollups = { r: { window: "1s", grace: "0s", attributes: ["n"], functions: ["sum"], to: ["cloud"] } };
    const rules = JSON.stringify({ rules: [{ compute: { flow: "rate(n)" } }] });
    await using rig = await prepare({ rules: "r.json", rollups }, { "r.json": rules });
    const { gateway, stored } = rig;
    const { env, set } = fakeTime(gateway.folder.path, 60_000);
    const sent = [];
    async function post(n: number) {
      const beforeMs = Date.now();
      await rig.post("dev1", { n });
      sent.push({ n, beforeMs, afterMs: Date.now() });
    }
    await gateway.start({ env });
    await post(1);
    await gateway.stop("SIGKILL");
    await gateway.start({ env });
    await post(2);
    assert.equal((await gateway.status()).processing.heldForClock, 2);
    set();
    await until("the windows to close", async () => (await gateway.status()).processing.rollups.r.results > 0);
    await post(4);
    const results = await until("every result", async () => {
      const events = await stored("cloud");
      return events.reduce((sum, event) => sum + valuesOf(event).n_sum, 0) === 7 && events;
    });
    for (const { n, beforeMs, afterMs } of sent) {
      const startMs = Date.parse(results.find((event) => valuesOf(event).n_sum & n).time);
      assert.ok(
        startMs > beforeMs - WINDOW_MS - 100 && startMs < afterMs + 100,
        `${n} is ${startMs - beforeMs} ms off`,
      );
    }
    for (const [index, event] of (await stored("raw")).slice(1).entries()) {
      const [earlier, later] = sent.slice(index);
      const ms = (1000 * (later.n - earlier.n)) / valuesOf(event).flow;
      assert.ok(ms > later.beforeMs - earlier.afterMs - 100 && ms < later.afterMs - earlier.beforeMs + 100, `${ms} ms`);
    }
    assert.equal(sent.length, (await stored("raw")).length);
  },
);
