// What the broker keeps for subscribers, and the bounds on that.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { test } from "node:test";
import { archived, archivedNumbers, slow } from "../sources/harness.ts";
import { type Peer, publish, upTo } from "../sources/peer.ts";
import { until } from "../support/basics.ts";
import { persistent, startBroker } from "./rig.ts";

const READ_ALL = { inputs: [{ match: "#", entityId: "{topic}" }] };

test("retained and waiting messages, subscription options and a delayed will survive a kill", slow, async () => {
  await using it = await startBroker();
  const session = persistent("valve", 5);
  const valve = await it.connect(session);
  await valve.subscribe("set/#", 2, { rap: true }, { subscriptionIdentifier: 7 });
  await valve.disconnect();
  const will = {
    topic: "set/gone",
    payload: "will",
    qos: 1,
    properties: { willDelayInterval: 2, correlationData: Buffer.from([255]) },
  };
  const dying = await it.connect({ ...persistent("dying", 5), will });
  dying.socket.end();
  await dying.closed();
  const device = await it.connect({ protocolVersion: 5 });
  await device.publish("state/cleared", "x", { retain: true });
  await device.publish("state/cleared", "", { retain: true });
  await device.publish("set/a", Buffer.from([0, 255]), { retain: true, properties: { userProperties: { by: "ada" } } });
  await it.crash();

  const [first, second] = await (await it.connect(session)).got("publish", 2);
  assert.deepEqual(
    [[...first.payload], first.retain, first.properties.subscriptionIdentifier, first.properties.userProperties.by],
    [[0, 255], true, 7, "ada"],
  );
  assert.deepEqual([String(second.payload), [...second.properties.correlationData]], ["will", [255]]);
  const late = await it.connect();
  await late.subscribe("#");
  await late.ping();
  assert.deepEqual(
    late.all("publish").map(({ topic }) => topic),
    ["set/a"],
  );
});

test(
  "a QoS 2 message to a subscriber keeps its packet id across a kill, and is not sent again once released",
  slow,
  async () => {
    await using it = await startBroker();
    const first = await it.connect(persistent("valve"));
    await first.subscribe("set", 2);
    (await it.connect()).send(...upTo(2).map((n) => publish(n, "set", String(n), { qos: 2 })));
    const [one, two] = await first.got("publish", 2);
    first.send({ cmd: "pubrec", messageId: one.messageId });
    await first.got("pubrel");
    await it.crash();
    const second = await it.connect(persistent("valve"));
    await Promise.all([second.got("publish"), second.got("pubrel")]);
    assert.deepEqual(
      [second.ids("pubrel"), second.ids("publish"), second.texts()],
      [[one.messageId], [two.messageId], ["2"]],
    );
  },
);

test("a message is stored once however many wait, until the last has it, and not at all for nobody", slow, async () => {
  await using it = await startBroker();
  const device = await it.connect();
  await device.publish("all", "for nobody");
  assert.equal((await it.status()).storedBytes, 0);
  const sessions = upTo(40).map((n) => persistent(`s${n}`));
  await Promise.all(sessions.map((session) => it.sleeper(session, "all")));
  await device.publish("all", randomBytes(300_000));
  await it.crash();
  const { waiting, storedBytes } = await it.status();
  assert.ok(waiting === 40 && storedBytes > 300_000 && storedBytes < 500_000, `${waiting} take ${storedBytes} bytes`);
  await Promise.all(sessions.map(async (session) => (await it.connect(session)).acknowledging().got("publish")));
  await until("the message to go", async () => (await it.status()).storedBytes < 50_000);
  await it.gateway.stop();
  await it.gateway.start();
  assert.equal((await it.status()).waiting, 0);
});

test("sessions, retained messages and queues keep to their share, and intake goes on", slow, async () => {
  await using it = await startBroker(READ_ALL, { channel: { maxBytes: "2MB" } });
  await it.sleeper(persistent("quiet"), "rare");
  await it.sleeper(persistent("behind"), "flood/#");
  const granted = [];
  for (const n of upTo(20)) {
    const peer = await it.connect(persistent(`greedy${n}`));
    peer.send({
      cmd: "subscribe",
      messageId: 1,
      subscriptions: upTo(100).map((k) => ({ topic: `${n}/${k}/`.padEnd(200, "x"), qos: 1 })),
    });
    granted.push(...(await peer.got("suback"))[0].granted);
  }
  assert.deepEqual([granted[0], granted.at(-1)], [1, 128]);
  const device = await it.connect();
  await device.publish("rare", { n: 0 });
  device.send(...upTo(600).map((n) => publish(n + 1, `flood/${n}`, { n, text: "x".repeat(3000) }, { retain: true })));
  await device.got("puback", 601);
  await it.logs(/discarded \d+ messages that waited for the subscriber "behind".*channel.maxBytes/);
  const { storedBytes, discarded } = await it.status();
  assert.ok(storedBytes <= 250_000 && discarded > 1000, `${storedBytes} bytes, ${discarded} discarded`);
  assert.equal((await archivedNumbers(it.gateway, 601)).length, 601);
  await it.crash();
  assert.equal((await (await it.connect(persistent("quiet"))).got("publish")).length, 1);
  const behind = await it.connect(persistent("behind"));
  await behind.until("the newest", () => behind.all("publish").at(-1)?.topic === "flood/600");
});

test("a full channel tells an MQTT 5 client why, and keeps nothing of what it refused", slow, async () => {
  await using it = await startBroker(READ_ALL, { channel: { maxBytes: "1MB" } });
  await (await it.gateway.admin("/v1/sinks/archive/pause", { method: "POST" })).text();
  const watcher = await it.connect();
  await watcher.subscribe("a", 0);
  const device = await it.connect({ protocolVersion: 5 });
  let accepted = 0;
  for (; !device.packets.at(-1).reasonCode; accepted++) {
    await device.publish("a", { n: accepted + 1, text: randomBytes(8000).toString("hex") }, { retain: true });
  }
  accepted--;
  const { reasonCode, properties } = device.packets.at(-1);
  assert.deepEqual([reasonCode, properties.reasonString], [0x97, 'the channel is full ("channel.maxBytes")']);
  const late = await it.connect();
  await late.subscribe("a", 0);
  assert.equal(JSON.parse((await late.got("publish"))[0].payload).n, accepted);
  await (await it.gateway.admin("/v1/sinks/archive/resume", { method: "POST" })).text();
  assert.deepEqual(await archivedNumbers(it.gateway), upTo(accepted));
  assert.equal(watcher.texts().length, accepted);
});

test("content type and user properties reach the formats, but credentials do not", slow, async () => {
  await using it = await startBroker(READ_ALL);
  const device = await it.connect({ protocolVersion: 5 });
  const userProperties = { "Fiware-Service": "city", "X-Api-Key": "s3cret" };
  await device.publish("a", "n,m\n7,8\n", { properties: { contentType: "text/csv", userProperties } });
  await device.publish("a", "{broken", { properties: { userProperties } });
  const [{ service, attrs }] = await archived(it.gateway);
  assert.deepEqual([service, attrs.n.value], ["city", 7]);
  const { stdout } = await it.gateway.command("dead-letters", "list", "--json");
  assert.ok(stdout.includes("city") && !stdout.includes("s3cret"), stdout);
});

test("large packets that arrive together wait for memory, hold up no reading, and are all taken", slow, async () => {
  await using it = await startBroker();
  const packet = Buffer.concat([Buffer.from([0x32, 0xc0, 0x84, 0x3d, 0, 1, 0x61, 0, 1]), Buffer.alloc(999_995, 0x20)]);
  const peers: Peer[] = await Promise.all(upTo(70).map(() => it.connect()));
  for (const { socket } of peers) socket.write(packet.subarray(0, -1));
  await (await it.connect()).publish("a", "small");
  for (const { socket } of peers) socket.write(packet.subarray(-1));
  const answers = await Promise.all(peers.map((peer) => peer.got("puback")));
  assert.equal(answers.flat().length, 70);
});
