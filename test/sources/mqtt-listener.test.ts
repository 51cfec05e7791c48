import assert from "node:assert/strict";
import { test } from "node:test";
import { freePort, until } from "../support/basics.ts";
import { archived, archivedNumbers, gatewayWith, slow } from "./harness.ts";
import { connectPacket, Peer, publish, upTo } from "./peer.ts";

async function listener(options = {}) {
  const port = await freePort();
  const gateway = await gatewayWith({ type: "mqtt-listener", port, ...options });
  async function crash() {
    await gateway.stop("SIGKILL");
    await gateway.start();
  }
  const logs = (pattern: RegExp) => until(`the log to say ${pattern}`, () => pattern.test(gateway.log));
  const connect = (fields?: object) => Peer.connect(port, fields);
  return { gateway, port, crash, logs, connect, [Symbol.asyncDispose]: () => gateway.remove() };
}

const numbers = (packets) => packets.map(({ payload }) => JSON.parse(payload).n);

test("every QoS is stored in order, under its topic, also when sent before the CONNACK", slow, async () => {
  await using it = await listener();
  using peer = await Peer.dial(it.port);
  peer.send(connectPacket(), ...upTo(300).map((n) => publish(n, "plant/pump 1", { n }, { qos: n % 3 })));
  await Promise.all([peer.got("puback", 100), peer.got("pubrec", 100)]);
  assert.deepEqual(await archivedNumbers(it.gateway, 300), upTo(300));
  assert.equal((await archived(it.gateway))[0].entityId, "plant/pump 1");
});

test("a large message that is sent before the CONNACK has the same limit as any other", slow, async () => {
  await using it = await listener();
  using peer = await Peer.dial(it.port);
  peer.send(connectPacket(), publish(1, "a", { n: 1, text: "x".repeat(400_000) }));
  await until("the message", async () => (await it.gateway.status()).accepted === 1, 10_000);
  assert.deepEqual(await archivedNumbers(it.gateway), [1]);
});

test("QoS 2 is exactly once across a kill between PUBREC and PUBREL", slow, async () => {
  await using it = await listener();
  const session = { clientId: "meter/7", clean: false };
  const message = (n: number, fields = {}) => publish(5, "meter", { n }, { qos: 2, ...fields });
  using first = await it.connect(session);
  assert.equal(first.connack.sessionPresent, false);
  first.send(message(1));
  await first.got("pubrec");
  await it.crash();

  using second = await it.connect(session);
  assert.equal(second.connack.sessionPresent, true);
  second.send(message(1, { dup: true }));
  await second.got("pubrec");
  second.send({ cmd: "pubrel", messageId: 5 });
  await second.got("pubcomp");
  await it.crash();

  // Released, the id is free for a new message, even one that says the same.
  using third = await it.connect(session);
  third.send(message(1));
  await third.got("pubrec");
  // A device that has lost its own state reuses an id that it never released.
  using rebooted = await it.connect(session);
  rebooted.send(message(2));
  await rebooted.got("pubrec");
  assert.deepEqual(await archivedNumbers(it.gateway), [1, 1, 2]);
});

test("a clean session forgets the ids and subscriptions before it, for good", slow, async () => {
  await using it = await listener();
  const message = publish(5, "meter", { n: 1 }, { qos: 2 });
  using first = await it.connect({ clientId: "a", clean: false });
  await first.subscribe("meter");
  first.send(message);
  await first.got("pubrec");
  using clean = await it.connect({ clientId: "a", clean: true });
  assert.equal(clean.connack.sessionPresent, false);
  clean.send(message);
  await clean.got("pubrec");
  await it.crash();

  using last = await it.connect({ clientId: "a", clean: false });
  assert.equal(last.connack.sessionPresent, false);
  last.send(message);
  await last.got("pubrec");
  assert.deepEqual(await archivedNumbers(it.gateway), [1, 1, 1]);
  assert.deepEqual(last.all("publish"), []);
});

test("a will is a reading, unless the client said goodbye or the gateway stops", slow, async () => {
  await using it = await listener();
  const withWill = (n: number, fields = {}) =>
    it.connect({ will: { topic: "status", payload: JSON.stringify({ n }), qos: 1 }, ...fields });
  using watcher = await it.connect();
  await watcher.subscribe("status");
  await (await withWill(0)).disconnect();
  (await withWill(1)).socket.destroy();
  await watcher.got("publish", 1);
  using _silent = await withWill(2, { keepalive: 1 });
  await watcher.got("publish", 2);
  using _replaced = await withWill(3, { clientId: "twice" });
  using successor = await withWill(0, { clientId: "twice" });
  await successor.publish("status", { n: 4 });
  assert.deepEqual(numbers(await watcher.got("publish", 4)), [1, 2, 3, 4]);
  assert.equal((await it.gateway.stop()).code, 0);
  await it.gateway.start();
  assert.deepEqual(await archivedNumbers(it.gateway), [1, 2, 3, 4]);
});

test("subscribers get each message once, in order, at no more than the QoS they asked for", slow, async () => {
  await using it = await listener();
  using subscriber = await it.connect();
  await subscriber.subscribe("a/+", 1);
  await subscriber.subscribe("a/#", 0);
  using device = await it.connect();
  device.send(...upTo(600).map((n) => publish(n, "a/b", { n }, { qos: n % 3, retain: n % 7 === 0 })));
  const received = await subscriber.got("publish", 600);
  assert.deepEqual(numbers(received), upTo(600));
  assert.deepEqual(
    received.map(({ qos, retain }) => [qos, retain]),
    upTo(600).map((n) => [Math.min(n % 3, 1), false]),
  );
});

test("retained messages are served, cleared and bounded", slow, async () => {
  await using it = await listener({ maxRetainedBytes: "5KB" });
  using device = await it.connect();
  const padding = "x".repeat(1000);
  for (const n of upTo(6)) await device.publish(`state/${n}`, { n, padding }, { retain: true });
  await device.publish("state/5", "", { retain: true });
  using subscriber = await it.connect();
  await subscriber.subscribe("state/#", 0);
  await subscriber.got("publish", 3);
  await subscriber.ping();
  assert.deepEqual(numbers(subscriber.all("publish")), [3, 4, 6]);
  assert.ok(subscriber.all("publish").every(({ retain, qos }) => retain && qos === 0));
  await it.logs(/maxRetainedBytes/);
});

test("a persistent subscriber gets what it missed, and keeps its subscriptions across a restart", slow, async () => {
  await using it = await listener();
  const session = { clientId: "valve", clean: false };
  using first = await it.connect(session);
  await first.subscribe("valve/#", 2);
  using device = await it.connect();
  await device.publish("valve/set", { n: 1 });
  await device.publish("valve/set", { n: 2 });
  first.send({ cmd: "puback", messageId: (await first.got("publish", 2))[0].messageId });
  await first.disconnect();
  await device.publish("valve/set", { n: 3 });

  using second = await it.connect(session);
  const missed = await second.got("publish", 2);
  assert.deepEqual(numbers(missed), [2, 3]);
  assert.deepEqual([missed[0].dup, missed[1].dup], [true, false]);
  await it.crash();

  using later = await it.connect();
  later.send(publish(1, "valve/set", { n: 4 }, { qos: 2 }));
  await later.got("pubrec");
  using third = await it.connect(session);
  const { messageId } = (await third.got("publish", 3))[2];
  assert.deepEqual(numbers(third.all("publish")), [2, 3, 4]);
  third.send({ cmd: "pubrec", messageId });
  await third.got("pubrel");
  using fourth = await it.connect(session);
  await fourth.got("pubrel");
  assert.deepEqual([fourth.ids("pubrel"), numbers(fourth.all("publish"))], [[messageId], [2, 3]]);
});

test("subscribers that don't read, or are away, hold up nothing and take bounded memory", slow, async () => {
  await using it = await listener({ maxQueuedBytes: "1MB", inputs: [{ match: "#", ignore: true }] });
  using away = await it.connect({ clientId: "away", clean: false });
  await away.subscribe("#");
  await away.disconnect();
  using stuck = await it.connect({ clientId: "stuck" });
  await stuck.subscribe("#", 0);
  stuck.socket.pause();
  using device = await it.connect();
  for (const id of upTo(300)) device.send(publish(id, "a", "x".repeat(100_000)));
  await device.got("puback", 300);
  await it.logs(/disconnected "stuck".*(reads too slowly|does not read)/);
  await it.logs(/discarded \d+ messages that waited for the subscriber "away"/);
});

test("an oversized packet is refused from its header, and the messages before it are kept", slow, async () => {
  await using it = await listener({ maxPacketBytes: "10KB" });
  using peer = await it.connect({ clientId: "camera" });
  await peer.publish("a", { n: 1 });
  peer.socket.write(Buffer.from([0x32, 0x80, 0x80, 0x80, 0x40]));
  await peer.closed();
  await it.logs(/"camera".*too large.*134217733 bytes.*maxPacketBytes/);
  using next = await it.connect();
  await next.publish("a", { n: 2 });
  assert.deepEqual(await archivedNumbers(it.gateway), [1, 2]);
  assert.equal((await it.gateway.status()).refused, 1);
});

test("a client that breaks the protocol is disconnected, and the others go on", slow, async () => {
  await using it = await listener();
  using good = await it.connect();
  await good.subscribe("#");
  using http = await Peer.dial(it.port);
  http.socket
    .removeAllListeners("data")
    .resume()
    .write(`POST /ingest HTTP/1.1\r\n${"x".repeat(100)}`);
  using early = await Peer.dial(it.port);
  early.send(publish(1, "a", { n: 0 }));
  using wildcard = await it.connect();
  wildcard.send(publish(1, "a/#", { n: 0 }));
  using garbage = await it.connect();
  garbage.socket.write(Buffer.alloc(64, 0xff));
  await Promise.all([http, early, wildcard, garbage].map((peer) => peer.closed()));
  await good.publish("a/".repeat(200), { n: 1 });
  await good.publish("a", "{broken");
  await good.publish("a", { n: 2 });
  assert.deepEqual(await archivedNumbers(it.gateway), [1, 2]);
  assert.match((await it.gateway.command("dead-letters", "list", "--json")).stdout, /JSON/);
});

test("an MQTT 3.1 client may have a long id", slow, async () => {
  await using it = await listener();
  using old = await it.connect({ protocolId: "MQIsdp", protocolVersion: 3, clientId: "x".repeat(40) });
  assert.equal(old.connack.returnCode, 0);
});

test("only those with credentials are let in, up to maxClients", slow, async () => {
  const inputs = [{ match: "#", entityId: "{user}.{clientId}" }];
  await using it = await listener({ users: { ada: "s3cret-word" }, token: "t0ken-word", maxClients: 2, inputs });
  const will = { topic: "a", payload: '{"n":0}' };
  for (const [fields, returnCode] of [
    [{}, 5],
    [{ username: "ada", password: "wrong-word" }, 4],
    [{ username: "eve", password: "s3cret-word" }, 4],
  ] as const) {
    using peer = await Peer.dial(it.port);
    peer.send(connectPacket({ ...fields, will }), publish(1, "a", { n: 0 }));
    await peer.closed();
    assert.deepEqual([peer.packets.length, peer.connack.returnCode], [1, returnCode]);
  }
  using ada = await it.connect({ username: "ada", password: "s3cret-word", clientId: "one" });
  using other = await it.connect({ username: "any", password: "t0ken-word", clientId: "two" });
  using surplus = await Peer.dial(it.port);
  await surplus.closed();
  await ada.publish("a", { n: 1 });
  await other.publish("a", { n: 2 });
  assert.deepEqual(
    (await archived(it.gateway)).map(({ entityId }) => entityId),
    ["ada.one", "any.two"],
  );
  assert.doesNotMatch(it.gateway.log, /-word/);
});
