import assert from "node:assert/strict";
import { after, test } from "node:test";
import { parseJson } from "../../src/event/json.ts";
import { fieldName } from "../../src/sinks/ckan/layout.ts";
import { SHARED_FIELDS } from "../../src/sinks/flat-event.ts";
import { withoutCkan as skip, startCkan } from "../support/ckan.ts";
import { AWKWARD_READING, sinkContract } from "./contract.ts";
import { directSink, TIME } from "./direct.ts";
import { kindsOf, startFront } from "./front.ts";

const options = { timeout: 240_000, skip };
let starting: ReturnType<typeof startCkan> | undefined;
let count = 0;
after(async () => await (await starting)?.remove());

async function open(more = {}) {
  starting ??= startCkan();
  const ckan = await starting;
  const name = `t${++count}`;
  const sinkAt = (port: number) => ({
    type: "ckan",
    url: `http://127.0.0.1:${port}`,
    token: ckan.tokens.admin,
    ...more,
  });
  async function table(resource = "probe", id = name) {
    const found = (await ckan.action("package_show", { id })).resources.find((each) => each.name === resource);
    return await ckan.action("datastore_search", { resource_id: found.id, limit: 10_000, sort: "_id" });
  }
  return { ckan, name, sinkAt, sink: sinkAt(ckan.port), table };
}

const attributeNames = new Map(Object.keys(parseJson(AWKWARD_READING)).map((name) => [fieldName(name), name]));

function storedEvent(record) {
  const cells = Object.entries(record).filter(
    ([field, value]) => value !== null && field !== "_id" && !SHARED_FIELDS.includes(field),
  );
  const values = cells.map(([field, value]) => [attributeNames.get(field) ?? field, value]);
  const extra = Object.entries(parseJson(record.extra ?? "{}")).map(([name, { value }]) => [name, value]);
  return { eventId: record.event_id, entityId: record.entity_id, values: Object.fromEntries([...values, ...extra]) };
}

sinkContract("ckan", {
  refusal: {
    status: 409,
    body: {
      success: false,
      error: { __type: "Validation Error", query: ["cannot execute INSERT in a read-only transaction"] },
    },
  },
  repeatsNothing: true,
  skip,
  async open() {
    const { ckan, name, sinkAt, table } = await open();
    const front = await startFront(ckan.port);
    return {
      ...front,
      sink: ({ port = front.port, password = ckan.tokens.admin }) => ({
        ...sinkAt(port),
        token: password,
        organization: "plant",
        package: name,
      }),
      read: async () => (await table()).records.map(storedEvent),
      async badReading() {
        await using direct = await directSink({ ...sinkAt(ckan.port), organization: "plant", package: name });
        await direct.attempt([{ seq: 0 }], { entityId: "other" });
        const { resource_id: id } = await table();
        await ckan.postgres.query(`ALTER TABLE "${id}" ADD CHECK (seq >= 0)`, [], "datastore");
        return { seq: -4 };
      },
      remove: front.stop,
    };
  },
});

test("a private package is made, fields are added, and a second type gets a second field", options, async () => {
  const { ckan, name: service, sink, table } = await open();
  await using direct = await directSink(sink);
  const types = ["Probe", "Pump", "Valve"];
  await Promise.all(types.map((entityType) => direct.attempt([{ rpm: 900 }], { service, entityType })));
  assert.deepEqual(kindsOf(await direct.attempt([{ rpm: "stalled", time: 1, _id: 2 }, { rpm: 900.5 }], { service })), [
    "written",
    "written",
  ]);
  const dataset = await ckan.action("package_show", { id: service });
  assert.deepEqual([dataset.private, dataset.organization.name, dataset.resources.length], [true, service, 3]);
  assert.deepEqual(
    (await table()).records.map(({ rpm, rpm_text, attr_time, attr__id }) => [rpm, rpm_text, attr_time, attr__id]),
    [
      [900, null, null, null],
      [null, "stalled", 1, 2],
      [900.5, null, null, null],
    ],
  );

  await ckan.action("resource_delete", { id: (await table()).resource_id });
  assert.deepEqual(kindsOf(await direct.attempt([{ rpm: 1 }], { service })), ["failed"]);
  assert.deepEqual(kindsOf(await direct.attempt([{ rpm: 1 }], { service })), ["written"]);

  await using guest = await directSink({ ...sink, token: ckan.tokens.guest });
  assert.match(JSON.stringify(await guest.attempt([{ rpm: 1 }], { service })), /"failed".*Authorization/);
  await using capped = await directSink({ ...sink, maxNewResources: 0 });
  assert.match((await capped.attempt([{ rpm: 1 }], { service, entityType: "New" })).reason, /maxNewResources/);
});

test("a proxy's limit splits a request, and its 429 makes the sink wait", options, async () => {
  const { ckan, name: service, sinkAt, table } = await open();
  let isThrottling = false;
  await using front = await startFront(ckan.port, (_request, body, response) => {
    if (isThrottling) return response.writeHead(429, { "retry-after": "7" }).end();
    return body.length > 3000 && response.writeHead(413).end();
  });
  await using direct = await directSink(sinkAt(front.port));
  const readings = [1500, 1500, 4000, 10].map((length) => ({ text: "x".repeat(length) }));
  assert.deepEqual(kindsOf(await direct.attempt(readings, { service })), ["written", "written", "rejected", "written"]);
  assert.equal((await table()).total, 3);
  isThrottling = true;
  assert.match(JSON.stringify(await direct.attempt([{ a: 1 }], { service })), /"unavailable".*"retryAfterMs":7000/);
});

test("Cygnus's rows make their table, and its columns wait for the user's", options, async () => {
  const { ckan, name: service, sink, table } = await open({ layout: "cygnus-row" });
  const metadata = [{ name: "unit", type: "Text", value: "C" }];
  const attrs = [
    { name: "a", value: 21.5, metadata },
    { name: "b", type: "Text", value: "O'Hara" },
  ];
  await using rows = await directSink(sink);
  assert.deepEqual((await rows.attempt([{}], { service, attrs })).verdicts, [{ kind: "written" }]);
  const shared = { recvTime: "2026-03-14T09:26:53.589", fiwareServicePath: "/", entityId: "dev1", entityType: "Probe" };
  const row = { ...shared, recvTimeTs: Date.parse(TIME) };
  assert.deepEqual((await table("dev1_probe")).records, [
    { _id: 1, ...row, attrName: "a", attrType: "Number", attrValue: 21.5, attrMd: metadata },
    { _id: 2, ...row, attrName: "b", attrType: "Text", attrValue: "O'Hara", attrMd: null },
  ]);

  await using columns = await directSink({ ...sink, layout: "cygnus-column" });
  const write = async () => kindsOf(await columns.attempt([{}], { service, attrs, entityId: "dev2" }));
  const fields = (...ids) => ids.map((id) => ({ id, type: id === "a_md" ? "json" : "text" }));
  assert.equal(await write(), "failed");
  const resource = { package_id: service, name: "dev2_probe" };
  const { resource_id } = await ckan.action("datastore_create", {
    resource,
    fields: fields(...Object.keys(shared), "a", "a_md"),
  });
  assert.deepEqual(await write(), ["failed"]);
  await ckan.action("datastore_create", { resource_id, fields: fields(...Object.keys(shared), "a", "a_md", "b") });
  assert.deepEqual(await write(), ["written"]);
  assert.deepEqual((await table("dev2_probe")).records, [
    { _id: 1, ...shared, recvTime: TIME, entityId: "dev2", a: "21.5", a_md: metadata, b: "O'Hara" },
  ]);
});
