// Each kind of bad input gets a message that names its cause, while the gateway goes on and loses nothing.
import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { archivedNumbers, configWith, slow } from "../sources/harness.ts";
import { Peer, publish, upTo } from "../sources/peer.ts";
import { freePort, until } from "../support/basics.ts";
import { TestGateway } from "../support/gateway.ts";

test("bad input is explained, and the readings around it are all stored", slow, async () => {
  const [mqttPort, httpPort] = [await freePort(), await freePort()];
  const inputs = [{ match: "site/{entityId}" }, { match: "nameless" }];
  const sources = { devices: { type: "mqtt-listener", port: mqttPort, inputs }, web: { type: "http", port: httpPort } };
  await using gateway = await TestGateway.start(configWith({}, { sources }));
  using device = await Peer.connect(mqttPort);

  async function post(path: string, body: string) {
    const response = await fetch(`http://127.0.0.1:${httpPort}${path}`, { method: "POST", body });
    return `${response.status} ${await response.text()}`;
  }
  async function deadLetterOf(topic: string, body: string) {
    await device.publish(topic, body);
    return (await gateway.command("dead-letters", "list", "--json")).stdout;
  }
  async function oversizedPacket() {
    using camera = await Peer.connect(mqttPort);
    camera.send(publish(1, "site/camera", Buffer.alloc(3_000_000)));
    await camera.closed();
    assert.deepEqual(camera.all("puback"), []);
    return await until("the log line", () => /.*maxPacketBytes.*/.exec(gateway.log)?.[0]);
  }
  async function secondGateway(config: object) {
    await using second = await TestGateway.prepare(config);
    const { code, stderr } = await second.command("run");
    return `${code} ${stderr}`;
  }
  const sameChannel = { channel: { path: join(gateway.folder.path, "data/channel.db") } };

  const cases: [() => Promise<string>, RegExp][] = [
    [() => post("/ingest/Room/a", '{"n": 0'), /^400 .*JSON/],
    [() => post("/ingest", '{"n": 0}'), /^400 .*entity ?id/i],
    [() => post("/ingest/Room/a", " ".repeat(9_000_000)), /^413 .*too large.*maxBodyBytes/],
    [() => deadLetterOf("site/a", '{"n": 0'), /JSON/],
    [() => deadLetterOf("nameless", '{"n": 0}'), /entity ?id/i],
    [() => deadLetterOf("elsewhere", '{"n": 0}'), /no input/],
    [oversizedPacket, /too large/],
    [() => secondGateway(configWith({ type: "http", port: httpPort })), /^1 .*port is in use.*sources\.it\.port/s],
    [
      () => secondGateway(configWith({ type: "mqtt-listener", port: mqttPort })),
      /^1 .*port is in use.*sources\.it\.port/s,
    ],
    [() => secondGateway(configWith({ type: "http", port: 0 }, sameChannel)), /^1 .*channel\.db.*another/s],
  ];
  for (const [index, [provoke, explanation]] of cases.entries()) {
    await device.publish("site/a", { n: 2 * index + 1 });
    assert.match(await provoke(), explanation);
    assert.equal(await post("/ingest/Room/a", `{"n": ${2 * index + 2}}`), '200 {"accepted":1}');
  }
  assert.deepEqual(await archivedNumbers(gateway), upTo(2 * cases.length));
  assert.equal((await gateway.stop()).code, 0);
});
