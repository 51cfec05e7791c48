import assert from "node:assert/strict";
import { after, test } from "node:test";
import { parseJson } from "../../src/event/json.ts";
import { seededRandom } from "../support/basics.ts";
import { CLICKHOUSE_ACCOUNT, withoutClickhouse as skip, TestClickhouse } from "../support/clickhouse.ts";
import { AWKWARD_READING, sinkContract } from "./contract.ts";
import { directSink } from "./direct.ts";
import { replyJson, startFront } from "./front.ts";
import { numbered, range, SLOW } from "./rig.ts";
import { eventsOf } from "./sql-stores.ts";

const options = { ...SLOW, skip };
const WRITTEN = [{ kind: "written" }];
let starting: Promise<TestClickhouse> | undefined;
let count = 0;
after(async () => await (await starting)?.remove());

async function open() {
  starting ??= TestClickhouse.start();
  const server = await starting;
  const database = `db${++count}`;
  async function rows() {
    const where = `database = '${database}' AND table = 'probe' AND comment = 'JSON'`;
    const asJson = (await server.query(`SELECT name FROM system.columns WHERE ${where} FORMAT JSON`)).data.map(
      ({ name }) => name,
    );
    const { data } = await server.query(
      `SELECT * FROM ${database}.probe ORDER BY toUInt64(splitByChar('-', event_id)[-1]) FORMAT JSON`,
    );
    for (const row of data) for (const name of asJson) row[name] &&= parseJson(row[name]);
    return data;
  }
  async function create(columns: string) {
    await server.query(`CREATE DATABASE ${database}`);
    await server.query(
      `CREATE TABLE ${database}.probe (entity_id String, event_id String, ${columns}) ENGINE = MergeTree ORDER BY entity_id`,
    );
  }
  return {
    server,
    database,
    rows,
    create,
    port: server.port,
    sink: ({ port = server.port, password = CLICKHOUSE_ACCOUNT.password } = {}) => ({
      type: "clickhouse",
      url: `http://127.0.0.1:${port}`,
      ...CLICKHOUSE_ACCOUNT,
      password,
      database,
      gzip: port === server.port,
    }),
    // Within one start of a gateway, the number in an id rises with the order of arrival.
    read: async () =>
      eventsOf((await rows()).sort((a, b) => Date.parse(a.received_at) - Date.parse(b.received_at) || 0)),
    stop: () => server.kill(),
    start: () => server.start(),
    async badReading() {
      await create("seq Int32, CONSTRAINT counted CHECK seq >= 0");
      return { seq: -4 };
    },
  };
}

const TOO_MANY_PARTS =
  "Code: 252. DB::Exception: Too many parts (3000) in table. Merges are processing significantly slower than inserts. (TOO_MANY_PARTS)";

sinkContract("clickhouse", { repeatsNothing: true, open, skip, refusal: { status: 500, body: TOO_MANY_PARTS } });

test("the token alone drops a repeat, where the account may not read", options, async () => {
  const place = await open();
  await using front = await startFront(
    place.port,
    (_request, body, response) =>
      body.includes("DISTINCT") &&
      response.writeHead(500).end("Code: 497. DB::Exception: Not enough privileges. (ACCESS_DENIED)"),
  );
  await using direct = await directSink(place.sink({ port: front.port }));
  const events = direct.events(numbered(0, 3));
  for (const _try of [1, 2]) assert.deepEqual(await direct.write([events]), WRITTEN);
  assert.equal((await place.rows()).length, 3);
  assert.match(direct.logged.join(), /may not read/);
});

test("a repeat adds nothing after the server has forgotten its token, or with other bounds", options, async () => {
  const place = await open();
  await using direct = await directSink(place.sink(), { epoch: "e" });
  const events = direct.events(numbered(0, 5));
  await direct.write([events.slice(0, 3)]);
  await place.server.query(
    `ALTER TABLE ${place.database}.probe MODIFY SETTING non_replicated_deduplication_window = 0`,
  );
  assert.deepEqual(await direct.write([events.slice(0, 3)]), WRITTEN);
  await using restarted = await directSink(place.sink(), { epoch: "e" });
  assert.deepEqual(await restarted.write([events]), WRITTEN);
  assert.deepEqual(
    (await place.rows()).map(({ seq }) => seq),
    range(0, 5),
  );
});

test("what ClickHouse would wrap around or clamp is kept beside its column", options, async () => {
  const place = await open();
  await place.create("time DateTime('UTC'), level UInt8");
  await using direct = await directSink(place.sink());
  const time = "1950-01-01T00:00:00.000Z";
  await direct.store([{ level: 7 }, { level: 300 }], { time });
  const rows = await place.rows();
  assert.deepEqual(
    rows.map((row) => [row.level_number ?? row.level, row.extra.cygnet_time.value]),
    [
      [7, time],
      [300, time],
    ],
  );

  await place.server.query(`DROP TABLE ${place.database}.probe`);
  await direct.store([{ "back\\slash": 1 }]);
  assert.deepEqual((await place.read())[0].values, { "back\\slash": 1 });
});

test(
  "a server whose formats round numbers gets them through toFloat64, and too old a one nothing",
  options,
  async () => {
    const place = await open();
    let version = "24.8.1.1";
    await using front = await startFront(
      place.port,
      (_request, body, response) =>
        (body.includes("version()") && replyJson(response, 200, { meta: [], data: [{ version }] })) ||
        (body.includes("DISTINCT") && replyJson(response, 200, { meta: [], data: [] })),
    );
    await using direct = await directSink(place.sink({ port: front.port }));
    const random = seededRandom(7);
    const readings = [parseJson(AWKWARD_READING), ...range(0, 1500).map(() => ({ fraction: random() * 1000 }))];
    const events = direct.events(readings);
    for (const _try of [1, 2]) assert.deepEqual(await direct.write([events]), WRITTEN);
    assert.deepEqual(
      (await place.read()).map(({ values }) => values),
      readings,
    );

    version = "18.16.1";
    await using old = await directSink(place.sink({ port: front.port }));
    assert.match((await old.attempt([{ a: 1 }])).reason, /18.16.1, and the sink needs 23.8/);
  },
);
