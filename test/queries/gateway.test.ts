import assert from "node:assert/strict";
import { test } from "node:test";
import { Gate, QUERIES_AT_ONCE } from "../../src/contracts/query/gate.ts";
import { freePort, until } from "../support/basics.ts";
import { TestGateway } from "../support/gateway.ts";
import { TOP_CUSTOMERS, TOP_IN_LK } from "./cases.ts";
import { configOf, STORES } from "./stores.ts";

const SLOW = { timeout: 120_000 };

/** A gateway that writes to the file of the purchases. */
async function shop(queries: Record<string, object>, more = {}) {
  const store = await STORES.libsql.start();
  const port = await freePort();
  const whole = Object.entries(queries).map(([name, query]) => [name, { sink: "shop", from: "Purchase", ...query }]);
  const gateway = await TestGateway.start({
    sources: { web: { type: "http", port } },
    sinks: {
      shop: store.sink,
      away: {
        type: "mongodb",
        url: `mongodb://u:hunter2@127.0.0.1:${await freePort()}`,
        routedOnly: true,
        timeout: "2s",
      },
    },
    queries: Object.fromEntries(whole),
    ...more,
  });
  async function ask(path: string) {
    const response = await gateway.admin(`/v1/queries/${path}`);
    return [response.status, await response.json()];
  }
  async function send(id: string, reading: object) {
    const response = await fetch(`http://127.0.0.1:${port}/ingest/Till/${id}`, {
      method: "POST",
      body: JSON.stringify(reading),
    });
    assert.ok(response.ok, await response.text());
  }
  return { gateway, store, ask, send, [Symbol.asyncDispose]: () => gateway.remove().finally(store.remove) };
}

test("the route and the command give rows, or say what is wrong", SLOW, async () => {
  await using rig = await shop({
    top: TOP_CUSTOMERS,
    page: { where: { id: { gt: "{after}" } }, parameters: { after: { type: "number" } }, limit: "{n}", maxRows: 3 },
    away: { ...TOP_CUSTOMERS, sink: "away" },
  });
  assert.deepEqual(await rig.ask("top?country=LK"), [200, TOP_IN_LK]);
  for (const [path, status, cause] of [
    ["constructor", 404, /no query "constructor": the queries are top, page, away/],
    ["top", 400, /"country" is missing/],
    ["top?country[$gt]=", 400, /unknown parameter "country\[\$gt\]": the query takes "country"/],
    ["top?country=LK&__proto__=1", 400, /unknown parameter/],
    ["top?country=LK&country=SE", 400, /given twice/],
    ["top?country=%00", 400, /no NUL/],
    ["page?after=x&n=1", 400, /"after": expected a number/],
    ["page?after=0&n=-1", 400, /"n": expected a whole number from 1 up/],
    ["page?after=0&n=1000", 422, /limit of 3 rows/],
    ["away?country=LK", 502, /^cannot query MongoDB: (?!.*hunter2)/],
  ]) {
    const [actual, { error }] = await rig.ask(path);
    assert.equal(actual, status, path);
    assert.match(error, cause);
  }

  await rig.gateway.stop();
  const query = (...args: string[]) => rig.gateway.command("query", ...args);
  assert.deepEqual(JSON.parse((await query("top", "country=LK")).stdout), TOP_IN_LK);
  const { sql, values } = JSON.parse((await query("top", "country=a=b", "--explain")).stdout);
  assert.match(sql, /group by/);
  assert.ok(values.includes("a=b") && !sql.includes("a=b"));
  const { pipeline } = JSON.parse((await query("away", "country=$x", "--explain")).stdout);
  assert.deepEqual(pipeline[0], { $match: { country: { $eq: "$x" } } });
  assert.deepEqual(pipeline.flatMap(Object.keys), ["$match", "$group", "$project", "$match", "$sort", "$limit"]);
  assert.equal((await query("top", "LK")).code, 2);
  assert.equal((await query("page", "after=0", "n=9")).code, 1);
});

test("slow queries hold up neither delivery to their file nor the gateway's stop", SLOW, async () => {
  const slow = { from: "Slow", select: { most: { max: "id" } } };
  await using rig = await shop({ slow: { ...slow, timeout: "2m" }, brief: { ...slow, timeout: "200ms" } });
  assert.equal((await rig.ask("brief"))[0], 504);
  let ended = 0;
  const asked = Array.from({ length: QUERIES_AT_ONCE + 1 }, () => rig.ask("slow").finally(() => ended++));
  const settled = Promise.allSettled(asked);
  await until("the store to work", rig.store.isBusy);
  await rig.send("t1", { sales: 1 });
  assert.equal((await rig.gateway.drained("shop")).delivered, 1);
  assert.equal(ended, 0);
  assert.equal((await rig.gateway.stop()).code, 0);
  await settled;
});

test("enrich joins events with a named query", SLOW, async () => {
  const queries = {
    spent: { where: { customerId: { eq: "{who}" } }, select: { total: { sum: "totalAmount" } } },
    tills: { from: "till", where: { entity_id: { eq: "t1" } } },
  };
  await using rig = await shop(queries, { enrich: { spent: { query: "spent", on: { who: "customer" } } } });
  const joined = await until("an enriched row", async () => {
    await rig.send("t1", { customer: "ann" });
    return (await rig.ask("tills"))[1].find(({ total }) => total);
  });
  assert.equal(joined.total, 30.5);
});

test("a mistake in a query is told at load, with its file and line", () => {
  const sinks = { db: { type: "libsql", url: "file:x.db" }, out: { type: "file", path: "out" } };
  const load = (query: object, enrich = {}) =>
    configOf({ queries: { q: { ...query, sink: query.sink ?? "db", from: "t" } }, sinks, enrich });
  const sum = { total: { sum: "a" } };
  for (const [query, message, enrich] of [
    [{ sink: "dv" }, /cygnet.json:4: .*"queries.q.sink".*no sink "dv"/],
    [{ sink: "out" }, /type file answers no queries/],
    [{ schema: "s" }, /libSQL has no schemas/],
    [{ where: { a: { equals: 1 } } }, /cygnet.json:6: .*unknown key/],
    [{ where: { a: {} } }, /a test such as/],
    [{ where: { $where: { eq: 1 } } }, /starts with \$/],
    [{ where: { a: { eq: { $gt: 1 } } } }, /found an object/],
    [{ where: { a: { eq: "pump-{id}" } } }, /must be the whole value/],
    [{ where: { a: { eq: 2 ** 60 } } }, /not exact/],
    [{ select: { ...sum, b: "b" } }, /add it to "groupBy"/],
    [{ select: { n: { sum: "*" } } }, /only "count" takes/],
    [{ select: { n: { sum: "a", max: "a" } } }, /one function/],
    [{ select: sum, groupBy: ["total"] }, /has this name in the result/],
    [{ select: sum, orderBy: [{ totl: "asc" }] }, /did you mean "total"/],
    [{ select: sum, having: { a: { gt: 0 } } }, /the result has no "a"/],
    [{ having: { a: { gt: 0 } } }, /makes no groups/],
    [{ limit: 20_000 }, /more than "maxRows"/],
    [{ limit: "{n}", parameters: { n: { default: 0 } } }, /from 1 up/],
    [{ parameters: { n: {} } }, /has no value "\{n\}"/],
    [{}, /no query "other"/, { e: { query: "other" } }],
    [{}, /no such parameter/, { e: { query: "q", on: { id: "entityId" } } }],
  ]) {
    assert.throws(() => load(query, enrich), message);
  }
});

test("a store gets a few queries at once, and a bounded number wait", async () => {
  const gate = new Gate();
  const [staying, leaving] = [new AbortController(), new AbortController()];
  const release = Promise.withResolvers();
  let started = 0;
  const pass = ({ signal }) => gate.pass(AbortSignal.any([signal]), () => ++started && release.promise);
  const kept = Array.from({ length: QUERIES_AT_ONCE + 199 }, () => pass(staying));
  const left = pass(leaving);
  await assert.rejects(pass(staying), { fault: "busy" });
  leaving.abort(new Error("gone"));
  await assert.rejects(left, /gone/);
  assert.equal(started, QUERIES_AT_ONCE);
  release.resolve();
  await Promise.all(kept);
  assert.equal(started, kept.length);
});
