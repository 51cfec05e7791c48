import assert from "node:assert/strict";
import { statSync } from "node:fs";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { Rig, range } from "../channel/rig.ts";
import { until } from "../support/basics.ts";
import { launch } from "../support/gateway.ts";
import { get, jsonLines, jsonOf, post, startWithRules } from "./support.ts";

test("status and metrics explain an outage, a refusal and the rules' hits", async () => {
  const rules = [
    { name: 'say "hi"\\', when: { entityType: "Room" } },
    { name: "rigs", when: { entityType: "Test" }, drop: true },
    { name: "unused", when: { entityType: "Other" } },
  ];
  await using rig = await startWithRules(rules, { cloud: { retry: { intervals: ["1h"] } } });
  await rig.postAll([1, 2, 3]);
  assert.deepEqual([await post(rig, "/ingest/Test/t", { n: 0 }), await post(rig, "/ingest", "{no")], [200, 400]);
  const { time, sinks, sources, channel, ruleHits } = await until("an aged backlog", async () => {
    const status = await rig.gateway.status();
    return status.sinks.cloud.oldestSeconds >= 1 && status.sinks.cloud.state === "waiting" && status;
  });
  const retryMinutes = (Date.parse(sinks.cloud.nextRetryAt) - Date.parse(time)) / 60_000;
  assert.ok(retryMinutes > 46 && retryMinutes < 73, `${retryMinutes}`);
  assert.equal(sinks.cloud.secondsToDrain, undefined);
  assert.ok(channel.secondsUntilFull > 3600);
  assert.deepEqual(ruleHits, { 'say "hi"\\': 3, rigs: 1, unused: 0 });
  assert.deepEqual([sources.web.messages, sources.web.refused, sources.devices.lastMessageAt], [4, 1, undefined]);
  assert.match(sources.web.lastRefusal.reason, /JSON/);

  const { stdout } = await rig.gateway.command("status");
  assert.match(stdout, /cloud +waiting +0\/s +3 +0 +0 +0 +0 +\d+ s +not draining/);
  assert.match(stdout, /sink cloud waits: .*503.*\n {2}Its events are kept. The next retry is in \d+ min/);
  assert.match(stdout, /source web refused a message/);

  const metrics = (await (await rig.gateway.admin("/metrics")).text()).trimEnd().split("\n");
  const sample = /^cygnet_[a-z_]+(\{([a-z]+="([^"\\]|\\["\\n])*",?)+\})? \d+(\.\d+)?$/;
  assert.deepEqual(
    metrics.filter((line) => !/^# (HELP|TYPE) cygnet_/.test(line) && !sample.test(line)),
    [],
  );
  for (const line of [
    "cygnet_events_accepted_total 4",
    'cygnet_sink_queued_events{sink="cloud"} 3',
    'cygnet_sink_state{sink="cloud",state="waiting"} 1',
    'cygnet_rule_hits_total{rule="say \\"hi\\"\\\\"} 3',
  ]) {
    assert.ok(metrics.includes(line), line);
  }

  rig.up.add("cloud");
  await jsonOf(rig, "resume", "cloud");
  const drained = await rig.gateway.drained("cloud");
  assert.deepEqual([drained.secondsToDrain, drained.oldestSeconds, drained.nextRetryAt], [0, undefined, undefined]);
  assert.equal((await rig.gateway.status()).channel.secondsUntilFull, undefined);
});

test("a pause holds back one sink, outlasts a kill, and can be changed on a stopped gateway", async () => {
  await using rig = await Rig.start({}, { cloud: {}, other: {} });
  rig.up.add("cloud");
  assert.deepEqual(await jsonOf(rig, "pause", "cloud"), [{ sink: "cloud", paused: true, queued: 0, parked: 0 }]);
  await rig.postAll([1, 2]);
  await rig.gateway.stop("SIGKILL");
  await rig.gateway.start();
  await rig.postAll([3]);
  assert.deepEqual(await rig.deliver("other"), [1, 2, 3]);
  assert.equal((await rig.gateway.status()).sinks.cloud.state, "paused");
  assert.equal((await rig.gateway.stop()).code, 0);
  assert.deepEqual(rig.numbers(), []);

  assert.match((await rig.gateway.command("status")).stdout, /sink cloud is paused/);
  const unknown = await rig.gateway.command("pause", "clod");
  assert.deepEqual([unknown.code, unknown.stderr], [1, 'there is no sink "clod": the sinks are cloud, other\n']);
  await jsonOf(rig, "resume", "cloud");
  await rig.gateway.start();
  assert.deepEqual(await rig.deliver(), [1, 2, 3]);
});

test("the heartbeat is an event that rules route, and JSON logs hold an object a line", async () => {
  const rules = [{ when: { entityType: "Gateway" }, to: ["health"] }];
  const options = { gatewayId: "plant-7", heartbeat: { interval: "2s" }, log: { format: "json" } };
  await using rig = await startWithRules(rules, { cloud: {}, health: { routedOnly: true } }, options);
  await rig.postAll(range(1, 2));
  const beat = await until("a heartbeat that tells of the outage", async () => {
    const { events } = await get(rig, "/v1/sinks/health/events");
    return events.map(({ event }) => event).find(({ attrs }) => attrs.problems.value.includes("sink cloud: waiting"));
  });
  assert.deepEqual([beat.entityId, beat.entityType, beat.attrs.healthy.value], ["plant-7", "Gateway", false]);
  assert.deepEqual(await rig.deliver(), [1, 2]);

  await get(rig, "/v1/tap?wait=1ms");
  const lines = jsonLines((await rig.gateway.stop()).stderr);
  const outages = lines.filter(({ subject, level }) => subject === "sink cloud" && level === "warn");
  assert.deepEqual(outages.map(Object.keys), [["time", "level", "subject", "message"]]);
  assert.match(outages[0].message, /503/);
});

test("being watched makes an idle gateway write nothing, and status --watch outlasts its stop", async () => {
  await using rig = await Rig.start();
  await jsonOf(rig, "pause", "cloud");
  await rig.postAll([1]);
  const watcher = launch(["status", "--watch", "--json", "--config", rig.gateway.configPath]);
  try {
    await until("the WAL to be folded in", () => rig.files().find(({ name }) => name.endsWith("-wal")).size === 0);
    const stamps = () => rig.files().map(({ path }) => statSync(path).mtimeMs);
    // A truncated file shows its new size before its new time.
    await sleep(500);
    const before = stamps();
    for (const path of ["history", "devices", "dead-letters", "sinks/cloud/events", "trace?entityId=room1"]) {
      await get(rig, `/v1/${path}`);
    }
    await sleep(2000);
    assert.deepEqual(stamps(), before);
    await rig.gateway.stop();
    await until("the watcher to notice", () => watcher.output.stdout.includes('"running":false'));
    assert.equal(jsonLines(watcher.output.stdout)[0].sinks.cloud.queued, 1);
  } finally {
    watcher.child.kill();
    await watcher.ended;
  }
});
