import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { test } from "node:test";
import { libsqlDialect } from "../../src/sinks/libsql/dialect.ts";
import { until } from "../support/basics.ts";
import { TestProxy } from "../support/proxy.ts";
import { sinkContract } from "./contract.ts";
import { directSink } from "./direct.ts";
import { numbered, range, SLOW, startRig } from "./rig.ts";
import { localLibsqlPlace, remoteLibsqlPlace } from "./sql-stores.ts";

sinkContract("local libsql", {
  repeatsNothing: true,
  open: localLibsqlPlace,
  lacks: {
    refusingAll: "a file that takes nothing is an outage",
    link: "a file has no link",
    password: "a file has no password",
  },
});
sinkContract("remote libsql", {
  refusal: { status: 403, body: { error: "Operation was blocked: the quota is used up" } },
  repeatsNothing: true,
  open: remoteLibsqlPlace,
});

const seqsIn = async (place, table = "probe") => (await place.rows(table)).map((row) => row.seq);

test("the service is a prefix of the table's name", SLOW, async () => {
  await using place = localLibsqlPlace();
  await using sink = await directSink(place.sink());
  for (const service of ["default", "City"]) await sink.store([{ seq: 1 }], { service });
  assert.deepEqual(await place.tables(), ["city_probe", "cygnet_progress", "probe"]);
});

test("retention keeps the newest rows of every table within maxBytes", SLOW, async () => {
  await using place = localLibsqlPlace();
  const bytes = () => ["", "-wal"].reduce((sum, end) => sum + statSync(place.name + end).size, 0);
  await using sink = await directSink({ ...place.sink(), retention: { maxBytes: "1MB" } });
  for (const round of range(0, 100)) {
    await sink.write(["a", "b"].map((entityType) => sink.events(numbered(round * 100, 100), { entityType })));
    assert.ok(bytes() <= 1_000_000, `${bytes()} bytes in round ${round}`);
  }
  for (const table of ["a", "b"]) {
    const seqs = await seqsIn(place, table);
    assert.ok(seqs.length > 2000 && seqs.length < 5000, `${seqs.length} rows`);
    assert.deepEqual(seqs, range(10_000 - seqs.length, seqs.length));
  }
});

test("a file shrinks when retention is turned on, and the user's own tables stay", SLOW, async () => {
  await using place = localLibsqlPlace();
  await using rig = await startRig(place.sink());
  await rig.send(numbered(0, 10_000));
  await rig.drained();
  await place.run("CREATE TABLE notes (seq integer); INSERT INTO notes VALUES (1)");
  await rig.restart("SIGTERM", { ...place.sink(), retention: { maxBytes: "300KB" } });
  await until("the file to shrink", () => statSync(place.name).size <= 300_000);
  assert.deepEqual([(await seqsIn(place)).at(-1), await seqsIn(place, "notes")], [9999, [1]]);
});

test("rows expire by running time, and not by the times that they carry", SLOW, async () => {
  await using place = localLibsqlPlace();
  const keeping = (maxAge: string) => ({ ...place.sink(), retention: { maxAge } });
  const beforeTheClockWasSet = "1971-01-01T00:00:00.000Z";
  {
    await using sink = await directSink(keeping("1h"));
    await sink.store(numbered(0, 3), { time: beforeTheClockWasSet, receivedAt: beforeTheClockWasSet });
    await sink.maintain();
    assert.deepEqual(await seqsIn(place), [0, 1, 2]);
  }
  await using sink = await directSink(keeping("1s"));
  await until("the rows to expire", () => sink.maintain().then(async () => (await seqsIn(place)).length === 0));
});

test("a file that is deleted under the gateway is made anew", SLOW, async () => {
  await using place = localLibsqlPlace();
  await using rig = await startRig(place.sink());
  await rig.send({ seq: 1 });
  await rig.drained();
  rmSync(place.name);
  await rig.send({ seq: 2 });
  await rig.drained();
  assert.deepEqual(await seqsIn(place), [2]);
});

test("a file that is no database is left alone, and the events wait", SLOW, async () => {
  await using place = localLibsqlPlace();
  const text = "my notes\n".repeat(100);
  writeFileSync(place.name, text);
  await using rig = await startRig(place.sink());
  await rig.send({ seq: 1 });
  assert.match((await rig.becomes("waiting")).lastError, /not a database/);
  assert.match((await rig.gateway.command("check", "--connect")).stderr, /is not a SQLite database/);
  assert.equal(readFileSync(place.name, "utf8"), text);
  rmSync(place.name);
  await rig.drained();
  assert.deepEqual(await seqsIn(place), [1]);
  assert.equal((await rig.gateway.command("check", "--connect")).code, 0);
});

for (const later of ["retry", "reading of the mark"]) {
  test(`a commit that reaches the server only after the ${later} writes nothing`, SLOW, async () => {
    await using place = await remoteLibsqlPlace();
    await using link = await TestProxy.start(place.port);
    await using sink = await directSink(place.sink({ port: link.port }));
    await sink.store([{ seq: 0, note: "" }]);
    const events = sink.events([{ seq: 1, note: "held-up" }]);
    const giveUp = new AbortController();
    const dying = link.dieBefore("held-up").finally(() => giveUp.abort());
    assert.equal((await sink.write([events], giveUp.signal))[0].uncertain, true);
    if (later === "retry") await sink.write([events]);
    else assert.ok((await sink.readMark(events)) < events[0].sequence);
    const { store, data } = await dying;
    store.write(data);
    assert.match(String(await once(store, "data")), /constraint failed/);
    assert.deepEqual(await seqsIn(place), later === "retry" ? [0, 1] : [0]);
  });
}

test("the errors that a replica passes on from its primary are read by their text", () => {
  const faultOf = (text: string) =>
    libsqlDialect.fault(
      Object.assign(new Error(`PROXY_ERROR: error executing a request on the primary: ${text}`), {
        code: "PROXY_ERROR",
      }),
    );
  const texts = [
    "CHECK constraint failed: seq >= 0",
    "no such table: probe",
    "table probe already exists",
    "database is locked",
  ];
  assert.deepEqual(texts.map(faultOf), ["rejected", "missing", "failed", "unavailable"]);
});
