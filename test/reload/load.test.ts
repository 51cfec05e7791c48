import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import mqtt from "mqtt";
import { sourceReady } from "../sources/harness.ts";
import { upTo } from "../sources/peer.ts";
import { archivedIn } from "../support/archive.ts";
import { freePort, until } from "../support/basics.ts";
import { TestGateway } from "../support/gateway.ts";
import { TestMosquitto, withoutMosquitto } from "../support/mosquitto.ts";
import { TestPostgres, withoutPostgres } from "../support/postgres.ts";
import { post, reloadWith } from "./support.ts";

const RELOADS = 100;
const IN_FLIGHT = 20;
const options = { timeout: 300_000, skip: withoutPostgres || withoutMosquitto };

const rulesOf = (round: number) => JSON.stringify({ rules: [{ name: "stamp", set: { servicePath: `/r${round}` } }] });

test(`${RELOADS} reloads under load lose nothing, repeat nothing and drop no connection`, options, async (t) => {
  await using postgres = await TestPostgres.start();
  await using broker = await TestMosquitto.start();
  const [web, port, spare] = [await freePort(), await freePort(), await freePort()];
  function configOf(round: number) {
    const inputs = [{ match: "site/{entityType}/{entityId}" }, { match: `other${round}/{entityId}` }];
    const batch = { size: 100 + round, timeout: "5ms" };
    const users = { device: `word-${round}` };
    const isOdd = round % 2 === 1;
    return {
      rules: "rules.json",
      sources: {
        web: { type: "http", port: web, maxBodyBytes: 10_000 + round },
        devices: { type: "mqtt-listener", port, users, inputs },
        plant: { type: "mqtt-client", url: broker.url, inputs },
        spare: isOdd ? { type: "http", port: spare } : undefined,
      },
      sinks: {
        history: { type: "postgres", url: postgres.url, batch, workers: isOdd ? 1 : 2 },
        archive: { type: "file", path: "archive", batch },
        spare: isOdd ? { type: "file", path: "spare" } : undefined,
      },
    };
  }
  await using gateway = await TestGateway.start(configOf(0), { "rules.json": rulesOf(0) });
  await sourceReady(gateway);

  let isDone = false;
  const sent = {};
  async function keepSending(name: string, send: (n: number) => Promise<unknown>, atOnce: number) {
    for (sent[name] = 0; !isDone; await sleep(5)) await Promise.all(upTo(atOnce).map(() => send(++sent[name])));
  }
  async function overMqtt(name: string, url: string, qos: 1 | 2) {
    const client = await mqtt.connectAsync(url, { reconnectPeriod: 0, username: "device", password: "word-0" }, false);
    const dropped = new Promise((_, reject) =>
      client.once("close", () => isDone || reject(new Error(`${name} was dropped`))),
    );
    const send = (n: number) => client.publishAsync(`site/${name}/d`, JSON.stringify({ n }), { qos });
    return { done: Promise.race([dropped, keepSending(name, send, IN_FLIGHT)]).finally(() => client.endAsync(true)) };
  }
  const own = `mqtt://127.0.0.1:${port}`;
  const devices = [
    await overMqtt("once", own, 1),
    await overMqtt("exact", own, 2),
    await overMqtt("plant", broker.url, 1),
  ];
  const overHttp = keepSending("web", async (n) => assert.equal(await post(web, n), 200), 1);
  async function reloadAll() {
    for (const round of upTo(RELOADS)) {
      writeFileSync(join(gateway.folder.path, "rules.json"), rulesOf(round));
      const { changed, warnings } = await reloadWith(gateway, configOf(round));
      assert.deepEqual([changed.includes("sinks.history"), warnings], [true, []]);
      await sleep((round * 7) % 60);
    }
  }
  await Promise.all([reloadAll().finally(() => (isDone = true)), overHttp, ...devices.map(({ done }) => done)]);

  const total = Object.values(sent).reduce((sum, count) => sum + count);
  await until("the broker's last messages", async () => (await gateway.status()).accepted >= total);
  await Promise.all([gateway.drained("history", 120_000), gateway.drained("archive")]);
  const lines = archivedIn(join(gateway.folder.path, "archive"));
  for (const [name, count] of Object.entries(sent)) {
    const rows = await postgres.query(`SELECT n FROM ${name} ORDER BY n`);
    assert.deepEqual(
      rows.map(({ n }) => n),
      upTo(count),
      name,
    );
    const numbers = lines.filter(({ entityType }) => entityType === name).map(({ attrs }) => attrs.n.value);
    assert.deepEqual(numbers, upTo(count), `${name} in the archive`);
  }
  const stamps = new Set(lines.map(({ servicePath }) => servicePath));
  assert.ok(stamps.size > RELOADS / 2, `events met only ${stamps.size} of the rules`);
  assert.equal(broker.server.log.match(/ as cygnet\w+/g).length, 1, "one connection to the outside broker");
  assert.doesNotMatch(gateway.log, / error /);
  t.diagnostic(`${total} events`);
  assert.equal((await gateway.stop()).code, 0);
});
