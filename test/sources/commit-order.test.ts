// What each source does before and after a commit, on an intake that commits when the test says so.
import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:net";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import mqtt from "mqtt";
import { until } from "../support/basics.ts";
import { TestMosquitto, withoutMosquitto } from "../support/mosquitto.ts";
import { slow, sourceAlone } from "./harness.ts";
import { Peer, publish, upTo } from "./peer.ts";

/** Both MQTT sources, each connected to a peer that publishes to it. */
const connectTo = {
  async "mqtt-listener"() {
    const running = await sourceAlone({ type: "mqtt-listener", port: 0 });
    const peer = await Peer.connect(running.port, { clean: false });
    running.intake.commit();
    // The broker answers in order, so an acknowledgement that left too early would be here before this.
    return { ...running, peer, roundTrip: () => peer.ping() };
  },
  async "mqtt-client"() {
    const server = createServer().listen(0, "127.0.0.1");
    await once(server, "listening");
    const accepted = once(server, "connection");
    const url = `mqtt://127.0.0.1:${server.address().port}`;
    const running = await sourceAlone({ type: "mqtt-client", url, clientId: "gateway", keepalive: "1s" });
    const peer = new Peer((await accepted)[0]);
    server.close();
    await peer.got("connect");
    peer.send({ cmd: "connack", returnCode: 0, sessionPresent: false });
    peer.send({ cmd: "suback", messageId: (await peer.got("subscribe"))[0].messageId, granted: [2] });
    await running.intake.commitUntil("the subscription", () => running.source.status().ready);
    const answers = setInterval(() => peer.send({ cmd: "pingresp" }), 200);
    peer.socket.once("close", () => clearInterval(answers));
    return { ...running, peer, roundTrip: () => peer.got("pingreq", peer.all("pingreq").length + 1) };
  },
};

for (const [type, connect] of Object.entries(connectTo)) {
  test(`${type} acknowledges only what is committed, in order, with many in flight`, slow, async () => {
    await using it = await connect();
    const { peer, intake } = it;
    peer.send(...upTo(3000).map((id) => publish(id, "a", { n: id })));
    await intake.holding(3000);
    await it.roundTrip();
    assert.deepEqual(peer.ids("puback"), []);

    intake.commit(1000);
    await peer.got("puback", 1000);
    await it.roundTrip();
    assert.deepEqual(peer.ids("puback"), upTo(1000));
    intake.commit();
    await peer.got("puback", 3000);
    assert.deepEqual(peer.ids("puback"), upTo(3000));
  });

  test(`${type} stores a QoS 2 id with its message, and its release before PUBCOMP`, slow, async () => {
    await using it = await connect();
    const { peer, intake } = it;
    const message = publish(7, "a", { n: 1 }, { qos: 2 });
    peer.send(message, { ...message, dup: true });
    await intake.holding(2);
    await it.roundTrip();
    assert.deepEqual(peer.ids("pubrec"), []);
    const [{ key }] = intake.waiting[0].state;
    intake.commit();
    await peer.got("pubrec", 2);
    assert.equal(intake.stored.length, 1);
    assert.ok(intake.state.has(key));

    peer.send({ cmd: "pubrel", messageId: 7 });
    await intake.holding(1);
    await it.roundTrip();
    assert.deepEqual(peer.ids("pubcomp"), []);
    intake.commit();
    await peer.got("pubcomp");
    assert.ok(!intake.state.has(key));
  });

  test(`${type} stops reading when the intake is full, and goes on with nothing lost`, slow, async () => {
    await using it = await connect();
    const { peer, intake } = it;
    intake.capacity = 50;
    const filler = "x".repeat(100_000);
    for (const id of upTo(400)) peer.send(publish(id, `${id}`, filler, { qos: id % 2 }));
    await intake.holding(50);
    await sleep(500);
    assert.equal(intake.waiting.length, 50);
    assert.ok(peer.socket.writableLength > 0, "the sender is pushed back");

    await intake.commitUntil("all to be stored", () => intake.stored.length === 400);
    assert.deepEqual(
      intake.stored.map(({ address }) => Number(address)),
      upTo(400),
    );
    assert.equal(intake.shed, 0);
  });

  test(`${type} counts the QoS 0 messages that a blocked channel can't take`, slow, async () => {
    await using it = await connect();
    Object.assign(it.intake, { capacity: 10, blockedBy: "the channel is full" });
    it.peer.send(...upTo(100).map((id) => publish(id, "a", { n: id }, { qos: 0 })));
    await until("the rest to be counted", () => it.intake.shed === 90);
    assert.equal(it.intake.waiting.length, 10);
  });

  test(`${type} sends the acknowledgements in flight when it stops`, slow, async () => {
    await using it = await connect();
    it.peer.send(...upTo(10).map((id) => publish(id, "a", { n: id })));
    await it.intake.holding(10);
    const stopped = it.source.stop();
    it.peer.send(publish(11, "a", { n: 11 }));
    await sleep(100);
    it.intake.commit();
    await Promise.all([stopped, it.peer.closed()]);
    assert.deepEqual(it.peer.ids("puback"), upTo(10));
    assert.equal(it.intake.waiting.length, 0);
  });

  test(`${type} publishes a format's replies`, slow, async () => {
    await using it = await connect();
    if (type === "mqtt-listener") await it.peer.subscribe("commands/#", 0);
    it.intake.replies = [{ topic: "commands/rebirth", body: new Uint8Array([1, 2]) }];
    it.peer.send(publish(1, "a", { n: 1 }));
    await it.intake.commitUntil("the reply", () => it.peer.all("publish").length > 0);
    const [{ topic, payload }] = it.peer.all("publish");
    assert.deepEqual([topic, [...payload]], ["commands/rebirth", [1, 2]]);
  });
}

test("a client that the listener pushes back for longer than its keepalive stays connected", slow, async () => {
  await using it = await sourceAlone({ type: "mqtt-listener", port: 0 });
  const client = await mqtt.connectAsync(`mqtt://127.0.0.1:${it.port}`, { keepalive: 2, reconnectPeriod: 0 });
  client.on("error", () => {});
  Object.assign(it.intake, { capacity: 1, blockedBy: "the channel is full" });
  const acknowledged = Promise.all(upTo(5).map((n) => client.publishAsync("a", JSON.stringify({ n }), { qos: 1 })));
  await sleep(4500);
  assert.ok(client.connected);
  await it.intake.commitUntil("all to be stored", () => it.intake.stored.length === 5);
  await acknowledged;
  await client.endAsync();
});

test("mqtt-client stays connected through a long pause", { ...slow, skip: withoutMosquitto }, async () => {
  await using broker = await TestMosquitto.start();
  await using it = await sourceAlone({ type: "mqtt-client", url: broker.url, clientId: "paused", keepalive: "2s" });
  await it.intake.commitUntil("the subscription", () => it.source.status().ready);
  Object.assign(it.intake, { capacity: 1, blockedBy: "the channel is full" });
  using device = await Peer.connect(broker.port);
  for (const n of upTo(5)) await device.publish("a", { n });
  await sleep(5000);
  await it.intake.commitUntil("all to be stored", () => it.intake.stored.length === 5);
  assert.equal(broker.server.log.match(/ as paused /g).length, 1);
  assert.deepEqual(
    it.lines.filter((line) => line.includes("warn")),
    [],
  );
});

test("QoS 0 messages that wait unread are stored, though their sender has left", slow, async () => {
  await using it = await sourceAlone({ type: "mqtt-listener", port: 0 });
  using peer = await Peer.connect(it.port, { will: { topic: "will", payload: "{}" } });
  it.intake.capacity = 500;
  peer.send(...upTo(5000).map((n) => publish(n, "a", { n }, { qos: 0 })), { cmd: "disconnect" });
  peer.socket.end();
  await it.intake.holding(500);
  await sleep(200);
  await it.intake.commitUntil("all to be stored", () => it.intake.stored.length >= 5000);
  await peer.closed();
  assert.equal(it.intake.stored.length + it.intake.waiting.length, 5000);
});

test("http answers after the commit, and keeps credentials out of the message", slow, async () => {
  await using it = await sourceAlone({ type: "http", port: 0, users: { ada: "s3cret" } });
  const secrets = { authorization: `Basic ${btoa("ada:s3cret")}`, cookie: "id=s3cret", "x-api-key": "s3cret" };
  const request = { method: "POST", body: "{}", headers: { ...secrets, "Fiware-Service": "city" } };
  const response = fetch(`http://127.0.0.1:${it.port}/ingest?i=7`, request);
  await it.intake.holding(1);
  assert.equal(await Promise.race([response, sleep(200, "no answer")]), "no answer");
  it.intake.commit();
  assert.deepEqual(await (await response).json(), { accepted: 1 });
  const [{ address, user, headers }] = it.intake.stored;
  assert.deepEqual([address, user, headers["fiware-service"]], ["/ingest?i=7", "ada", "city"]);
  assert.deepEqual(
    Object.keys(secrets).filter((name) => name in headers),
    [],
  );

  it.intake.blockedBy = "the channel is full";
  const refused = await fetch(`http://127.0.0.1:${it.port}/ingest?i=7`, request);
  assert.deepEqual([refused.status, refused.headers.get("retry-after")], [503, "5"]);
  assert.deepEqual(await refused.json(), { error: "the channel is full" });
});

test("http waits for room, and small bodies pass large ones that wait for memory", slow, async () => {
  await using it = await sourceAlone({ type: "http", port: 0 });
  async function post(body: string) {
    const response = await fetch(`http://127.0.0.1:${it.port}/ingest`, { method: "POST", body });
    await response.text();
    return response.status;
  }
  it.intake.capacity = 1;
  const small = [post("{}")];
  await it.intake.holding(1);
  small.push(post("{}"));
  await sleep(200);
  assert.equal(it.intake.waiting.length, 1);
  await it.intake.commitUntil("both to be stored", () => it.intake.stored.length === 2);
  assert.deepEqual(await Promise.all(small), [200, 200]);

  it.intake.capacity = 100;
  const body = " ".repeat(8 * 2 ** 20);
  const large = upTo(8).map(() => post(body));
  await it.intake.holding(1);
  await sleep(200);
  const held = it.intake.waiting.length;
  assert.ok(held <= 2, "one fits the memory budget, and one may go beyond it");
  const passing = post(body.slice(0, 20_000));
  await it.intake.holding(held + 1);
  await it.intake.commitUntil("all to be stored", () => it.intake.stored.length === 11);
  assert.deepEqual(await Promise.all([passing, ...large]), Array(9).fill(200));
});
