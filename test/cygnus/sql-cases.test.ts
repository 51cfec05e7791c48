// What Cygnus was recorded to name and write, from its own settings by way of the importer.
import assert from "node:assert/strict";
import { test } from "node:test";
import { createSink } from "../../src/config/sinks.ts";
import { createDecoder } from "../../src/formats/decoder.ts";
import { directSink } from "../sinks/direct.ts";
import { SLOW } from "../sinks/rig.ts";
import { mariadbPlaces, postgresPlaces } from "../sinks/sql-stores.ts";
import { withoutMariadb } from "../support/mariadb.ts";
import { withoutPostgis, withoutPostgres } from "../support/postgres.ts";
import { agentConf, casesOf, imported, WITH_MAPPINGS } from "./support.ts";

const CLASSES = { postgresql: "NGSIPostgreSQLSink", postgis: "NGSIPostgisSink", mysql: "NGSIMySQLSink" };
const openPostgres = postgresPlaces({ fsync: "off" });
const openMariadb = mariadbPlaces();

function configOf({ sink, params, mappings }) {
  const conf = agentConf({ store: { type: CLASSES[sink], ...params } }, mappings && WITH_MAPPINGS);
  return imported(conf, { files: { "mappings.conf": JSON.stringify(mappings ?? {}) } }).config;
}

/** The imported sink's naming and layout, on a test's server. */
function onServer(config, place, url = place.sink().url) {
  const { layout, dataModel, cygnus } = config.sinks.store;
  return directSink({ ...place.sink(), url, layout, dataModel, cygnus });
}

const readingOf = ({ attribute, ...identity }) => ({
  ...identity,
  attrs: [{ name: attribute, value: 1, type: "Number" }],
});

async function namesOf(recorded) {
  const config = configOf(recorded);
  const sink = await createSink(config.sinks.store, { name: "store", baseFolder: "/" });
  return sink.destination(config.rules.apply(readingOf(recorded.in)).reading).names;
}

test("databases, schemas and tables get Cygnus's names", SLOW, async () => {
  const cases = casesOf("sql-names");
  assert.equal(cases.length, 137);
  for (const recorded of cases) {
    if (recorded.out && recorded.out.schema !== "")
      assert.deepEqual(await namesOf(recorded), recorded.out, recorded.id);
    else await assert.rejects(namesOf(recorded), /data_model|cannot name the/, recorded.id);
  }
});

test("names that Cygnus's unquoted SQL lost are written", { ...SLOW, skip: withoutPostgres }, async () => {
  const place = await openPostgres();
  const cases = casesOf("sql-names").filter(({ postgresError, out }) => postgresError && out.schema !== "");
  assert.equal(cases.length, 13);
  for (const database of new Set(cases.map(({ out }) => out.database))) {
    if (database !== "postgres") await place.server.query(`CREATE DATABASE "${database}"`);
  }
  for (const recorded of cases) {
    const { database, schema, table } = recorded.out;
    await using sink = await onServer(configOf(recorded), place, place.server.url);
    await sink.store([{}], readingOf(recorded.in));
    const rows = await place.server.query(`DELETE FROM "${schema}"."${table}" RETURNING entityid`, [], database);
    assert.deepEqual(rows, [{ entityid: recorded.in.entityId }], recorded.id);
  }
});

const VARIANTS = {
  row: {},
  rowNative: { attr_native_types: true },
  column: { attr_persistence: "column" },
  columnNative: { attr_persistence: "column", attr_native_types: true },
};

/** The cell that a literal of Cygnus's was meant to give in a text column. */
function meantBy(literal: string, sink: string) {
  if (literal === "NULL") return null;
  if (literal === "TRUE" || literal === "FALSE")
    return sink === "mysql" ? String(+(literal === "TRUE")) : literal.toLowerCase();
  return literal.startsWith("'") ? literal.slice(1, -1).replaceAll("''", "'") : literal;
}

/** Where Cygnus threw, or left out an attribute for the "_md" in its name, what it should have written. */
function mended(id: string, variant: string, recorded) {
  const [isRow, fixed] = [
    variant.startsWith("row"),
    { fiwareServicePath: "/parks", entityId: "dev1", entityType: "Probe" },
  ];
  if (id === "metadata-off" && !isRow) return recorded.map((row) => ({ ...row, pump_mdl: "X2" }));
  if (id !== "metadata-double-quote") return recorded;
  const metadata = String.raw`[{"name":"unit","type":"Text","value":"6\" pipe"}]`;
  const rest = isRow
    ? { recvTimeTs: "1773480413589", attrName: "size", attrType: "Number", attrValue: "6", attrMd: metadata }
    : { size: "6", size_md: metadata };
  return [{ ...fixed, recvTime: "2026-03-14 09:26:53.589", ...rest }];
}

/** Numbers in their shortest form, and milliseconds in three digits. */
const inOurSpelling = (cell) =>
  cell?.replace(/(?<=:\d\d\.)\d{1,2}$/, (ms) => ms.padStart(3, "0")).replace(/(?<=[":]\d\.5)0\b/, "") ?? null;

const ordered = (rows) => rows.map((row) => JSON.stringify(Object.entries(row).sort())).sort();

async function wantedRows(recorded, variant: string, place) {
  const { stored, literals = [], columns } = recorded.out[variant];
  const cell = async (literal) =>
    literal.startsWith("ST_")
      ? (await place.run(`SELECT ${literal}::text AS g`))[0].g
      : meantBy(literal, recorded.sink);
  const meant = async (row) =>
    Object.fromEntries((await Promise.all(row.map(cell))).map((text, at) => [columns[at], text]));
  const cased = (name) => (recorded.sink === "mysql" ? name : name.toLowerCase());
  return mended(recorded.id, variant, stored ?? (await Promise.all(literals.map(meant)))).map((row) =>
    Object.fromEntries(Object.entries(row).map(([name, text]) => [cased(name), inOurSpelling(text)])),
  );
}

async function decoded(config, { service, servicePath, notifications }) {
  const decoder = await createDecoder(config.sources.in.inputs, "path", new Map());
  const headers = { "fiware-service": service, "fiware-servicepath": servicePath, "ngsiv2-attrsformat": "normalized" };
  return notifications.flatMap(({ recvTimeTs, body }) =>
    decoder
      .decode({ kind: "path", address: "/notify", headers, body: Buffer.from(body) }, { receivedAtMs: recvTimeTs })
      .readings.map((reading) => ({ ...reading, receivedAt: new Date(recvTimeTs).toISOString() })),
  );
}

for (const [kind, open, skip] of [
  ["postgresql", openPostgres, withoutPostgres],
  ["postgis", openPostgres, withoutPostgis()],
  ["mysql", openMariadb, withoutMariadb],
]) {
  test(`the rows of Cygnus's ${kind} sink are written`, { ...SLOW, skip }, async () => {
    const place = await open();
    if (kind === "postgis") await place.server.query("CREATE EXTENSION postgis", [], place.name);
    await place.run("CREATE SCHEMA citylab");
    const cases = casesOf("sql-rows").filter(({ sink }) => sink === kind);
    assert.ok(cases.length > 0);
    for (const recorded of cases) {
      for (const [variant, params] of Object.entries(VARIANTS)) {
        const config = configOf({ sink: kind, params: { ...recorded.params, ...params } });
        const { table = "parks_dev1_probe" } = recorded.out[variant];
        const wanted = await wantedRows(recorded, variant, place);
        const columns = Object.keys(wanted[0] ?? {}).map((name) => `"${name}" text`);
        if (params.attr_persistence && wanted.length) await place.run(`CREATE TABLE citylab."${table}" (${columns})`);
        await using sink = await onServer(config, place);
        const readings = await decoded(config, recorded.in);
        // The format makes no event of an entity without attributes, but a rule can leave one so.
        if (readings.length === 0) readings.push({ service: "citylab", servicePath: "/parks" });
        const events = readings.flatMap((reading) => sink.events([{}], reading));
        assert.deepEqual(await sink.write([events]), [{ kind: "written" }], `${recorded.id}, ${variant}`);
        if (wanted.length === 0) {
          await assert.rejects(place.rows(table, "citylab"), /does not exist/);
          continue;
        }
        assert.deepEqual(ordered(await place.rows(table, "citylab")), ordered(wanted), `${recorded.id}, ${variant}`);
        await place.run(`DROP TABLE citylab."${table}"`);
      }
    }
  });
}
