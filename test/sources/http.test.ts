import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { connect } from "node:net";
import { test } from "node:test";
import { freePort, until } from "../support/basics.ts";
import { archived, archivedNumbers, gatewayWith, slow } from "./harness.ts";
import { upTo } from "./peer.ts";

async function web(options = {}, more = {}) {
  const port = await freePort();
  const gateway = await gatewayWith({ type: "http", port, ...options }, more);
  async function send(path: string, body, init = {}) {
    const text = typeof body === "object" ? JSON.stringify(body) : body;
    const response = await fetch(`http://127.0.0.1:${port}${path}`, { method: "POST", body: text, ...init });
    return { status: response.status, text: await response.text(), headers: response.headers };
  }
  /** Writes the start of a request, and leaves the connection open. */
  function begin(text: string) {
    const socket = connect(port, "127.0.0.1").on("error", () => {});
    let reply = "";
    socket.setEncoding("utf8").on("data", (part) => (reply += part));
    socket.write(`POST /ingest/Room/a HTTP/1.1\r\nHost: x\r\n${text}`);
    return { socket, reply: () => until("a reply", () => reply.includes("}") && reply) };
  }
  return { gateway, send, begin, [Symbol.asyncDispose]: () => gateway.remove() };
}

test("the default paths take JSON and NGSI, and only /notify answers with no body", slow, async () => {
  await using it = await web();
  const entity = (id: string, n: number) => ({ id, type: "Room", n: { type: "Number", value: n } });
  const headers = { "Fiware-Service": "city", "Fiware-ServicePath": "/north" };
  const replies = [
    await it.send("/ingest/Pump/p%0A1", [{ n: 1 }, { n: 2 }]),
    await it.send("/ingest", entity("r1", 3)),
    await it.send("/v2/op/update", { actionType: "append", entities: [entity("r2", 4)] }),
    await it.send("/notify?x=1", { subscriptionId: "s", data: [entity("r3", 5)] }, { headers }),
    await it.send("/ingest/Pump/p1", ""),
  ];
  assert.deepEqual(
    replies.map(({ status, text }) => `${status} ${text}`),
    ['200 {"accepted":2}', '200 {"accepted":1}', '200 {"accepted":1}', "200 ", '200 {"accepted":0}'],
  );
  await it.gateway.stop("SIGKILL");
  await it.gateway.start();
  assert.deepEqual(await archivedNumbers(it.gateway), upTo(5));
  const events = await archived(it.gateway);
  assert.deepEqual([events[0].entityId, events[4].service, events[4].servicePath], ["p\n1", "city", "/north"]);
});

test("a bad request is told its cause, and nothing of it is stored", slow, async () => {
  await using it = await web();
  for (const [path, body, init, status, cause] of [
    ["/ingest/Pump/p1", '{"n":', {}, 400, /JSON/],
    ["/notify", "{oops", {}, 400, /JSON/],
    ["/ingest", { n: 0 }, {}, 400, /entity ?id/i],
    ["/elsewhere", { n: 0 }, {}, 404, /input/],
    ["/notify", undefined, { method: "GET" }, 405, /POST/],
    ["/notify", "{}", { method: "DELETE" }, 405, /POST/],
  ] as const) {
    const reply = await it.send(path, body, init);
    assert.equal(reply.status, status, `${path}: ${reply.text}`);
    assert.match(JSON.parse(reply.text).error, cause);
  }
  await it.send("/ingest/Pump/p1", { n: 1 });
  assert.deepEqual(await archivedNumbers(it.gateway), [1]);
  assert.equal((await it.gateway.status()).refused, 6);
});

test("a GET is accepted only if its input finds a reading in the query", slow, async () => {
  await using it = await web({
    inputs: [
      { match: "/update/{entityId}", format: "form" },
      { match: "/json/{entityId}", format: "json" },
    ],
  });
  assert.equal((await it.send("/update/a?n=1", undefined, { method: "GET" })).text, '{"accepted":1}');
  assert.equal((await it.send("/update/a?n=0", undefined, { method: "HEAD" })).status, 405);
  assert.equal((await it.send("/json/a?n=0", undefined, { method: "GET" })).status, 400);
  assert.deepEqual(await archivedNumbers(it.gateway), [1]);
});

test("an oversized body gets 413 before it has all been sent", slow, async () => {
  await using it = await web({ maxBodyBytes: "50KB" });
  const stated = it.begin("Content-Length: 5000000000\r\n\r\n{");
  const chunked = it.begin(`Transfer-Encoding: chunked\r\n\r\n${`8000\r\n${" ".repeat(0x8000)}\r\n`.repeat(2)}`);
  for (const { socket, reply } of [stated, chunked]) {
    assert.match(await reply(), /^HTTP\/1.1 413.*too large.*maxBodyBytes/s);
    socket.destroy();
  }
  assert.equal((await it.send("/ingest/Room/a", `{"n":1}${" ".repeat(49_993)}`)).status, 200);
  assert.deepEqual(await archivedNumbers(it.gateway), [1]);
});

test("a body that is cut short stores nothing, and one that stalls doesn't hold up the stop", slow, async () => {
  await using it = await web();
  for (const length of [100, 100_000]) it.begin(`Content-Length: ${length}\r\n\r\n{"n":0}`).socket.end();
  const stalled = it.begin('Content-Length: 100\r\n\r\n{"n":0}');
  await it.send("/ingest/Room/a", { n: 1 });
  assert.deepEqual(await archivedNumbers(it.gateway), [1]);
  assert.equal((await it.gateway.stop()).code, 0);
  stalled.socket.destroy();
});

test("credentials are a listed user or the token", slow, async () => {
  await using it = await web({ users: { ada: "s3cret-word" }, token: "t0ken-word" });
  const statusWith = async (authorization?: string) =>
    (await it.send("/ingest/Room/a", { n: 1 }, { headers: authorization ? { authorization } : {} })).status;
  const refused = [undefined, "Bearer wrong-word", `Basic ${btoa("ada:wrong-word")}`, "Basic %%%"];
  assert.deepEqual(await Promise.all(refused.map(statusWith)), [401, 401, 401, 401]);
  assert.deepEqual(
    await Promise.all(["Bearer t0ken-word", `Basic ${btoa("ada:s3cret-word")}`].map(statusWith)),
    [200, 200],
  );
  assert.equal((await archived(it.gateway)).length, 2);
  assert.doesNotMatch(it.gateway.log, /-word/);
});

test("a full channel answers 503 with Retry-After", slow, async () => {
  const sinks = { down: { type: "http", url: `http://127.0.0.1:${await freePort()}/` } };
  await using it = await web({}, { sinks, channel: { maxBytes: "2MB" } });
  let accepted = 0;
  const refusal = await until("the channel to fill", async () => {
    const reply = await it.send("/ingest/Room/a", { noise: randomBytes(30_000).toString("base64") });
    if (reply.status !== 200) return reply;
    accepted++;
  });
  assert.equal(refusal.status, 503, refusal.text);
  assert.ok(Number(refusal.headers.get("retry-after")) > 0);
  assert.match(refusal.text, /full/);
  assert.equal((await it.gateway.status()).sinks.down.queued, accepted);
});
