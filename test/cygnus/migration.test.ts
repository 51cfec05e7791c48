// A store as Cygnus left it takes new rows from an imported configuration, and keeps its definition.
import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { test } from "node:test";
import { Double } from "mongodb";
import { SLOW } from "../sinks/rig.ts";
import { freePort } from "../support/basics.ts";
import { runCygnet, TestGateway } from "../support/gateway.ts";
import { TestMariadb, withoutMariadb } from "../support/mariadb.ts";
import { TestMongodb, withoutMongodb } from "../support/mongodb.ts";
import { TestPostgres, withoutPostgis } from "../support/postgres.ts";
import { root } from "../support/programs.ts";
import { agentConf, notify, WITH_MAPPINGS } from "./support.ts";

const TIME = "2026-03-14T09:26:53.589Z";
const BENCH = {
  id: "bench07",
  type: "Bench",
  temp: { type: "Number", value: 21.5, metadata: { TimeInstant: { type: "DateTime", value: TIME } } },
  location: { type: "geo:point", value: "40.4, -3.7", metadata: {} },
};
const TEMP_METADATA = `[{"name":"TimeInstant","type":"DateTime","value":"${TIME}"}]`;
const attributeMappings = [
  { originalAttributeName: "temp", originalAttributeType: ".*", newAttributeName: "temperature" },
];
const MAPPINGS = {
  serviceMappings: [{ newService: "lake", servicePathMappings: [{ entityMappings: [{ attributeMappings }] }] }],
};
const ROW_COLUMNS =
  "recvTimeTs recvTime fiwareServicePath entityId entityType attrName attrType attrValue attrMd".split(" ");
const ROW_TABLE = ROW_COLUMNS.map((name) => `${name} text`).join(", ");
const OLD_ROW = "('1', '2020-01-01 00:00:00.1', '/parks', 'bench07', 'Bench', 'temperature', 'Number', '9.50', '[]')";

/** Imports an agent with these sinks, runs it, and sends it BENCH. */
async function moveAndNotify(sinks: Record<string, object>, env = {}) {
  const port = await freePort();
  const mapped = Object.entries(sinks).map(([name, sink]) => [name, { ...sink, enable_name_mappings: true }]);
  const conf = agentConf(Object.fromEntries(mapped), { ...WITH_MAPPINGS, port, bind: "127.0.0.1" });
  await using gateway = await TestGateway.prepare(
    {},
    { "agent.conf": conf, "mappings.conf": JSON.stringify(MAPPINGS) },
  );
  const args = ["import-cygnus", "agent.conf", "--admin-port", String(gateway.adminPort)];
  const { code, stdout, stderr } = await runCygnet(args, { cwd: gateway.folder.path });
  assert.equal(code, 0, stderr);
  writeFileSync(gateway.configPath, stdout);
  await gateway.start({ env });
  assert.equal((await notify(port, [BENCH], { "fiware-service": "city", "fiware-servicepath": "/parks" })).status, 200);
  for (const name of Object.keys(sinks)) assert.equal((await gateway.drained(name)).delivered, 1, gateway.log);
}

test("PostgreSQL and PostGIS tables go on growing", { ...SLOW, skip: withoutPostgis() }, async () => {
  await using server = await TestPostgres.start();
  await server.query(`CREATE EXTENSION postgis; CREATE ROLE cyg LOGIN PASSWORD 'p@ss w0rd';
    GRANT CREATE ON DATABASE postgres TO cyg; GRANT CREATE ON SCHEMA public TO cyg;
    SET ROLE cyg; CREATE SCHEMA lake;
    CREATE TABLE lake.parks_bench07_bench (${ROW_TABLE}); INSERT INTO lake.parks_bench07_bench VALUES ${OLD_ROW};
    CREATE TABLE lake.parks_bench (recvTime timestamp, fiwareServicePath text, entityId text, entityType text,
      temperature float8, temperature_md text, location geometry(Point, 4326), location_md text);
    INSERT INTO lake.parks_bench (recvTime, entityId, temperature) VALUES ('2020-01-01', 'bench07', 9.5);
    CREATE TABLE lake.parks_bench_last_data (LIKE lake.parks_bench, PRIMARY KEY (entityId));
    INSERT INTO lake.parks_bench_last_data SELECT * FROM lake.parks_bench`);
  const definitions = () =>
    server.query(`SELECT table_name, column_name, udt_name, (SELECT count(*) FROM pg_indexes WHERE tablename = table_name)
      FROM information_schema.columns WHERE table_name LIKE 'parks%' ORDER BY 1, ordinal_position`);
  const before = await definitions();
  const login = (prefix) => ({
    [`${prefix}_host`]: "127.0.0.1",
    [`${prefix}_port`]: server.port,
    [`${prefix}_username`]: "cyg",
    [`${prefix}_password`]: "p@ss w0rd",
  });
  const columns = {
    data_model: "dm-by-entity-type",
    attr_persistence: "column",
    attr_native_types: true,
    last_data_mode: "both",
  };
  await moveAndNotify(
    {
      rows: { type: "NGSIPostgreSQLSink", ...login("postgresql") },
      geo: { type: "NGSIPostgisSink", ...login("postgis"), ...columns },
    },
    { ROWS_PASSWORD: "p@ss w0rd", GEO_PASSWORD: "p@ss w0rd" },
  );
  const rows = await server.query(
    "SELECT fiwareservicepath, attrname, attrvalue, attrmd FROM lake.parks_bench07_bench ORDER BY attrvalue",
  );
  assert.deepEqual(rows.map(Object.values), [
    ["/parks", "temperature", "21.5", TEMP_METADATA],
    ["/parks", "location", "40.4, -3.7", "[]"],
    ["/parks", "temperature", "9.50", "[]"],
  ]);
  const places = async (table) =>
    (await server.query(`SELECT temperature, ST_AsEWKT(location) FROM lake.${table} ORDER BY recvtime`)).map(
      Object.values,
    );
  const latest = [21.5, "SRID=4326;POINT(40.4 -3.7)"];
  assert.deepEqual(
    [await places("parks_bench"), await places("parks_bench_last_data")],
    [[[9.5, null], latest], [latest]],
  );
  assert.deepEqual(await definitions(), before);
});

test("a MariaDB table goes on growing", { ...SLOW, skip: withoutMariadb }, async () => {
  await using server = await TestMariadb.start();
  await server.query(`CREATE DATABASE lake; CREATE TABLE lake.parks_bench07_Bench (${ROW_TABLE});
    INSERT INTO lake.parks_bench07_Bench VALUES ${OLD_ROW};
    CREATE USER cyg IDENTIFIED BY 's3cret'; GRANT ALL ON lake.* TO cyg; GRANT ALL ON cygnet.* TO cyg`);
  const definition = () => server.query("SHOW CREATE TABLE parks_bench07_Bench", "lake");
  const before = await definition();
  const login = { mysql_host: "127.0.0.1", mysql_port: server.port, mysql_username: "cyg", mysql_password: "s3cret" };
  await moveAndNotify({ my: { type: "NGSIMySQLSink", ...login } }, { MY_PASSWORD: "s3cret" });
  const rows = await server.query(
    "SELECT attrName, attrValue, attrMd FROM parks_bench07_Bench ORDER BY attrValue",
    "lake",
  );
  assert.deepEqual(rows.map(Object.values), [
    ["temperature", "21.5", TEMP_METADATA],
    ["location", "40.4, -3.7", "[]"],
    ["temperature", "9.50", "[]"],
  ]);
  assert.deepEqual(await definition(), before);
});

test("MongoDB's raw documents and STH's aggregates go on growing", { ...SLOW, skip: withoutMongodb }, async () => {
  await using server = await TestMongodb.start();
  const [raw, aggregated] = ["sth_/parks_bench07_Bench", "sth_/parks_bench07_Bench.aggr"];
  const point = (offset, samples, sum, min, max) => ({
    offset,
    samples,
    sum: new Double(sum),
    sum2: new Double(sum ** 2),
    min,
    max,
  });
  const points = Array.from({ length: 12 }, (_, index) => point(index + 1, 0, 0, Infinity, -Infinity)).with(
    2,
    point(3, 1, 9.5, 9.5, 9.5),
  );
  const _id = { attrName: "temp", origin: new Date("2026-01-01T00:00Z"), resolution: "month", range: "year" };
  const inDatabase = (work) => server.use((client) => work(client.db("sth_lake")));
  await inDatabase(async (db) => {
    await db
      .collection(raw)
      .insertOne({ recvTime: new Date(0), attrName: "temperature", attrType: "Number", attrValue: 9.5 });
    await db
      .collection(raw)
      .createIndex({ recvTime: 1, attrName: 1, attrType: 1, attrValue: 1 }, { name: "cyg_raw_opt" });
    await db.collection(aggregated).insertOne({ _id, attrType: "Number", points });
  });
  const definitions = () =>
    inDatabase(async (db) => [
      await db.listCollections().toArray(),
      await db.collection(raw).indexes(),
      await db.collection(aggregated).indexes(),
    ]);
  const before = await definitions();
  const mongo_hosts = `127.0.0.1:${server.port}`;
  await moveAndNotify({
    raw: { type: "NGSIMongoSink", mongo_hosts },
    sth: { type: "NGSISTHSink", mongo_hosts, resolutions: "month" },
  });
  const rows = await server.documents("sth_lake", raw);
  assert.deepEqual(
    rows.map(({ attrName, attrValue }) => [attrName, attrValue]),
    [
      ["temperature", 9.5],
      ["temperature", 21.5],
      ["location", "40.4, -3.7"],
    ],
  );
  assert.deepEqual([Object.keys(rows[1]), rows[1].recvTime], [Object.keys(rows[0]), new Date(TIME)]);
  const [year, ...others] = await server.documents("sth_lake", aggregated);
  assert.deepEqual(year.points[2], { offset: 3, samples: 2, sum: 31, sum2: 552.5, min: 9.5, max: 21.5 });
  assert.deepEqual(
    others.map((document) => document._id.attrName),
    ["location"],
  );
  assert.deepEqual(await definitions(), before);
});

test("the guide names every setting that the importer reads", () => {
  const guide = readFileSync(`${root}/docs/start/cygnus.md`, "utf8");
  const files = ["agent", "sources", "sinks", "translator", "sql-sinks", "mongo-sinks"];
  const code = files.map((name) => readFileSync(`${root}/src/cygnus/import/${name}.ts`, "utf8")).join("\n");
  const settings = [...code.matchAll(/\.(?:text|flag|integer|choice|secret|required)\(\s*"([\w.]+)"/g)].map(
    ([, name]) => name,
  );
  assert.ok(settings.length > 40, `${settings.length} settings`);
  assert.deepEqual(
    settings.filter((name) => !guide.includes(`\`${name}\``)),
    [],
  );
});
