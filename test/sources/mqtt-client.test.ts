import assert from "node:assert/strict";
import { test } from "node:test";
import { parser } from "mqtt-packet";
import { until } from "../support/basics.ts";
import { TestMosquitto, withoutMosquitto } from "../support/mosquitto.ts";
import { TestProxy } from "../support/proxy.ts";
import { archived, archivedNumbers, configWith, gatewayWith, slow, sourceReady } from "./harness.ts";
import { Peer, publish, upTo } from "./peer.ts";

const withBroker = { ...slow, skip: withoutMosquitto };

async function reader(url: string, options = {}) {
  const gateway = await gatewayWith({ type: "mqtt-client", url, ...options });
  await sourceReady(gateway).catch(async (error) => {
    await gateway.remove();
    throw new Error(`${error.message}: ${gateway.log}`);
  });
  return gateway;
}

for (const protocolVersion of ["3.1.1", "5"]) {
  test(`MQTT ${protocolVersion}: what comes while the gateway is down waits in its session`, withBroker, async () => {
    await using broker = await TestMosquitto.start();
    using device = await Peer.connect(broker.port);
    await device.publish("old", { n: 0 }, { retain: true });
    await using gateway = await reader(broker.url, { protocolVersion });
    await device.publish("live", { n: 1 }, { retain: true });
    await archivedNumbers(gateway, 1);
    assert.equal((await gateway.stop()).code, 0);
    device.send(...upTo(500).map((n) => publish(n, "away", { n: n + 1 })));
    await device.got("puback", 501);
    await gateway.start();
    await sourceReady(gateway);
    await device.publish("live", { n: 502 });
    assert.deepEqual(await archivedNumbers(gateway, 502), upTo(502));
    assert.equal(new Set(broker.server.log.match(/ as cygnet\w+/g)).size, 1, "one client id for both runs");
  });

  test(`MQTT ${protocolVersion}: QoS 2 is exactly once across a kill at each step`, withBroker, async () => {
    await using broker = await TestMosquitto.start();
    await using proxy = await TestProxy.start(broker.port);
    await using gateway = await reader(`mqtt://127.0.0.1:${proxy.port}`, { protocolVersion });
    using device = await Peer.connect(broker.port);
    for (const [index, lost] of ["pubrec", "pubrel", "pubcomp"].entries()) {
      let isLost = false;
      proxy.passes = (bytes) => {
        const packets = parser({ protocolVersion: protocolVersion === "5" ? 5 : 4 });
        packets.on("packet", ({ cmd }) => (isLost ||= cmd === lost)).parse(bytes);
        return !isLost;
      };
      const messageId = index + 1;
      device.send(publish(messageId, "meter", { n: messageId }, { qos: 2 }), { cmd: "pubrel", messageId });
      await until(`a ${lost} to be lost`, () => isLost);
      await gateway.stop("SIGKILL");
      proxy.heal();
      await gateway.start();
      await sourceReady(gateway);
      // Two turns through the gateway, by when this message's handshake is over.
      for (const turn of [1, 2]) {
        await device.publish("marker", { other: 1 });
        await archivedNumbers(gateway, 3 * index + 1 + turn);
      }
    }
    assert.deepEqual((await archivedNumbers(gateway)).filter(Boolean), [1, 2, 3]);
  });

  test(`MQTT ${protocolVersion}: an oversized message is one dead letter, and comes no more`, withBroker, async () => {
    await using broker = await TestMosquitto.start();
    await using gateway = await reader(broker.url, { protocolVersion, maxPacketBytes: "10KB" });
    using device = await Peer.connect(broker.port);
    await device.publish("a", { n: 1 });
    await device.publish("camera/frame", Buffer.alloc(5_000_000, "x"));
    await device.publish("a", { n: 2 });
    await archivedNumbers(gateway, 2);
    await gateway.stop();
    await gateway.start();
    await device.publish("a", { n: 3 });
    assert.deepEqual(await archivedNumbers(gateway, 3), [1, 2, 3]);
    const { stdout } = await gateway.command("dead-letters", "list", "--json");
    assert.equal(stdout.match(/too large/g).length, 1);
    assert.match(stdout, /camera\/frame/);
    await gateway.command("dead-letters", "replay");
    assert.match((await gateway.command("dead-letters", "list", "--json")).stdout, /camera\/frame/);
  });

  test(`MQTT ${protocolVersion}: overlapping and outdated filters give no copies`, withBroker, async () => {
    await using broker = await TestMosquitto.start({ lines: ["allow_duplicate_messages true"] });
    await using gateway = await reader(broker.url, { protocolVersion });
    await gateway.stop();
    const inputs = [{ match: "site/{entityId}/state" }, { match: "site/pump/{entityId}" }];
    gateway.configure(configWith({ type: "mqtt-client", url: broker.url, protocolVersion, inputs }));
    await gateway.start();
    await sourceReady(gateway);
    using device = await Peer.connect(broker.port);
    const topics = ["site/pump/state", "site/fan/other", "elsewhere", "site/fan/state", "site/pump/speed"];
    for (const [n, topic] of topics.entries()) await device.publish(topic, { n });
    assert.deepEqual(await archivedNumbers(gateway, 3), [0, 3, 4]);
    assert.equal((await gateway.status()).refused, 0);
  });
}

test("messages that are skipped are acknowledged in their turn", withBroker, async () => {
  await using broker = await TestMosquitto.start();
  await using proxy = await TestProxy.start(broker.port);
  const inputs = [{ match: "{entityId}/state" }, { match: "pump/{entityId}" }];
  await using _gateway = await reader(`mqtt://127.0.0.1:${proxy.port}`, { inputs });
  const acknowledged = [];
  proxy.passes = (bytes) => {
    if (bytes[0] === 0x40)
      parser()
        .on("packet", ({ messageId }) => acknowledged.push(messageId))
        .parse(bytes);
    return true;
  };
  using device = await Peer.connect(broker.port);
  device.send(...upTo(200).map((n) => publish(n, n % 2 ? "fan/other" : "fan/state", { n })));
  await until("all to be acknowledged", () => acknowledged.length === 200);
  assert.deepEqual(
    acknowledged,
    acknowledged.toSorted((a, b) => a - b),
  );
});

test("retained replays are stored when the source asks for them", withBroker, async () => {
  await using broker = await TestMosquitto.start();
  using device = await Peer.connect(broker.port);
  await device.publish("old", { n: 1 }, { retain: true });
  await using gateway = await reader(broker.url, { retained: true });
  assert.deepEqual(await archivedNumbers(gateway, 1), [1]);
});

test("gateways in a share group split the messages between them", withBroker, async () => {
  await using broker = await TestMosquitto.start();
  await using one = await reader(broker.url, { shareGroup: "pair", inputs: [{ match: "tele/{entityId}" }] });
  await using two = await reader(broker.url, {
    protocolVersion: 5,
    inputs: [{ match: "$share/pair/tele/{entityId}" }],
  });
  using device = await Peer.connect(broker.port);
  device.send(...upTo(100).map((n) => publish(n, "tele/pump", { n })));
  const shares = [await archivedNumbers(one, 50), await archivedNumbers(two, 50)];
  assert.deepEqual(
    shares.flat().sort((a, b) => a - b),
    upTo(100),
  );
  assert.equal((await archived(two))[0].entityId, "pump");
});

test("it keeps trying a broker that is down, refuses it, or has forgotten it", withBroker, async () => {
  await using broker = await TestMosquitto.prepare();
  const url = broker.url.replace("//", "//edge:p%40ss-word@");
  await using gateway = await gatewayWith({ type: "mqtt-client", url });
  await until("the first complaint", () => /cannot read from.*ECONNREFUSED/.test(gateway.log));
  const response = await gateway.admin("/readyz");
  assert.equal(response.status, 503, await response.text());

  await broker.start({ users: { edge: "another" } });
  await until("the refusal", () => /not authorized/i.test(gateway.log));
  for (const n of [1, 2]) {
    await broker.stop("SIGKILL");
    await broker.start({ users: { edge: "p@ss-word" } });
    await until("the gateway to connect", () => broker.server.log.includes(" as cygnet"));
    await sourceReady(gateway);
    using device = await Peer.connect(broker.port, { username: "edge", password: "p@ss-word" });
    await device.publish("a", { n });
    assert.deepEqual(await archivedNumbers(gateway, n), upTo(n));
  }
  assert.match(gateway.log, /the broker has lost the session/);
  assert.doesNotMatch(gateway.log + JSON.stringify(await gateway.status()), /ss-word/);
});

test("a link that goes silent is given up and dialled again", withBroker, async () => {
  await using broker = await TestMosquitto.start();
  await using proxy = await TestProxy.start(broker.port);
  await using gateway = await reader(`mqtt://127.0.0.1:${proxy.port}`, { keepalive: "1s" });
  proxy.blackHole();
  using device = await Peer.connect(broker.port);
  await device.publish("a", { n: 1 });
  await until("the silence to be noticed", () => /nothing came for 1.5 s/.test(gateway.log));
  proxy.heal();
  assert.deepEqual(await archivedNumbers(gateway, 1), [1]);
});
