import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { test } from "node:test";
import { connectAsync } from "mqtt";
import { generate, parser } from "mqtt-packet";
import { parseJson } from "../../src/event/json.ts";
import { freePort, until } from "../support/basics.ts";
import { makeCertificates, withoutOpenssl } from "../support/certificates.ts";
import { withoutMosquitto as skip, TestMosquitto } from "../support/mosquitto.ts";
import { fromPublicEvent, sinkContract } from "./contract.ts";
import { directSink } from "./direct.ts";
import { kindsOf } from "./front.ts";
import { numbered, SLOW, startRig } from "./rig.ts";

const users = { ann: "right-s3cret" };

/** A subscriber in a persistent session. `read` gives all that the broker had taken when it was called. */
async function subscribe(broker: TestMosquitto) {
  const messages = [];
  const client = await connectAsync(broker.url, {
    username: "ann",
    password: users.ann,
    clientId: "reader",
    clean: false,
    reconnectPeriod: 50,
  });
  client.on("error", () => {}).on("message", (topic, body) => messages.push({ topic, body: body.toString() }));
  await client.subscribeAsync("#", { qos: 1 });
  async function read() {
    const mark = crypto.randomUUID();
    await client.publishAsync("mark", mark, { qos: 1 });
    await until("the mark", () => messages.some(({ body }) => body === mark));
    return messages.filter(({ topic }) => topic !== "mark");
  }
  return { read, [Symbol.asyncDispose]: () => client.endAsync(true) };
}

sinkContract("mqtt", {
  refusesHuge: true,
  lacks: { refusingAll: "a broker of MQTT 3.1.1 has no way to say so" },
  repeatsNothing: false,
  skip,
  async open() {
    const broker = await TestMosquitto.prepare();
    const start = () =>
      broker.start({ users, lines: ["persistence true", `persistence_location ${broker.folder.path}/`] });
    await start();
    const reader = await subscribe(broker);
    return {
      port: broker.port,
      sink: ({ port = broker.port, password = users.ann }) => ({
        type: "mqtt",
        url: `mqtt://127.0.0.1:${port}`,
        username: "ann",
        password,
        maxPacketBytes: "10KB",
      }),
      read: async () => (await reader.read()).map(({ body }) => fromPublicEvent(parseJson(body))),
      stop: () => broker.stop(),
      start,
      badReading: () => ({ text: "x".repeat(10_000) }),
      async remove() {
        await reader[Symbol.asyncDispose]();
        await broker[Symbol.asyncDispose]();
      },
    };
  },
});

test("a client certificate logs in, and a value stays within its level of the topic", {
  ...SLOW,
  skip: skip || withoutOpenssl,
}, async () => {
  using files = makeCertificates();
  const port = await freePort();
  const lines = [
    `listener ${port} 127.0.0.1`,
    `cafile ${files.ca}`,
    `certfile ${files.server.cert}`,
    `keyfile ${files.server.key}`,
  ];
  await using broker = await TestMosquitto.start({
    users,
    lines: [...lines, "require_certificate true", "use_identity_as_username true"],
  });
  await using reader = await subscribe(broker);
  const sink = { type: "mqtt", url: `mqtts://localhost:${port}`, topic: "{entityId}/{service}/{servicePath}/up" };
  await using rig = await startRig({ ...sink, tls: files.client });
  await rig.send({ seq: 1 }, { id: "$a/+#%\u0001\uffffñ", headers: { "fiware-servicepath": "/x/y" } });
  assert.match((await rig.becomes("waiting")).lastError, /certificate/i);
  await rig.restart("SIGTERM", { ...sink, tls: { ca: files.ca } });
  await rig.becomes("waiting");
  await rig.restart("SIGTERM", { ...sink, tls: { ca: files.ca, ...files.client } });
  await rig.drained();
  assert.deepEqual(
    (await reader.read()).map(({ topic }) => topic),
    ["%24a%2F%2B%23%25%01%EF%BF%BFñ/default/x%2Fy/up"],
  );
});

test("in MQTT 5 a forbidden topic is parked, and the broker's packet limit is kept", { ...SLOW, skip }, async () => {
  await using broker = await TestMosquitto.prepare();
  const rights = join(broker.folder.path, "acl");
  writeFileSync(rights, "user ann\ntopic read #\ntopic readwrite mark\ntopic readwrite cygnet/Probe/#\n");
  await broker.start({ users, lines: [`acl_file ${rights}`, "max_packet_size 1500"] });
  await using reader = await subscribe(broker);
  const url = broker.url.replace("//", `//ann:${users.ann}@`);
  await using direct = await directSink({ type: "mqtt", url, protocolVersion: 5, eventsPerMessage: 100 });
  assert.deepEqual(kindsOf(await direct.attempt(numbered(0, 6))), Array(6).fill("written"));
  assert.match((await direct.attempt([{ text: "x".repeat(1500) }])).reason, /too many for a packet of 1500/);
  assert.deepEqual(kindsOf(await direct.attempt([{ seq: 0 }], { entityType: "Secret" })), ["failed"]);
  assert.deepEqual(
    (await reader.read()).map(({ body }) => JSON.parse(body).length),
    [4, 2],
  );
});

/** A broker that takes two messages at a time, and leaves the PUBACKs to the test. */
async function startSlowBroker(protocolVersion: number) {
  const published = [];
  const sockets = [];
  const server = createServer((socket) => {
    const send = (packet) => socket.write(generate(packet, { protocolVersion }));
    const packets = parser({ protocolVersion }).on("packet", ({ cmd, messageId }) => {
      if (cmd === "connect") send({ cmd: "connack", returnCode: 0, reasonCode: 0, properties: { receiveMaximum: 2 } });
      if (cmd === "publish") published.push((reasonCode = 0) => send({ cmd: "puback", messageId, reasonCode }));
    });
    sockets.push(socket.on("error", () => {}).on("data", (data) => packets.parse(data)));
  });
  const port = await freePort();
  await new Promise((resolve) => server.listen(port, "127.0.0.1", resolve));
  return {
    published,
    sink: { type: "mqtt", url: `mqtt://127.0.0.1:${port}`, protocolVersion },
    got: (count: number) => until(`${count} messages`, () => published.length === count),
    hangUp: () => sockets.map((socket) => socket.end()),
    [Symbol.dispose]: () => server.close(),
  };
}

test("an event is written only on its PUBACK, and no more are in flight than the broker allows", SLOW, async () => {
  using broker = await startSlowBroker(5);
  await using direct = await directSink({ ...broker.sink, via: false });
  const outcome = direct.attempt(numbered(0, 5));
  await broker.got(2);
  broker.published[0]();
  await broker.got(3);
  broker.hangUp();
  assert.deepEqual(kindsOf(await outcome), ["written", ...Array(4).fill("unavailable")]);
  assert.equal(broker.published.length, 3);
});

test("no event with a via passes one that the broker put off", SLOW, async () => {
  using broker = await startSlowBroker(5);
  await using direct = await directSink(broker.sink);
  const outcome = direct.attempt(numbered(0, 3));
  await broker.got(1);
  const QUOTA_EXCEEDED = 0x97;
  broker.published[0](QUOTA_EXCEEDED);
  assert.deepEqual(kindsOf(await outcome), Array(3).fill("unavailable"));
  assert.equal(broker.published.length, 1);
});
