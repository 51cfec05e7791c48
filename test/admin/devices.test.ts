import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { test } from "node:test";
import { Activity } from "../../src/gateway/watching/activity.ts";
import { isSilent } from "../../src/gateway/watching/devices.ts";
import { Rig, range } from "../channel/rig.ts";
import { Peer } from "../sources/peer.ts";
import { until } from "../support/basics.ts";
import { get, post, startWithRules } from "./support.ts";

const slow = { timeout: 120_000 };
const fleet = (ids: number[]) => ids.map((n) => ({ id: `d${n}`, type: "Meter", n }));
const idsOf = ({ devices }) => devices.map(({ entityId }) => entityId);

test("50,000 devices are paged, and after a restart those that fell silent come first", slow, async () => {
  await using rig = await Rig.start();
  await post(rig, "/ingest", fleet([7, 8, 9]));
  await until("the list to be saved", () => existsSync(`${rig.channelPath}.devices`));
  await rig.gateway.stop("SIGKILL");
  await rig.gateway.start();
  await post(rig, "/ingest", fleet(range(10, 50_006)));
  await rig.gateway.stop();
  await rig.gateway.start();
  const stalest = await get(rig, "/v1/devices?order=stalest&limit=3");
  assert.deepEqual([idsOf(stalest), stalest.total, stalest.partial], [["d7", "d8", "d9"], 50_000, false]);
  assert.deepEqual(stalest.devices[0].values, { n: 7 });
  assert.deepEqual(idsOf(await get(rig, "/v1/devices?offset=49998")), ["d50005", "d50006"]);
  assert.deepEqual(idsOf(await get(rig, "/v1/devices?search=%20D50005%20")), ["d50005"]);
});

test("a replay, a backfill and a deadband leave a device as it really is", slow, async () => {
  const sinks = { cloud: {} };
  await using rig = await startWithRules([{ attributes: [{ name: "n", deadband: 5 }] }], sinks);
  const device = (id: string) => get(rig, `/v1/devices/one?entityType=Room&entityId=${id}`);
  rig.up.add("cloud");
  rig.rejects = (n) => n === 13;
  await post(rig, "/ingest/Room/quiet", { n: 13 });
  await rig.gateway.drained("cloud");
  const quiet = await device("quiet");
  const { outcome } = await (await rig.gateway.admin("/v1/dead-letters/replay?wait=20s", { method: "POST" })).json();
  assert.deepEqual([outcome.rejected, outcome.delivered, outcome.waiting], [1, 0, 0]);
  assert.deepEqual(await device("quiet"), quiet);

  await post(rig, "/ingest/Room/steady", { n: 1 });
  const first = await device("steady");
  await post(rig, "/ingest/Room/steady", { n: 2 });
  const steady = await device("steady");
  assert.ok(steady.lastSeen > first.lastSeen);
  await post(rig, "/ingest/Room/steady", { n: 99, old: true, time: "2026-01-01T00:00:00Z" });
  const { values, measuredAt } = await device("steady");
  assert.deepEqual(
    [values, measuredAt],
    [
      { n: 2, old: true },
      { n: steady.lastSeen, old: "2026-01-01T00:00:00.000Z" },
    ],
  );
});

test("an unreadable letter that fails again gets today's reason, and is found by its topic", slow, async () => {
  await using rig = await Rig.prepare();
  rig.configure({}, undefined, { inputs: [{ match: "a/{entityId}" }] });
  await rig.gateway.start();
  using peer = await Peer.connect(rig.ports.mqtt);
  await peer.publish("plant/x", "{oops");
  rig.configure({}, undefined, { inputs: [{ match: "plant/{entityId}", format: "json" }] });
  await rig.gateway.command("reload");
  await rig.gateway.command("dead-letters", "replay");
  const { letters } = await get(rig, "/v1/dead-letters?search=PLANT/");
  assert.match(letters[0].reason, /invalid JSON/);
  assert.equal((await rig.gateway.command("channel", "verify")).code, 0);
});

test("a device's past comes from a local store", slow, async () => {
  await using rig = await Rig.start({}, { local: { type: "libsql", url: "file:local.db" } });
  const timesMs = [3, 2, 1].map((hours) => Date.now() - hours * 3_600_000);
  await post(
    rig,
    "/ingest/Room/a",
    timesMs.map((time, n) => ({ time: new Date(time), n, word: "x" })),
  );
  await post(rig, "/ingest/Room/b", { n: 9 });
  await rig.gateway.drained("local");
  const { sink, series } = await get(rig, "/v1/devices/history?entityType=Room&entityId=a&last=150m");
  assert.deepEqual(
    [sink, series],
    [
      "local",
      {
        n: [
          [timesMs[1], 1],
          [timesMs[2], 2],
        ],
      },
    ],
  );
});

test("a device is silent after three of its usual pauses, and the gateway's downtime does not count", () => {
  const { devices } = new Activity();
  const reading = { service: "s", servicePath: "/", entityType: "T", entityId: "d", attrs: [] };
  for (const minute of [0, 1, 2]) devices.see({ reading, receivedAt: new Date(minute * 60_000).toISOString() });
  const [device] = devices.list();
  assert.deepEqual(
    [4.9, 5.1].map((minute) => isSilent(device, minute * 60_000)),
    [false, true],
  );
  assert.equal(isSilent({ ...device, unwatchedMs: 3_600_000 }, 64 * 60_000), false);
});

test("the time until the channel is full holds steady while a backlog grows", slow, async () => {
  await using rig = await Rig.start({ maxBytes: "20MB" });
  const eventsUntilFull = [];
  for (const round of range(0, 5)) {
    await rig.postAll(range(40 * round, 40 * round + 39), 60);
    const sample = await until("a new estimate", async () => {
      const { channel, acceptedPerSecond, uptimeSeconds } = await rig.gateway.status();
      const rate = (40 * (round + 1)) / (uptimeSeconds + 0.5);
      return uptimeSeconds > 2 * round + 4 && acceptedPerSecond > 0 && channel.secondsUntilFull * rate;
    });
    eventsUntilFull.push(sample);
  }
  assert.ok(Math.max(...eventsUntilFull) < 1.5 * Math.min(...eventsUntilFull), String(eventsUntilFull));
});
