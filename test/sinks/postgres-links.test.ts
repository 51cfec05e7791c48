// Reaching PostgreSQL: the URLs that psql takes, a pooler in between, and what a small write costs.
import assert from "node:assert/strict";
import { test } from "node:test";
import { freePort } from "../support/basics.ts";
import { makeCertificates, withoutOpenssl } from "../support/certificates.ts";
import { TestPgbouncer, withoutPgbouncer } from "../support/pgbouncer.ts";
import { ownedByPostgres, withoutPostgres as skip, TestPostgres } from "../support/postgres.ts";
import { TestProxy } from "../support/proxy.ts";
import { directSink } from "./direct.ts";
import { range, SLOW, startRig } from "./rig.ts";
import { postgresPlaces } from "./sql-stores.ts";

const open = postgresPlaces();

async function outcomeAt(url: string) {
  await using sink = await directSink({ type: "postgres", url });
  const { kind, reason } = await sink.attempt([{ seq: 1 }]);
  return reason ?? kind;
}

test("psql's TLS parameters work, and none leaves a certificate unchecked", {
  ...SLOW,
  skip: skip || withoutOpenssl,
}, async () => {
  using files = makeCertificates();
  // The client's certificate is from the right authority, but for another name.
  const { cert, key } = files.client;
  await using server = await TestPostgres.start({ ssl: "on", ssl_cert_file: cert, ssl_key_file: ownedByPostgres(key) });
  await using rig = await startRig({
    type: "postgres",
    url: `${server.url}?sslmode=verify-ca&sslrootcert=${files.ca}`,
  });
  await rig.send({ seq: 1 });
  assert.equal((await rig.drained()).delivered, 1);
  for (const query of [
    "sslrootcert=system",
    "sslmode=prefer",
    "sslmode=verify-ca",
    `sslmode=verify-full&sslrootcert=${files.ca}`,
  ]) {
    assert.match(await outcomeAt(`${server.url}?${query}`), /certificate.*always checks it/, query);
  }
  using other = makeCertificates();
  assert.match(await outcomeAt(`${server.url}?sslmode=verify-ca&sslrootcert=${other.ca}`), /certificate/);

  const { url } = (await open()).sink();
  assert.equal(await outcomeAt(`${url}?sslmode=prefer`), "written");
  for (const query of ["sslmode=require", "sslrootcert=system"])
    assert.match(await outcomeAt(`${url}?${query}`), /does not support SSL/);
});

test("of several hosts, the first that can be written to is taken", { ...SLOW, skip }, async () => {
  const place = await open();
  await using standby = await TestPostgres.start({ default_transaction_read_only: "on" });
  const ports = [await freePort(), standby.port, place.port];
  const hosts = ports.map((port) => `127.0.0.1:${port}`);
  await using rig = await startRig({
    type: "postgres",
    url: `postgres://postgres@${hosts}/postgres?target_session_attrs=read-write`,
  });
  await rig.send({ seq: 1 });
  await rig.drained();
  assert.equal(
    await outcomeAt(`postgres:///postgres?user=postgres&host=${ports.map(() => "127.0.0.1")}&port=${ports}`),
    "written",
  );
  assert.equal((await place.server.query("SELECT FROM probe")).length, 2);
  assert.match(await outcomeAt(`postgres://postgres@${hosts.slice(0, 2)}/postgres`), /ECONNREFUSED.*it is read-only/);
});

test("behind a pooler that keeps no prepared statements, each event is written once", {
  ...SLOW,
  skip: skip || withoutPgbouncer,
}, async () => {
  const place = await open();
  await using pooler = await TestPgbouncer.start(place.port);
  const url = place.server.urlOf(place.name, "postgres", pooler.port);
  await using sink = await directSink({ type: "postgres", url, latest: true, partitionBy: "year" });
  for (const seq of range(0, 12)) {
    const events = sink.events([{ seq }]);
    for (const _repeat of range(0, seq % 4 ? 1 : 2))
      assert.deepEqual(await sink.write([events]), [{ kind: "written" }]);
    // The pooler's next connection has never seen the statements.
    if (seq === 5)
      await place.server.query("SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = $1", [
        place.name,
      ]);
  }
  assert.deepEqual(
    (await place.rows("probe")).map(({ seq }) => seq),
    range(0, 12),
  );
});

test("once its statements are prepared, a write of one reading takes under 650 bytes", { ...SLOW, skip }, async () => {
  const place = await open();
  await using link = await TestProxy.start(place.port);
  await using sink = await directSink(place.sink({ port: link.port }), { epoch: "9f3c51d2a07be614" });
  const write = () => sink.store([{ temperature: 21.57, humidity: 48.2, pressure: 1013.2, battery: 97, status: "ok" }]);
  for (const _warming of range(0, 2)) await write();
  const before = link.counts.bytes;
  await write();
  assert.ok(link.counts.bytes - before < 650, `${link.counts.bytes - before} bytes`);
});
