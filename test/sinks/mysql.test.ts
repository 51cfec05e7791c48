import assert from "node:assert/strict";
import { test } from "node:test";
import { mysqlDialect } from "../../src/sinks/mysql/dialect.ts";
import { until } from "../support/basics.ts";
import { withoutMariadb as skip } from "../support/mariadb.ts";
import { TestProxy } from "../support/proxy.ts";
import { sinkContract } from "./contract.ts";
import { directSink } from "./direct.ts";
import { range, SLOW } from "./rig.ts";
import { mariadbPlaces } from "./sql-stores.ts";

const open = mariadbPlaces(["--max-allowed-packet=500K"]);
const options = { ...SLOW, skip };

sinkContract("mysql", { refusesHuge: true, repeatsNothing: true, open, skip });

test("a large batch is split into packets, and an event too large for one is rejected", options, async () => {
  const place = await open();
  await using sink = await directSink(place.sink());
  await sink.store(range(0, 30).map((seq) => ({ seq, text: "温".repeat(30_000) })));
  const { kind, reason } = await sink.attempt([{ text: "x".repeat(600_000) }]);
  assert.equal(kind, "rejected");
  assert.match(reason, /max_allowed_packet/);
  assert.equal((await place.rows("probe")).length, 30);
});

test("the service is a database, and a URL without one uses the database cygnet", options, async () => {
  const place = await open();
  await using sink = await directSink({ type: "mysql", url: place.server.urlOf("") });
  for (const service of ["City", "default", "mysql"]) await sink.store([{ seq: 1 }], { service });
  for (const database of ["city", "cygnet"]) assert.equal((await place.rows("probe", database)).length, 1);
  await assert.rejects(place.rows("probe", "mysql"), /doesn't exist/);
});

test("a database that the account may not use fails alone", options, async () => {
  const place = await open();
  await place.run(`CREATE USER limited; GRANT ALL ON ${place.name}.* TO limited`);
  await using sink = await directSink({ type: "mysql", url: place.server.urlOf(place.name, "limited") });
  const [closed, own] = await sink.write(["closed", "default"].map((service) => sink.events([{ a: 1 }], { service })));
  assert.deepEqual([closed.kind, own.kind], ["failed", "written"]);
  assert.match(closed.reason, /denied/);
});

test("a connection left in its transaction behind a dead link frees its lock in time", options, async () => {
  const place = await open();
  await using link = await TestProxy.start(place.port);
  await using sink = await directSink({ ...place.sink({ port: link.port }), timeout: "2s" });
  await sink.store([{ note: "first" }]);
  const events = sink.events([{ note: "dies-here" }]);
  const giveUp = new AbortController();
  link.dieBefore("dies-here").then(() => giveUp.abort());
  assert.equal((await sink.write([events], giveUp.signal))[0].uncertain, true);
  await until("the write", async () => (await sink.write([events]))[0].kind === "written");
  assert.equal((await place.rows("probe")).length, 2);
});

test("what would refuse any event parks the table, and makes no dead letter", options, async () => {
  const place = await open();
  await place.run(`CREATE TABLE parts (time datetime(6), seq integer)
      PARTITION BY RANGE COLUMNS (time) (PARTITION early VALUES LESS THAN ('2020-01-01'));
    CREATE TABLE counted (id tinyint AUTO_INCREMENT PRIMARY KEY, entity_id text, seq integer); INSERT INTO counted (id) VALUES (127)`);
  await using sink = await directSink(place.sink());
  for (const entityType of ["parts", "counted"]) {
    const { kind, reason } = await sink.attempt([{ seq: 1 }], { entityType });
    assert.equal(kind, "failed", reason);
  }
  const ofMysql = (message: string) =>
    mysqlDialect.fault(Object.assign(new Error(message), { errno: 1062, sqlState: "23000" }));
  assert.equal(ofMysql("Duplicate entry '2147483647' for key 'counted.PRIMARY'"), "failed");
  assert.equal(ofMysql("Duplicate entry '5' for key 'counted.PRIMARY'"), "rejected");
});

test("a server that demands a primary key gets one, which no attribute can write", options, async () => {
  const place = await open();
  await place.run("SET GLOBAL innodb_force_primary_key = ON");
  try {
    await using sink = await directSink({ ...place.sink(), latest: true });
    await sink.store([{ cygnet_row: 1 }, { cygnet_row: 1 }]);
    await using cygnus = await directSink({ ...place.sink(), layout: "cygnus-row" });
    await cygnus.store([{ a: 1 }], { service: place.name });
    assert.equal((await place.rows("probe")).length, 2);
  } finally {
    await place.run("SET GLOBAL innodb_force_primary_key = OFF");
  }
});
