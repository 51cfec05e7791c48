// Cygnus's MongoDB and STH sinks.
import assert from "node:assert/strict";
import { after, test } from "node:test";
import { ObjectId } from "mongodb";
import { createLog } from "../../src/base/log.ts";
import { createSink } from "../../src/config/sinks.ts";
import { cygnusDate } from "../../src/sinks/mongodb/cygnus/times.ts";
import { mistakeOf } from "../config/support.ts";
import { directSink, TIME } from "../sinks/direct.ts";
import { SLOW } from "../sinks/rig.ts";
import { seededRandom } from "../support/basics.ts";
import { withoutMongodb as skip, TestMongodb } from "../support/mongodb.ts";
import { agentConf, casesOf, imported, WITH_MAPPINGS } from "./support.ts";

const options = { ...SLOW, skip };
let starting: Promise<TestMongodb> | undefined;
let count = 0;
after(async () => await (await starting)?.remove());

async function open(layout: string, dataModel: string, cygnus = {}) {
  starting ??= TestMongodb.start();
  const server = await starting;
  const databasePrefix = `t${++count}_`;
  const sink = { type: "mongodb", url: server.urlOf(""), layout, dataModel, cygnus: { databasePrefix, ...cygnus } };
  const database = `${databasePrefix}default`;
  const inCollection = (name, work) => server.use((client) => work(client.db(database).collection(name)));
  return { ...(await directSink(sink)), inCollection, documents: (name: string) => server.documents(database, name) };
}

const stamped = (value) => [{ name: "TimeInstant", type: "DateTime", value }];
const withoutId = ({ _id, ...members }) => members;

test("every storage-name case gives Cygnus's names, from an imported agent.conf", SLOW, async () => {
  const cases = casesOf("mongo-names");
  assert.equal(cases.length, 54);
  for (const { id, sink: kind, params, mappings, in: input, out } of cases) {
    // agent.conf can't say an empty prefix, so those two are set afterwards.
    const { db_prefix: databasePrefix = "sth_", collection_prefix: collectionPrefix = "sth_" } = params;
    const conf = agentConf(
      { k: { type: kind === "sth" ? "NGSISTHSink" : "NGSIMongoSink", ...params } },
      mappings && WITH_MAPPINGS,
    );
    const load = () => imported(conf, { files: { "mappings.conf": mappings ?? "" } }).config;
    if (params.data_model === "dm-by-entity-type") {
      assert.match(mistakeOf(load), /^agent.conf:\d+: .*data_model: expected/, id);
      continue;
    }
    const { rules, sinks } = load();
    if (databasePrefix === "") Object.assign(sinks.k.cygnus, { databasePrefix, collectionPrefix });
    const sink = await createSink(sinks.k, { name: "k", baseFolder: "/", log: createLog({ level: "off" }) });
    const { reading } = rules.apply({ ...input, attrs: [{ name: input.attribute, type: "Number", value: 1 }] });
    if (out) assert.deepEqual({ id, ...sink.destination(reading).names }, { id, ...out });
    else assert.throws(() => sink.destination(reading), /cannot name the collection .*the most is 113/, id);
  }
});

test("Cygnus's forms of time are read, and no others", () => {
  const read = (value) => cygnusDate(value)?.toISOString();
  for (const form of [
    1773480413589,
    "1773480413589",
    "2026-03-14T10:26:53.5899+01:00",
    "2026-03-14T04:26:53.589-0500",
    "2026-03-14 09:26:53.589",
    TIME,
  ]) {
    assert.equal(read(form), TIME, String(form));
  }
  for (const other of ["2026-02-30T00:00:00Z", "2026-03-14T09:26:53", "2026-03-14", "9".repeat(20), "", null, [1]]) {
    assert.equal(read(other), undefined, String(other));
  }
});

test(
  "rows have mapped attributes, original entities, typed values, their own times and Cygnus's index",
  options,
  async () => {
    await using store = await open("cygnus-row", "by-service-path", { metadata: true });
    const attrs = [
      { name: "t", type: "Number", value: 21.5, metadata: stamped("2020-01-02T03:04:05Z"), wantedName: "temp" },
      { name: "seen", type: "DateTime", value: "2021-01-01T00:00:00Z", metadata: stamped("soon") },
      { name: "shape", type: "Object", value: { "a.b": [null, 9007199254740993n] } },
    ];
    const events = store.events([{}, {}], {
      attrs,
      original: { entityId: "was", entityType: "Old", servicePath: "/o" },
    });
    for (const part of [events.slice(0, 1), events]) await store.write([part]);
    await store.store([{}]);
    const documents = await store.documents("sth_/");
    const row = (recvTime, attrName, attrType, attrValue, attrMd) => ({
      recvTime: new Date(recvTime),
      entityId: "was",
      entityType: "Old",
      attrName,
      attrType,
      attrValue,
      attrMd,
    });
    const rows = [
      row("2020-01-02T03:04:05Z", "temp", "Number", 21.5, attrs[0].metadata),
      row(TIME, "seen", "DateTime", new Date("2021-01-01T00:00:00Z"), attrs[1].metadata),
      row(TIME, "shape", "Object", attrs[2].value, []),
    ];
    assert.deepEqual(documents.map(withoutId), [...rows, ...rows]);
    const ids = documents.map(({ _id }) => _id);
    assert.ok(
      ids.every((id) => id instanceof ObjectId && id.getTimestamp().toISOString() === "2026-03-14T09:26:53.000Z"),
    );
    assert.deepEqual(ids.map(String), ids.map(String).sort());
    const { name, key } = (await store.inCollection("sth_/", (collection) => collection.indexes()))[1];
    assert.equal(`${name} ${Object.keys(key)}`, "cyg_raw_opt recvTime,entityId,entityType,attrName,attrType,attrValue");
  },
);

test("columns have a member for each attribute, and by-attribute gives each its own collection", options, async () => {
  const recvTime = new Date(TIME);
  await using byEntity = await open("cygnus-column", "by-entity");
  await byEntity.store([{ a: 1, recvTime: "mine", _id: 7 }]);
  assert.deepEqual((await byEntity.documents("sth_/_dev1_Probe")).map(withoutId), [
    { recvTime, a: 1, attr_recvTime: "mine", attr__id: 7 },
  ]);
  await using byAttribute = await open("cygnus-row", "by-attribute");
  await byAttribute.store([{ a: 1, b: "x" }, { b: "y" }]);
  const values = async (name) => (await byAttribute.documents(`sth_/_dev1_Probe_${name}`)).map(withoutId);
  assert.deepEqual(await values("a"), [{ recvTime, attrType: "Number", attrValue: 1 }]);
  assert.deepEqual(
    (await values("b")).map(({ attrValue }) => attrValue),
    ["x", "y"],
  );
});

test("aggregates have STH-Comet's shape, true extremes and escaped keys", options, async () => {
  await using store = await open("cygnus-sth", "by-entity");
  await store.store([
    { t: -2, s: "a.b$" },
    { t: "-4.5", s: "__proto__", blank: " " },
  ]);
  await store.store([
    { t: -3, s: "a.b$" },
    { t: "NaN", s: "__proto__" },
  ]);
  const documents = await store.documents("sth_/_dev1_Probe.aggr");
  const outline = ({ _id, points }) =>
    [
      Object.keys(_id).join(),
      _id.origin.toISOString(),
      _id.resolution,
      _id.range,
      points.length,
      points[0].offset,
      points.find(({ samples }) => samples).offset,
    ].join(" ");
  assert.deepEqual(documents.slice(0, 5).map(outline), [
    "attrName,origin,resolution,range 2026-01-01T00:00:00.000Z month year 12 1 3",
    "attrName,origin,resolution,range 2026-03-01T00:00:00.000Z day month 31 1 14",
    "attrName,origin,resolution,range 2026-03-14T00:00:00.000Z hour day 24 0 9",
    "attrName,origin,resolution,range 2026-03-14T09:00:00.000Z minute hour 60 0 26",
    "attrName,origin,resolution,range 2026-03-14T09:26:00.000Z second minute 60 0 53",
  ]);
  assert.equal(documents.length, 10);
  assert.deepEqual(documents[0].points.slice(1, 3), [
    { offset: 2, samples: 0, sum: 0, sum2: 0, min: Infinity, max: -Infinity },
    { offset: 3, samples: 4, sum: -9.5, sum2: 33.25, min: -4.5, max: -2, occur: { NaN: 1 } },
  ]);
  assert.deepEqual(Object.entries(documents[5].points[2].occur), [
    ["a\uff0eb\uff04", 2],
    ["__proto__", 2],
  ]);
});

test(
  "no retry counts a sample twice, whatever its bounds, and even beside a write that is still under way",
  options,
  async () => {
    await using store = await open("cygnus-sth", "by-service-path");
    const random = seededRandom(3);
    const events = Array.from({ length: 120 }, (_, value) => {
      const metadata = stamped(Date.UTC(2025, 11, 31, 23, 58) + Math.floor(random() * 240_000));
      return store.events([{}], { entityId: `d${value % 2}`, attrs: [{ name: "n", value, metadata }] })[0];
    });
    for (let done = 0; done < events.length; done += 10) {
      const attempt = () =>
        store.write([events.slice(Math.floor(random() * done), done + 10 + Math.floor(random() * 15))]);
      assert.deepEqual(
        (await Promise.all([attempt(), attempt(), attempt()])).flat(),
        Array(3).fill({ kind: "written" }),
      );
    }
    const byResolution = Map.groupBy(await store.documents("sth_/.aggr"), ({ _id }) => _id.resolution);
    assert.equal(byResolution.size, 5);
    for (const documents of byResolution.values()) {
      const total = (name) => documents.flatMap(({ points }) => points).reduce((sum, point) => sum + point[name], 0);
      assert.deepEqual([total("samples"), total("sum")], [120, (119 * 120) / 2]);
    }
  },
);
