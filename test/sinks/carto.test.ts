import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { agentConf, imported } from "../cygnus/support.ts";
import { scratchFolder } from "../support/basics.ts";
import { CARTO_KEY, startCarto } from "../support/carto.ts";
import { withoutPostgis } from "../support/postgres.ts";
import { sinkContract } from "./contract.ts";
import { directSink, TIME } from "./direct.ts";
import { SLOW } from "./rig.ts";
import { eventsOf, postgresPlaces } from "./sql-stores.ts";

const skip = withoutPostgis();
const options = { ...SLOW, skip };
const openDatabase = postgresPlaces({ fsync: "off" });

async function open() {
  const database = await openDatabase();
  const api = await startCarto(database.server, database.name);
  const url = (port = api.port) => `http://127.0.0.1:${port}`;
  return {
    ...api,
    url,
    badReading: database.badReading,
    run: (sql: string) => database.server.query(sql, [], database.name),
    sink: ({ port = api.port, password = CARTO_KEY } = {}) => ({ type: "carto", url: url(port), apiKey: password }),
    read: async () => eventsOf((await database.rows("probe")).map(({ cartodb_id, ...row }) => row)),
    remove: api.stop,
  };
}

const OVER_QUOTA = { status: 400, body: { error: ["Quota exceeded by 1024KB"] } };

sinkContract("carto", { repeatsNothing: true, open, skip, refusal: OVER_QUOTA });

const point = (value: string) => ({ name: "place", type: "geo:point", value });

test("a new table is a dataset, and a location is its geometry", options, async () => {
  await using place = await open();
  await using direct = await directSink(place.sink());
  await direct.store([{}], { attrs: [point("40.4, -3.7")] });
  await direct.store([
    { location: { type: "Point", coordinates: [1, 2, 3] } },
    { lat: 5, lon: 6 },
    { the_geom: "mine" },
  ]);
  const rows = await place.run("SELECT ST_AsEWKT(the_geom) AS at, attr_the_geom FROM probe ORDER BY cartodb_id");
  assert.deepEqual(
    rows.map(({ at, attr_the_geom }) => at ?? attr_the_geom),
    ["SRID=4326;POINT(-3.7 40.4)", "SRID=4326;POINT(1 2)", "SRID=4326;POINT(6 5)", "mine"],
  );
  assert.deepEqual(await place.datasets(), ["probe"]);
  assert.equal((await direct.attempt([{ location: { type: "Blob", coordinates: [1] } }])).kind, "rejected");
});

test("an imported Carto sink writes Cygnus's three tables, each service to its own account", options, async () => {
  await using place = await open();
  using folder = scratchFolder();
  const keysFile = join(folder.path, "cartodb_keys.conf");
  const keys = [{ username: "city", endpoint: place.url(), key: CARTO_KEY, type: "enterprise" }];
  writeFileSync(keysFile, `# The accounts\n${JSON.stringify({ cartodb_keys: keys })}`);
  const settings = {
    keys_conf_file: keysFile,
    flip_coordinates: true,
    enable_distance_historic: true,
    enable_raw_snapshot: true,
  };
  const { text, config } = imported(agentConf({ k: { type: "NGSICartoDBSink", ...settings } }));
  assert.ok(!text.includes(CARTO_KEY));
  const { type, layout, dataModel, cygnus } = config.sinks.k;
  await using direct = await directSink({ type, layout, dataModel, cygnus });

  const history = "city.x002fbusesxffffb7xffffbus";
  const bus = { service: "city", servicePath: "/buses", entityId: "b7", entityType: "bus" };
  const at = (seconds: number, where: string, note: string) =>
    direct.events([{}], {
      ...bus,
      receivedAt: new Date(Date.parse(TIME) + seconds * 1000).toISOString(),
      attrs: [point(where), { name: "Note", value: note }],
    });
  const events = [...at(0, "0, 10", "first"), ...at(100, "0, 11", "it's last"), ...at(50, "0, 11", "late")];
  assert.match((await direct.write([events]))[0].reason, /no table "city.x002fbusesxffffb7xffffbus"/);
  const columns =
    "recvtime text, fiwareservicepath text, entityid text, entitytype text, the_geom geometry, note text, note_md text";
  await place.run(
    `CREATE SCHEMA city; CREATE TABLE ${history} (${columns}); CREATE TABLE city.x002fbusesxffffrawsnapshot (${columns})`,
  );
  const stranger = direct.events([{ a: 1 }], { ...bus, service: "town" });
  for (const _try of [1, 2])
    assert.deepEqual(
      (await direct.write([stranger, events])).map(({ kind }) => kind),
      ["failed", "written"],
    );

  const rows = await place.run(`SELECT recvtime, entityid, ST_AsText(the_geom), note, note_md FROM ${history}`);
  assert.deepEqual([rows.length, Object.values(rows[0])], [3, [TIME, "b7", "POINT(10 0)", "first", "[]"]]);
  assert.deepEqual(await place.run("SELECT note FROM city.x002fbusesxffffrawsnapshot"), [{ note: "it's last" }]);
  const figures =
    "round(stagedistance) AS metres, stagetime, round(sumdistance) AS sum, round(1000 * maxspeed) AS fastest, numsamples::int";
  // A degree along the equator is 111,319 m.
  assert.deepEqual(
    (await place.run(`SELECT ${figures} FROM ${history}xffffdistance ORDER BY cartodb_id LIMIT 2`)).map(Object.values),
    [
      [0, 0, 0, 0, 1],
      [111_319, 100_000, 111_319, 1113, 2],
    ],
  );
});

test("the Docker image's Carto variables become one account", () => {
  const { config, text } = imported(undefined, { env: { CYGNUS_CARTO_USER: "maps", CYGNUS_CARTO_KEY: CARTO_KEY } });
  const { url, apiKey } = config.sinks["carto-sink"];
  assert.deepEqual([url, apiKey, text.includes(CARTO_KEY)], ["https://maps.cartodb.com", CARTO_KEY, false]);
});
