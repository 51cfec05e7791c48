// Priorities, byte counts and budgets, on the program itself.
import assert from "node:assert/strict";
import { test } from "node:test";
import { numbered, range, SLOW, startRig } from "../sinks/rig.ts";
import { postgresPlaces } from "../sinks/sql-stores.ts";
import { until } from "../support/basics.ts";
import { makeCertificates, withoutOpenssl } from "../support/certificates.ts";
import { TestGateway } from "../support/gateway.ts";
import { ownedByPostgres, TestPostgres, withoutPostgres } from "../support/postgres.ts";
import { TestProxy } from "../support/proxy.ts";

const open = postgresPlaces();
const options = { ...SLOW, skip: withoutPostgres };
const RULES = { "rules.json": JSON.stringify({ rules: [{ when: { entityType: "Alarm" }, urgent: true }] }) };
const hasRows = (place, table: string) => until(`a row in ${table}`, async () => (await place.rows(table))[0]);

test("an alarm, a heartbeat and a new reading pass a backlog, which arrives once after a kill", options, async () => {
  const place = await open();
  await using proxy = await TestProxy.start(place.port, { bitsPerSecond: 400_000 });
  const sink = { ...place.sink({ port: proxy.port }), order: "live-first" };
  await using rig = await startRig(sink, { rules: "rules.json", heartbeat: { interval: "2s" } }, RULES);
  await rig.send(numbered(0, 40_000));
  await rig.send({ seq: 1 }, { type: "Alarm" });
  await rig.send({ seq: 1 }, { type: "Fresh" });
  for (const table of ["alarm", "fresh"]) await hasRows(place, table);
  await until("a heartbeat that tells of the backlog", async () => (await place.rows("gateway")).at(-1).queued > 1000);
  assert.ok((await rig.status()).queued > 1000);

  await rig.restart("SIGKILL", place.sink());
  await rig.drained();
  const stored = (await place.rows("probe")).map(({ seq }) => seq);
  assert.deepEqual(
    stored.toSorted((a, b) => a - b),
    range(0, 40_000),
  );
  assert.equal((await place.rows("alarm")).length + (await place.rows("fresh")).length, 2);
});

test("what exceeds the budget waits, an urgent event goes, and the counts outlast a kill", options, async () => {
  const place = await open();
  const sink = { ...place.sink(), budget: { maxBytes: "100KB" } };
  await using rig = await startRig(sink, { rules: "rules.json" }, RULES);
  await rig.send(numbered(0, 5000));
  await until("the budget to run out", async () => (await rig.status()).state === "rationed");
  await rig.send({ seq: 1 }, { type: "Alarm" });
  await hasRows(place, "alarm");
  const { link, queued } = await rig.status();
  assert.ok(queued > 3000 && link.monthBytes < 120_000 && link.forecastBytes >= link.monthBytes, JSON.stringify(link));
  assert.match(
    await (await rig.gateway.admin("/metrics")).text(),
    /cygnet_sink_sent_bytes_total\{sink="store"\} [1-9]/,
  );
  assert.match((await rig.gateway.command("status")).stdout, /THIS MONTH[\s\S]+has spent what its budget allows/);

  await rig.restart("SIGKILL");
  const after = await rig.status();
  assert.equal(after.state, "rationed");
  assert.ok(after.link.monthBytes > link.monthBytes / 2);
});

test("the bytes counted for a TLS link are close to those that pass it", {
  ...SLOW,
  skip: withoutPostgres || withoutOpenssl,
}, async () => {
  using files = makeCertificates();
  const { cert, key } = files.server;
  await using server = await TestPostgres.start({ ssl: "on", ssl_cert_file: cert, ssl_key_file: ownedByPostgres(key) });
  await using proxy = await TestProxy.start(server.port);
  const url = server.urlOf("postgres", "postgres", proxy.port);
  await using rig = await startRig({ type: "postgres", url, tls: { ca: files.ca } });
  for (let seq = 0; seq < 20; seq++) {
    await rig.send({ seq });
    await rig.drained();
  }
  const { link } = await rig.status();
  const { sent, received, withHeaders } = proxy.counts;
  const ratios = [link.sentBytes / sent, link.receivedBytes / received, link.monthBytes / withHeaders];
  assert.ok(
    ratios.every((ratio) => ratio > 0.8 && ratio < 1.25),
    `${ratios}`,
  );
});

test("tables that are locked against writes are parked, and the others keep up", options, async () => {
  const place = await open();
  await using rig = await startRig(place.sink());
  const tables = range(0, 20).map((index) => `kind${index}`);
  const sendToAll = (seq: number) =>
    rig.post(
      "/ingest",
      tables.map((type) => ({ id: "a", type, seq })),
    );
  await sendToAll(0);
  await rig.drained();
  const locker = await place.server.connect(place.name);
  await locker.query(`BEGIN; LOCK TABLE ${tables.filter((_, index) => index % 2)} IN SHARE MODE`);
  try {
    for (let seq = 1; seq <= 5; seq++) {
      await sendToAll(seq);
      await until("the free tables to have it", async () => (await rig.status()).delivered === 20 + 10 * seq);
    }
    assert.equal((await rig.becomes("parked")).parkedDestinations.length, 10);
  } finally {
    await locker.end();
  }
  assert.equal((await rig.drained()).delivered, 120);
});

test("live-first is refused where the last write wins, and a budget where there is no link", async () => {
  const sinks = {
    broker: { type: "orion", url: "http://127.0.0.1:1", order: "live-first" },
    retained: { type: "mqtt", url: "mqtt://127.0.0.1:1", topic: "a", retain: true, order: "live-first" },
    plain: { type: "mqtt", url: "mqtt://127.0.0.1:1", topic: "a", order: "live-first" },
    archive: { type: "file", path: "archive", budget: { maxBytes: "1GB" } },
  };
  await using gateway = await TestGateway.prepare({ sinks });
  const { code, stderr } = await gateway.command("check");
  assert.equal(code, 2);
  assert.deepEqual(stderr.match(/sinks\.\w+\.\w+/g).sort(), [
    "sinks.archive.budget",
    "sinks.broker.order",
    "sinks.retained.order",
  ]);
});
