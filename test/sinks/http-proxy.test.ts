import assert from "node:assert/strict";
import { connect, createServer } from "node:net";
import { test } from "node:test";
import { createServer as createTlsServer } from "node:tls";
import { proxyFor } from "../../src/protocols/http/proxy.ts";
import { freePort, until } from "../support/basics.ts";
import { makeCertificates, withoutOpenssl } from "../support/certificates.ts";
import { SLOW, startRig } from "./rig.ts";
import { startWebServer } from "./web-server.ts";

const needsOpenssl = { ...SLOW, skip: withoutOpenssl };
const LOGIN = `Basic ${btoa("ann:p@ss")}`;

/** A proxy that wants `LOGIN`, and leads only to one port on loopback. */
async function startProxy(targetPort: number, tls?: object) {
  const sockets = new Set();
  function serve(client) {
    sockets.add(client.on("error", () => {}));
    client.once("data", (data) => {
      const head = data.toString("latin1");
      proxy.asked.push(head.split(" ", 2).join(" "));
      if (proxy.hangs) return;
      if (!head.includes(LOGIN)) return void client.end("HTTP/1.1 407 Who\r\ncontent-length: 0\r\n\r\n");
      const server = connect(targetPort, "127.0.0.1").on("error", () => {});
      sockets.add(server);
      if (head.startsWith("CONNECT")) client.write("HTTP/1.1 200 OK\r\n\r\n");
      else server.write(data);
      client.pipe(server).pipe(client);
    });
  }
  const listener = tls ? createTlsServer(tls, serve) : createServer(serve);
  const port = await freePort();
  await new Promise((resolve) => listener.listen(port, "127.0.0.1", resolve));
  const proxy = {
    asked: [],
    hangs: false,
    url: (password = "p%40ss") => `${tls ? "https" : "http"}://ann:${password}@127.0.0.1:${port}`,
    [Symbol.dispose]() {
      listener.close();
      for (const socket of sockets) socket.destroy();
    },
  };
  return proxy;
}

async function restartWith(rig, env: object) {
  const unset = { https_proxy: "", http_proxy: "", no_proxy: "", NO_PROXY: "", DENO_NO_UPDATE_CHECK: "1" };
  await rig.gateway.stop();
  await rig.gateway.start({ env: { ...unset, ...env } });
}

for (const isSecureProxy of [false, true]) {
  const kind = isSecureProxy ? "an https" : "an http";
  test(`HTTPS_PROXY tunnels through ${kind} proxy, with a client certificate`, needsOpenssl, async () => {
    using files = makeCertificates();
    const tls = { ...files.serverOptions, requestCert: true, rejectUnauthorized: true };
    await using server = await startWebServer((_request, _body, response) => response.end(), tls);
    using proxy = await startProxy(server.port, isSecureProxy ? files.serverOptions : undefined);
    const url = `https://localhost:${server.port}/`;
    await using rig = await startRig({ type: "http", url, tls: { ca: files.ca, ...files.client }, timeout: "2s" });

    await restartWith(rig, { HTTPS_PROXY: proxy.url("wr0ng-one") });
    await rig.send({ seq: 1 });
    assert.match((await rig.becomes("waiting")).lastError, /the proxy 127.0.0.1:\d+ answered 407/);
    assert.ok(!rig.gateway.log.includes("wr0ng-one"));

    proxy.hangs = true;
    await restartWith(rig, { HTTPS_PROXY: proxy.url() });
    await rig.becomes("waiting");
    proxy.hangs = false;
    await rig.drained();
    assert.deepEqual([...new Set(proxy.asked)], [`CONNECT localhost:${server.port}`]);
  });
}

test("a tunnel still checks the server's certificate and its name", needsOpenssl, async () => {
  using files = makeCertificates();
  let requests = 0;
  await using server = await startWebServer((_, _body, response) => response.end(`${++requests}`), files.serverOptions);
  using proxy = await startProxy(server.port);
  for (const [host, tls] of [
    ["127.0.0.1", {}],
    ["127.0.0.2", { ca: files.ca }],
  ]) {
    await using rig = await startRig({ type: "http", url: `https://${host}:${server.port}/`, tls });
    await restartWith(rig, { HTTPS_PROXY: proxy.url() });
    await rig.send({ seq: 1 });
    assert.match((await rig.becomes("waiting")).lastError, /certificate|cert's/i);
  }
  assert.equal(requests, 0);
});

test("HTTP_PROXY is asked for the whole URL, unless NO_PROXY names the host", SLOW, async () => {
  const seen = [];
  await using server = await startWebServer((request, _body, response) =>
    response.end(`${seen.push(request.headers)}`),
  );
  using proxy = await startProxy(server.port);
  const url = `http://127.0.0.1:${server.port}/in?a=1`;
  await using rig = await startRig({ type: "http", url });
  for (const [index, NO_PROXY] of ["example.org", "example.org, 127.0.0.0/8"].entries()) {
    await restartWith(rig, { HTTP_PROXY: proxy.url(), NO_PROXY });
    await rig.send({ seq: 1 });
    await until("the request", () => seen.length > index);
    await rig.drained();
    assert.deepEqual(proxy.asked, [`POST ${url}`]);
  }
  assert.equal(seen[1]["proxy-authorization"], undefined);
});

test("NO_PROXY takes names, domains, ports, addresses and ranges", () => {
  const isDirect = (url: string, NO_PROXY: string) => !proxyFor(new URL(url), { HTTPS_PROXY: "p:3128", NO_PROXY });
  const direct = [
    ["https://a.example.org", "*"],
    ["https://a.example.org", "x, EXAMPLE.org"],
    ["https://example.org", ".example.org"],
    ["https://a.example.org", "*.example.org:443"],
    ["https://10.1.2.3", "10.0.0.0/8"],
    ["https://[::1]:8443", "::1"],
    ["https://[::1]:8443", "[::1]:8443"],
  ];
  const proxied = [
    ["https://badexample.org", "example.org"],
    ["https://example.org", "example.org:8443"],
    ["https://110.1.2.3", "10.1.2.3,1.2.3,10.0.0.0/8,110.0.0.0/99"],
    ["https://example.org", ""],
  ];
  for (const [url, list] of direct) assert.ok(isDirect(url, list), `${url} with ${list}`);
  for (const [url, list] of proxied) assert.ok(!isDirect(url, list), `${url} with ${list}`);
  assert.equal(proxyFor(new URL("http://example.org"), { HTTPS_PROXY: "p:3128" }), undefined);
  assert.throws(() => proxyFor(new URL("https://example.org"), { HTTPS_PROXY: "socks5://p" }), /HTTPS_PROXY is not/);
});
