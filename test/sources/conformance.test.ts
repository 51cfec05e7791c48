// The demands of MQTT 3.1.1 on a server that the other tests don't reach. The numbers are the standard's.
import assert from "node:assert/strict";
import { test } from "node:test";
import { generate } from "mqtt-packet";
import { slow, sourceAlone } from "./harness.ts";
import { connectPacket, Peer, publish } from "./peer.ts";

const broker = () => sourceAlone({ type: "mqtt-listener", port: 0 });

/** The library won't write what the standard forbids, so it is patched in afterwards. */
function patched(packet, index: number, change: (byte: number) => number) {
  const bytes = generate(packet);
  bytes[index] = change(bytes[index]);
  return bytes;
}
const LEVEL = 8;
const FLAGS = 9;

test("client ids may be long, in any script, or empty in a clean session (3.1.3-5 to 8)", slow, async () => {
  await using it = await broker();
  using long = await Peer.connect(it.port, { clientId: "x".repeat(65_535) });
  using foreign = await Peer.connect(it.port, { clientId: "température/室温 #1" });
  using first = await Peer.connect(it.port, { clientId: "" });
  using second = await Peer.connect(it.port, { clientId: "" });
  for (const peer of [long, foreign, first, second]) {
    assert.deepEqual([peer.connack.returnCode, peer.connack.sessionPresent], [0, false]);
    await peer.ping();
  }
  using persistent = await Peer.dial(it.port);
  persistent.socket.write(patched(connectPacket({ clientId: "" }), FLAGS, (flags) => flags & ~2));
  await persistent.closed();
  assert.equal(persistent.connack.returnCode, 2);
});

test("a wrong first packet ends the connection (3.1.0-1, 3.1.2-1 to 3)", slow, async () => {
  await using it = await broker();
  const cases = [
    [generate({ cmd: "pingreq" }), undefined],
    [patched(connectPacket(), 4, () => 88), undefined],
    [patched(connectPacket(), FLAGS, (flags) => flags | 1), undefined],
    [patched(connectPacket(), LEVEL, () => 6), 1],
  ];
  for (const [bytes, returnCode] of cases) {
    using peer = await Peer.dial(it.port);
    peer.socket.write(bytes);
    await peer.closed();
    assert.equal(peer.connack?.returnCode, returnCode, bytes.toString("hex"));
  }
});

test("a malformed packet ends the connection, and is not stored", slow, async () => {
  await using it = await broker();
  const subscribe = { cmd: "subscribe", messageId: 1, subscriptions: [{ topic: "a", qos: 0 }] };
  const cases = {
    "a second CONNECT (3.1.0-2)": generate(connectPacket()),
    "a topic that is not UTF-8 (1.5.3-1)": patched(publish(1, "a", "1"), 4, () => 0xff),
    "a NUL in a topic (1.5.3-2)": patched(publish(1, "a", "1"), 4, () => 0),
    "packet id 0 (2.3.1-1)": patched(publish(1, "a", "1"), 6, () => 0),
    "QoS 3 (3.3.1-4)": patched(publish(1, "a", "1"), 0, (header) => header | 6),
    "wrong flags on PUBREL (3.6.1-1)": Buffer.from([0x60, 2, 0, 1]),
    "wrong flags on SUBSCRIBE (3.8.1-1)": patched(subscribe, 0, () => 0x80),
    "SUBSCRIBE at QoS 3 (3.8.3-4)": patched(subscribe, 7, () => 3),
  };
  for (const [name, bytes] of Object.entries(cases)) {
    using peer = await Peer.connect(it.port);
    peer.socket.write(bytes);
    peer.send({ cmd: "pingreq" });
    await it.intake.commitUntil(name, () => peer.isClosed || peer.packets.length > 1);
    assert.deepEqual([peer.isClosed, it.intake.stored.length], [true, 0], name);
  }
});

test("a repeat at QoS 2 is acknowledged again and passed on once (4.3.3-2)", slow, async () => {
  await using it = await broker();
  using watcher = await Peer.connect(it.port);
  await watcher.subscribe("a", 0);
  using peer = await Peer.connect(it.port);
  const message = publish(7, "a", "1", { qos: 2 });
  const release = { cmd: "pubrel", messageId: 7 };
  peer.send(message, { ...message, dup: true }, release, release, message);
  await it.intake.commitUntil("the answers", () => peer.packets.length === 6);
  await watcher.ping();
  assert.deepEqual(
    [peer.ids("pubrec"), peer.ids("pubcomp")],
    [
      [7, 7, 7],
      [7, 7],
    ],
  );
  assert.deepEqual([it.intake.stored.length, watcher.all("publish").length], [2, 2]);
});

test(
  "a SUBACK answers each filter in its place, and UNSUBSCRIBE is always answered (3.9.3-1, 3.10.4-5)",
  slow,
  async () => {
    await using it = await broker();
    using peer = await Peer.connect(it.port);
    const subscriptions = [
      { topic: "a", qos: 2 },
      { topic: "$share/no-filter", qos: 1 },
      { topic: "b/#", qos: 0 },
    ];
    peer.send({ cmd: "subscribe", messageId: 5, subscriptions });
    const [{ messageId, granted }] = await peer.got("suback");
    assert.deepEqual([messageId, granted], [5, [2, 128, 0]]);
    peer.send({ cmd: "unsubscribe", messageId: 6, unsubscriptions: ["a", "never/subscribed"] });
    await peer.got("unsuback");
    peer.send(publish(1, "a", "1"), publish(2, "b", "2"));
    await it.intake.commitUntil("the message", () => peer.all("publish").length > 0);
    assert.deepEqual(
      peer.all("publish").map(({ topic }) => topic),
      ["b"],
    );
  },
);

test("a silent client is dropped, and its retained will is served (3.1.2-17, 3.1.2-24)", slow, async () => {
  await using it = await broker();
  const will = { topic: "gone", payload: "1", qos: 1, retain: true };
  using _silent = await Peer.connect(it.port, { keepalive: 1, will });
  await it.intake.commitUntil("the will", () => it.intake.stored.length === 1);
  using late = await Peer.connect(it.port);
  await late.subscribe("gone");
  const [{ payload, retain, qos }] = await late.got("publish");
  assert.deepEqual([String(payload), retain, qos], ["1", true, 1]);
});
