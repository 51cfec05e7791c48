// What the standards demand of a server for packets, connections, sessions and wills.
import assert from "node:assert/strict";
import { once } from "node:events";
import { generate } from "mqtt-packet";
import { WebSocket } from "ws-portable";
import { connectPacket, Peer, publish } from "../sources/peer.ts";
import { until } from "../support/basics.ts";
import { persistent, raw, startBroker } from "./rig.ts";
import { must, settled } from "./standard.ts";

const SURROGATE = [0, 3, 0xed, 0xa0, 0x80];
const NOT_UTF8 = [0, 2, 0xc3, 0x28];

must(
  "1.5.3-1 1.5.3-2 3.1.3-4 3.1.3-10 3.1.3-11 3.3.2-1 3.8.3-1 3.10.3-1 4.7.3-2 4.8.0-1",
  "1.5.4-1 1.5.4-2 1.5.7-1 3.1.3-4 3.1.3-11 3.1.3-12 3.3.2-1 3.3.2-13 3.3.2-19 3.8.3-1 3.10.3-1 4.7.3-2 4.13.1-1",
  "text that is not UTF-8, or holds a NUL, ends the connection",
  async ({ refused, fatal, greeting, none, is5 }) => {
    for (const bad of [SURROGATE, NOT_UTF8, [0, 2, 0x61, 0]]) {
      await refused(greeting(0x02, bad));
      await refused(greeting(0x06, "id", none, bad, "will"));
      await refused(greeting(0x82, "id", bad));
      await fatal(raw(0x30, bad, none), [0x81, 0x90]);
      await fatal(raw(0x82, [0, 1], none, bad, 0));
      await fatal(raw(0xa2, [0, 1], none, bad));
      for (const property of is5
        ? [
            [3, ...bad],
            [8, ...bad],
            [38, ...bad, 0, 0],
            [38, 0, 0, ...bad],
          ]
        : []) {
        await fatal(raw(0x30, "a", property.length, property));
      }
    }
  },
);

must(
  "2.2.2-1 2.2.2-2 3.3.1-4 3.6.1-1 3.8.1-1 3.10.1-1 3.14.1-1",
  "2.1.3-1 3.3.1-4 3.6.1-1 3.8.1-1 3.10.1-1 3.14.1-1 3.14.4-1 3.14.4-2 3.15.1-1 4.13.2-1",
  "reserved flags end the connection",
  async ({ refused, fatal, greeting, none }) => {
    await refused(greeting(0x02, "id").fill(0x12, 0, 1));
    const packets = [
      raw(0x36, "a", [0, 1], none),
      raw(0x60, [0, 1]),
      raw(0x8a, [0, 1], none, "a", 0),
      raw(0x41, [0, 1]),
    ];
    for (const bytes of [...packets, raw(0xa0, [0, 1], none, "a"), raw(0xe1), raw(0xc1), raw(0xf1), raw(0x00)])
      await fatal(bytes);
  },
);

must(
  "2.3.1-1 3.8.3-3 3.8.3-4 3.10.3-2",
  "2.2.1-3 3.8.3-2 3.8.3-5 3.10.3-2",
  "requests need a packet id, a filter and valid options",
  async ({ fatal, none }) => {
    for (const bytes of [raw(0x32, "a", [0, 0], none), raw(0x82, [0, 0], none, "a", 0), raw(0xa2, [0, 0], none, "a")])
      await fatal(bytes);
    for (const first of [0x82, 0xa2]) await fatal(raw(first, [0, 1], none));
    for (const options of [3, 0x40]) await fatal(raw(0x82, [0, 1], none, "a", options));
  },
);

must("", "1.5.5-1 2.2.2-1 3.3.1-2 3.3.2-14 3.3.4-6 3.8.3-4", "properties are checked", async ({ fatal, refused }) => {
  const properties = [
    [0x80, 0],
    [4, 1, 0, 1, 0],
    [2, 1, 2],
    [2, 11, 1],
    [5, 17, 0, 0, 0, 1],
    [2, 99, 0],
    [9, 1, 1],
    [],
  ];
  for (const bytes of properties) await fatal(raw(0x30, "a", bytes));
  await fatal(raw(0x38, "a", 0));
  await fatal(raw(0x30, "a", 6, 8, "a/#"), [0x90]);
  await fatal(raw(0x82, [0, 1], 2, 11, 0, "a", 0));
  await fatal(raw(0x82, [0, 1], 0, "$share/g/a", 4));
  for (const zero of [
    [3, 33, 0, 0],
    [5, 39, 0, 0, 0, 0],
  ])
    assert.equal(await refused(raw(0x10, "MQTT", 5, 2, [0, 0], zero, "id")), 0x82);
});

must(
  "3.1.0-1 3.1.0-2 3.2.0-1",
  "3.1.0-1 3.1.0-2 3.2.0-1 3.2.0-2 3.14.0-1",
  "CONNECT comes first, and only once",
  async ({ refused, fatal, greeting, none }) => {
    for (const bytes of [raw(0xc0), raw(0x30, "a", none), raw(0x82, [0, 1], none, "a", 0)])
      assert.equal(await refused(bytes), undefined);
    await fatal(greeting(0x02, "again"));
  },
);

must(
  "3.1.2-1 3.1.2-2 3.2.2-4 3.2.2-5",
  "3.1.2-1 3.1.2-2 3.2.2-6 3.2.2-7",
  "another protocol or version is refused",
  async ({ refused, version, none }) => {
    await refused(raw(0x10, "MQTX", version, 2, [0, 0], none, "id"));
    if (version === 4) assert.equal(await refused(raw(0x10, "MQTT", 9, 2, [0, 0], "id")), 1);
    else await refused(raw(0x10, "MQIsdp", 5, 2, [0, 0], none, "id"));
  },
);

must(
  "3.1.2-3 3.1.2-9 3.1.2-11 3.1.2-13 3.1.2-14 3.1.2-15 3.1.2-18 3.1.2-19 3.1.2-20 3.1.2-21 3.1.2-22 3.1.3-1 3.1.3-3 3.1.4-1 3.2.2-6",
  "3.1.2-3 3.1.2-9 3.1.2-11 3.1.2-12 3.1.2-13 3.1.2-16 3.1.2-17 3.1.2-18 3.1.2-19 3.1.3-1 3.1.3-3 3.1.4-1 3.2.2-8",
  "a CONNECT whose flags and fields disagree is refused",
  async ({ refused, greeting, none, is5 }) => {
    const flawed = [
      [0x03, "id"],
      [0x06, "id"],
      [0x0a, "id"],
      [0x22, "id"],
      [0x1e, "id", none, "t", "w"],
      [0x02],
      [0x02, "id", "user"],
      [0x82, "id"],
      [0x82, "id", "user", "word"],
      [0xc2, "id", "user"],
    ];
    for (const [flags, ...payload] of is5 ? flawed : [...flawed, [0x42, "id", "word"]]) {
      assert.equal(await refused(greeting(flags, ...payload)), is5 ? 0x81 : undefined);
    }
  },
);

must(
  "3.1.3-5 3.1.3-6 3.1.3-7 3.1.3-8 3.1.3-9 3.1.4-4",
  "3.1.3-5 3.1.3-6 3.1.3-7 3.1.4-5 3.2.2-1 3.2.2-16 3.1.2-28 4.12.0-6",
  "a client id may be empty, and each such client gets its own",
  async ({ connect, refused, greeting, is5 }) => {
    const peers = [
      await connect({ clientId: "" }),
      await connect({ clientId: "" }),
      await connect({ clientId: "0123456789abcdefghijklZ" }),
    ];
    for (const peer of peers) await peer.ping();
    if (!is5) return assert.equal(await refused(greeting(0x00, "")), 2);
    const [first, second, third] = peers.map(({ connack }) => connack.properties);
    assert.ok(first.assignedClientIdentifier && first.assignedClientIdentifier !== second.assignedClientIdentifier);
    assert.deepEqual({ ...third }, { receiveMaximum: 50, maximumPacketSize: 2 ** 20, topicAliasMaximum: 100 });
  },
);

must("3.1.3-9", "3.1.3-8", "a client id that another user holds is refused", async ({ version, is5 }) => {
  const users = { ann: "ann-s3cret", bob: "bob-s3cret" };
  await using broker = await startBroker({ users, permissions: { "*": { publish: ["#"] } } });
  const login = (username) => ({ protocolVersion: version, clientId: "pump", username, password: users[username] });
  const holder = await broker.connect(login("ann"));
  using other = await Peer.dial(broker.port, version);
  other.send(connectPacket(login("bob")));
  await other.closed();
  assert.equal(is5 ? other.connack.reasonCode : other.connack.returnCode, is5 ? 0x85 : 2);
  await holder.ping();
});

must(
  "3.1.4-5",
  "3.1.4-2 3.1.4-6 3.2.2-19 4.12.0-1",
  "nothing after a refused CONNECT is processed",
  async ({ id, subscriber, refused, greeting, none, is5, send }) => {
    const watcher = await subscriber(id);
    const flawed = is5 ? raw(0x10, "MQTT", 5, 2, [0, 0], 12, 21, "GSSP", [39, 0, 0, 0, 10], "id") : greeting(0, "");
    assert.equal(await refused(Buffer.concat([flawed, raw(0x30, id, none, 0x31)])), is5 ? 0x8c : 2);
    await send([id, "after"]);
    await watcher.got("publish");
    assert.deepEqual(watcher.texts(), ["after"]);
  },
);

must(
  "3.1.2-4 3.1.2-5 3.1.2-6 3.1.2-7 3.1.3-2 3.1.4-3 3.2.2-1 3.2.2-2 3.2.2-3 4.1.0-1 4.1.0-2 4.5.0-1",
  "3.1.2-4 3.1.2-5 3.1.2-6 3.1.2-23 3.1.3-2 3.1.4-4 3.2.2-2 3.2.2-3 4.1.0-1 4.5.0-1",
  "a session is resumed, or cleaned, and retained messages are no part of it",
  async ({ id, connect, session, send }) => {
    const first = await connect(session);
    await first.subscribe(id, 2);
    await first.disconnect();
    await send([id, "0", { qos: 0 }], [id, "1"], [id, "2", { qos: 2, retain: true }]);
    const second = await connect(session);
    await second.got("publish", 2);
    assert.deepEqual(second.texts(), ["1", "2"]);
    const clean = await connect({ clientId: id });
    await send([id, "3"]);
    assert.deepEqual(await settled(clean), []);
    await clean.subscribe(id, 0);
    assert.equal(String((await clean.got("publish"))[0].payload), "2");
    const last = await connect(session);
    assert.deepEqual(
      [first, second, clean, last].map(({ connack }) => connack.sessionPresent),
      [false, true, false, false],
    );
  },
);

must(
  "",
  "4.1.0-2 3.14.2-2",
  "a session ends at its expiry, which a DISCONNECT may shorten but not begin",
  async ({ id, connect, broker, fatal }) => {
    const { sessions } = await broker.status();
    await broker.sleeper(persistent(id, 5, 1), id);
    await until("the session to end", async () => (await broker.status()).sessions === sessions);
    const again = await connect(persistent(id, 5));
    again.send({ cmd: "disconnect", reasonCode: 0, properties: { sessionExpiryInterval: 0 } });
    await again.closed();
    const last = await connect(persistent(id, 5));
    await connect({ clientId: id });
    assert.deepEqual([again.connack.sessionPresent, last.connack.sessionPresent], [false, false]);
    assert.deepEqual(Object.keys((await last.got("disconnect"))[0].properties), ["reasonString"]);
    await fatal(raw(0xe0, 0, 5, 17, [0, 0, 0, 9]), [0x82]);
  },
);

must(
  "3.1.4-2",
  "3.1.4-3 3.14.2-1 3.14.2-3",
  "a second connection takes a client id over",
  async ({ id, connect, is5 }) => {
    const first = await connect({ clientId: id, properties: { maximumPacketSize: 25 } });
    await (await connect({ clientId: id })).ping();
    await first.closed();
    assert.deepEqual(
      first.all("disconnect").map(({ reasonCode, properties }) => [reasonCode, properties]),
      is5 ? [[0x8e, undefined]] : [],
    );
  },
);

must(
  "3.1.2-24 3.12.4-1",
  "3.1.2-22 3.2.2-22 3.12.4-1",
  "a client that is silent past its keepalive is disconnected",
  async ({ connect, is5 }) => {
    const peer = await connect({ keepalive: 1 });
    const startMs = performance.now();
    await peer.ping();
    await peer.closed();
    assert.ok(performance.now() - startMs >= 1400);
    assert.deepEqual(
      peer.all("disconnect").map(({ reasonCode }) => reasonCode),
      is5 ? [0x8d] : [],
    );
  },
);

must(
  "3.1.2-8 3.1.2-10 3.1.2-12 3.1.2-16 3.1.2-17 3.14.4-3",
  "3.1.2-7 3.1.2-8 3.1.2-10 3.1.2-14 3.1.2-15 3.1.3-10 3.14.4-3",
  "a will is published once, as it was given, unless the client said goodbye",
  async ({ id, connect, subscriber, session, is5 }) => {
    const watcher = await subscriber(`${id}/#`);
    const properties = { contentType: "text/plain", userProperties: { b: "1", a: "2" } };
    const will = (payload: string, retain = false) => ({
      will: { topic: `${id}/${payload}`, payload, qos: 1, retain, properties },
    });
    await (await connect(will("polite"))).disconnect();
    (await connect({ ...session, ...will("plain") })).socket.destroy();
    await watcher.got("publish");
    (await connect(session)).socket.destroy();
    const last = await connect(will("kept", true));
    if (is5) last.send({ cmd: "disconnect", reasonCode: 4 });
    else last.socket.write(raw(0x00));
    const [first] = await watcher.got("publish", 2);
    assert.deepEqual([watcher.texts(), first.qos], [["plain", "kept"], 1]);
    if (is5) assert.equal(JSON.stringify(first.properties), JSON.stringify(properties));
    const late = await subscriber(`${id}/#`);
    await settled(late);
    assert.deepEqual(late.texts(), ["kept"]);
  },
);

must(
  "",
  "3.1.3-9 3.1.2-8",
  "a will waits for its delay or its session's end, and a return cancels it",
  async ({ id, connect, subscriber }) => {
    const watcher = await subscriber(id);
    async function vanish(name: string, willDelayInterval: number, expiry: number) {
      const will = { topic: id, payload: name, properties: { willDelayInterval } };
      const peer = await connect({ ...persistent(id + name, 5, expiry), will });
      peer.socket.write(raw(0x00));
      await peer.closed();
    }
    await vanish("back", 2, 100);
    await connect(persistent(`${id}back`, 5));
    await vanish("delayed", 2, 100);
    await vanish("expired", 100, 1);
    await vanish("at once", 100, 0);
    await watcher.got("publish", 3);
    assert.deepEqual(watcher.texts().toSorted(), ["at once", "delayed", "expired"]);
    assert.equal(watcher.texts().at(-1), "delayed");
  },
);

must(
  "6.0.0-1 6.0.0-2 6.0.0-4 7.1.1-1",
  "6.0.0-1 6.0.0-2 6.0.0-4 4.2-1",
  "WebSocket frames are binary, and may cut packets anywhere",
  async ({ broker, version }) => {
    const socket = new WebSocket(`ws://127.0.0.1:${broker.port}/`, ["other", "mqtt"]);
    const received: Buffer[] = [];
    socket.on("message", (bytes) => received.push(bytes)).on("error", () => {});
    await once(socket, "open");
    assert.equal(socket.protocol, "mqtt");
    const packets = [connectPacket({ protocolVersion: version }), publish(7, "a", "x")];
    const bytes = Buffer.concat(packets.map((packet) => generate(packet, { protocolVersion: version })));
    for (const part of [bytes.subarray(0, 5), bytes.subarray(5, -2), bytes.subarray(-2)]) socket.send(part);
    await until("the PUBACK", () => Buffer.concat(received).toString("hex").endsWith("40020007"));
    socket.send("text");
    await once(socket, "close");
  },
);

must("2.2.2-2", "", "only MQTT 3.1 devices may set the reserved flags", async ({ id, broker }) => {
  const greetings = [
    raw(0x12, "MQIsdp", 3, 0x02, [0, 60], id),
    raw(0x10, "MQIsdp", 3, 0x2b, [0, 60], id),
    raw(0x10, "MQIsdp", 3, 0xc2, [0, 60], id),
    raw(0x10, "MQIsdp", 3, 0xc2, [0, 60], id, "user"),
  ];
  for (const greeting of greetings) {
    using peer = await Peer.dial(broker.port, 3);
    const requests = [raw(0x8a, [0, 1], id, 1), raw(0x34, id, [0, 2], 0x31), raw(0x6a, [0, 2]), raw(0xc2)];
    peer.socket.write(Buffer.concat([greeting, ...requests]));
    await Promise.all(["suback", "pubrec", "pubcomp", "pingresp", "publish"].map((cmd) => peer.got(cmd)));
    peer.socket.write(Buffer.concat([raw(0x42, [0, 1]), raw(0xa8, [0, 3], id)]));
    await peer.got("unsuback");
  }
});
