// Plays the same random scripts against cygnet and Mosquitto, and compares what each client gets after each step.
//
// The differences that are allowed:
// - Overlapping subscriptions. cygnet sends one copy at the highest QoS. Mosquitto sends one for each subscription in
//   MQTT 5, and before that one at the QoS of the first that it finds. Such a message counts once, without its flags.
// - The order of the retained messages that one SUBSCRIBE brings. They are sorted.
// - Packet ids, and what the CONNACK says of the server's limits. They are left out.
// - A connection that is taken over. cygnet publishes its will and tells an MQTT 5 client why, as the standards say;
//   Mosquitto 2.0 does neither in every case. So a script drops a client before it connects again.
// - Mosquitto 2.0.11 sends retained messages to a shared subscription, which the standard forbids. They are left out.
// - A SUBSCRIBE to a filter that the client has already. Mosquitto 2.0.11 keeps the old No Local and Retain As Published,
//   where the standard replaces them. So a client always asks for the same with one filter.
// - A share group's choice of a member. Each group has only one.
import assert from "node:assert/strict";
import { test } from "node:test";
import { matches } from "../../src/protocols/mqtt/topics.ts";
import { slow } from "../sources/harness.ts";
import { Peer, publish, upTo } from "../sources/peer.ts";
import { seededRandom } from "../support/basics.ts";
import { TestMosquitto, withoutMosquitto } from "../support/mosquitto.ts";
import { startBroker } from "./rig.ts";

const SEEDS = Number(process.env.CYGNET_SEEDS ?? 6);
const STEPS = 60;
const TOPICS = ["a", "a/b", "a/c", "b/b", "a/b/c", "a/"];
const FILTERS = ["a", "a/b", "a/+", "+/b", "a/#", "#", "+/+/c"];

/** Each step names a client, and what it does. `overlaps` are the messages that a client may get several times. */
function script(seed: number) {
  const random = seededRandom(seed);
  const pick = (choices) => choices[Math.floor(random() * choices.length)];
  const clients = upTo(4).map((n) => ({
    id: `s${seed}c${n}`,
    version: pick([3, 4, 5, 5]),
    filters: new Set<string>(),
    isUp: false,
  }));
  const overlaps = new Set<string>();
  const flagsByFilter = new Map();
  function noteOverlaps({ topic, payload }) {
    for (const { id, filters } of clients) {
      const matching = [...filters].filter((filter) => matches(filter.replace(/^\$share\/\w+\//, ""), topic));
      if (matching.length > 1) overlaps.add(`${id} ${payload}`);
    }
  }
  const steps = upTo(STEPS).map((n) => {
    const client = pick(clients);
    const { id, version } = client;
    const message = {
      topic: `s${seed}/${pick(TOPICS)}`,
      payload: `m${n}`,
      qos: pick([0, 1, 2]),
      retain: random() < 0.3,
    };
    const action = client.isUp
      ? pick(["publish", "publish", "publish", "subscribe", "subscribe", "unsubscribe", "leave", "drop"])
      : "connect";
    client.isUp = action !== "leave" && action !== "drop";
    if (action === "connect") {
      const clean = random() < 0.25;
      if (clean || client.isPassing) client.filters.clear();
      client.isPassing = version === 5 ? random() < 0.2 : clean;
      client.will = random() < 0.4 ? message : undefined;
      const properties = version === 5 ? { sessionExpiryInterval: client.isPassing ? 0 : 600 } : undefined;
      const protocol = { protocolId: version === 3 ? "MQIsdp" : "MQTT", protocolVersion: version };
      return { id, action, packet: { clientId: id, clean, will: client.will, properties, ...protocol } };
    }
    if (action === "publish") {
      noteOverlaps(message);
      const properties = pick([
        undefined,
        { contentType: "text/plain", responseTopic: "r", userProperties: { k: `${n}` } },
      ]);
      const isClearing = message.retain && random() < 0.2;
      if (isClearing) noteOverlaps({ ...message, payload: "" });
      return {
        id,
        action,
        packet: publish(n, message.topic, "", { ...message, properties, ...(isClearing && { payload: "" }) }),
      };
    }
    if (action === "drop" && client.will) noteOverlaps(client.will);
    if (action === "leave" || action === "drop") return { id, action };
    const isShared = random() < 0.15;
    const topic = `${isShared ? `$share/${id}/` : ""}s${seed}/${pick(FILTERS)}`;
    client.filters[action === "subscribe" ? "add" : "delete"](topic);
    if (action === "unsubscribe")
      return { id, action, packet: { cmd: action, messageId: n, unsubscriptions: [topic] } };
    if (!flagsByFilter.has(id + topic))
      flagsByFilter.set(id + topic, { nl: !isShared && random() < 0.3, rap: random() < 0.3 });
    const options = version === 5 ? { ...flagsByFilter.get(id + topic), rh: pick([0, 0, 1, 2]) } : {};
    const properties = version === 5 && random() < 0.5 ? { subscriptionIdentifier: n } : undefined;
    return {
      id,
      action,
      packet: { cmd: action, messageId: n, properties, subscriptions: [{ topic, qos: message.qos, ...options }] },
    };
  });
  return { steps, overlaps };
}

function shown(id: string, packet, overlaps: Set<string>) {
  const { cmd, topic, payload, qos, retain, dup, properties = {}, sessionPresent, granted } = packet;
  if (cmd === "connack" || cmd === "suback" || cmd === "unsuback") return [`${cmd} ${sessionPresent ?? granted}`];
  if (cmd !== "publish") return [];
  const flags = JSON.stringify([qos, retain, dup, Object.entries(properties).sort(([a], [b]) => a.localeCompare(b))]);
  return [`${topic} ${payload} ${overlaps.has(`${id} ${payload}`) ? "overlap" : flags}`];
}

/**
 * Waits until the broker has nothing more to send. cygnet syncs before a QoS 2 PUBLISH and before its PUBREL, and such a
 * sync may queue behind one that is running. The observer's acknowledgement follows every commit that was begun before it.
 */
async function settle(observer: Peer, peers: Peer[]) {
  const heard = () => peers.reduce((sum, peer) => sum + peer.packets.length - peer.all("pingresp").length, 0);
  for (let quietRounds = 0; quietRounds < 3; ) {
    const before = heard();
    await observer.publish("sync", "");
    await Promise.all(peers.map((peer) => peer.ping()));
    quietRounds = heard() === before ? quietRounds + 1 : 0;
  }
}

async function play(port: number, { steps, overlaps }, isMosquitto = false) {
  using observer = await Peer.connect(port);
  const peers = new Map<string, Peer>();
  const transcript = [];
  for (const { id, action, packet } of steps) {
    const peer = peers.get(id);
    if (action === "connect") {
      peers.set(id, (await Peer.connect(port, packet)).acknowledging());
    } else if (packet) {
      const answer =
        { subscribe: "suback", unsubscribe: "unsuback" }[action] ?? [undefined, "puback", "pubcomp"][packet.qos];
      peer.send(packet);
      await (answer ? peer.until(answer, () => peer.ids(answer).includes(packet.messageId)) : peer.ping());
    } else {
      peers.delete(id);
      if (action === "drop") peer.socket.end();
      await (action === "drop" ? peer.closed() : peer.disconnect());
    }
    await settle(observer, [...peers.values()]);
    const seen = {};
    for (const [name, each] of peers) {
      const lines = each.packets.slice(each.shown ?? 0).flatMap((packet) => shown(name, packet, overlaps));
      each.shown = each.packets.length;
      const once = lines.filter((line, index) => !line.endsWith("overlap") || lines.indexOf(line) === index);
      const isShared = packet?.subscriptions?.[0].topic.startsWith("$share/");
      if (isShared && isMosquitto) seen[name] = once.filter((line) => line.startsWith("suback"));
      else seen[name] = action === "subscribe" ? once.sort() : once;
    }
    transcript.push(seen);
  }
  for (const peer of peers.values()) await peer.disconnect();
  return transcript;
}

test("random scripts give the same as on Mosquitto", { ...slow, skip: withoutMosquitto }, async () => {
  await using cygnet = await startBroker();
  await using mosquitto = await TestMosquitto.start({ lines: ["log_dest none"] });
  let messages = 0;
  for (const seed of upTo(SEEDS)) {
    const played = script(seed);
    const [ours, theirs] = await Promise.all([play(cygnet.port, played), play(mosquitto.port, played, true)]);
    for (const [index, seen] of ours.entries()) {
      const where = `seed ${seed}, step ${index + 1} (${JSON.stringify(played.steps[index])})`;
      assert.deepEqual(seen, theirs[index], `${where}: ${JSON.stringify([seen, theirs[index]])}`);
      messages += Object.values(seen)
        .flat()
        .filter((line) => line.startsWith(`s${seed}/`)).length;
    }
  }
  assert.ok(messages > 10 * SEEDS, `only ${messages} messages were compared`);
});
