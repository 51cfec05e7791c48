// Cygnus's layouts on real servers.
import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { parse } from "jsonc-parser";
import { directSink } from "../sinks/direct.ts";
import { SLOW } from "../sinks/rig.ts";
import { mariadbPlaces, PASSWORD, postgresPlaces } from "../sinks/sql-stores.ts";
import { freePort } from "../support/basics.ts";
import { runCygnet, TestGateway } from "../support/gateway.ts";
import { withoutMariadb } from "../support/mariadb.ts";
import { withoutPostgis, withoutPostgres } from "../support/postgres.ts";
import { agentConf, notify } from "./support.ts";

const openPostgres = postgresPlaces();
const STORES = [
  { name: "PostgreSQL", open: openPostgres, skip: withoutPostgres, type: "NGSIPostgreSQLSink", prefix: "postgresql" },
  { name: "MariaDB", open: mariadbPlaces(), skip: withoutMariadb, type: "NGSIMySQLSink", prefix: "mysql" },
];

const FIXED = "recvTime text, fiwareServicePath text, entityId varchar(64), entityType text";
const lowered = (rows) =>
  rows.map((row) => Object.fromEntries(Object.entries(row).map(([k, v]) => [k.toLowerCase(), v])));
const pick = (rows, ...names: string[]) => lowered(rows).map((row) => names.map((name) => row[name]));

/** A schema of its own, which is named like the service that leads there. */
async function withService(open) {
  const place = await open();
  const service = `city_${place.name}`;
  await place.run(`CREATE SCHEMA ${service}`);
  const listing = `SELECT table_name, column_name, data_type, is_nullable FROM information_schema.columns
    WHERE table_schema = '${service}' ORDER BY 1, ordinal_position`;
  const definitions = () => (place.sink().type === "mysql" ? place.server.query(listing) : place.run(listing));
  return { place, service, definitions, rows: (table: string) => place.rows(table, service) };
}

/** Imports an agent.conf with the real command, and sends the entities to the gateway that runs the result. */
async function moveFromCygnus({ place, service }, prefix: string, sinks: object, entities: object[]) {
  const port = await freePort();
  const account = { host: "127.0.0.1", port: place.port, username: "writer", password: "old", database: place.name };
  const access = Object.fromEntries(Object.entries(account).map(([key, value]) => [`${prefix}_${key}`, value]));
  const settings = Object.entries(sinks).map(([name, sink]) => [name, { ...access, ...sink }]);
  await using gateway = await TestGateway.prepare(
    {},
    { "agent.conf": agentConf(Object.fromEntries(settings), { port }) },
  );
  const { stdout, stderr, code } = await runCygnet(["import-cygnus", "agent.conf"], { cwd: gateway.folder.path });
  assert.equal(code, 0, stderr);
  const config = parse(stdout);
  config.sources.in.host = "127.0.0.1";
  gateway.configure({ ...config, admin: {} });
  const variables = [...stdout.matchAll(/\$\{(\w+)/g)].map(([, name]) => [name, PASSWORD]);
  await gateway.start({ env: Object.fromEntries(variables) });
  const response = await notify(port, entities, { "fiware-service": service, "fiware-servicepath": "/parks" });
  assert.equal(response.status, 200);
  for (const name of Object.keys(sinks)) assert.equal((await gateway.drained(name)).dead, 0);
}

for (const { name, open, skip, type, prefix } of STORES) {
  const options = { ...SLOW, skip };

  describe(`Cygnus's tables in ${name}`, () => {
    test("take new rows from an imported configuration, with no change to their definitions", options, async () => {
      const city = await withService(open);
      const { place, service, rows } = city;
      await place.run(`CREATE TABLE ${service}.parks_b7_bench (recvTimeTs text, recvTime text, fiwareServicePath text,
          entityId text, entityType text, attrName text, attrType text, attrValue text, attrMd text);
        INSERT INTO ${service}.parks_b7_bench VALUES ('1', '2020-01-01 00:00:00.7', '/parks', 'b7', 'bench', 'seats', 'Number', '2', '[]');
        CREATE TABLE ${service}.parks_bench (${FIXED}, seats integer, seats_md text, note text, note_md text);
        INSERT INTO ${service}.parks_bench (entityId, seats) VALUES ('b7', 2)`);
      const before = await city.definitions();
      const sinks = {
        byRow: { type },
        byColumn: { type, attr_persistence: "column", attr_native_types: true, data_model: "dm-by-entity-type" },
      };
      const attributes = {
        seats: { type: "Number", value: 3.0, metadata: {} },
        note: { type: "Text", value: "O'Hara \\" },
      };
      await moveFromCygnus(city, prefix, sinks, [{ id: "b7", type: "bench", ...attributes }]);
      assert.deepEqual(pick(await rows("parks_b7_bench"), "attrname", "attrvalue"), [
        ["seats", "2"],
        ["seats", "3"],
        ["note", "O'Hara \\"],
      ]);
      assert.deepEqual(pick(await rows("parks_bench"), "seats", "note", "note_md"), [
        [2, null, null],
        [3, "O'Hara \\", "[]"],
      ]);
      assert.deepEqual(await city.definitions(), before);
    });

    test(
      "hold the notified names, in tables named after the mapped ones, one for each attribute",
      options,
      async () => {
        const { place, service, rows } = await withService(open);
        await using sink = await directSink({ ...place.sink(), layout: "cygnus-row", dataModel: "by-attribute" });
        const original = { service: "old", servicePath: "/old", entityId: "b7", entityType: "Bench" };
        const attrs = [
          { name: "a", value: 2n ** 70n },
          { name: "b", value: true },
          { name: "c", wantedName: "a", value: "x" },
        ];
        await sink.store([{}], { service, entityId: "all", entityType: "seat", original, attrs });
        assert.deepEqual(pick(await rows("all_seat_a"), "entityid", "fiwareservicepath", "attrtype", "attrvalue"), [
          ["b7", "/old", "Number", String(2n ** 70n)],
          ["b7", "/old", "Text", "x"],
        ]);
        assert.deepEqual(pick(await rows("all_seat_b"), "attrname", "attrvalue"), [["b", "true"]]);
        assert.equal((await sink.attempt([{ a: "lot\0" }], { service })).kind, "rejected");
      },
    );

    test(
      "in columns are never created or altered: what is missing waits, and what can't be is rejected",
      options,
      async () => {
        const { place, service, rows } = await withService(open);
        await using sink = await directSink({ ...place.sink(), layout: "cygnus-column", cygnus: { metadata: false } });
        const attempt = (...readings) => sink.attempt(readings, { service, entityType: "probe" });
        assert.match((await attempt({ a: 1 })).reason, /there is no table/);
        await place.run(`CREATE TABLE ${service}.probe (${FIXED}, a integer)`);
        assert.match((await attempt({ b: 1 })).reason, /has no column "b"/);
        for (const bad of [{ a: "many" }, { a: 1, A: 2 }, { entityId: 1 }, { ["x".repeat(70)]: 1 }]) {
          assert.equal((await attempt(bad)).kind, "rejected", JSON.stringify(bad));
        }
        await place.run(`ALTER TABLE ${service}.probe ADD b text`);
        assert.equal((await attempt({ a: 1 }, { b: 1 })).kind, "written");
        assert.deepEqual(pick(await rows("probe"), "a", "b"), [
          [1, null],
          [null, "1"],
        ]);
      },
    );

    const isMysql = prefix === "mysql";
    for (const [title, column, timestampFormat] of [
      ["text", "text"],
      ["a timestamp", isMysql ? "datetime(3)" : "timestamptz"],
      ["formatted text", "text", isMysql ? "%Y-%m-%dT%H:%i:%s.%fZ" : 'YYYY-MM-DD"T"HH24:MI:SS.MS"Z"'],
    ]) {
      test(`of last data keep the newest reading, by a time in ${title}`, options, async () => {
        const { place, service, rows } = await withService(open);
        const columns = `${FIXED}, seen ${column}, a text, b text`;
        await place.run(`CREATE TABLE ${service}.probe (${columns});
          CREATE TABLE ${service}.probe_last_data (${columns}, PRIMARY KEY (entityId))`);
        const lastData = { mode: "both", timestampKey: "seen", timestampFormat };
        await using sink = await directSink({
          ...place.sink(),
          layout: "cygnus-column",
          cygnus: { metadata: false, lastData },
        });
        const store = (readings, entityId = "dev1") => sink.store(readings, { service, entityType: "probe", entityId });
        const at = (ms: number) => new Date(1773480413000 + ms).toISOString();
        const latest = async () => pick(await rows("probe_last_data"), "entityid", "a", "b").sort();

        await store([
          { seen: at(70), a: "first", b: "kept" },
          { seen: at(700), a: "newest" },
          { seen: at(100), a: "late" },
        ]);
        await store([{ seen: at(700), a: "as old" }, { seen: at(0), a: "older", b: "older" }, { a: "no time" }]);
        await store([{ seen: at(0), a: "other" }], "dev2");
        assert.deepEqual(await latest(), [
          ["dev1", "newest", "kept"],
          ["dev2", "other", null],
        ]);
        await store([{ alterationType: "entityDelete" }]);
        assert.deepEqual(await latest(), [["dev2", "other", null]]);
        assert.equal((await rows("probe")).length, 8);
      });
    }

    test("of last data need no history table in the mode upsert, and go by the time of arrival", options, async () => {
      const { place, service, rows } = await withService(open);
      await place.run(`CREATE TABLE ${service}.probe_now (${FIXED}, a text, a_md text, UNIQUE (entityId))`);
      const cygnus = { lastData: { mode: "upsert", tableSuffix: "_now" } };
      await using sink = await directSink({ ...place.sink(), layout: "cygnus-column", cygnus });
      for (const ms of ["070", "700", "100"]) {
        await sink.store([{ a: ms }], { service, entityType: "probe", receivedAt: `2026-03-14T09:26:53.${ms}Z` });
      }
      assert.deepEqual(pick(await rows("probe_now"), "recvtime", "a"), [["2026-03-14 09:26:53.700", "700"]]);
    });
  });
}

test("a PostGIS table takes geometries, and a bad one is rejected", { ...SLOW, skip: withoutPostgis() }, async () => {
  const city = await withService(openPostgres);
  const { place, service } = city;
  await place.server.query("CREATE EXTENSION postgis", [], place.name);
  await place.run(`CREATE TABLE ${service}.parks_bench (${FIXED}, pos geometry(Point, 4326), area geography);
    INSERT INTO ${service}.parks_bench (pos) VALUES ('SRID=4326;POINT(1 2)')`);
  const before = await city.definitions();
  const settings = { attr_persistence: "column", attr_metadata_store: false, data_model: "dm-by-entity-type" };
  const pos = { type: "geo:point", value: "43.26, -2.93" };
  const area = { type: "geo:json", value: { type: "Point", coordinates: [-2.93, 43.26] } };
  await moveFromCygnus(city, "postgis", { gis: { type: "NGSIPostgisSink", ...settings } }, [
    { id: "b7", type: "Bench", pos, area },
  ]);
  assert.deepEqual(
    await place.run(`SELECT ST_AsEWKT(pos) AS pos, ST_AsText(area) AS area FROM ${service}.parks_bench`),
    [
      { pos: "SRID=4326;POINT(1 2)", area: null },
      { pos: "SRID=4326;POINT(43.26 -2.93)", area: "POINT(-2.93 43.26)" },
    ],
  );
  assert.deepEqual(await city.definitions(), before);

  await using sink = await directSink({
    ...place.sink(),
    layout: "cygnus-column",
    cygnus: { postgis: true, metadata: false },
  });
  for (const bad of [
    { name: "pos", type: "geo:point", value: "1, 2); --" },
    {
      name: "pos",
      type: "geo:json",
      value: {
        type: "LineString",
        coordinates: [
          [0, 0],
          [1, 1],
        ],
      },
    },
    { name: "area", type: "geo:json", value: { type: "Blob" } },
    { name: "area", type: "geo:json", value: "it's no JSON" },
  ]) {
    const outcome = await sink.attempt([{}], { service, servicePath: "/parks", entityType: "Bench", attrs: [bad] });
    assert.equal(outcome.kind, "rejected", outcome.reason);
  }
});

test("a service whose database is missing waits alone, with its marks there", {
  ...SLOW,
  skip: withoutPostgres,
}, async () => {
  const place = await openPostgres();
  await using sink = await directSink({ ...place.sink(), layout: "cygnus-row", dataModel: "by-entity-type-database" });
  const [missing, present] = ["nowhere", place.name].map((service) => sink.events([{ a: 1 }], { service }));
  const outcomes = await sink.write([missing, present]);
  assert.deepEqual([outcomes[0].kind, outcomes[1].kind], ["failed", "written"]);
  assert.match(outcomes[0].reason, /database "nowhere" does not exist/);
  await place.server.query("CREATE DATABASE nowhere OWNER writer");
  for (const _ of [1, 2]) assert.deepEqual(await sink.write([missing]), [{ kind: "written" }]);
  assert.equal(await sink.readMark(missing), missing[0].sequence);
  assert.equal((await place.server.query("SELECT * FROM nowhere.probe", [], "nowhere")).length, 1);
});
