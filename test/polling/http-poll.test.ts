import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { startWebServer } from "../sinks/web-server.ts";
import { makeCertificates, withoutOpenssl } from "../support/certificates.ts";
import { TestGateway } from "../support/gateway.ts";
import { deviceWhen, jsonLines, stored, storesMore, toFiles, valuesOf } from "./support.ts";

test("only whole, successful replies are stored, over TLS and with a login", { skip: withoutOpenssl }, async () => {
  using certificates = makeCertificates();
  // CBOR for {"watts": 1500}, which is not valid as text.
  const good = (response) =>
    response.setHeader("content-type", "application/cbor").end(Buffer.from("a16577617474731905dc", "hex"));
  let answer = good;
  const requests = new Set();
  await using server = await startWebServer(
    (request, _body, response) => {
      requests.add(`${request.method} ${request.url} ${request.headers.authorization}`);
      answer(response);
    },
    { cert: readFileSync(certificates.server.cert), key: readFileSync(certificates.server.key) },
  );
  const plc = {
    ...{
      type: "http-poll",
      url: `https://127.0.0.1:${server.port}/status?t=1`,
      tls: { ca: certificates.ca },
      token: "sesame",
    },
    ...{
      every: "50ms",
      timeout: "1s",
      maxBackoff: "100ms",
      maxBodyBytes: 1000,
      inputs: [{ match: "#", entityId: "roof" }],
    },
  };
  await using gateway = await TestGateway.start({ sources: { plc }, sinks: toFiles });
  await storesMore(gateway, "roof");

  for (const [fault, cause] of [
    [(response) => response.writeHead(503).end('{"watts":0}'), /503 Service Unavailable/],
    [(response) => response.end(`{"watts":0}${" ".repeat(2000)}`), /"maxBodyBytes"/],
    [(response) => response.writeHead(200, { "content-length": 50 }).write('{"watts":0}'), /timed out/],
    [
      (response) => response.writeHead(200, { "content-length": 50 }).write('{"watts":0}', () => response.destroy()),
      /abort|reset|closed|hang up/i,
    ],
  ]) {
    answer = fault;
    await deviceWhen(gateway, "127.0.0.1", ({ state, problem }) => state === "failing" && cause.test(problem));
  }
  answer = good;
  await storesMore(gateway, "roof");
  for (const event of stored(gateway)) assert.deepEqual(valuesOf(event), { watts: 1500 });
  assert.deepEqual([...requests], ["GET /status?t=1 Bearer sesame"]);
  assert.deepEqual(jsonLines((await gateway.command("poll", "plc", "--json")).stdout).map(valuesOf), [{ watts: 1500 }]);
});

test("explain gives a path to the source that listens before one that polls", async () => {
  const sources = {
    solar: { type: "http-poll", url: "http://127.0.0.1:9/status", inputs: [{ match: "#", entityId: "roof" }] },
    web: { type: "http", inputs: [{ match: "/data/{entityId}" }] },
  };
  await using gateway = await TestGateway.prepare({ sources, sinks: toFiles }, { "reading.json": '{"watts":1}' });
  const explained = async (path) => (await gateway.command("explain", "--path", path, "--json", "reading.json")).stdout;
  assert.match(await explained("/data/m1"), /"entityId":"m1"/);
  assert.match(await explained("/status"), /"entityId":"roof"/);
});
