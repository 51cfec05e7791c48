import assert from "node:assert/strict";
import { test } from "node:test";
import { parseJson } from "../../src/event/json.ts";
import { startOrion } from "../support/orion.ts";
import { sinkContract } from "./contract.ts";
import { directSink, TIME } from "./direct.ts";
import { kindsOf, replyJson } from "./front.ts";
import { SLOW } from "./rig.ts";
import { startWebServer } from "./web-server.ts";

const sinkAt = (port: number, more = {}) => ({
  type: "orion",
  url: `http://127.0.0.1:${port}`,
  token: "right-s3cret",
  ...more,
});

function storedEvent({ entity: { id, type: _type, cygnetEventId, ...attrs } }) {
  const values = Object.entries(attrs).map(([name, { value, metadata, cygnetEncoding }]) => [
    decodeURIComponent(name),
    cygnetEncoding || metadata?.cygnetEncoding ? parseJson(value) : value,
  ]);
  const entityId = decodeURIComponent(id.replace("urn:ngsi-ld:Probe:", ""));
  return { eventId: cygnetEventId.value, entityId, values: Object.fromEntries(values) };
}

for (const api of ["v2", "ld"]) {
  sinkContract(`orion (${api})`, {
    refusesHuge: true,
    refusal: {
      status: 400,
      body: {
        error: "BadRequest",
        description: "bad character in tenant name - only underscore and alphanumeric characters are allowed",
      },
    },
    repeatsNothing: false,
    async open() {
      const broker = await startOrion();
      broker.ldError = ({ seq }) => (seq?.value < 0 ? { status: 400, title: "seq is negative" } : undefined);
      return {
        ...broker,
        sink: ({ port = broker.port, password = "right-s3cret" }) => sinkAt(port, { api, token: password }),
        read: () => broker.updates.map(storedEvent),
        badReading: () => (api === "ld" ? { seq: -4 } : { ["n".repeat(257)]: 1 }),
        remove: broker.stop,
      };
    },
  });
}

const attrs = [
  { name: "temp", value: 21.5, metadata: [{ name: "unitCode", value: "CEL" }] },
  { name: "type", value: "a=b", time: "2026-01-01T00:00:00.123456789Z" },
  { name: "at", type: "geo:point", value: "40.4, -3.7" },
  { name: "owner", type: "Relationship", value: "urn:a:b" },
  { name: "gone", value: null },
];

test("NGSI-v2 gets types, metadata and tenant headers, in requests within the broker's limit", SLOW, async () => {
  await using broker = await startOrion();
  await using direct = await directSink(sinkAt(broker.port), { epoch: "e" });
  await direct.attempt([{}], { attrs, service: "city", servicePath: "/parks" });
  const metadata = { TimeInstant: { type: "DateTime", value: TIME } };
  const entity = {
    id: "dev1",
    type: "Probe",
    temp: { type: "Number", value: 21.5, metadata: { ...metadata, unitCode: { type: "Text", value: "CEL" } } },
    attr_type: {
      type: "TextUnrestricted",
      value: "a=b",
      metadata: { TimeInstant: { type: "DateTime", value: attrs[1].time } },
    },
    at: { type: "geo:point", value: "40.4, -3.7", metadata },
    owner: { type: "Relationship", value: "urn:a:b", metadata },
    gone: { type: "None", value: null, metadata },
    cygnetEventId: { type: "Text", value: "e-1" },
  };
  assert.deepEqual(broker.updates, [{ tenant: "city", path: "/parks", entity }]);

  const outcome = await direct.attempt([600_000, 600_000, 1_100_000, 1].map((length) => ({ a: "x".repeat(length) })));
  assert.deepEqual([kindsOf(outcome), broker.requests], [["written", "written", "rejected", "written"], 4]);
  assert.equal(broker.updates[1].tenant, undefined);
  for (const servicePath of ["/a,/b", "/#", "/a\r\nX: y"]) {
    assert.throws(() => direct.sink.destination(direct.events([{}], { servicePath })[0]), /cannot be a tenant header/);
  }
});

test("NGSI-LD gets properties, a tenant and a context, and a 207 is read for each entity", SLOW, async () => {
  await using broker = await startOrion();
  const context = "https://example.org/c.jsonld";
  await using direct = await directSink(sinkAt(broker.port, { api: "ld", service: "plant", context }), { epoch: "e" });
  await direct.attempt([{}], { attrs });
  const observedAt = TIME;
  const entity = {
    id: "urn:ngsi-ld:Probe:dev1",
    type: "Probe",
    temp: { type: "Property", value: 21.5, unitCode: "CEL", observedAt },
    attr_type: { type: "Property", value: "a=b", observedAt: "2026-01-01T00:00:00.123456Z" },
    at: { type: "GeoProperty", value: { type: "Point", coordinates: [-3.7, 40.4] }, observedAt },
    owner: { type: "Relationship", object: "urn:a:b", observedAt },
    gone: { type: "Property", value: { "@type": "@json", "@value": null }, observedAt },
    cygnetEventId: { type: "Property", value: "e-1" },
  };
  const link = `<${context}>; rel="http://www.w3.org/ns/json-ld#context"; type="application/ld+json"`;
  assert.deepEqual(broker.updates, [{ tenant: "plant", link, entity }]);

  const errors = { "urn:x:bad": "BadRequestData", "urn:x:busy": "InternalError" };
  broker.ldError = ({ id }) => errors[id] && { type: `https://uri.etsi.org/ngsi-ld/errors/${errors[id]}` };
  const events = ["good", "bad", "busy", "other", "busy"].flatMap((id) =>
    direct.events([{ a: 1 }], { entityId: `urn:x:${id}` }),
  );
  assert.deepEqual(kindsOf((await direct.write([events]))[0]), [
    "written",
    "rejected",
    "unavailable",
    "written",
    "unavailable",
  ]);
  assert.equal(broker.requests, 2);
  await direct.attempt([{ location: entity.at.value }]);
  assert.deepEqual(broker.updates.at(-1).entity.location, entity.at);
});

test("a token from Keystone is used, and without metadata an entity is as Cygnus sent it", SLOW, async () => {
  const asked = [];
  await using broker = await startOrion();
  await using server = await startWebServer(({ url }, body, response) => {
    asked.push([url, JSON.parse(body.toString()).auth]);
    response.writeHead(201, { "x-subject-token": "right-s3cret" }).end();
  });
  const keystone = {
    url: `http://127.0.0.1:${server.port}`,
    user: "ann",
    password: "pw",
    domain: "city",
    project: "/p",
  };
  await using direct = await directSink(sinkAt(broker.port, { token: undefined, keystone, metadata: false }));
  for (const _ of [1, 2]) await direct.attempt([{ on: true }]);
  assert.deepEqual(broker.updates[1].entity, { id: "dev1", type: "Probe", on: { type: "Boolean", value: true } });
  const domain = { name: "city" };
  const identity = { methods: ["password"], password: { user: { domain, name: "ann", password: "pw" } } };
  assert.deepEqual(asked, [["/v3/auth/tokens", { identity, scope: { project: { domain, name: "/p" } } }]]);
});

test("a write that runs out of time starts no more requests, and keeps what it achieved", SLOW, async () => {
  await using server = await startWebServer((_request, _body, response) =>
    setTimeout(() => response.writeHead(204).end(), 20),
  );
  await using direct = await directSink(sinkAt(server.port, { api: "ld", timeout: "10ms" }));
  const lists = ["a", "b"].map((service) => direct.events([{ seq: 0 }, { seq: 1 }], { service }));
  assert.deepEqual((await direct.write(lists)).map(kindsOf), [["written", "unavailable"], "unavailable"]);
});

test("a value that Orion would run as an operator goes as text", SLOW, async () => {
  await using broker = await startOrion();
  await using direct = await directSink(sinkAt(broker.port));
  const values = { count: { $inc: 5 }, deep: { a: [{ $unset: 1 }] } };
  await direct.attempt([values]);
  const [update] = broker.updates;
  assert.deepEqual([update.entity.count.value, storedEvent(update).values], ['{"$inc":5}', values]);
});

test("Scorpio's lists of errors are read, in a 207 and in a 400", SLOW, async () => {
  const error = (id: string, status: number) => ({ type: "Upsert", id, ProblemDetails: { status, title: "no" } });
  const replies = [
    [207, { success: ["urn:a"], errors: [error("urn:b", 400)] }],
    [400, { errors: [error("urn:a", 400), error("urn:b", 500)] }],
  ];
  await using server = await startWebServer((_request, _body, response) => replyJson(response, ...replies.shift()));
  await using direct = await directSink(sinkAt(server.port, { api: "ld" }));
  const events = ["urn:a", "urn:b"].flatMap((entityId) => direct.events([{ a: 1 }], { entityId }));
  assert.deepEqual(kindsOf((await direct.write([events]))[0]), ["written", "rejected"]);
  assert.deepEqual(kindsOf((await direct.write([events]))[0]), ["rejected", "unavailable"]);
});
