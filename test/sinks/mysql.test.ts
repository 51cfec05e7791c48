import assert from "node:assert/strict";
import { test } from "node:test";
import { until } from "../support/basics.ts";
import { withoutMariadb as skip } from "../support/mariadb.ts";
import { TestProxy } from "../support/proxy.ts";
import { sinkContract } from "./contract.ts";
import { directSink } from "./direct.ts";
import { range, SLOW } from "./rig.ts";
import { mariadbPlaces } from "./sql-stores.ts";

const open = mariadbPlaces(["--max-allowed-packet=500K"]);
const options = { ...SLOW, skip };

sinkContract("mysql", { repeatsNothing: true, open, skip });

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
