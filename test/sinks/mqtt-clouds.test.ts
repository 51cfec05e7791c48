// The recipes for cloud brokers, as the manual prints them, and the options that they need.
import assert from "node:assert/strict";
import { createHmac } from "node:crypto";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { connectAsync } from "mqtt";
import { freePort, until } from "../support/basics.ts";
import { makeCertificates, withoutOpenssl } from "../support/certificates.ts";
import { TestMosquitto, withoutMosquitto } from "../support/mosquitto.ts";
import { AWS_IOT, startCloudBroker } from "./cloud-broker.ts";
import { TIME } from "./direct.ts";
import { numbered, range, SLOW, startRig } from "./rig.ts";

const PAGE = readFileSync(new URL("../../docs/sinks/clouds.md", import.meta.url), "utf8");

/** The sink in the first JSON block under that heading. */
const recipe = (heading: string) =>
  Object.values(JSON.parse(/```json\n(.*?)```/s.exec(PAGE.split(`## ${heading}`)[1])[1]).sinks)[0];

const seqsAt = (broker) => broker.messages.map(({ body }) => body.attrs.seq.value);

test("AWS IoT Core's recipe logs in on port 443 and keeps to the rate", { ...SLOW, skip: withoutOpenssl }, async () => {
  using files = makeCertificates();
  const tls = { ...files.serverOptions, requestCert: true, ALPNProtocols: ["x-amzn-mqtt-ca"] };
  using broker = await startCloudBroker({ ...AWS_IOT, tls });
  await using rig = await startRig({
    ...recipe("AWS IoT Core"),
    url: `mqtts://localhost:${broker.port}`,
    tls: { ca: files.ca, ...files.client },
  });
  await rig.send(numbered(0, 200));
  await rig.drained();
  assert.equal(broker.connects[0].alpn, "x-amzn-mqtt-ca");
  assert.deepEqual(
    [...new Set(seqsAt(broker))].sort((a, b) => a - b),
    range(0, 200),
  );
});

test(
  "a broker that discards above its rate gets the whole backlog, and nothing that it confirmed again",
  SLOW,
  async () => {
    using broker = await startCloudBroker(AWS_IOT);
    await using rig = await startRig({ type: "mqtt", url: `mqtt://127.0.0.1:${broker.port}` });
    await rig.send(numbered(0, 300));
    await rig.drained();
    assert.ok(broker.discarded > 0);
    assert.deepEqual(
      seqsAt(broker).sort((a, b) => a - b),
      range(0, 300),
    );
    const positions = broker.messages.flatMap(({ body }) => body.via?.position ?? []);
    assert.deepEqual(
      positions,
      positions.toSorted((a, b) => a - b),
    );
    assert.match(rig.gateway.log, /slowing to \d+ a second/);
  },
);

test("a payload that fits the stated packet and is refused all the same holds up nothing", SLOW, async () => {
  using broker = await startCloudBroker(AWS_IOT);
  await using rig = await startRig({ type: "mqtt", url: `mqtt://127.0.0.1:${broker.port}`, protocolVersion: 5 });
  await rig.send([{ seq: 0, text: "x".repeat(140_000) }, { seq: 1 }]);
  assert.equal((await rig.drained()).dead, 1);
  assert.deepEqual(seqsAt(broker), [1]);
  assert.match(rig.gateway.log, /takes less than it states/);
});

test("a source falls back to QoS 1 where its subscription with QoS 2 gets no answer", SLOW, async () => {
  using broker = await startCloudBroker(AWS_IOT);
  const cloud = { type: "mqtt-client", url: `mqtt://127.0.0.1:${broker.port}`, inputs: [{ match: "cmd/{entityId}" }] };
  await using rig = await startRig({ type: "file", path: "archive" }, { sources: { cloud } });
  await until("the warning", () => rig.gateway.log.includes("so this one has QoS 1"));
  assert.deepEqual(
    broker.subscriptions.map(({ topic, qos }) => [topic, qos]),
    [["cmd/+", 1]],
  );
});

test("Azure IoT Hub's recipe signs its tokens, and renews them before they expire", SLOW, async () => {
  const sharedAccessKey = btoa("a key of the device's own");
  function admits({ clientId, username, password }) {
    const { sr, sig, se } = Object.fromEntries(
      new URLSearchParams(String(password).replace("SharedAccessSignature ", "")),
    );
    const expected = createHmac("sha256", atob(sharedAccessKey))
      .update(`${encodeURIComponent(sr)}\n${se}`)
      .digest("base64");
    return (
      sig === expected && sr === `127.0.0.1/devices/${clientId}` && username.includes(`/${clientId}/?api-version=`)
    );
  }
  using broker = await startCloudBroker({ admits });
  await using rig = await startRig({
    ...recipe("Azure IoT Hub"),
    url: `mqtt://127.0.0.1:${broker.port}`,
    sas: { sharedAccessKey, validFor: "1s" },
  });
  await until("a second token", async () => {
    await rig.send({ seq: 0 });
    await rig.drained();
    return new Set(broker.connects.map(({ password }) => String(password))).size > 1;
  });
  assert.match(broker.messages[0].topic, /^devices\/plant-7\/messages\/events\//);
  assert.doesNotMatch(rig.gateway.log, /unavailable/);
});

test("ThingsBoard's recipe gives each device its own member, over a WebSocket and with a will", {
  ...SLOW,
  skip: withoutMosquitto,
}, async () => {
  const port = await freePort();
  await using broker = await TestMosquitto.start({
    lines: [`listener ${port} 127.0.0.1`, "protocol websockets", "socket_domain ipv4"],
  });
  const reader = await connectAsync(broker.url);
  await using _reading = { [Symbol.asyncDispose]: () => reader.endAsync(true) };
  const messages = [];
  await reader.on("message", (topic, body) => messages.push([topic, String(body)])).subscribeAsync("#", { qos: 1 });
  const will = { topic: "plant-7/state", online: "online" };
  await using rig = await startRig({
    ...recipe("ThingsBoard"),
    url: `ws://127.0.0.1:${port}/mqtt`,
    username: undefined,
    will,
    keepalive: "5s",
  });
  await until("the greeting", () => messages.length === 1);
  await rig.send({ time: TIME, level: 4.5 }, { id: 'tank "1"' });
  await rig.drained();
  await rig.gateway.stop("SIGKILL");
  await until("the will", () => messages.length === 3);
  const telemetry = JSON.stringify({ 'tank "1"': [{ ts: Date.parse(TIME), values: { level: 4.5 } }] });
  assert.deepEqual(messages, [
    [will.topic, "online"],
    ["v1/gateway/telemetry", telemetry],
    [will.topic, "offline"],
  ]);
});
