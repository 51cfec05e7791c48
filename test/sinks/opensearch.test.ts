import assert from "node:assert/strict";
import { after, describe, test } from "node:test";
import { until } from "../support/basics.ts";
import { TestOpensearch, withoutOpensearch } from "../support/opensearch.ts";
import { sinkContract } from "./contract.ts";
import { directSink } from "./direct.ts";
import { percentDecoded, withExtra } from "./flat-records.ts";
import { kindsOf, startFront } from "./front.ts";
import { numbered, SLOW, startRig } from "./rig.ts";
import { startWebServer } from "./web-server.ts";

const PASSWORD = "search-s3cret";
const SHARD_LIMIT =
  "Validation Failed: 1: this action would add [2] total shards, but this cluster currently has [1000]/[1000] maximum shards open;";
const at = (port: number) => ({ type: "opensearch", url: `http://127.0.0.1:${port}` });

function storedEvent({ _id, _source: { eventId, entityId, number, integer, text, bool, extra } }) {
  assert.equal(_id, eventId);
  const held = [number, integer, text, bool].flatMap((group) => Object.entries(group ?? {}));
  return {
    eventId,
    entityId,
    values: withExtra(
      held.map(([name, value]) => [percentDecoded(name), value]),
      extra,
    ),
  };
}

const search = withoutOpensearch ? undefined : await TestOpensearch.start();

describe("with an OpenSearch server", { skip: withoutOpensearch }, () => {
  after(() => search?.remove());

  let count = 0;
  const newIndex = () => `index-${++count}`;
  const valuesIn = async (index: string, query?: object) =>
    (await search.search(index, query)).map((hit) => storedEvent(hit).values);

  sinkContract("opensearch", {
    refusal: { status: 400, body: { error: { type: "illegal_argument_exception", reason: SHARD_LIMIT } } },
    repeatsNothing: true,
    async open() {
      const index = newIndex();
      // The server has no login of its own.
      const front = await startFront(search.port, (request, _body, response) => {
        const isKnown = request.headers.authorization === `Basic ${btoa(`cygnet:${PASSWORD}`)}`;
        return !isKnown && response.writeHead(401).end();
      });
      return {
        port: front.port,
        sink: ({ port, password = PASSWORD }) => ({
          ...at(port ?? front.port),
          index,
          user: "cygnet",
          password,
          gzip: !port,
        }),
        read: async () => (await search.search(index)).map(storedEvent),
        stop: front.stop,
        start: front.start,
        async badReading() {
          await search.request("PUT", `/${index}`, { mappings: { properties: { "number.level": { type: "byte" } } } });
          return { level: 4000 };
        },
        remove: front.stop,
      };
    },
  });

  test("indexes every type of a value, and rounds none to the first", SLOW, async () => {
    const index = newIndex();
    await using store = await directSink({ ...at(search.port), index });
    const readings = [
      { rpm: 900 },
      { rpm: 900.5 },
      { rpm: "2026-03-14" },
      { rpm: "stalled", "rpm.max": "x".repeat(40_000) },
      { rpm: { a: 1 }, " ": 1 },
    ];
    await store.store(readings);
    assert.deepEqual(await valuesIn(index), readings);
    assert.deepEqual(await valuesIn(index, { range: { "number.rpm": { gt: 900.2 } } }), [{ rpm: 900.5 }]);
    assert.deepEqual(await valuesIn(index, { term: { "text.rpm": "2026-03-14" } }), [{ rpm: "2026-03-14" }]);
  });

  test("keeps values in extra once the index takes no more fields", SLOW, async () => {
    const index = newIndex();
    await using store = await directSink({ ...at(search.port), index });
    await store.store([{ a: 1 }]);
    await search.request("PUT", `/${index}/_settings`, { "index.mapping.total_fields.limit": 13 });
    await store.store([{ a: 2 }, { b: 1, c: 2, d: 3, e: 4 }]);
    assert.deepEqual(await valuesIn(index), [{ a: 1 }, { a: 2 }, { b: 1, c: 2, d: 3, e: 4 }]);
    assert.match(store.logged.join(), /takes no more fields/);
  });

  test("parks a blocked index while the others flow", SLOW, async () => {
    await using rig = await startRig(at(search.port));
    const block = (settings) => search.request("PUT", "/cygnet-default-pump/_settings", settings);
    await rig.send({ seq: 0 }, { type: "Pump" });
    await rig.drained();
    await block({ "index.blocks.write": true });
    await rig.send({ seq: 1 }, { type: "Pump" });
    assert.match((await rig.becomes("parked")).lastError, /cluster_block_exception/);
    await rig.send({ seq: 0 }, { type: "A/B*" });
    await until("the other index", async () => (await rig.status()).delivered === 2);
    await block({ "index.blocks.write": false });
    assert.equal((await rig.drained()).dead, 0);
    assert.deepEqual(await valuesIn("cygnet-default-pump"), numbered(0, 2));
  });

  test("waits when the server answers 429 for the items", SLOW, async () => {
    const index = newIndex();
    await using store = await directSink({ ...at(search.port), index });
    await store.store([{ seq: 0 }]);
    await search.request("PUT", `/${index}/_settings`, { "index.blocks.read_only_allow_delete": true });
    const outcome = await store.attempt([{ seq: 1 }]);
    assert.equal(outcome.kind, "unavailable");
    assert.match(outcome.reason, /429/);
  });

  test("an index that the cluster can't create yet is parked, and then gets our mapping", SLOW, async () => {
    const index = newIndex();
    await using store = await directSink({ ...at(search.port), index });
    const limit = (shards) =>
      search.request("PUT", "/_cluster/settings", { transient: { "cluster.max_shards_per_node": shards } });
    await limit(1);
    assert.equal((await store.attempt([{ rpm: 900 }]).finally(() => limit(null))).kind, "failed");
    await store.store([{ rpm: 900 }, { rpm: 900.5 }]);
    assert.deepEqual(await valuesIn(index, { range: { "number.rpm": { gt: 900.2 } } }), [{ rpm: 900.5 }]);
  });

  test("writes to a data stream", SLOW, async () => {
    await search.request("PUT", "/_index_template/streams", { index_patterns: ["stream-*"], data_stream: {} });
    await using store = await directSink({ ...at(search.port), index: "stream-{entityType}" });
    await store.store(numbered(0, 2));
    assert.deepEqual(await valuesIn("stream-probe"), numbered(0, 2));
  });

  test("writes Cygnus's row and column documents, once however often it tries", SLOW, async () => {
    const stamp = { name: "TimeInstant", type: "DateTime", value: "2026-03-10T23:30:00.007Z" };
    const attrs = [
      { name: "temp", type: "Number", value: 21.5, metadata: [stamp] },
      { name: "blank", type: "Text", value: " " },
      { name: "count", type: "Integer", value: "many" },
    ];
    const sources = async (index) => (await search.search(index)).map(({ _source }) => _source);
    const entity = { entityId: "dev1", entityType: "Probe" };
    for (const cygnus of [
      { indexPrefix: "row" },
      { indexPrefix: "column", layout: "column", castValue: true, timezone: "Asia/Kolkata" },
    ]) {
      await using store = await directSink({ ...at(search.port), cygnus });
      const events = store.events([{}], { attrs });
      for (const _try of [1, 2]) assert.deepEqual(await store.write([events]), [{ kind: "written" }]);
    }
    assert.deepEqual(await sources("row-default--dev1-probe-2026.03.10"), [
      {
        recvTime: "2026-03-10T23:30:00.007+0000",
        ...entity,
        attrName: "temp",
        attrType: "Number",
        attrValue: "21.5",
        attrMetadata: [stamp],
      },
    ]);
    assert.deepEqual(
      (await sources("row-default--dev1-probe-2026.03.14")).map(({ attrName }) => attrName),
      ["count"],
    );
    assert.deepEqual(await sources("column-default--dev1-probe-*-2026.03.11"), [
      { recvTime: "2026-03-11T05:00:00.007+0530", ...entity, temp: 21.5, count: null },
    ]);
  });
});

/** Answers each bulk request with what `reply` gives for the number of its items. */
function startFake(reply: (items: number, request) => [status: number, body?: object]) {
  return startWebServer((request, body, response) => {
    const [status, answer] =
      request.method === "POST" ? reply(String(body).trimEnd().split("\n").length / 2, request) : [200];
    response.writeHead(status, { "retry-after": "3" }).end(answer && JSON.stringify(answer));
  });
}
const itemsWith = (...answers) => ({
  items: answers.map(([status, type]) => ({ create: { status, error: type && { type, reason: "why" } } })),
});
const fakeSink = ({ port }, options = {}) => directSink({ ...at(port), gzip: false, ...options });

test("reads every item of a mixed bulk reply", async () => {
  const mixed = itemsWith(
    [201],
    [429, "es_rejected_execution_exception"],
    [400, "document_parsing_exception"],
    [409, "version_conflict_engine_exception"],
    [400, "index_closed_exception"],
  );
  await using server = await startFake(() => [200, mixed]);
  await using store = await fakeSink(server);
  const { verdicts } = await store.attempt(numbered(0, 5));
  assert.deepEqual(
    verdicts.map(({ kind }) => kind),
    ["written", "unavailable", "rejected", "written", "failed"],
  );
  assert.equal((await store.attempt(numbered(0, 6))).kind, "unavailable");
});

test("splits a bulk request on 413, obeys a 429, and blames no event for a bad request", async () => {
  let status = 413;
  await using server = await startFake((items) =>
    status === 413 && items <= 2 ? [200, itemsWith(...Array(items).fill([201]))] : [status],
  );
  await using store = await fakeSink(server);
  await store.store(numbered(0, 7));
  status = 429;
  assert.equal((await store.attempt([{}])).retryAfterMs, 3000);
  status = 400;
  assert.equal((await store.attempt([{}])).kind, "unavailable");
});

test("logs in to a search server with an API key or an AWS signature", async () => {
  const seen = [];
  await using server = await startFake((_items, request) => {
    seen.push(request.headers.authorization);
    return [200, itemsWith([201])];
  });
  for (const login of [
    { apiKey: "a2V5" },
    { aws: { region: "eu-west-1", accessKeyId: "AKID", secretAccessKey: "secret" } },
  ]) {
    await using store = await fakeSink(server, login);
    await store.store([{}]);
  }
  assert.match(seen.join("\n"), /^ApiKey a2V5\nAWS4-HMAC-SHA256 Credential=AKID\/\d{8}\/eu-west-1\/es\//);
});

test("a document in the failure store is rejected, and the limit on shards is no document's fault", async () => {
  const error = { type: "illegal_argument_exception", reason: SHARD_LIMIT };
  await using server = await startFake((_items, { url }) => {
    const stored = { status: 201, ...(url.includes("items.*.failure_store") && { failure_store: "used" }) };
    return [200, { items: [{ create: stored }, { create: { status: 400, error } }] }];
  });
  await using store = await fakeSink(server);
  assert.deepEqual(kindsOf(await store.attempt(numbered(0, 2))), ["rejected", "failed"]);
});
