import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { test } from "node:test";
import { Rig, range } from "../channel/rig.ts";
import { until } from "../support/basics.ts";

test("a proxy that answers 404 for a while costs no event and makes no dead letter", async () => {
  await using rig = await Rig.start();
  rig.downStatus = 404;
  await rig.postAll([1, 2]);
  await until("the sink to say why", async () => /404/.test((await rig.gateway.status()).sinks.cloud.lastError));
  assert.deepEqual(await rig.deliver(), [1, 2]);
  assert.equal((await rig.gateway.status()).sinks.cloud.dead, 0);
});

test("awkward text stays intact in a dead letter, and through its replay", async () => {
  await using rig = await Rig.start();
  const text = "lot\u00007 O'Hara 😀 \ud800";
  rig.rejects = () => true;
  await rig.postBody(JSON.stringify({ n: 1, [text]: text }));
  await rig.deliver();
  const { event } = JSON.parse((await rig.gateway.command("dead-letters", "list", "--json")).stdout);
  assert.equal(event.attrs[text].value, text);
  rig.rejects = () => false;
  await rig.gateway.command("dead-letters", "replay");
  await rig.deliver();
  assert.equal(rig.events.cloud[0].attrs[text].value, text);
});

test("the host's time zone changes no time", async () => {
  await using rig = await Rig.prepare();
  await rig.gateway.start({ env: { TZ: "Pacific/Chatham" } });
  const sentMs = Date.now();
  await rig.postBody('[{"n":1,"time":"2026-06-10 08:00:00"},{"n":2,"ts":1781078400},{"n":3}]');
  await rig.deliver();
  const [written, epoch, stamped] = rig.events.cloud.map(({ time }) => time);
  assert.deepEqual([written, epoch], ["2026-06-10T08:00:00.000Z", "2026-06-10T08:00:00.000Z"]);
  assert.ok(stamped.endsWith("Z") && Date.parse(stamped) >= sentMs && Date.parse(stamped) <= Date.now());
});

test("a restart reads only the front of a backlog that is larger than its memory", async () => {
  await using rig = await Rig.start({}, { cloud: { batch: { maxBytes: "1MB" } } });
  // It compresses to almost nothing, and would take 400 MB if it were all read.
  const body = JSON.stringify({ n: 1, text: "x".repeat(2_000_000) });
  for (const _ of range(1, 200)) assert.equal((await rig.postBody(body)).status, 200);
  await rig.gateway.stop("SIGKILL");
  await rig.gateway.start();
  await until("a first attempt", async () => (await rig.gateway.status()).sinks.cloud.state === "waiting");
  const proc = `/proc/${rig.gateway.process.child.pid}`;
  const peakBytes = 1024 * Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`${proc}/status`, "utf8"))[1]);
  assert.ok(peakBytes < 350e6, `${peakBytes} bytes`);
  assert.ok(readdirSync(`${proc}/fd`).length < 100);
  assert.equal((await rig.gateway.status()).sinks.cloud.queued, 200);
});
