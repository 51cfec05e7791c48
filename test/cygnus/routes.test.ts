// /notify, and the routes of Cygnus's management API.
import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { test } from "node:test";
import { FILE_SINK } from "../config/support.ts";
import { SLOW } from "../sinks/rig.ts";
import { archivedIn } from "../support/archive.ts";
import { freePort, until } from "../support/basics.ts";
import { TestGateway } from "../support/gateway.ts";
import { notify } from "./support.ts";

const ROOM = { id: "r1", type: "Room", t: { type: "Number", value: 21, metadata: {} } };

async function start(files: Record<string, string> = {}) {
  const port = await freePort();
  const inputs = [{ match: "/notify", format: "ngsi", service: "town", servicePath: "/all" }];
  const sinks = { out: { ...FILE_SINK, batch: { timeout: "10ms" } } };
  const gateway = await TestGateway.start(
    { sources: { in: { type: "http", port, inputs } }, rules: Object.keys(files), sinks },
    files,
  );

  async function call(method: string, path: string, body?: object) {
    const response = await gateway.admin(path, { method, body: JSON.stringify(body) });
    const text = await response.text();
    return { status: response.status, ...(text && JSON.parse(text)) };
  }

  /** Each stored event as `service path id:type`. */
  async function stored() {
    await gateway.drained("out");
    return archivedIn(`${gateway.folder.path}/out`).map(
      (e) => `${e.service} ${e.servicePath} ${e.entityId}:${e.entityType}`,
    );
  }

  async function namesOfNext() {
    await notify(port, [ROOM]);
    return (await stored()).at(-1);
  }

  return { gateway, port, call, stored, namesOfNext, [Symbol.asyncDispose]: () => gateway.remove() };
}

test("/notify takes NGSI v2 and v1 with Cygnus's headers and defaults, and answers as it does", SLOW, async () => {
  await using site = await start();
  const post = (body: string, headers = {}) =>
    fetch(`http://127.0.0.1:${site.port}/notify`, {
      method: "POST",
      body,
      headers: { "content-type": "application/json", ...headers },
    });
  const element = (id) => ({
    contextElement: { id, type: "Old", isPattern: "false", attributes: [{ name: "t", type: "float", value: "2" }] },
  });
  const taken = [
    await notify(site.port, [ROOM]),
    await notify(site.port, [ROOM, { ...ROOM, id: "r2" }], { "Fiware-Service": "City", "Fiware-ServicePath": "/a,/b" }),
    await notify(site.port, [ROOM, { ...ROOM, id: "r2" }], { "fiware-servicepath": "/one" }),
    await post(
      JSON.stringify({ subscriptionId: "1", originator: "x", contextResponses: [element("o1"), element("o2")] }),
      { "fiware-servicepath": "/c,/d" },
    ),
  ];
  for (const response of taken) assert.deepEqual([response.status, await response.text()], [200, ""]);
  const refused = [
    await post('{"data":['),
    await notify(site.port, [ROOM, ROOM, ROOM], { "fiware-servicepath": "/a,/b" }),
  ];
  assert.deepEqual(
    refused.map(({ status }) => status),
    [400, 400],
  );
  assert.deepEqual(await site.stored(), [
    "town /all r1:Room",
    "City /a r1:Room",
    "City /b r2:Room",
    "town /one r1:Room",
    "town /one r2:Room",
    "town /c o1:Old",
    "town /d o2:Old",
  ]);
});

test("version, stats and metrics count in Cygnus's shapes, and can be reset", SLOW, async () => {
  await using site = await start();
  const { call, port } = site;
  assert.match(
    JSON.stringify(await call("GET", "/v1/version")),
    /^\{"status":200,"success":"true","version":"\d+\.\d+\.\d+\.cygnet"\}$/,
  );
  assert.deepEqual(await call("GET", "/admin/metrics"), { status: 200, services: {}, sum: { subservs: {}, sum: {} } });
  const headers = { "fiware-service": "city", "fiware-servicepath": "/parks" };
  await notify(port, [ROOM, ROOM], headers);
  await notify(port, [{ type: "NoId", t: { value: 1 } }], headers);
  await site.stored();

  async function counts() {
    const { sources, channels, sinks } = (await call("GET", "/v1/stats")).stats;
    assert.deepEqual([sources[0].name, sinks[0].name, sinks[0].status], ["in", "out", "START"]);
    return [
      sources[0].num_received_events,
      sources[0].num_processed_events,
      channels[0].num_puts_ok,
      channels[0].num_events,
      sinks[0].num_persisted_events,
    ];
  }
  assert.deepEqual(await counts(), [2, 1, 2, 0, 2]);
  assert.deepEqual(await call("PUT", "/v1/stats"), { status: 200, success: "true" });
  assert.deepEqual([await counts(), (await site.gateway.status()).sinks.out.delivered], [[0, 0, 0, 0, 0], 2]);

  assert.equal((await call("GET", "/v1/admin/metrics?reset=maybe")).status, 400);
  const { services, sum } = await call("GET", "/v1/admin/metrics?reset=true");
  const parks = services.city.subservs.parks;
  assert.deepEqual(
    [parks.incomingTransactions, parks.incomingTransactionErrors, parks.outgoingTransactions],
    [2, 1, 2],
  );
  assert.ok(parks.incomingTransactionRequestSize > 200 && parks.serviceTime > 0);
  assert.deepEqual([services.city.sum, sum.subservs.parks, sum.sum], [parks, parks, parks]);
  assert.deepEqual((await call("GET", "/v1/admin/metrics")).services, {});
  assert.deepEqual(await call("DELETE", "/v1/admin/metrics"), { status: 200 });
  for (const path of ["/v1/namemappings", "/v1/groupingrules"]) {
    const { status, success } = await call("GET", path);
    assert.deepEqual([status, success], [404, "false"]);
  }
});

test("/admin/log changes what is logged at once", SLOW, async () => {
  await using site = await start();
  assert.deepEqual(await site.call("GET", "/admin/log"), { status: 200, level: "INFO" });
  assert.equal((await site.call("PUT", "/admin/log?level=loud")).status, 400);
  assert.equal((await site.call("PUT", "/admin/log?level=fatal")).status, 200);
  assert.equal((await site.call("GET", "/admin/log")).level, "FATAL");
  assert.doesNotMatch((await site.gateway.stop()).stderr, /stopping on SIGTERM/);
  await site.gateway.start();
  assert.match((await site.gateway.stop()).stderr, /stopping on SIGTERM/);
});

test("name mappings are added and removed through the API, and kept in their file", SLOW, async () => {
  await using site = await start({
    "m.conf": '# mine\n{ serviceMappings: [{ originalService: "t\\\\w+", newService: lake }] }',
  });
  const nested = (entity) => ({
    serviceMappings: [
      { originalService: "t\\w+", newService: "other", servicePathMappings: [{ entityMappings: [entity] }] },
    ],
  });
  const added = await site.call(
    "POST",
    "/v1/namemappings",
    nested({ originalEntityId: "r(\\d)", newEntityId: "room$1" }),
  );
  assert.deepEqual([added.success, added.result.serviceMappings[0].newService], ["true", "lake"]);
  assert.equal(await site.namesOfNext(), "lake /all room1:Room");

  const bad = await site.call("POST", "/v1/namemappings", nested({ originalEntityId: "(" }));
  assert.deepEqual(
    [bad.status, bad.success, (await site.call("POST", "/v1/namemappings")).status],
    [400, "false", 400],
  );
  await site.gateway.stop();
  await site.gateway.start();
  assert.deepEqual(await site.call("GET", "/v1/namemappings"), added);
  assert.match(readFileSync(`${site.gateway.folder.path}/m.conf`, "utf8"), /^# mine\n/);

  await site.call("DELETE", "/v1/namemappings", nested({ originalEntityId: "r(\\d)" }));
  assert.equal(await site.namesOfNext(), "lake /all r1:Room");
});

test("grouping rules are added, replaced and removed through the API", SLOW, async () => {
  await using site = await start({ "g.conf": '{ "grouping_rules": [] }' });
  const rule = { fields: ["entityId"], regex: "r.*", destination: "rooms", fiware_service_path: "/g" };
  assert.deepEqual(await site.call("POST", "/v1/groupingrules", rule), { status: 200, success: "true" });
  await site.call("PUT", "/v1/groupingrules?id=1", { ...rule, destination: "halls" });
  assert.deepEqual((await site.call("GET", "/v1/groupingrules")).grouping_rules, [
    { ...rule, destination: "halls", id: 1 },
  ]);
  assert.equal(await site.namesOfNext(), "town /g :halls");
  for (const flaw of [{ regex: "(" }, { destination: "" }])
    assert.equal((await site.call("POST", "/v1/groupingrules", { ...rule, ...flaw })).status, 400);
  assert.equal((await site.call("DELETE", "/v1/groupingrules?id=2")).status, 404);
  await site.call("DELETE", "/v1/groupingrules?id=1");
  assert.equal(await site.namesOfNext(), "town /all r1:Room");
});

test("an edited mappings file is taken up, and a broken one leaves the last good rules", SLOW, async () => {
  const mappings = (service) => JSON.stringify({ serviceMappings: [{ newService: service }] });
  await using site = await start({ "m.conf": mappings("one") });
  const write = (text) => writeFileSync(`${site.gateway.folder.path}/m.conf`, text);
  write(mappings("two"));
  await until("the file to be read", () => /read .*m.conf again/.test(site.gateway.log));
  write(mappings("$7"));
  await until("the mistake to be logged", () => /keeping the last good rules: .*m.conf:1: /.test(site.gateway.log));
  assert.equal(await site.namesOfNext(), "two /all r1:Room");
});
