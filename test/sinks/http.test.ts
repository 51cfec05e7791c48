import assert from "node:assert/strict";
import { once } from "node:events";
import { copyFileSync } from "node:fs";
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import { test } from "node:test";
import { gunzipSync } from "node:zlib";
import { parseJson } from "../../src/event/json.ts";
import { verdictOf } from "../../src/sinks/http-verdict.ts";
import { makeCertificates, withoutOpenssl } from "../support/certificates.ts";
import { fromPublicEvent, sinkContract } from "./contract.ts";
import { numbered, range, SLOW, startRig } from "./rig.ts";
import { startWebServer } from "./web-server.ts";

const sinkAt = (port: number, more = {}) => ({ type: "http", url: `http://127.0.0.1:${port}/events`, ...more });
const seqsIn = (body: Buffer) => JSON.parse(body.toString()).map((event) => event.attrs.seq.value);

sinkContract("http", {
  refusal: { status: 503, body: "closed" },
  lacks: { ownReply: "any 2xx is a delivery" },
  repeatsNothing: false,
  async open() {
    const stored = [];
    const server = await startWebServer((request, body, response) => {
      if (request.headers.authorization !== "Bearer right-s3cret") return response.writeHead(401).end();
      const events = parseJson(body.toString()).map(fromPublicEvent);
      if (events.some(({ values }) => values.seq < 0)) return response.writeHead(422).end("seq is negative");
      stored.push(...events);
      return response.writeHead(204).end();
    });
    return {
      ...server,
      sink: ({ port = server.port, password = "right-s3cret" }) =>
        sinkAt(port, { headers: { Authorization: `Bearer ${password}` } }),
      read: () => stored,
      badReading: () => ({ seq: -4 }),
      remove: server.stop,
    };
  },
});

test("only a status that blames the content rejects events", () => {
  const kindOf = (status: number) => verdictOf({ status, headers: {}, text: "" }).kind;
  const statuses = range(200, 400);
  assert.deepEqual(
    statuses.filter((status) => kindOf(status) === "written"),
    range(200, 100),
  );
  assert.deepEqual(
    statuses.filter((status) => kindOf(status) === "rejected"),
    [400, 409, 413, 422],
  );
});

test("Retry-After is read as seconds, or as a date on the server's own clock, and is capped", () => {
  const waitMs = (headers) => verdictOf({ status: 429, headers, text: "" }).retryAfterMs;
  assert.equal(waitMs({ "retry-after": "7" }), 7000);
  assert.equal(
    waitMs({ "retry-after": "Mon, 01 Jan 2001 00:00:30 GMT", date: "Mon, 01 Jan 2001 00:00:00 GMT" }),
    30_000,
  );
  assert.equal(waitMs({ "retry-after": "99999999" }), 3_600_000);
  assert.equal(waitMs({ "retry-after": "soon" }), undefined);
});

test("the sink waits as long as Retry-After asks, and splits a batch that is too large", SLOW, async () => {
  const [timesMs, stored] = [[], []];
  await using server = await startWebServer((_request, body, response) => {
    if (timesMs.push(performance.now()) === 1) return response.writeHead(503, { "retry-after": "1" }).end();
    const seqs = seqsIn(gunzipSync(body));
    if (seqs.length <= 10) stored.push(...seqs);
    return response.writeHead(seqs.length <= 10 ? 200 : 413).end();
  });
  await using rig = await startRig(sinkAt(server.port, { gzip: true }));
  await rig.send(numbered(0, 50));
  assert.equal((await rig.drained()).dead, 0);
  assert.deepEqual(stored, range(0, 50));
  assert.ok(timesMs[1] - timesMs[0] >= 990);
});

test("a redirect is followed only with the body, and only within the origin", SLOW, async () => {
  const seen = [];
  await using other = await startWebServer((request, _body, response) => response.end(String(seen.push(request.url))));
  let redirect = [302, "/moved"];
  await using server = await startWebServer((request, body, response) => {
    if (request.url === "/events") return response.writeHead(redirect[0], { location: redirect[1] }).end();
    seen.push([request.method, request.headers.authorization, seqsIn(body)]);
    return response.end();
  });
  await using rig = await startRig({ type: "http", url: `http://ann:p%40ss@127.0.0.1:${server.port}/events` });
  await rig.send({ seq: 1 });
  assert.match((await rig.becomes("waiting")).lastError, /302 Found: if \/moved is right/);
  redirect = [307, `http://127.0.0.1:${other.port}/elsewhere`];
  await rig.restart();
  assert.match((await rig.becomes("waiting")).lastError, /307/);
  redirect = [308, "/moved"];
  await rig.drained();
  assert.deepEqual(seen, [["POST", `Basic ${btoa("ann:p@ss")}`, [1]]]);
});

const needsOpenssl = { ...SLOW, skip: withoutOpenssl };

test("an untrusted certificate makes the sink wait, and a renewed file is used at once", needsOpenssl, async () => {
  using certificates = makeCertificates();
  using outdated = makeCertificates();
  const stored = [];
  await using server = await startWebServer(
    (_, body, response) => response.end(`${stored.push(...seqsIn(body))}`),
    certificates.serverOptions,
  );
  await using rig = await startRig({
    type: "http",
    url: `https://127.0.0.1:${server.port}`,
    tls: { ca: outdated.ca },
  });
  await rig.send({ seq: 1 });
  assert.match((await rig.becomes("waiting")).lastError, /certificate/i);
  copyFileSync(certificates.ca, outdated.ca);
  await rig.drained();
  assert.deepEqual(stored, [1]);
});

test("a 413 that comes before the body is read also splits the batch", SLOW, async () => {
  const stored = [];
  const server = createServer((request, response) => {
    if (request.headers["content-length"] > 100_000) return response.writeHead(413, { connection: "close" }).end();
    buffer(request).then((body) => response.end(String(stored.push(...seqsIn(body)))));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  try {
    await using rig = await startRig(sinkAt(server.address().port));
    await rig.send(range(0, 100).map((seq) => ({ seq, text: "x".repeat(40_000) })));
    assert.equal((await rig.drained()).dead, 0);
    assert.deepEqual(stored, range(0, 100));
  } finally {
    server.close();
  }
});
