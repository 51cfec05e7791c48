import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { slow } from "../sources/harness.ts";
import { archivedIn } from "../support/archive.ts";
import { freePort, until } from "../support/basics.ts";
import { fakeTime, withoutFakeTime } from "../support/fake-time.ts";
import { TestGateway } from "../support/gateway.ts";

const options = { ...slow, skip: withoutFakeTime };
const archive = { type: "file", path: "archive", batch: { timeout: "10ms" } };

async function bootedIn1970(more: object) {
  const port = await freePort();
  const gateway = await TestGateway.prepare({ sources: { web: { type: "http", port } }, sinks: { archive }, ...more });
  const clock = fakeTime(gateway.folder.path, 3_600_000);
  const spans = [];
  return {
    gateway,
    clock,
    start: () => gateway.start({ env: clock.env }),
    async send() {
      const [fromMs, body] = [Date.now(), JSON.stringify({ n: spans.length })];
      await (await fetch(`http://127.0.0.1:${port}/ingest/Meter/m`, { method: "POST", body })).text();
      spans.push([fromMs - 2000, Date.now() + 2000]);
    },
    assertTrue(events) {
      assert.equal(events.length, spans.length);
      for (const { time, receivedAt, attrs } of events) {
        const [fromMs, toMs] = spans[attrs.n.value];
        assert.ok(
          fromMs <= Date.parse(time) && Date.parse(time) <= toMs && time === receivedAt,
          `${time} ${receivedAt}`,
        );
      }
    },
    spans,
    [Symbol.asyncDispose]: () => gateway.remove(),
  };
}

test("booted in 1970 and restarted, it gives the store true arrival times and true windows", options, async () => {
  const rollups = { hourly: { window: "1h", closeAfter: "1s", to: ["archive"] } };
  await using it = await bootedIn1970({ rollups });
  await it.start();
  await it.send();
  await it.gateway.stop("SIGKILL");
  await it.start();
  await it.send();
  const before = await it.gateway.status();
  assert.deepEqual([before.clock.state, before.sinks.archive.delivered], ["waiting", 0]);
  assert.match((await it.gateway.command("status")).stdout, /clock is not set/);

  it.clock.set();
  await it.send();
  const stored = (type: string) =>
    archivedIn(join(it.gateway.folder.path, "archive")).filter(({ entityType }) => entityType === type);
  const counted = () => stored("Meter_hourly").reduce((sum, { attrs }) => sum + attrs.n_count.value, 0);
  await until("the windows", () => counted() === 3);
  it.assertTrue(stored("Meter"));
  for (const { time } of stored("Meter_hourly")) assert.ok(Date.parse(time) > it.spans[0][0] - 3_600_000, time);
  assert.deepEqual((await it.gateway.status()).clock, { state: "set", source: "system", corrected: 2, uncorrected: 0 });
});

test("when the wait is over, events go on with the time that they have, and are counted", options, async () => {
  await using it = await bootedIn1970({ clock: { wait: "1s" } });
  await it.start();
  await it.send();
  await it.gateway.drained("archive");
  assert.match(archivedIn(join(it.gateway.folder.path, "archive"))[0].time, /^1970/);
  assert.deepEqual((await it.gateway.status()).clock, {
    state: "unset",
    source: "system",
    corrected: 0,
    uncorrected: 1,
  });
  assert.match(await (await it.gateway.admin("/metrics")).text(), /^cygnet_clock_set 0$/m);
});
