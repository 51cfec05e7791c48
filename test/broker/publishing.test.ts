// What the standards demand of a server for messages and subscriptions.
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { generate } from "mqtt-packet";
import { publish, upTo } from "../sources/peer.ts";
import { raw, startBroker } from "./rig.ts";
import { must, settled } from "./standard.ts";

const shown = (packets, ...fields) =>
  packets.map((packet) => [String(packet.payload), ...fields.map((field) => packet[field])].join(" "));
const answer = (cmd: string, messageId: number, reasonCode = 0) => ({ cmd, messageId, reasonCode });

must(
  "2.3.1-6 3.3.4-1 4.3.2-2 4.3.3-2 4.6.0-2 4.6.0-3",
  "2.2.1-5 3.3.4-1 3.4.2-1 3.5.2-1 3.7.2-1 4.3.2-4 4.3.2-5 4.3.3-8 4.3.3-10 4.3.3-11 4.3.3-12",
  "each QoS is answered under its packet id, and only an unreleased QoS 2 message is a repeat",
  async ({ id, connect, subscriber, is5 }) => {
    const [watcher, device] = [await subscriber(id, 0), await connect()];
    const twice = publish(9, id, "two", { qos: 2 });
    device.send(publish(0, id, "zero", { qos: 0 }), publish(7, id, "one"), twice, { ...twice, dup: true });
    await device.got("pubrec", 2);
    device.send(answer("pubrel", 9), answer("pubrel", 10));
    const completed = await device.got("pubcomp", 2);
    device.send(publish(7, id, "one", { dup: true }), twice);
    await device.got("pubrec", 3);
    assert.deepEqual(
      ["puback", "pubrec", "pubcomp"].map((cmd) => device.ids(cmd)),
      [
        [7, 7],
        [9, 9, 9],
        [9, 10],
      ],
    );
    assert.deepEqual(shown(await settled(watcher)), ["zero", "one", "two", "one", "two"]);
    if (is5)
      assert.deepEqual(
        completed.map(({ reasonCode }) => reasonCode),
        [0, 0x92],
      );
  },
);

must(
  "2.3.1-4 2.3.1-5 3.3.1-1 3.3.1-2 3.3.1-3 4.3.1-1 4.3.2-1 4.3.3-1 4.4.0-1 4.6.0-1 4.6.0-4",
  "2.2.1-2 2.2.1-4 3.3.1-1 3.3.1-3 3.6.2-1 4.3.1-1 4.3.2-1 4.3.2-2 4.3.2-3 4.3.3-1 4.3.3-2 4.3.3-3 4.3.3-4 4.3.3-5 4.3.3-6 4.4.0-1",
  "what is unacknowledged is sent again at a reconnection, in order and under its packet id",
  async ({ id, connect, subscriber, session, send }) => {
    const first = await subscriber(id, 2, session);
    await send(...[0, 1, 2, 2, 2, 1].map((qos, n) => [id, String(n), { qos, dup: qos > 0 }]));
    const sent = await first.got("publish", 6);
    const ids = first.ids("publish");
    assert.deepEqual(
      [sent.some(({ dup }) => dup), ids[0], new Set(ids.slice(1).filter(Boolean)).size],
      [false, undefined, 5],
    );
    first.send(answer("pubrec", ids[4]), answer("pubrec", ids[3]), answer("puback", ids[5]));
    await first.got("pubrel", 2);
    assert.equal((await settled(first)).length, 6);
    const second = await connect(session);
    await second.got("pubrel", 2);
    assert.deepEqual(shown(await settled(second), "messageId", "dup"), [`1 ${ids[1]} true`, `2 ${ids[2]} true`]);
    assert.deepEqual(second.ids("pubrel"), [ids[4], ids[3]]);
    await second.acknowledging().got("pubrel", 3);
    await settled(second);
    const third = await connect(session);
    assert.deepEqual([await settled(third), third.all("pubrel")], [[], []]);
  },
);

must(
  "4.6.0-5 4.6.0-6",
  "4.6.0-5 4.6.0-6",
  "what waited comes before what is published during the reconnection",
  async ({ id, broker, connect, session }) => {
    await broker.sleeper(session, id);
    const device = await connect();
    device.send(...upTo(20).map((n) => publish(n, id, String(n))));
    await device.got("puback", 20);
    const connecting = connect(session);
    for (const n of upTo(60).slice(20)) await device.publish(id, String(n));
    const valve = await connecting;
    await valve.got("publish", 60);
    assert.deepEqual(valve.texts().map(Number), upTo(60));
  },
);

must(
  "3.3.1-5 3.3.1-6 3.3.1-7 3.3.1-8 3.3.1-9 3.3.1-10 3.3.1-11 3.3.1-12",
  "3.2.2-13 3.3.1-5 3.3.1-6 3.3.1-7 3.3.1-8 3.3.1-9 3.3.1-12",
  "the last retained message of each topic goes to new subscriptions",
  async ({ id, subscriber, send }) => {
    const live = await subscriber(`${id}/+`, 0);
    const retain = true;
    await send(
      [`${id}/a`, "old", { retain }],
      [`${id}/a`, "new", { retain, qos: 0 }],
      [`${id}/a`, "passing"],
      [`${id}/b`, "gone", { retain }],
      [`${id}/b`, "", { retain }],
      [`${id}/c`, "two", { retain, qos: 2 }],
    );
    assert.deepEqual(
      shown(await live.got("publish", 6), "retain"),
      ["old", "new", "passing", "gone", "", "two"].map((text) => `${text} false`),
    );
    assert.deepEqual(shown(await settled(await subscriber(`${id}/+`, 1)), "retain", "qos"), [
      "new true 0",
      "two true 1",
    ]);
  },
);

must("", "3.3.1-10 3.3.1-11 3.3.1-13 3.8.3-3", "subscription options are obeyed", async ({ id, connect, send }) => {
  await send([id, "kept", { retain: true }]);
  const peer = await connect();
  await peer.subscribe(`${id}/#`, 0, { rh: 2, nl: true });
  for (const _ of upTo(2)) await peer.subscribe(id, 0, { rh: 1, nl: true, rap: true });
  await peer.publish(id, "own");
  await send([id, "flagged", { retain: true }], [id, "plain"]);
  assert.deepEqual(shown(await settled(peer), "retain"), ["kept true", "flagged true", "plain false"]);
});

must(
  "1.5.3-3 3.3.2-3 4.7.2-1 4.7.3-3 4.7.3-4",
  "1.5.4-3 3.3.2-3 4.7.2-1 4.7.3-3 4.7.3-4",
  "topics match character by character",
  async ({ id, subscriber, send }) => {
    const longest = `${id}/`.padEnd(65_535, "x/");
    const topics = [
      id,
      `${id}/`,
      `${id}/a`,
      `${id}/A`,
      `${id}/\ufeffa`,
      `${id}/a/b`,
      `/${id}`,
      `$x/${id}`,
      `${id}/é`,
      longest,
    ];
    const wanted = [
      [`${id}/a`, [2]],
      [`${id}/+`, [1, 2, 3, 4, 8]],
      [`${id}/#`, [0, 1, 2, 3, 4, 5, 8, 9]],
      [`+/${id}`, [6]],
      [`$x/+`, [7]],
      [`${id}/e\u0301`, []],
      [longest, [9]],
    ];
    const peers = await Promise.all(wanted.map(([filter]) => subscriber(filter, 0)));
    await send(...topics.map((topic) => [topic, ""]));
    for (const [index, [, expected]] of wanted.entries()) {
      await peers[index].got("publish", expected.length);
      assert.deepEqual(
        (await settled(peers[index])).map(({ topic }) => topics.indexOf(topic)),
        expected,
      );
    }
  },
);

must(
  "3.3.2-2 4.7.1-1 4.7.3-1",
  "3.3.2-2 4.7.0-1 4.7.3-1",
  "a topic is not empty, and has no wildcard",
  async ({ fatal, refused, greeting, none }) => {
    for (const topic of ["", "a/+", "#"]) {
      await fatal(raw(0x32, topic, [0, 1], none), [0x82, 0x90]);
      await refused(greeting(0x06, "id", none, topic, "will"));
    }
  },
);

must(
  "2.3.1-7 3.8.4-1 3.8.4-2 3.8.4-4 3.8.4-5 3.9.3-1 3.9.3-2 4.7.1-2 4.7.1-3",
  "2.2.1-6 3.2.2-9 3.2.2-10 3.8.4-1 3.8.4-2 3.8.4-5 3.8.4-6 3.8.4-7 3.9.3-1 3.9.3-2 4.7.1-1 4.7.1-2 4.8.2-1 4.8.2-2",
  "a SUBACK has a code for each filter, in order",
  async ({ id, connect, is5 }) => {
    const peer = await connect();
    const bad = ["a/#/b", "a#", "a+", "", "$share//a", "$share/g", "$share/g/", "$share/+/a"];
    const subscriptions = [[`${id}/a`, 2], ...bad.map((filter) => [filter, 1]), [`${id}/+`, 0], [`$share/g/${id}`, 1]];
    peer.send({
      cmd: "subscribe",
      messageId: 77,
      subscriptions: subscriptions.map(([topic, qos]) => ({ topic, qos })),
    });
    const [{ messageId, granted }] = await peer.got("suback");
    assert.deepEqual([messageId, granted], [77, [2, ...bad.map(() => (is5 ? 0x8f : 0x80)), 0, 1]]);
  },
);

must(
  "3.3.5-1 3.8.4-3 3.8.4-6",
  "3.3.4-2 3.3.4-3 3.3.4-4 3.3.4-5 3.8.4-3 3.8.4-4 3.8.4-8",
  "overlapping subscriptions give one copy at their highest QoS, and the same filter replaces",
  async ({ id, connect, send, is5 }) => {
    const peer = await connect();
    await peer.subscribe(`${id}/#`, 0, {}, { subscriptionIdentifier: 300 });
    await peer.subscribe(`${id}/+`, 2, {}, { subscriptionIdentifier: 1 });
    await send([`${id}/a`, "1", { qos: 2, retain: true }], [`${id}/a`, "2"]);
    await peer.subscribe(`${id}/+`, 1, {}, { subscriptionIdentifier: 2 });
    await send([`${id}/a`, "3", { qos: 2 }]);
    const got = await settled(peer);
    assert.deepEqual(shown(got, "qos"), ["1 2", "2 1", "1 1", "3 1"]);
    const identifiers = () => got.map(({ properties }) => [properties.subscriptionIdentifier].flat().sort().join());
    if (is5) assert.deepEqual(identifiers(), ["1,300", "1,300", "2", "2,300"]);
  },
);

must(
  "3.10.4-1 3.10.4-2 3.10.4-3 3.10.4-4 3.10.4-5 3.10.4-6",
  "3.10.4-1 3.10.4-2 3.10.4-3 3.10.4-4 3.10.4-5 3.10.4-6 3.11.3-1 3.11.3-2",
  "an UNSUBSCRIBE removes its exact filters, and what is under way is completed",
  async ({ id, subscriber, send, is5 }) => {
    const peer = await subscriber(`${id}/a`);
    await peer.subscribe(`${id}/b`);
    await send([`${id}/a`, "started", { qos: 2 }]);
    peer.send(
      { cmd: "unsubscribe", messageId: 5, unsubscriptions: [`${id}/+`, `${id}/a`] },
      { cmd: "unsubscribe", messageId: 6, unsubscriptions: [id] },
    );
    const answers = await peer.got("unsuback", 2);
    await send([`${id}/a`, "removed"], [`${id}/b`, "kept"]);
    await peer.acknowledging().got("pubrel");
    assert.deepEqual(
      [shown(await settled(peer)), peer.ids("unsuback")],
      [
        ["started", "kept"],
        [5, 6],
      ],
    );
    if (is5)
      assert.deepEqual(
        answers.map(({ granted }) => granted),
        [[0x11, 0], [0x11]],
      );
  },
);

must(
  "",
  "3.3.2-4 3.3.2-15 3.3.2-16 3.3.2-17 3.3.2-18 3.3.2-20",
  "properties go on byte for byte, also from a retained message",
  async ({ id, connect }) => {
    const properties = raw(
      0,
      38,
      "b",
      "1",
      1,
      1,
      38,
      "2",
      "",
      3,
      "text/plain",
      38,
      "b",
      "0",
      8,
      "reply/to",
      9,
      [0, 2, 255, 0],
      38,
      "1",
      "x",
    ).subarray(1);
    const [device, late] = [await connect(), await connect()];
    const bytes: Buffer[] = [];
    late.socket.on("data", (chunk) => bytes.push(chunk));
    device.socket.write(raw(0x33, id, [0, 1], properties, 0x78));
    await device.got("puback");
    await late.subscribe(id, 0);
    await settled(late);
    assert.ok(Buffer.concat(bytes).includes(raw(0x31, id, properties, 0x78)));
  },
);

must(
  "",
  "3.3.2-5 3.3.2-6 4.3.3-7 4.3.3-13",
  "a message expires unless it is a QoS 2 one under way, and its interval counts down",
  async ({ id, subscriber, connect, session, send }) => {
    const lasting = (messageExpiryInterval: number, more = {}) => ({ properties: { messageExpiryInterval }, ...more });
    const first = await subscriber(id, 2, session);
    await send([id, "started", lasting(2, { qos: 2 })]);
    await first.got("publish");
    await first.disconnect();
    await send([id, "short", lasting(1, { retain: true, qos: 2 })], [id, "long", lasting(100)]);
    await sleep(2100);
    const got = await settled(await connect(session).then((peer) => peer.got("publish", 2).then(() => peer)));
    assert.deepEqual(shown(got), ["started", "long"]);
    assert.ok(got[1].properties.messageExpiryInterval <= 98 && got[1].properties.messageExpiryInterval > 30);
    assert.deepEqual(await settled(await subscriber(id)), []);
  },
);

must(
  "",
  "3.1.2-26 3.1.2-27 3.3.2-7 3.3.2-8 3.3.2-9 3.3.2-11 3.3.2-12",
  "topic aliases work both ways, within their limits and one connection",
  async ({ id, connect, subscriber, fatal }) => {
    const [plain, thrifty] = [
      await subscriber(`${id}/+`),
      await subscriber(`${id}/+`, 0, { properties: { topicAliasMaximum: 1 } }),
    ];
    const device = await connect();
    for (const topic of [`${id}/a`, "", `${id}/b`, ""])
      await device.publish(topic, "", { properties: { topicAlias: 100 } });
    const seen = async (peer) =>
      (await settled(peer)).map(({ topic, properties }) => `${topic.slice(-1)}${properties?.topicAlias ?? ""}`);
    assert.deepEqual(
      [await seen(plain), await seen(thrifty)],
      [
        ["a", "a", "b", "b"],
        ["a1", "1", "b", "b"],
      ],
    );
    await fatal(raw(0x30, "", 3, 35, [0, 100]), [0x82]);
    for (const alias of [0, 101]) await fatal(raw(0x30, "a", 3, 35, [0, alias]), [0x94]);
  },
);

must(
  "",
  "3.3.4-7 3.3.4-9 3.3.4-10 4.4.0-2 4.9.0-1 4.9.0-2 4.9.0-3",
  "Receive Maximum holds both ways, also for what is sent again",
  async ({ id, connect, subscriber, session, send }) => {
    const taking = (receiveMaximum: number) => ({ ...session, properties: { ...session.properties, receiveMaximum } });
    const first = await subscriber(id, 2, taking(3));
    await send(...upTo(6).map((n) => [id, String(n), { qos: n === 2 ? 2 : 1 }]));
    await first.got("publish", 3);
    assert.equal((await settled(first)).length, 3);
    first.send(answer("puback", first.ids("publish")[0], 0x80), answer("pubrec", first.ids("publish")[1], 0x80));
    await first.got("publish", 5);
    assert.deepEqual([(await settled(first)).length, first.all("pubrel")], [5, []]);
    const second = await connect(taking(1));
    assert.deepEqual(shown(await settled(second)), ["3"]);
    assert.deepEqual(shown(await second.acknowledging().got("publish", 4)), ["3", "4", "5", "6"]);

    const greedy = await connect();
    greedy.send(...upTo(51).map((n) => publish(n, "a", "", { qos: 2 })));
    assert.equal((await greedy.got("disconnect"))[0].reasonCode, 0x93);
  },
);

must(
  "",
  "3.1.2-24 3.1.2-25 3.2.2-15",
  "Maximum Packet Size holds both ways",
  async ({ id, subscriber, send, fatal }) => {
    const maximumPacketSize = generate(publish(1, id, "x".repeat(40)), { protocolVersion: 5 }).length;
    const small = await subscriber(id, 1, { properties: { maximumPacketSize, receiveMaximum: 1 } });
    await send([id, "x".repeat(41)], [id, "x".repeat(40)]);
    assert.deepEqual(
      (await settled(small)).map(({ payload }) => payload.length),
      [40],
    );
    await fatal(Buffer.from([0x30, 0x80, 0x80, 0x40]), [0x95]);
  },
);

must(
  "",
  "4.8.2-3 4.8.2-4 4.8.2-5 4.8.2-6",
  "a share group's members take turns, and keep what they were sent",
  async ({ id, connect, subscriber, session, send }) => {
    await send([id, "retained", { retain: true }]);
    const filter = `$share/g/${id}`;
    const [one, two, other] = [
      await subscriber(filter, 2, session),
      await subscriber(filter, 1),
      await subscriber(`$share/h/${id}`, 0),
    ];
    await send(...upTo(4).map((n) => [id, String(n), { qos: 2 }]));
    await one.got("publish", 2);
    two.send(answer("puback", (await two.got("publish", 2))[0].messageId, 0x80));
    await two.ping();
    await one.disconnect();
    await send([id, "5"]);
    const back = await connect(session);
    await back.got("publish", 2);
    assert.deepEqual(shown(await settled(back), "qos"), ["1 2", "3 2"]);
    assert.deepEqual(shown(await settled(two), "qos"), ["2 1", "4 1", "5 1"]);
    assert.deepEqual(shown(await settled(other)), ["1", "2", "3", "4", "5"]);
  },
);

must(
  "3.3.5-2",
  "3.1.2-29 3.4.2-2 3.5.2-2 3.7.2-2 3.9.2-1 4.3.3-9",
  "a forbidden message is refused, with a reason where the client has room for one",
  async ({ version, is5 }) => {
    await using broker = await startBroker({ permissions: { "*": { publish: ["ok"], subscribe: ["ok"] } } });
    for (const [properties, hasText] of [
      [{}, true],
      [{ requestProblemInformation: false }, false],
      [{ maximumPacketSize: 20 }, false],
    ]) {
      const peer = await broker.connect({ protocolVersion: version, properties });
      assert.equal(await peer.subscribe("secret"), is5 ? 0x87 : 0x80);
      peer.send(
        publish(1, "secret", ""),
        publish(2, "secret", "", { qos: 2 }),
        answer("pubrel", 9),
        publish(2, "ok", "", { qos: 2 }),
      );
      await (is5 ? peer.got("pubrec", 2).then(() => peer.got("pubcomp")) : peer.closed());
      const answers = peer.packets
        .slice(2)
        .map(({ cmd, reasonCode, properties }) => [cmd, reasonCode, !!properties?.reasonString]);
      const expected = [
        ["puback", 0x87, hasText],
        ["pubrec", 0x87, hasText],
        ["pubcomp", 0x92, hasText],
        ["pubrec", 0, false],
      ];
      assert.deepEqual(answers, is5 ? expected : []);
    }
  },
);
