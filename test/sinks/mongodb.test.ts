import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { after, test } from "node:test";
import { Decimal128 } from "mongodb";
import { parseJson } from "../../src/event/json.ts";
import { load, mistakeOf } from "../config/support.ts";
import { makeCertificates, withoutOpenssl } from "../support/certificates.ts";
import { withoutMongodb as skip, TestMongodb } from "../support/mongodb.ts";
import { sinkContract } from "./contract.ts";
import { directSink, TIME } from "./direct.ts";
import { SLOW, startRig } from "./rig.ts";
import { eventsOf, PASSWORD } from "./sql-stores.ts";

const options = { ...SLOW, skip };
let starting: Promise<TestMongodb> | undefined;
let count = 0;
after(async () => await (await starting)?.remove());

async function startWithLogins() {
  const server = await TestMongodb.start(["--auth"]);
  await server.use((client) => client.db("admin").command({ createUser: "writer", pwd: PASSWORD, roles: ["root"] }));
  server.account = `writer:${PASSWORD}@`;
  return server;
}

/** A document as the SQL stores' rows are read. */
function asRow({ _id, extra, ...members }) {
  const exact = Object.entries(members).map(([name, value]) => [
    name,
    value instanceof Decimal128 ? BigInt(`${value}`) : value,
  ]);
  return {
    ...Object.fromEntries(exact),
    ...("name" in members && { value_json: members.value_json }),
    extra: extra && parseJson(extra),
  };
}

async function open(layout = "columns") {
  starting ??= startWithLogins();
  const server = await starting;
  const name = `db${++count}`;
  const inDatabase = (work) => server.use((client) => work(client.db(name)));
  return {
    server,
    name,
    inDatabase,
    port: server.port,
    sink: ({ port = server.port, password = PASSWORD } = {}) => ({
      type: "mongodb",
      url: `${server.urlOf(name, port)}&authSource=admin`.replace("//", `//writer:${password}@`),
      layout,
    }),
    read: async () => eventsOf((await server.documents(name, "probe")).map(asRow)),
    stop: () => server.kill(),
    start: () => server.start(),
    async refuseAll() {
      await inDatabase((db) => db.createCollection("probe", { viewOn: "other", pipeline: [] }));
      return () => inDatabase((db) => db.dropCollection("probe"));
    },
    async badReading() {
      await inDatabase((db) => db.createCollection("probe", { validator: { seq: { $gte: 0 } } }));
      return { seq: -4 };
    },
  };
}

sinkContract("mongodb", { repeatsNothing: true, open, skip });

test("a document has the shared members, and in extra whatever no member holds exactly", options, async () => {
  const place = await open();
  await using direct = await directSink(place.sink(), { epoch: "e" });
  const attrs = [
    { name: "Temp", value: 21.5, type: "Number" },
    { name: "TEMP", value: 1 },
    { name: "_id", value: { _bsontype: "Long" } },
    { name: "vast", value: 10n ** 40n },
    { name: "none", value: null },
  ];
  await direct.store([{}], { attrs, time: "2026-03-14T09:26:53.589123Z" });
  const [{ extra, ...members }] = await place.server.documents(place.name, "probe");
  const shared = { entity_id: "dev1", entity_type: "Probe", service_path: "/", gateway: "test", event_id: "e-1" };
  const times = { time: new Date(TIME), received_at: new Date(TIME) };
  assert.deepEqual(members, {
    _id: "e-1",
    ...shared,
    ...times,
    temp: 21.5,
    attr__id: { _bsontype: "Long" },
    none: null,
  });
  const rest = { Temp: { type: "Number" }, TEMP: { value: 1 }, vast: { value: 10n ** 40n } };
  assert.deepEqual(parseJson(extra), { cygnet_time: { value: "2026-03-14T09:26:53.589123Z" }, ...rest });
});

test("a retry with other bounds adds no row", options, async () => {
  const place = await open("rows");
  await using direct = await directSink(place.sink());
  const events = direct.events([{ a: 1, b: "x" }, { a: [true] }, { a: false }]);
  for (const part of [events.slice(0, 2), events, events.slice(1)])
    assert.deepEqual(await direct.write([part]), [{ kind: "written" }]);
  assert.deepEqual(
    (await place.read()).map(({ values }) => values),
    [{ a: 1, b: "x" }, { a: [true] }, { a: false }],
  );
});

test("a user's unique index, an oversized event and a missing right each get their own verdict", options, async () => {
  const place = await open();
  await place.inDatabase(async (db) => {
    await db.collection("probe").createIndex({ seq: 1 }, { unique: true });
    const privileges = [{ resource: { db: place.name, collection: "probe" }, actions: ["insert"] }];
    await db.command({ createRole: "inserter", privileges, roles: [] });
    await db.command({ createUser: "small", pwd: "p@ss/word", roles: ["inserter"] });
  });
  await using direct = await directSink({
    type: "mongodb",
    url: place.server.urlOf(place.name),
    user: "small",
    password: "p@ss/word",
  });
  const kinds = (outcome) => outcome.verdicts?.map(({ kind }) => kind) ?? outcome.kind;
  const [mixed, forbidden] = await direct.write([
    direct.events([{ seq: 1 }, { seq: 1 }, { seq: 2 }]),
    direct.events([{ seq: 1 }], { entityType: "Other" }),
  ]);
  assert.deepEqual([kinds(mixed), kinds(forbidden)], [["written", "rejected", "written"], "failed"]);
  for (const megabytes of [16.1, 20]) {
    const outcome = await direct.attempt([{ seq: 3, text: "x".repeat(megabytes * 2 ** 20) }]);
    assert.deepEqual([kinds(outcome)].flat(), ["rejected"], JSON.stringify(outcome).slice(0, 300));
  }
  await using anonymous = await directSink({ type: "mongodb", url: place.server.urlOf(place.name) });
  assert.equal((await anonymous.attempt([{ seq: 9 }])).kind, "unavailable");
});

test("a write concern that the server can't meet makes no dead letter", options, async () => {
  const place = await open();
  await using direct = await directSink({ ...place.sink(), url: `${place.sink().url}&w=2` });
  assert.equal((await direct.attempt([{ seq: 1 }])).kind, "unavailable");
});

test("names that MongoDB can't take or keeps for itself are mended", options, async () => {
  const place = await open();
  await using direct = await directSink({ ...place.sink(), maxNewCollections: 3 });
  for (const [service, entityType] of [
    ["admin", "system.users"],
    ["a.b c", "$x\0"],
    ["é".repeat(99), ".".repeat(300)],
  ]) {
    const [event] = direct.events([{ "$a.b": 1 }], { service, entityType });
    const { database, collection } = direct.sink.destination(event).names;
    assert.deepEqual(await direct.write([[event]]), [{ kind: "written" }]);
    assert.match(`${database} ${collection}`, /_[0-9a-f]{12} .*_[0-9a-f]{12}$/);
    assert.match(Object.keys((await place.server.documents(database, collection))[0]).at(-1), /^_a_b_[0-9a-f]{12}$/);
  }
  assert.match((await direct.attempt([{ n: 1 }])).reason, /maxNewCollections/);
});

test("retention caps new collections, and sets and changes their expiry", options, async () => {
  const place = await open();
  for (const maxAge of ["20000d", "3650d"]) {
    await using direct = await directSink({ ...place.sink(), retention: { maxAge, maxBytes: "1MB", maxDocuments: 3 } });
    await direct.store([1, 2, 3, 4, 5].map((seq) => ({ seq })));
  }
  assert.deepEqual(
    (await place.read()).map(({ values }) => values.seq),
    [3, 4, 5],
  );
  const { key, expireAfterSeconds } = (await place.inDatabase((db) => db.collection("probe").indexes())).at(-1);
  assert.deepEqual([key, Number(expireAfterSeconds)], [{ received_at: 1 }, 3650 * 86_400]);
});

test("options that would lose events are refused", () => {
  const refusal = (changes) =>
    mistakeOf(() => load({ sinks: { m: { type: "mongodb", url: "mongodb://a:1,b:2", ...changes } } }));
  assert.match(refusal({ url: "mongodb://a/?w=0" }), /"sinks.m.url": expected a URL without w=0/);
  assert.match(refusal({ url: "mongodb://a/%zz" }), /"sinks.m.url": expected a URL such as/);
  assert.match(refusal({ layout: "cygnus-row", dataModel: "by-entity-type" }), /"sinks.m.dataModel": expected one of/);
  assert.match(refusal({ cygnus: {} }), /"sinks.m.layout"/);
  assert.match(refusal({ retention: { maxDocuments: 5 } }), /"sinks.m.retention.maxDocuments": expected "maxBytes"/);
});

test("a replica set behind TLS is written to once its authority is trusted", {
  ...SLOW,
  skip: skip || withoutOpenssl,
}, async () => {
  using files = makeCertificates();
  const pem = `${files.server.cert}.both`;
  writeFileSync(pem, files.serverOptions.cert + files.serverOptions.key);
  const tlsFlags = ["--tlsMode", "allowTLS", "--tlsCertificateKeyFile", pem, "--tlsCAFile", files.ca];
  await using server = await TestMongodb.start([...tlsFlags, "--replSet", "set"]);
  const members = [{ _id: 0, host: `127.0.0.1:${server.port}` }];
  await server.use((client) => client.db("admin").command({ replSetInitiate: { _id: "set", members } }));
  const sink = { type: "mongodb", url: `mongodb://127.0.0.1:${server.port}/plant?replicaSet=set`, timeout: "4s" };
  await using rig = await startRig({ ...sink, tls: files.client });
  await rig.send({ seq: 1 });
  assert.match((await rig.becomes("waiting")).lastError, /certificate/);
  await rig.restart("SIGTERM", { ...sink, tls: { ca: files.ca, ...files.client } });
  await rig.drained();
  assert.deepEqual(
    (await server.documents("plant", "probe")).map(({ seq }) => seq),
    [1],
  );
});

test(
  "a repeat into a clustered collection counts as written, and a unique index there still rejects",
  options,
  async () => {
    const place = await open();
    await place.inDatabase(async (db) => {
      await db.createCollection("probe", { clusteredIndex: { key: { _id: 1 }, unique: true, name: "by id" } });
      await db.collection("probe").createIndex({ seq: 1 }, { unique: true });
    });
    await using direct = await directSink(place.sink());
    const events = direct.events([{ seq: 1 }, { seq: 2 }]);
    for (const _try of [1, 2]) assert.deepEqual(await direct.write([events]), [{ kind: "written" }]);
    assert.equal((await direct.attempt([{ seq: 1 }])).verdicts[0].kind, "rejected");
  },
);
