import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { test } from "node:test";
import { gunzipSync } from "node:zlib";
import mqtt from "mqtt";
import { Connection } from "../../src/channel/database.ts";
import { archivedIn } from "../support/archive.ts";
import { freePort, until } from "../support/basics.ts";
import { TestGateway } from "../support/gateway.ts";
import { noise, Rig, range } from "./rig.ts";

const fixture = (name: string) => gunzipSync(readFileSync(new URL(`fixtures/${name}`, import.meta.url)));
const csv = (numbers: number[], cell = (_n: number) => "x") =>
  `n,note\n${numbers.map((n) => `${n},${cell(n)}`).join("\n")}`;
const inputs = [{ match: "{entityId}", format: "csv" }];

function select(path: string, sql: string) {
  const db = new Connection(path);
  const rows = db.all<Record<string, number>>(sql);
  db.close();
  return rows;
}

async function postCsv(port: number, body: string) {
  const request = { method: "POST", body, headers: { "content-type": "text/csv" } };
  const response = await fetch(`http://127.0.0.1:${port}/ingest/Room/room1`, request);
  return { status: response.status, text: await response.text() };
}

test("a large message is stored in bounded segments, and other senders are acknowledged meanwhile", async () => {
  await using rig = await Rig.start({ commitInterval: "50ms" });
  const large = postCsv(rig.ports.http, csv(range(1, 60_000)));
  let isStored = false;
  void large.then(() => (isStored = true));
  while (!isStored) await rig.postAll([0]);
  assert.deepEqual(JSON.parse((await large).text), { accepted: 60_000 });
  await rig.gateway.stop();
  assert.ok(select(rig.channelPath, "SELECT max(count) AS most FROM segments")[0].most <= 5000);

  await rig.gateway.start();
  const numbers = await rig.deliver();
  assert.deepEqual(numbers.filter(Boolean), range(1, 60_000));
  assert.ok(numbers.slice(numbers.indexOf(1), numbers.indexOf(60_000)).includes(0));
});

test("a large body with a bad last row stores nothing", async () => {
  await using rig = await Rig.start();
  const { status, text } = await postCsv(rig.ports.http, `${csv(range(1, 20_000))}\n1,2,3`);
  assert.equal(status, 400);
  assert.match(text, /line 20002/);
  assert.equal((await rig.gateway.status()).accepted, 0);
});

test("an MQTT client's small message follows its large one, and an unreadable large one can be replayed", async () => {
  await using rig = await Rig.prepare();
  rig.configure({}, undefined, { inputs });
  await rig.gateway.start();
  const client = await mqtt.connectAsync(`mqtt://127.0.0.1:${rig.ports.mqtt}`, { reconnectPeriod: 0 });
  const acknowledged = [];
  const messages = [csv([1]), csv(range(2, 12_000)), csv([12_001]), csv(range(12_002, 20_000))];
  const publish = (body, index) => client.publishAsync(index < 3 ? "room1" : "a/b", body, { qos: 1 });
  await Promise.all(messages.map((body, index) => publish(body, index).then(() => acknowledged.push(index))));
  await client.endAsync();
  assert.deepEqual(acknowledged, [0, 1, 2, 3]);

  await rig.gateway.stop();
  rig.configure({}, undefined, { inputs: [{ match: "a/{entityId}", format: "csv" }] });
  await rig.gateway.start();
  assert.match((await rig.gateway.command("dead-letters", "replay")).stdout, /^replayed 1, and kept 0/);
  assert.deepEqual(await rig.deliver(), range(1, 20_000));
  assert.equal((await rig.gateway.status()).channel.deadLetters.unreadable, 0);
});

test("a kill in the middle of a large message neither loses a reading nor takes one for a resend", async () => {
  const port = await freePort();
  const config = {
    rules: "rules.json",
    sources: { web: { type: "http", port } },
    sinks: { history: { type: "file", path: "history", batch: { timeout: "20ms" } } },
  };
  const rules = { rules: [{ when: {}, dedupe: { by: ["n"], window: "1h" } }] };
  await using gateway = await TestGateway.start(config, { "rules.json": JSON.stringify(rules) });
  const body = csv(range(1, 80_000).map((n) => Math.ceil(n / 2)));
  const sending = postCsv(port, body).catch(() => {});
  while ((await gateway.status()).accepted === 0);
  await gateway.stop("SIGKILL");
  await sending;
  const { accepted, filtered } = JSON.parse((await gateway.command("status", "--json")).stdout);
  assert.deepEqual([accepted, filtered], [80_000, 40_000]);

  await gateway.start();
  assert.equal((await postCsv(port, body)).status, 200);
  assert.equal((await gateway.drained("history")).delivered, 40_000);
});

test("a start finishes the sealed message of a stored file, and discards the unsealed one", async () => {
  const config = { channel: { path: "channel.db" }, sources: { web: { type: "http", port: 0 } } };
  const sinks = { history: { type: "file", path: "history", batch: { timeout: "20ms" } } };
  await using gateway = await TestGateway.start(
    { ...config, sinks },
    { "channel.db": fixture("version-2-sliced.db.gz") },
  );
  await gateway.drained("history");
  const times = ["2026-01-02T03:04:05.123456Z", "2026-06-01T00:00:00.000Z"];
  assert.deepEqual(
    archivedIn(`${gateway.folder.path}/history`).map(({ attrs, time }) => [attrs.n.value, time]),
    range(1, 6).map((n) => [n, times[n % 2]]),
  );
  await gateway.stop();
  assert.deepEqual(select(`${gateway.folder.path}/channel.db`, "SELECT id FROM staged"), []);
});

test("a message that does not fit what is left holds up no smaller one, and goes in once there is room", async () => {
  await using rig = await Rig.prepare();
  rig.configure({ maxBytes: "5MB" }, undefined, { inputs });
  await rig.gateway.start();
  let last = 0;
  // Thirteen of these leave about 150 KB.
  while ((await rig.post(last + 1, 190_000)).status === 200) last++;
  const large = csv(range(1001, 9000), (n) => noise(n, 45));
  assert.equal((await postCsv(rig.ports.http, large)).status, 503);

  const url = `mqtt://127.0.0.1:${rig.ports.mqtt}`;
  const [patient, other] = await Promise.all([1, 2].map(() => mqtt.connectAsync(url, { reconnectPeriod: 0 })));
  const waiting = patient.publishAsync("room1", large, { qos: 1 });
  await until("the large message to wait", () => rig.gateway.log.includes("a large message waits"));
  await rig.postAll([last + 1]);
  await other.publishAsync("room1", csv([last + 2]), { qos: 1 });
  rig.up.add("cloud");
  await waiting;
  await Promise.all([patient.endAsync(), other.endAsync()]);
  assert.deepEqual(await rig.deliver(), [...range(1, last + 2), ...range(1001, 9000)]);
});

test("a large message that the channel could never hold gets 413", async () => {
  await using rig = await Rig.start({ maxBytes: "1MB" });
  const { status, text } = await postCsv(
    rig.ports.http,
    csv(range(1, 8000), (n) => noise(n, 45)),
  );
  assert.equal(status, 413);
  assert.match(text, /channel\.maxBytes/);
});

test("the huge segments of a format 1 file are cut up, and each sink gets its own events in order", async () => {
  await using rig = await Rig.prepare();
  const path = `${rig.gateway.folder.path}/channel.db`;
  writeFileSync(path, fixture("version-1-huge.db.gz"));
  rig.configure({ path }, { cloud: {}, rooms: {} });
  await rig.gateway.start();
  await rig.gateway.stop();
  assert.ok(select(path, "SELECT max(count) AS most FROM segments")[0].most <= 5000);
  assert.equal((await rig.gateway.command("channel", "verify")).code, 0);

  await rig.gateway.start();
  assert.deepEqual(await rig.deliver(), range(1, 24_004));
  assert.deepEqual(
    await rig.deliver("rooms"),
    range(1, 24_004).filter((n) => n % 3 === 0),
  );
  assert.ok(rig.events.cloud.every(({ eventId, attrs }) => eventId.endsWith(`-${attrs.n.value}`)));
});

test("a format 1 file that is damaged before its migration is salvaged", async () => {
  await using rig = await Rig.prepare();
  const path = `${rig.gateway.folder.path}/channel.db`;
  writeFileSync(path, fixture("version-1-huge.db.gz").fill(0, 0, 16));
  rig.configure({ path }, { cloud: {}, rooms: {} });
  await rig.gateway.start();
  assert.deepEqual(await rig.deliver(), range(1, 24_004));
  assert.equal((await rig.gateway.status()).channel.damage.events, 0);
});
