import assert from "node:assert/strict";
import { once } from "node:events";
import { connect } from "node:net";
import { test } from "node:test";
import { generate } from "mqtt-packet";
import { slow } from "../sources/harness.ts";
import { connectPacket, publish, upTo } from "../sources/peer.ts";
import { seededRandom, until } from "../support/basics.ts";
import { persistent, startBroker } from "./rig.ts";

function conversation(protocolVersion: number, clientId: string) {
  const properties = { userProperties: { a: "b" }, contentType: "text/plain", messageExpiryInterval: 5 };
  const will = { topic: "w", payload: "gone", qos: 1, retain: true, properties };
  const packets = [
    connectPacket({ ...persistent(clientId, protocolVersion), will, username: "u", password: "p" }),
    {
      cmd: "subscribe",
      messageId: 1,
      subscriptions: ["a/#", "$share/g/+"].map((topic) => ({ topic, qos: 2 })),
      properties: { subscriptionIdentifier: 5 },
    },
    ...[0, 1, 2].map((qos) =>
      publish(2 + qos, "a/b", "1", { qos, retain: true, properties: { ...properties, topicAlias: 1 } }),
    ),
    ...["pubrel", "puback", "pubrec", "pubcomp"].map((cmd, index) => ({ cmd, messageId: 4 - index, reasonCode: 0 })),
    { cmd: "unsubscribe", messageId: 9, unsubscriptions: ["a/#"] },
    { cmd: "pingreq" },
    { cmd: "disconnect", reasonCode: 0 },
  ];
  return packets.map((packet) => generate(packet, { protocolVersion }));
}

test("arbitrary bytes neither crash nor hang the listener", slow, async () => {
  await using it = await startBroker({ websocket: true });
  async function talk(seed: number) {
    const random = seededRandom(seed);
    const below = (bound: number) => Math.floor(random() * bound);
    const packets = conversation(3 + below(3), `c${below(20)}`);
    for (const _ of upTo(1 + below(3))) {
      const index = below(packets.length);
      const packet = packets[index];
      const kind = below(4);
      if (kind === 0) packets[index] = Buffer.from(upTo(below(40)).map(() => below(256)));
      else if (kind === 1) packets[index] = packet.subarray(0, below(packet.length));
      else packet[below(packet.length)] = kind === 2 ? below(256) : below(4);
    }
    const socket = connect(it.port, "127.0.0.1").on("error", () => {});
    await once(socket, "connect");
    await new Promise((closed) => socket.resume().end(Buffer.concat(packets)).on("close", closed));
  }
  for (const round of upTo(20)) await Promise.all(upTo(50).map((n) => talk(50 * round + n)));
  await until("all connections to end", async () => (await it.status()).clients === 0);
  assert.doesNotMatch(it.gateway.log, /TypeError|RangeError|undefined|out of range|is not a function/);
  // Whatever they left in the channel can be read back.
  await it.crash();
  const peer = await it.connect({ protocolVersion: 5 });
  await peer.subscribe("fresh");
  await peer.publish("fresh", "still here");
  await peer.got("publish");
  assert.deepEqual(peer.texts(), ["still here"]);
});
