// Other systems' shapes: templates for the body, the URL and the headers.
import assert from "node:assert/strict";
import { test } from "node:test";
import { parseJson } from "../../src/event/json.ts";
import { until } from "../support/basics.ts";
import { directSink, TIME } from "./direct.ts";
import { numbered, SLOW, startRig } from "./rig.ts";
import { startWebServer } from "./web-server.ts";

async function startReceiver(statusOf = (_url: string) => 200) {
  const requests = [];
  const server = await startWebServer(({ method, url, headers }, body, response) => {
    requests.push({ method, url, headers, body: body.length ? parseJson(String(body)) : undefined });
    response.writeHead(statusOf(url)).end();
  });
  return { ...server, requests, url: `http://127.0.0.1:${server.port}` };
}

test("a device's text stays text in the URL, a header and the body", SLOW, async () => {
  await using receiver = await startReceiver();
  await using rig = await startRig({
    type: "http",
    method: "PUT",
    url: `${receiver.url}/devices/{entityId}?note={values.note}&fixed={"a":1}`,
    headers: { "X-Note": "is {values.note}", "X-Fixed": '{"a":1}' },
    eventsPerRequest: 1,
    body: {
      ts: "{timeMs}",
      values: "{values}",
      label: "{entityType} {entityId}",
      "{entityId}": ["{values.big}", 1],
      gone: "{values.none}",
    },
  });
  const [id, note] = ['../a?b#c"{time}%2F', '&x=1\r\nEvil: 温 {gateway}"'];
  await rig.send({ time: TIME, note, big: 2n ** 60n }, { id });
  await rig.drained();
  const [{ method, url, headers, body }] = receiver.requests;
  const { pathname, searchParams } = new URL(url, receiver.url);
  assert.deepEqual([method, ...pathname.split("/").map(decodeURIComponent)], ["PUT", "", "devices", id]);
  assert.deepEqual(Object.fromEntries(searchParams), { note, fixed: '{"a":1}' });
  assert.deepEqual(
    [decodeURIComponent(headers["x-note"]), headers["x-fixed"], headers.evil],
    [`is ${note}`, '{"a":1}', undefined],
  );
  assert.deepEqual(body, {
    ts: Date.parse(TIME),
    values: { note, big: 2n ** 60n },
    label: `Probe ${id}`,
    [id]: [2n ** 60n, 1],
  });

  assert.equal((await rig.gateway.command("check", "--connect")).code, 0);
  assert.deepEqual(
    receiver.requests.slice(1).map((request) => request.method),
    ["HEAD"],
  );
});

test("an event that would leave the URL's shape is not sent", async () => {
  await using direct = await directSink({ type: "http", url: "http://127.0.0.1:1/devices/{entityId}/{values.a}" });
  for (const [entityId, reading] of [
    ["..", { a: 1 }],
    ["", { a: 1 }],
    ["x", {}],
    ["x".repeat(5000), { a: 1 }],
  ]) {
    assert.throws(() => direct.sink.destination(direct.events([reading], { entityId })[0]), /step|lacks|too long/);
  }
});

test("requests are cut by count and by address, and an unknown device holds up no other", SLOW, async () => {
  await using receiver = await startReceiver((url) => (url.includes("stranger") ? 404 : 200));
  await using rig = await startRig({
    type: "http",
    url: `${receiver.url}/{entityId}`,
    eventsPerRequest: 2,
    body: "{values.seq}",
  });
  await rig.send({ seq: 9 }, { id: "stranger" });
  await rig.send(numbered(0, 5));
  await until("the known device", async () => (await rig.status()).delivered === 5);
  assert.equal((await rig.becomes("parked")).parked, 1);
  assert.deepEqual(
    receiver.requests.filter(({ url }) => url === "/dev1").map(({ body }) => body),
    [[0, 1], [2, 3], [4]],
  );
});
