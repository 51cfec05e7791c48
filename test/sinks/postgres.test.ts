import assert from "node:assert/strict";
import { test } from "node:test";
import { until } from "../support/basics.ts";
import { withoutPostgres as skip } from "../support/postgres.ts";
import { TestProxy } from "../support/proxy.ts";
import { sinkContract } from "./contract.ts";
import { directSink } from "./direct.ts";
import { numbered, range, SLOW, startRig } from "./rig.ts";
import { eventsOf, postgresPlaces } from "./sql-stores.ts";

const open = postgresPlaces();
const options = { ...SLOW, skip };

sinkContract("postgres", { repeatsNothing: true, open, skip });

const seqsIn = async (place, table = "probe") => (await place.rows(table)).map((row) => row.seq);

/** An account that may do nothing until it is granted. */
async function limitedSink(place) {
  const user = `limited_${place.name}`;
  await place.server.query(`CREATE ROLE ${user} LOGIN PASSWORD 'p@ss/w:rd%'`);
  await place.run("REVOKE CREATE ON SCHEMA public FROM PUBLIC");
  return { user, sink: { ...place.sink(), user, password: "p@ss/w:rd%" } };
}

test("one rejected event among 10,000 gives one dead letter and 9,999 rows", options, async () => {
  const place = await open();
  const bad = await place.badReading();
  await using rig = await startRig(place.sink());
  await rig.send([...numbered(0, 6180), bad, ...numbered(6180, 3819)]);
  assert.equal((await rig.drained()).dead, 1);
  assert.match((await rig.deadLetters())[0].reason, /check constraint/);
  assert.deepEqual(await seqsIn(place), range(0, 9999));

  await place.run("ALTER TABLE probe DROP CONSTRAINT probe_seq_check");
  assert.equal((await rig.gateway.command("dead-letters", "replay")).code, 0);
  await rig.drained();
  assert.deepEqual((await seqsIn(place)).slice(9998), [9998, bad.seq]);
});

test("with the SQL that check prints, a table without INSERT rights holds up nothing else", options, async () => {
  const place = await open();
  const { user, sink } = await limitedSink(place);
  await using rig = await startRig(sink, { channel: { maxBytes: "1MB" } });
  await rig.send({ seq: 0 }, { type: "north" });
  await until("the advice", async () => /permission denied/.test((await rig.status()).lastError));
  const { stdout } = await rig.gateway.command("check", "--connect");
  const script = stdout.match(/^ +(CREATE|GRANT) .*;$/gm);
  const dataTable = script.filter((line) => line.includes("TABLE_NAME")).join("\n");
  await place.run(script.filter((line) => !line.includes("TABLE_NAME")).join("\n"));
  // In one transaction, or a retry could get its row in between the GRANT and the REVOKE.
  const tables = ["north", "south"].map((name) => dataTable.replaceAll("TABLE_NAME", name));
  await place.run([...tables, `REVOKE INSERT ON north FROM ${user}`].join("\n"));

  // More than the channel holds, so it has to be trimmed while events stay parked.
  const noise = () => Buffer.from(crypto.getRandomValues(new Uint8Array(6000))).toString("base64");
  for (const round of range(1, 30)) {
    await rig.send({ seq: round }, { type: "north" });
    await rig.send(
      range(0, 10).map(() => ({ noise: noise() })),
      { type: "south" },
    );
    await until("south to be delivered", async () => (await rig.status()).delivered === round * 10);
  }
  const status = await rig.becomes("parked");
  assert.match(status.lastError, /permission denied for table north/);
  assert.deepEqual([status.parked, status.dead], [31, 0]);

  await place.run(`GRANT INSERT ON north TO ${user}`);
  await rig.drained();
  assert.deepEqual(
    eventsOf(await place.rows("north")).map(({ values }) => values.seq),
    range(0, 31),
  );
});

test("a table that can't be altered and has no extra waits for its column", options, async () => {
  const place = await open();
  const { user, sink: settings } = await limitedSink(place);
  await place.run(`CREATE TABLE probe (entity_id text, label text); GRANT INSERT ON probe TO ${user}`);
  await using sink = await directSink({ ...settings, progressTable: false });
  await sink.store([{ label: 7 }]);
  assert.equal((await sink.attempt([{ label: "a\0" }])).kind, "rejected");
  const { kind, reason } = await sink.attempt([{ seq: 1 }]);
  assert.equal(kind, "failed");
  assert.match(reason, /neither the column "seq" nor "extra".*must be owner/);
  await place.run("ALTER TABLE probe ADD seq smallint");
  await sink.store([{ seq: 1 }]);
  assert.deepEqual(await place.rows("probe"), [
    { entity_id: "dev1", label: "7", seq: null },
    { entity_id: "dev1", label: null, seq: 1 },
  ]);
});

test("narrow and special columns of a user's table are filled, and extra keeps what they round", options, async () => {
  const place = await open();
  await place.run(`CREATE TABLE probe (time timestamp(0), extra json, a numeric(5,1), b real, c uuid, d timestamptz,
    twice real GENERATED ALWAYS AS (b * 2) STORED)`);
  await using sink = await directSink(place.sink());
  const c = crypto.randomUUID();
  await sink.store([{ a: 21.55, b: 21.5, c, d: "2026-01-01T01:00:00+01:00", twice: 1 }]);
  const time = "2026-03-14T09:26:53Z";
  const extra = { cygnet_time: { value: "2026-03-14T09:26:53.589Z" }, a: { value: 21.55 } };
  assert.deepEqual(await place.rows("probe"), [
    { time, extra, a: 21.6, b: 21.5, c, d: "2026-01-01T00:00:00Z", twice: 43, twice_number: 1 },
  ]);
});

test("a view and a table with row security, which COPY refuses, are written too", options, async () => {
  const place = await open();
  await place.run(`CREATE TABLE base (entity_id text, seq integer, note text); CREATE VIEW shown AS SELECT * FROM base;
    ALTER TABLE base ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY; CREATE POLICY open ON base USING (true);
    CREATE RULE echo AS ON INSERT TO base DO ALSO SELECT 1`);
  await using sink = await directSink(place.sink());
  for (const entityType of ["base", "shown"]) await sink.store([{ seq: 1, note: "it's \\" }], { entityType });
  const row = { entity_id: "dev1", seq: 1, note: "it's \\" };
  assert.deepEqual(await place.rows("base"), [row, row]);
});

test("the service is the schema, and the data model picks the table", options, async () => {
  const place = await open();
  for (const dataModel of ["by-entity-type", "by-entity", "by-service-path", "by-service"]) {
    await using sink = await directSink({ ...place.sink(), dataModel });
    await sink.store([{ a: 1 }], { service: "City", servicePath: "/Parks", entityId: "Bench.7", entityType: "Bench" });
  }
  await using sink = await directSink(place.sink());
  await sink.store([{ a: 1 }], { service: "pg_catalog" });
  const tables = await place.tables();
  assert.deepEqual(tables.slice(1), ["city./parks", "city.bench", "city.bench.7", "city.city", "cygnet_progress"]);
  assert.match(tables[0], /^_pg_catalog_[0-9a-f]{12}\.probe$/);
});

test("many tables are written in one transaction", options, async () => {
  const place = await open();
  await using sink = await directSink(place.sink());
  const outcomes = await sink.write(range(0, 20).map((n) => sink.events(numbered(0, 3), { entityType: `t${n}` })));
  assert.ok(outcomes.every(({ kind }) => kind === "written"));
  const writers = range(0, 20).map((n) => `SELECT xmin::text FROM t${n}`);
  assert.equal((await place.run(writers.join(" UNION "))).length, 1);
});

test("a connection whose last write went well still skips what the store has, whole or in part", options, async () => {
  const place = await open();
  await using sink = await directSink(place.sink());
  const events = sink.events(numbered(0, 6));
  for (const sent of [events.slice(0, 2), events.slice(2, 4), events.slice(2, 4), events.slice(3)]) {
    assert.deepEqual(await sink.write([sent]), [{ kind: "written" }]);
  }
  assert.deepEqual(await seqsIn(place), range(0, 6));
});

test("a locked table fails alone, within the deadline", options, async () => {
  const place = await open();
  await using sink = await directSink({ ...place.sink(), timeout: "2s" });
  const write = () => sink.write(["a", "b", "c"].map((entityType) => sink.events([{ seq: 1 }], { entityType })));
  await write();
  const holder = await place.server.connect(place.name);
  await holder.query("BEGIN; LOCK b");
  const outcomes = await write().finally(() => holder.end());
  assert.deepEqual(
    outcomes.map(({ kind }) => kind),
    ["written", "failed", "written"],
  );
});

test("a connection that is still committing is waited for, and its rows are not repeated", options, async () => {
  const place = await open();
  await using sink = await directSink({ ...place.sink(), timeout: "2s" });
  await sink.store([{ seq: 0 }]);
  await place.run(`CREATE FUNCTION hold() RETURNS trigger LANGUAGE plpgsql SET lock_timeout = 0
      AS 'BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NULL; END';
    CREATE CONSTRAINT TRIGGER hold AFTER INSERT ON probe INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION hold()`);
  const holder = await place.server.connect(place.name);
  await holder.query("SELECT pg_advisory_lock(1)");
  const events = sink.events(numbered(1, 3));
  const giveUp = new AbortController();
  const first = sink.write([events], giveUp.signal);
  await until("the commit", async () => (await holder.query("SELECT FROM pg_locks WHERE NOT granted")).rowCount);
  giveUp.abort();
  const [{ kind, uncertain }] = await first;
  assert.deepEqual([kind, uncertain], ["unavailable", true]);
  assert.match((await sink.write([events]))[0].reason, /an earlier write has not ended/);
  await assert.rejects(sink.readMark(events), /an earlier write has not ended/);

  await holder.end();
  assert.equal(await until("the mark", () => sink.readMark(events)), events[2].sequence);
  assert.equal((await sink.write([events]))[0].kind, "written");
  assert.deepEqual(await seqsIn(place), range(0, 4));
});

// A sink that may give up opens its transaction in a request of its own.
for (const [state, marker, maxRetries] of [
  ["idle in its transaction", "FROM STDIN", 5],
  ["in the middle of a COPY", "dies-here", -1],
]) {
  test(`a connection left ${state} behind a dead link does not block the next`, options, async () => {
    const place = await open();
    await using link = await TestProxy.start(place.port);
    await using sink = await directSink({ ...place.sink({ port: link.port }), timeout: "1h", retry: { maxRetries } });
    await sink.store([{ seq: 0, note: "" }]);
    const events = sink.events([{ seq: 1, note: `${"x".repeat(2e6)}dies-here` }]);
    const giveUp = new AbortController();
    link.dieBefore(marker).then(() => giveUp.abort());
    assert.equal((await sink.write([events], giveUp.signal))[0].kind, "unavailable");
    assert.deepEqual(await sink.write([events]), [{ kind: "written" }]);
    assert.deepEqual(await seqsIn(place), [0, 1]);
  });
}

test("a running gateway prunes the marks of its drained epochs, and no other gateway's", options, async () => {
  const place = await open();
  const epochs = async () => (await place.rows("cygnet_progress")).map(({ epoch }) => epoch).sort();
  await using offline = await directSink(place.sink(), { epoch: "offline" });
  await offline.store([{ seq: 0 }]);
  await using rig = await startRig(place.sink());
  await rig.send({ seq: 1 });
  await rig.drained();
  const [earlier] = await epochs();
  await rig.restart();
  await place.run("UPDATE cygnet_progress SET updated_at = now() - interval '8 days'");
  await rig.send({ seq: 2 });
  await until("the pruning", async () => !(await epochs()).includes(earlier));
  assert.match((await epochs()).join(), /^[0-9a-f]+,offline$/);
});

test("what would refuse any event parks the table, and makes no dead letter", options, async () => {
  const place = await open();
  await place.run(`CREATE TABLE parts (time timestamptz, seq integer) PARTITION BY RANGE (time);
    CREATE TABLE counted (id serial, entity_id text, seq integer); SELECT setval('counted_id_seq', 2147483647);
    CREATE SEQUENCE wide START 2147483648; CREATE TABLE older (id integer DEFAULT nextval('wide'), entity_id text, seq integer)`);
  await using sink = await directSink(place.sink());
  for (const [entityType, words] of [
    ["parts", /no partition/],
    ["counted", /maximum value/],
    ["older", /out of range/],
  ]) {
    const { kind, reason } = await sink.attempt([{ seq: 1 }], { entityType });
    assert.deepEqual([kind, words.test(reason)], ["failed", true], reason);
  }
  await place.run("CREATE TABLE rest PARTITION OF parts DEFAULT");
  await sink.store([{ seq: 1 }], { entityType: "parts" });
  assert.equal((await sink.attempt([{ seq: 2 ** 40 }], { entityType: "parts" })).kind, "rejected");
});
