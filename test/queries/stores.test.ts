import assert from "node:assert/strict";
import { after, test } from "node:test";
import { startHrana } from "../sinks/hrana.ts";
import { freePort, until } from "../support/basics.ts";
import { TestGateway } from "../support/gateway.ts";
import { CASES, FILTERS, TOP_CUSTOMERS, TOP_IN_LK } from "./cases.ts";
import { openQuery, STORES } from "./stores.ts";

const started = new Map();
const optionsFor = (type: string) => ({ timeout: 120_000, skip: STORES[type].skip });

function storeOf(type: string) {
  if (!started.has(type)) started.set(type, STORES[type].start());
  return started.get(type);
}

after(() => Promise.all(started.values().map(async (store) => (await store).remove())), { timeout: 60_000 });

async function checkCases(sink: object) {
  for (const [what, options, parameters, rows] of CASES) {
    await using query = await openQuery(sink, options);
    assert.deepEqual({ what, rows: await query.run(parameters) }, { what, rows });
  }
  for (const [field, kind, value, ids] of FILTERS) {
    const where = { [field]: { [kind]: "{value}" } };
    await using query = await openQuery(sink, { where, select: ["id"], orderBy: [{ id: "asc" }] });
    const found = (await query.run({ value })).map(({ id }) => id);
    assert.deepEqual([field, kind, value, found], [field, kind, value, ids]);
  }
}

for (const type of Object.keys(STORES)) {
  test(`${type} gives the same rows as the other stores`, optionsFor(type), async () => {
    await checkCases((await storeOf(type)).sink);
  });

  test(`${type} stops working at the time limit, and answers others meanwhile`, optionsFor(type), async () => {
    const { sink, isBusy } = await storeOf(type);
    await using slow = await openQuery(sink, { from: "Slow", select: { most: { max: "id" } }, timeout: "3s" });
    await using quick = await openQuery(sink, TOP_CUSTOMERS);
    const failed = assert.rejects(slow.run(), { fault: "timeout", message: /limit of 3s/ });
    await until("the store to work", isBusy);
    assert.deepEqual(await quick.run({ country: "LK" }), TOP_IN_LK);
    await failed;
    await until("the store to rest", async () => !(await isBusy()), 10_000);
  });

  test(`${type} refuses a result over the row limit, and cuts none short`, optionsFor(type), async () => {
    const where = { id: { lt: "{below}" } };
    await using query = await openQuery((await storeOf(type)).sink, { from: "Many", where, maxRows: 300 });
    assert.equal((await query.run({ below: 300 })).length, 300);
    await assert.rejects(query.run({ below: 301 }), { fault: "rows", message: /300 rows/ });
  });

  test(`${type} answers about what cygnet wrote, by URL and by command`, optionsFor(type), async () => {
    const where = { entity_id: { eq: "{id}" }, time: { gt: "{after}" } };
    await using gateway = await TestGateway.prepare({});
    const port = await freePort();
    gateway.configure({
      sources: { web: { type: "http", port } },
      sinks: { store: (await storeOf(type)).sink },
      queries: { recent: { sink: "store", from: "pump", where, select: ["time", "rpm", "on", "count", "place"] } },
    });
    await gateway.start();
    const values = '"rpm":9.5,"on":true,"count":9007199254740993,"place":{"hall":[1]}';
    const times = ["2026-03-01T00:00:00.000400Z", "2026-03-01T00:00:00.001900Z"];
    const body = `[${times.map((time) => `{"time":"${time}",${values}}`)}]`;
    const headers = { "content-type": "application/json" };
    assert.ok((await fetch(`http://127.0.0.1:${port}/ingest/Pump/p1`, { method: "POST", headers, body })).ok);
    await gateway.drained("store");
    const rows = `[{"time":"2026-03-01T00:00:00.001Z",${values}}]`;
    assert.equal(await (await gateway.admin("/v1/queries/recent?id=p1&after=2026-03-01")).text(), rows);
    const command = await gateway.command("query", "recent", "id=p1", "after=2026-03-01", "--json");
    assert.deepEqual(command, { code: 0, stdout: `${rows}\n`, stderr: "" });
  });
}

test("a libSQL server's stand-in gives those rows too", optionsFor("libsql"), async () => {
  await using server = await startHrana((await storeOf("libsql")).path, "secret");
  await checkCases({ type: "libsql", url: `http://127.0.0.1:${server.port}`, token: "secret" });
});

test("PostgreSQL's log shows one read-only statement, with its values bound", optionsFor("postgres"), async () => {
  const { sink, server, log } = await storeOf("postgres");
  async function mark(word: string) {
    await server.query(`SELECT '${word}'`);
    return (await until("the log", () => log().includes(word) && log())).indexOf(word);
  }
  await using query = await openQuery(sink, TOP_CUSTOMERS);
  await query.run({ country: "SE" });
  const from = await mark("mark-before");
  assert.deepEqual(await query.run({ country: "LK" }), TOP_IN_LK);
  const to = await mark("mark-after");
  const lines = log().slice(from, to);
  const statements = [...lines.matchAll(/(?:statement|execute <unnamed>): (.*)/g)].map(([, text]) => text);
  assert.equal(statements.length, 4, lines);
  assert.match(statements[0], /^BEGIN READ ONLY;/);
  assert.match(statements[1], /sum\(.* where .* group by .* order by .* limit \$\d offset \$\d$/);
  assert.equal(statements[2], "ROLLBACK");
  assert.doesNotMatch(statements[1], /LK/);
  // Run again with the logged values, the logged statement gives the result and no more.
  const values = [...lines.matchAll(/\$\d = '(.*?)'/g)].map(([, value]) => value);
  assert.deepEqual((await server.query(statements[1], values)).map(Object.values), TOP_IN_LK.map(Object.values));
});

test("MariaDB's log shows one statement, which sent only the result", optionsFor("mysql"), async () => {
  const { sink, server } = await storeOf("mysql");
  await server.query("SET GLOBAL long_query_time = 0, slow_query_log = 1");
  await using query = await openQuery(sink, TOP_CUSTOMERS);
  await query.run({ country: "SE" });
  const since = "SELECT rows_sent, sql_text FROM mysql.slow_log WHERE BINARY sql_text LIKE 'select%'";
  const before = await until("the log", async () => {
    const logged = await server.query(since);
    return logged.some(({ sql_text }) => sql_text.includes("'SE'")) && logged.length;
  });
  await query.run({ country: "LK" });
  const logged = await until("the log", async () => {
    const added = (await server.query(since)).slice(before);
    return added.length > 0 && added;
  });
  await server.query("SET GLOBAL slow_query_log = 0");
  assert.deepEqual(
    logged.map(({ rows_sent }) => rows_sent),
    [TOP_IN_LK.length],
  );
  assert.match(logged[0].sql_text, /sum\(.* group by /);
});

test("MongoDB's profiler shows one command, which returned only the result", optionsFor("mongodb"), async () => {
  const { sink, server } = await storeOf("mongodb");
  await using query = await openQuery(sink, TOP_CUSTOMERS);
  const profile = await server.use(async (client) => {
    await client.db("shop").command({ profile: 2 });
    await query.run({ country: "LK" });
    await client.db("shop").command({ profile: 0 });
    return await client.db("shop").collection("system.profile").find({ "command.profile": null }).toArray();
  });
  const seen = profile.map(({ command, nreturned, cursorExhausted }) => [
    command.aggregate,
    Number(nreturned),
    cursorExhausted,
  ]);
  assert.deepEqual(seen, [["Purchase", TOP_IN_LK.length, true]]);
});

test(
  "a SQL store names the missing table or column, and finds it once it is there",
  optionsFor("postgres"),
  async () => {
    const { sink, server } = await storeOf("postgres");
    await using query = await openQuery(sink, { schema: "a.b", from: "Late", select: { sum: { sum: "netAmount" } } });
    await assert.rejects(query.run(), { fault: "store", message: /there is no table "a.b.Late"/ });
    await server.query('CREATE SCHEMA "a.b"; CREATE TABLE "a.b"."Late" (netAmounts int)');
    await assert.rejects(query.run(), /no column "netAmount": did you mean "netamounts"/);
    await server.query('ALTER TABLE "a.b"."Late" ADD netAmount int; INSERT INTO "a.b"."Late" VALUES (1, 2)');
    assert.deepEqual(await query.run(), [{ sum: 2 }]);
  },
);
