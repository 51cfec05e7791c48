import assert from "node:assert/strict";
import { test } from "node:test";
import { archivedNumbers, configWith, slow, sourceReady } from "../sources/harness.ts";
import { Peer } from "../sources/peer.ts";
import { freePort, until } from "../support/basics.ts";
import { TestGateway } from "../support/gateway.ts";
import { TestMosquitto, withoutMosquitto } from "../support/mosquitto.ts";

function looping(source: object, sink: object) {
  const config = configWith(source);
  return { ...config, sinks: { ...config.sinks, back: { batch: { timeout: "10ms" }, ...sink } } };
}

async function expectStopped(gateway: TestGateway) {
  const { problem } = await until("the loop to show", async () => {
    const { it } = (await gateway.status()).sources;
    return it.looped && it;
  });
  assert.match(problem, /loop: the sink "back" .* the source "it"/);
  assert.equal((await gateway.drained("back")).delivered, 1);
  assert.deepEqual(await archivedNumbers(gateway), [1]);
  assert.match(gateway.log, /a loop/);
}

test("a sink aimed at the gateway's own listener is named, also with events from before a restart", slow, async () => {
  const port = await freePort();
  await using gateway = await TestGateway.start(
    looping({ type: "mqtt-listener", port }, { type: "mqtt", url: `mqtt://localhost:${port}`, via: false }),
  );
  await (await gateway.admin("/v1/sinks/back/pause", { method: "POST" })).text();
  using device = await Peer.connect(port);
  await device.publish("a", { n: 1 });
  await gateway.stop();
  await gateway.start();
  await (await gateway.admin("/v1/sinks/back/resume", { method: "POST" })).text();
  await expectStopped(gateway);
});

test("a sink aimed at the broker that the gateway reads is named", { ...slow, skip: withoutMosquitto }, async () => {
  await using broker = await TestMosquitto.start();
  await using gateway = await TestGateway.start(
    looping({ type: "mqtt-client", url: broker.url }, { type: "mqtt", url: broker.url }),
  );
  await sourceReady(gateway);
  using device = await Peer.connect(broker.port);
  await device.publish("a", { n: 1 });
  await expectStopped(gateway);
});

test("a sink aimed at the gateway's own HTTP source is named", slow, async () => {
  const port = await freePort();
  const url = `http://127.0.0.1:${port}/ingest`;
  await using gateway = await TestGateway.start(looping({ type: "http", port }, { type: "http", url }));
  await (await fetch(`${url}/Room/a`, { method: "POST", body: '{"n": 1}' })).text();
  await expectStopped(gateway);
});

test("a loop whose messages would carry no event id is a mistake in the configuration", slow, async () => {
  const sink = { type: "mqtt", url: "mqtt://127.0.0.1", topic: "out/{entityId}", body: "{values}" };
  await using gateway = await TestGateway.prepare(looping({ type: "mqtt-listener" }, sink));
  assert.match((await gateway.command("check")).stderr, /a loop: the source "it".*"out\/\+"/);
  gateway.configure(
    looping(
      {
        type: "mqtt-listener",
        inputs: [
          { match: "out/+", ignore: true },
          { match: "#", entityId: "e" },
        ],
      },
      sink,
    ),
  );
  assert.equal((await gateway.command("check")).code, 0);
});
