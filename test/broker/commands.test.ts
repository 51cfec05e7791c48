import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import Database from "libsql";
import { archivedNumbers, configWith, gatewayWith, slow, sourceReady } from "../sources/harness.ts";
import { Peer, upTo } from "../sources/peer.ts";
import { until } from "../support/basics.ts";
import { fakeTime, withoutFakeTime } from "../support/fake-time.ts";
import { TestMosquitto, withoutMosquitto } from "../support/mosquitto.ts";
import { persistent, startBroker } from "./rig.ts";

const ALLOW = { commands: { allow: ["cmd/#"] } };
const withMosquitto = { ...slow, skip: withoutMosquitto };

function commandsOf(gateway, headers = {}) {
  async function call(path: string, init = {}) {
    const response = await gateway.admin(`/v1/commands${path}`, { headers, ...init });
    return { status: response.status, ...(await response.json()) };
  }
  const post = (body: string) => call("", { method: "POST", body });
  return {
    post,
    get: (id: string) => call(`/${encodeURIComponent(id)}`),
    send: (id: string, more = {}) =>
      post(JSON.stringify({ id, topic: "cmd/valve", payload: id, expiresIn: "1h", ...more })),
    reach: (id: string, state: string) =>
      until(`${id} to be ${state}`, async () => (await call(`/${id}`)).state === state),
  };
}

test("commands wait for their device across a kill, and arrive untouched, in order and once", slow, async () => {
  await using it = await startBroker({}, { ...ALLOW, admin: { users: { ada: "s3cret-word" } } });
  const commands = commandsOf(it.gateway, { authorization: `Basic ${btoa("ada:s3cret-word")}` });
  const json = '{ "9": 1.0, "1": 12345678901234567890 }';
  assert.deepEqual(await commands.send("a/1", { payload: "grüß" }), { status: 200, id: "a/1" });
  await commands.post(`{"topic": "cmd/other", "payload": ${json}, "expiresIn": "1h"}`);
  await commands.send("bytes", { payload: undefined, payloadBase64: "AP8=" });
  await commands.send("late", { expiresIn: "1ms" });
  await it.logs(/accepted command a\/1 on "cmd\/valve", from the user "ada" at 127\.0\.0\.1/);
  await it.crash();
  assert.deepEqual(await commands.send("a/1"), { status: 200, id: "a/1" });
  const fickle = await it.connect();
  await fickle.subscribe("cmd/#");
  await fickle.got("publish", 3);
  await fickle.disconnect();
  assert.deepEqual([(await commands.get("a/1")).state, (await commands.get("late")).state], ["queued", "expired"]);

  const device = (await it.connect()).acknowledging();
  await device.subscribe("cmd/#");
  await commands.reach("bytes", "delivered");
  assert.deepEqual(
    device.all("publish").map(({ payload }) => payload),
    ["grüß", json, [0, 255]].map((each) => Buffer.from(each)),
  );
  await it.gateway.stop();
  await it.gateway.start();
  await commands.send("a/1");
  await commands.send("last");
  const next = await it.connect();
  await next.subscribe("cmd/#", 0);
  await commands.reach("last", "delivered");
  await next.ping();
  assert.deepEqual(next.texts(), ["last"]);
});

test("a sleeping session gets a command that a watcher has had, but never one that has expired", slow, async () => {
  await using it = await startBroker({}, ALLOW);
  const commands = commandsOf(it.gateway);
  const valve = await it.connect(persistent("valve", 5));
  await valve.subscribe("cmd/valve");
  await commands.send("unanswered", { expiresIn: "2s" });
  await valve.got("publish");
  await valve.disconnect();
  await commands.reach("unanswered", "expired");
  await (await it.connect()).acknowledging().subscribe("#");
  await commands.send("watched");
  await commands.reach("watched", "delivered");
  await it.crash();
  const back = await it.connect(persistent("valve", 5));
  const [{ payload, properties }] = await back.got("publish");
  assert.ok(String(payload) === "watched" && properties.messageExpiryInterval <= 3600);
});

test("no step of the clock moves an expiry, and after a reboot a command waits for a set clock", {
  ...slow,
  skip: withoutFakeTime,
}, async () => {
  await using it = await startBroker({}, ALLOW);
  const commands = commandsOf(it.gateway);
  const [HOUR, time] = [3_600_000, fakeTime(it.gateway.folder.path, Date.now())];
  await it.sleeper(persistent("valve"), "cmd/#");
  await commands.send("short", { expiresIn: "1h" });
  await commands.send("long", { expiresIn: "9h" });
  time.set(Date.now() + 100 * HOUR);
  await it.crash({ env: time.env });
  assert.equal((await commands.get("short")).state, "queued");

  await it.gateway.stop();
  const channel = new Database(join(it.gateway.folder.path, "data/channel.db"));
  const bootId = readFileSync("/proc/sys/kernel/random/boot_id", "utf8").trim();
  channel.exec(`UPDATE state SET value = replace(value, '${bootId}', 'earlier'); PRAGMA journal_mode = DELETE`);
  channel.close();
  time.set(HOUR);
  await it.gateway.start({ env: time.env });
  const valve = (await it.connect(persistent("valve"))).acknowledging();
  await valve.ping();
  assert.deepEqual([(await it.gateway.status()).commands.awaitingClock, valve.texts()], [2, []]);
  time.set(Date.now() + 2 * HOUR);
  await commands.reach("long", "delivered");
  assert.deepEqual([valve.texts(), (await commands.get("short")).state], [["long"], "expired"]);
});

test("commands are off unless allowed, and bad ones are told why", slow, async () => {
  await using it = await startBroker();
  const commands = commandsOf(it.gateway);
  assert.match((await commands.send("one")).error, /set "commands.allow"/);
  assert.equal((await commands.get("one")).state, "refused");
  it.gateway.configure(configWith(it.source, ALLOW));
  assert.equal((await it.gateway.command("reload")).code, 0);
  for (const [fields, status, error] of [
    [{ topic: "other" }, 403, /not in "commands.allow"/],
    [{ site: "plant-7" }, 403, /plant-7/],
    [{ payload: "x".repeat(300_000) }, 403, /limit is 256KiB/],
    [{ topic: "cmd/#" }, 400, /"topic"/],
    [{ expiresIn: undefined }, 400, /expiresIn/],
    [{ expiresIn: "soon" }, 400, /a duration/],
    [{ payload: undefined }, 400, /"payload"/],
  ]) {
    const reply = await commands.send("bad", fields);
    assert.equal(reply.status, status);
    assert.match(reply.error, error);
  }
  assert.deepEqual([(await commands.send("one")).status, (await commands.get("none")).status], [200, 404]);
  assert.deepEqual((await it.gateway.status()).commands, {
    queued: 1,
    awaitingClock: 0,
    delivered: 0,
    expired: 0,
    refused: 4,
  });
});

test("cygnet send works on a stopped gateway, and can wait for the outcome", slow, async () => {
  await using it = await startBroker({}, ALLOW);
  await it.gateway.stop();
  assert.match((await it.gateway.command("send", "cmd/valve", "first", "--id", "7")).stdout, /command 7 is queued/);
  await it.gateway.start();
  const device = (await it.connect()).acknowledging();
  await device.subscribe("cmd/valve");
  const waited = await it.gateway.command("send", "cmd/valve", "second", "--wait", "--json");
  assert.deepEqual(
    [waited.code, JSON.parse(waited.stdout).state, device.texts()],
    [0, "delivered", ["first", "second"]],
  );
  assert.equal((await it.gateway.command("send", "other", "x")).code, 1);
});

test("a command gets through a full channel, and too many are turned away", slow, async () => {
  await using it = await startBroker({ inputs: undefined }, { ...ALLOW, channel: { maxBytes: "1MB" } });
  const commands = commandsOf(it.gateway);
  await (await it.gateway.admin("/v1/sinks/archive/pause", { method: "POST" })).text();
  const meter = await it.connect({ protocolVersion: 5 });
  while (!meter.packets.at(-1).reasonCode) await meter.publish("a", { text: randomBytes(15_000).toString("hex") });
  let count = 0;
  while ((await commands.send(`c${count + 1}`)).status === 200) count++;
  const valve = (await it.connect(persistent("valve"))).acknowledging();
  await valve.subscribe("cmd/valve");
  await commands.reach(`c${count}`, "delivered");
  assert.deepEqual(
    valve.texts(),
    upTo(count).map((n) => `c${n}`),
  );
  assert.equal((await commands.send("more")).status, 200);
});

test("a cloud broker's messages become commands, unless they are retained", withMosquitto, async () => {
  await using cloud = await TestMosquitto.start();
  using operator = await Peer.connect(cloud.port);
  await operator.publish("down/valve", "retained", { retain: true });
  await operator.subscribe("cmd/#");
  await using it = await startBroker();
  const inputs = [
    { match: "down/{device}", command: { topic: "cmd/{device}" } },
    { match: "up", entityId: "e" },
  ];
  const sources = { it: it.source, cloud: { type: "mqtt-client", url: cloud.url, retained: true, inputs } };
  it.gateway.configure(configWith({}, { ...ALLOW, sources }));
  await it.crash();
  await sourceReady(it.gateway);
  for (const n of upTo(3)) await operator.publish("down/valve", `{broken ${n}`);
  await operator.publish("up", { n: 1 });
  assert.deepEqual(await archivedNumbers(it.gateway, 1), [1]);
  await it.crash();
  const valve = await it.connect();
  await valve.subscribe("cmd/valve");
  await valve.got("publish", 3);
  assert.deepEqual([valve.texts(), operator.texts()], [upTo(3).map((n) => `{broken ${n}`), []]);
  const explained = await it.gateway.command("explain", "--source", "cloud", "--topic", "down/pump", "-");
  assert.match(explained.stdout + explained.stderr, /a command on "cmd\/pump"/);
});

test(
  "devices behind an outside broker get commands once it is there, and they are no readings",
  withMosquitto,
  async () => {
    await using broker = await TestMosquitto.prepare();
    await using gateway = await gatewayWith({ type: "mqtt-client", url: broker.url, protocolVersion: 5 }, ALLOW);
    const commands = commandsOf(gateway);
    await commands.send("late", { expiresIn: "1ms" });
    for (const n of upTo(20)) await commands.send(`c${n}`, { payload: { n } });
    await gateway.stop("SIGKILL");
    await broker.start();
    using valve = await Peer.connect(broker.port, { protocolVersion: 5 });
    await valve.subscribe("cmd/valve", 0);
    await gateway.start();
    await commands.reach("c20", "delivered");
    const received = await valve.got("publish", 20);
    assert.deepEqual(
      valve.texts(),
      upTo(20).map((n) => `{"n":${n}}`),
    );
    assert.ok(received[0].properties.messageExpiryInterval < 3600);
    await sourceReady(gateway);
    await valve.publish("reading", { n: 99 });
    assert.deepEqual(await archivedNumbers(gateway, 1), [99]);
  },
);
