import assert from "node:assert/strict";
import { test } from "node:test";
import { makeCertificates, withoutOpenssl } from "../support/certificates.ts";
import { directSink } from "./direct.ts";
import { replyJson } from "./front.ts";
import { SLOW, startRig } from "./rig.ts";
import { startWebServer } from "./web-server.ts";

test("a token and a password are sent, and two ways to log in are refused", SLOW, async () => {
  const seen = [];
  await using server = await startWebServer(({ headers }, _body, response) =>
    response.end(`${seen.push(headers.authorization)}`),
  );
  const sink = { type: "http", url: `http://127.0.0.1:${server.port}` };
  for (const login of [{ token: "abc" }, { user: "ann", password: "p:ñ" }]) {
    await using direct = await directSink({ ...sink, ...login });
    await direct.store([{ seq: 1 }]);
  }
  assert.deepEqual(seen, ["Bearer abc", `Basic ${Buffer.from("ann:p:ñ").toString("base64")}`]);
  await assert.rejects(directSink({ ...sink, token: "abc", user: "a", password: "b" }), /only one way/);
});

/** Gives tokens at /token, and takes events only with the latest one. */
async function startOauth2() {
  const server = await startWebServer(({ url, headers }, body, response) => {
    if (url !== "/token") {
      const isKnown = headers.authorization === `Bearer token-${state.valid}`;
      return response.writeHead(isKnown ? state.status : 401).end(headers.authorization);
    }
    state.asked.push({
      login: headers.authorization,
      key: headers["x-key"],
      ...Object.fromEntries(new URLSearchParams(`${body}`)),
    });
    if (state.isRefusing) return replyJson(response, 400, { error: "invalid_client", error_description: `${body}` });
    state.valid = state.asked.length;
    return replyJson(response, 200, { access_token: `token-${state.valid}`, expires_in: state.seconds });
  });
  const url = `http://127.0.0.1:${server.port}`;
  const oauth2 = { tokenUrl: `${url}/token`, clientId: "edge 7", clientSecret: "s3:cret+", scope: "a b" };
  const sink = (more = {}) => ({ type: "http", url, headers: { "x-key": "k" }, oauth2: { ...oauth2, ...more } });
  const state = { ...server, sink, asked: [], valid: 0, seconds: 3600, status: 200, isRefusing: false };
  return state;
}

test("an OAuth 2 token is kept, and renewed when it is revoked or near its end", SLOW, async () => {
  await using server = await startOauth2();
  await using direct = await directSink(server.sink());
  await Promise.all([1, 2].map((seq) => direct.store([{ seq }])));
  await direct.store([{ seq: 3 }]);
  const login = `Basic ${btoa("edge+7:s3%3Acret%2B")}`;
  assert.deepEqual(server.asked, [{ login, key: undefined, grant_type: "client_credentials", scope: "a b" }]);
  Object.assign(server, { valid: 0, seconds: 0.000_001 });
  await direct.store([{ seq: 4 }]);
  await direct.store([{ seq: 5 }]);
  assert.equal(server.asked.length, 3);
  server.status = 500;
  assert.match((await direct.attempt([{ seq: 6 }])).reason, /500.*Bearer \*\*\*$/);
});

test("a refused client waits, says so, and shows no secret", SLOW, async () => {
  await using server = await startOauth2();
  server.isRefusing = true;
  await using rig = await startRig(server.sink({ clientAuth: "form", parameters: { audience: "lake" } }));
  await rig.send({ seq: 1 });
  assert.match((await rig.becomes("waiting")).lastError, /cannot get a token .*400 \(invalid_client\)/);
  server.isRefusing = false;
  assert.equal((await rig.drained()).dead, 0);
  assert.doesNotMatch(rig.gateway.log, /cret/);
  const { login, client_id, client_secret, audience } = server.asked[0];
  assert.deepEqual([login, client_id, client_secret, audience], [undefined, "edge 7", "s3:cret+", "lake"]);
});

test("each sink that speaks HTTP reaches a private authority's server only with its CA file", {
  ...SLOW,
  skip: withoutOpenssl,
}, async () => {
  using files = makeCertificates();
  let requests = 0;
  await using server = await startWebServer(
    (_request, _body, response) => response.writeHead(503).end(`${++requests}`),
    files.serverOptions,
  );
  const url = `https://127.0.0.1:${server.port}`;
  const sinks = [
    { type: "libsql", url },
    { type: "orion", url },
    { type: "hdfs", url, user: "a" },
    { type: "ckan", url, token: "a" },
    { type: "dynamodb", endpoint: url, accessKeyId: "a", secretAccessKey: "b" },
  ];
  for (const sink of sinks) {
    for (const tls of [undefined, { ca: files.ca }]) {
      requests = 0;
      await using direct = await directSink({ ...sink, tls });
      assert.match(
        JSON.stringify(await direct.attempt([{ seq: 1 }])),
        tls ? /"unavailable".*503/ : /"unavailable".*certificate/,
        sink.type,
      );
      assert.equal(requests > 0, !!tls, sink.type);
    }
  }
});
