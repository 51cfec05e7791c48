import assert from "node:assert/strict";
import { once } from "node:events";
import { copyFileSync } from "node:fs";
import { createServer } from "node:http";
import { connect } from "node:net";
import { test } from "node:test";
import { freePort, scratchFolder } from "../support/basics.ts";
import { makeCertificates, withoutOpenssl } from "../support/certificates.ts";
import { fakeTime, withoutFakeTime } from "../support/fake-time.ts";
import { SLOW, startHub, startSite } from "./rig.ts";

test("a site that booted in 1970 trusts only the right hub, and learns its events' true times from it", {
  ...SLOW,
  skip: withoutOpenssl || withoutFakeTime,
}, async () => {
  using certificates = makeCertificates();
  using others = makeCertificates();
  using folder = scratchFolder();
  const { env } = fakeTime(folder.path, 60_000);
  await using hub = await startHub({ source: { tls: certificates.server } });
  const sink = { url: `wss://127.0.0.1:${hub.port}`, tls: { ca: others.ca } };
  await using site = await startSite("plant-7", hub.port, { sink }, {}, { env });
  const spans: number[][] = [];
  async function send(n: number) {
    const beforeMs = Date.now();
    await site.send(n, 1);
    spans.push([beforeMs, Date.now()]);
  }
  await send(0);
  await site.waitsWith(/not from a trusted authority/);
  assert.equal((await hub.siteWhere("plant-7", Boolean)).lastSeenAt, null);
  await site.stop("SIGKILL");
  await site.start({ env });
  await send(1);
  copyFileSync(certificates.ca, others.ca);
  await site.drained("hub");
  await send(2);
  await site.drained("hub");
  await hub.drained("store");
  assert.deepEqual(hub.numbers(), [0, 1, 2]);
  for (const [at, { time, receivedAt }] of hub.events().entries()) {
    assert.equal(time, receivedAt);
    assert.ok(
      Date.parse(time) > spans[at][0] - 2000 && Date.parse(time) < spans[at][1] + 2000,
      `${time} for ${spans[at]}`,
    );
  }
});

test("a site with an unset clock leaves a hub whose own time is past its certificate's end", {
  ...SLOW,
  skip: withoutOpenssl || withoutFakeTime,
}, async () => {
  using certificates = makeCertificates();
  using siteFolder = scratchFolder();
  using hubFolder = scratchFolder();
  await using hub = await startHub({ source: { tls: certificates.server } });
  await hub.stop();
  await hub.start(fakeTime(hubFolder.path, Date.now() + 400 * 86_400_000));
  const sink = { url: `wss://127.0.0.1:${hub.port}`, tls: { ca: certificates.ca } };
  await using site = await startSite("plant-7", hub.port, { sink }, {}, fakeTime(siteFolder.path, 60_000));
  await site.waitsWith(/certificate has expired/);
  assert.match((await site.status()).time, /^1970/);
});

test("a site goes through HTTPS_PROXY, and is named by its client certificate", {
  ...SLOW,
  skip: withoutOpenssl,
}, async () => {
  using certificates = makeCertificates();
  await using hub = await startHub({ source: { tls: { ...certificates.server, clientCa: certificates.ca } } });
  const [asked, proxyPort] = [new Set(), await freePort()];
  const proxy = createServer().on("connect", ({ url, headers }, client) => {
    asked.add(url);
    client.on("error", () => {});
    if (headers["proxy-authorization"] !== `Basic ${btoa("ann:right")}`) return client.end("HTTP/1.1 407 Who\r\n\r\n");
    client.write("HTTP/1.1 200 OK\r\n\r\n");
    client.pipe(connect(hub.port, "127.0.0.1").on("error", () => {})).pipe(client);
  });
  await once(proxy.listen(proxyPort, "127.0.0.1").unref(), "listening");
  const through = (password: string) => ({
    env: { https_proxy: "", no_proxy: "", NO_PROXY: "", HTTPS_PROXY: `http://ann:${password}@127.0.0.1:${proxyPort}` },
  });
  const tls = { ca: certificates.ca, ...certificates.client };
  const sink = { url: `wss://localhost:${hub.port}`, user: undefined, password: undefined, tls };
  await using site = await startSite("box", hub.port, { sink }, {}, through("wrong"));
  await site.send(0, 1);
  await site.waitsWith(/the proxy .* answered 407/);
  await site.stop();
  await site.start(through("right"));
  await site.drained("hub");
  await hub.drained("store");
  proxy.close();
  assert.deepEqual([hub.events()[0].gateway, ...asked], ["client", `localhost:${hub.port}`]);
});
