import assert from "node:assert/strict";
import { createPrivateKey } from "node:crypto";
import { once } from "node:events";
import { copyFileSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { connect } from "node:tls";
import { startWebServer } from "../sinks/web-server.ts";
import { archived, archivedNumbers, configWith, slow, sourceReady } from "../sources/harness.ts";
import { connectPacket, Peer } from "../sources/peer.ts";
import { freePort, isListening, until } from "../support/basics.ts";
import { makeCertificates, openssl, withoutOpenssl } from "../support/certificates.ts";
import { curl, mosquittoPub, pahoPublish, withoutClients } from "../support/clients.ts";
import { launch, runCygnet, TestGateway } from "../support/gateway.ts";
import { TestMosquitto, withoutMosquitto } from "../support/mosquitto.ts";

const withClients = { ...slow, skip: withoutOpenssl || withoutClients };
const tls = { cert: "cert.pem", key: "key.pem", clientCa: "ca.pem" };

const filesOf = ({ serverOptions: { ca, cert, key } }) => ({ "ca.pem": ca, "cert.pem": cert, "key.pem": key });
const showing = ({ client }) => ["--cert", client.cert, "--key", client.key];
const hashOf = async (password: string) => (await runCygnet(["hash-password"], { stdin: password })).stdout.trim();
const senders = async (gateway) => (await archived(gateway)).map(({ entityId, attrs }) => [entityId, attrs.n.value]);

test("mosquitto_pub and paho-mqtt get in over TLS with credentials, and not without", withClients, async () => {
  using ours = makeCertificates();
  using foreign = makeCertificates();
  const port = await freePort();
  const users = { ada: await hashOf("s3cret wörd\n") };
  const source = {
    type: "mqtt-listener",
    port,
    tls,
    users,
    websocket: true,
    inputs: [{ match: "#", entityId: "{user}" }],
  };
  await using gateway = await TestGateway.start(configWith(source), filesOf(ours));
  const pub = (n: number, ...args) => mosquittoPub(port, "--cafile", ours.ca, "-t", "a", "-m", `{"n":${n}}`, ...args);
  assert.equal((await pub(1, "-u", "ada", "-P", "s3cret wörd")).code, 0);
  assert.equal((await pub(2, ...showing(ours), "-u", "ada")).code, 0);
  assert.match((await pub(0)).output, /not authorised/);
  assert.match((await pub(0, "-u", "ada", "-P", "wrong")).output, /bad user name or password/);
  assert.match((await pub(0, "-u", "ada", "-P", users.ada)).output, /bad user name or password/);
  assert.match((await pub(0, ...showing(foreign))).output, /not authorised/);
  assert.notEqual((await mosquittoPub(port, "-t", "a", "-m", "{}", "-u", "ada", "-P", "s3cret wörd")).code, 0);

  let n = 2;
  for (const transport of ["tcp", "websockets"]) {
    const paho = (more) => pahoPublish({ port, transport, ca: ours.ca, topic: "a", body: { n: 0 }, ...more });
    assert.equal(await paho({ user: "ada", password: "s3cret wörd", body: { n: ++n } }), "acknowledged");
    assert.equal(await paho({ ...ours.client, body: { n: ++n } }), "acknowledged");
    assert.equal(await paho({}), "refused 5");
    assert.equal(await paho({ user: "ada", password: "wrong" }), "refused 4");
  }
  const expected = [1, 2, 3, 4, 5, 6].map((n) => [n % 2 ? "ada" : "client", n]);
  assert.deepEqual(await senders(gateway), expected);
  assert.equal((await gateway.status()).sources.it.address, `mqtts://127.0.0.1:${port}`);
  assert.equal((await gateway.stop()).code, 0);
});

test("curl gets in over TLS with a password, a token or a certificate, and not without", withClients, async () => {
  using ours = makeCertificates();
  using foreign = makeCertificates();
  const port = await freePort();
  const access = { users: { ada: await hashOf("s3cret-word") }, token: await hashOf("t0ken-word") };
  const inputs = [{ match: "/in", entityId: "{user}" }];
  const source = { type: "http", port, tls, ...access, maxBodyBytes: "200KB", inputs };
  const files = { ...filesOf(ours), large: `{"n":4${" ".repeat(150_000)}}`, huge: " ".repeat(3_000_000) };
  await using gateway = await TestGateway.start(configWith(source), files);
  const url = `https://127.0.0.1:${port}/in`;
  const post = (body: string, ...args) => curl(url, "--cacert", ours.ca, "-d", body, ...args);
  assert.deepEqual(await post('{"n":1}', "-u", "ada:s3cret-word"), { status: 200, body: '{"accepted":1}' });
  assert.equal((await post('{"n":2}', "-u", "any:t0ken-word")).status, 200);
  assert.equal((await post('{"n":3}', ...showing(ours))).status, 200);
  const chunked = ["-H", "Transfer-Encoding: chunked", ...showing(ours)];
  assert.equal((await post(`@${gateway.folder.path}/large`, ...chunked)).status, 200);
  assert.equal((await post(`@${gateway.folder.path}/huge`, ...chunked)).status, 413);
  assert.equal((await post(`@${gateway.folder.path}/huge`, ...showing(ours))).status, 413);
  for (const args of [[], ["-u", "ada:wrong"], ["--oauth2-bearer", "wrong"]]) {
    assert.equal((await post('{"n":0}', ...args)).status, 401);
  }
  // The second request resumes the first one's TLS session.
  const twice = await post('{"n":0}', ...showing(foreign), "-H", "Connection: close", url);
  assert.equal(twice.body.match(/its certificate is not trusted/g).length, 2);
  assert.equal((await curl(`http://127.0.0.1:${port}/in`, "-d", '{"n":0}', "-u", "ada:s3cret-word")).status, 0);
  assert.deepEqual(await senders(gateway), [
    ["ada", 1],
    ["any", 2],
    ["client", 3],
    ["client", 4],
  ]);
});

test(
  "a certificate counts only with its key, and a resumed session only where it would pass",
  withClients,
  async () => {
    using ours = makeCertificates();
    using others = makeCertificates();
    const [port, otherPort] = [await freePort(), await freePort()];
    const config = configWith({ type: "http", port, tls });
    config.sources.other = { type: "http", port: otherPort, tls: { ...tls, clientCa: others.ca } };
    await using gateway = await TestGateway.start(config, filesOf(ours));

    // A key file ends with its public half, and that is all that curl compares with the certificate.
    const sec1 = (path: string) => createPrivateKey(readFileSync(path)).export({ type: "sec1", format: "der" });
    const wrongKey = join(gateway.folder.path, "wrong.der");
    writeFileSync(
      wrongKey,
      Buffer.concat([sec1(others.client.key).subarray(0, -65), sec1(ours.client.key).subarray(-65)]),
    );
    for (const version of ["1.2", "1.3"]) {
      const args = ["--cacert", ours.ca, "--tls-max", version, "--cert", ours.client.cert, "--key", wrongKey];
      const { status } = await curl(
        `https://127.0.0.1:${port}/ingest/a/b`,
        ...args,
        "--key-type",
        "DER",
        "-d",
        '{"n":0}',
      );
      assert.notEqual(status, 200);
    }

    const session = join(gateway.folder.path, "session");
    async function post(to: number, ...args: string[]) {
      const request = 'POST /ingest/a/b HTTP/1.1\r\nHost: a\r\nConnection: close\r\nContent-Length: 7\r\n\r\n{"n":1}';
      const command = [openssl, "s_client", "-quiet", "-connect", `127.0.0.1:${to}`];
      return (await runCygnet(args, { command, stdin: request })).stdout.split(" ")[1];
    }
    assert.equal(await post(port, "-cert", ours.client.cert, "-key", ours.client.key, "-sess_out", session), "200");
    assert.equal(await post(port, "-sess_in", session), "200");
    assert.equal(await post(otherPort, "-sess_in", session), "401");
  },
);

test("an admin port that wants a certificate refuses others, and the commands still work", withClients, async () => {
  using ours = makeCertificates();
  const source = { type: "mqtt-listener", port: await freePort(), tls, token: "t0ken-word" };
  await using gateway = await TestGateway.prepare(configWith(source, { admin: { tls } }), filesOf(ours));
  gateway.process = launch(["run", "--config", gateway.configPath]);
  await until("the gateway to start", () => gateway.log.includes("the console is at https://"));
  const get = (path: string, ...args) =>
    curl(`https://localhost:${gateway.adminPort}${path}`, "--cacert", ours.ca, ...args);
  assert.equal((await get("/healthz")).status, 200);
  assert.equal((await get("/v1/status")).status, 401);
  assert.equal((await get("/v1/status", ...showing(ours))).status, 200);
  assert.equal((await get("/v1/reload", ...showing(ours), "-XPOST", "-H", "Origin: https://a.example")).status, 403);
  const simulated = await gateway.command("simulate", "--count", "3");
  assert.equal(simulated.code, 0, simulated.stderr);
  const { code, stdout, stderr } = await gateway.command("status", "--json");
  assert.equal(code, 0, stderr);
  assert.equal(JSON.parse(stdout).accepted, 3);
});

test(
  "renewed files serve new connections, old ones stay, and a half-done renewal harms none",
  withClients,
  async () => {
    using old = makeCertificates();
    using renewed = makeCertificates();
    const [port, webPort] = [await freePort(), await freePort()];
    const config = configWith({ type: "mqtt-listener", port, tls });
    config.sources.web = { type: "http", port: webPort, tls };
    await using gateway = await TestGateway.start(config, filesOf(old));
    const own = { ca: readFileSync(old.ca), cert: readFileSync(old.client.cert), key: readFileSync(old.client.key) };
    using peer = new Peer(connect({ host: "127.0.0.1", port, ...own }));
    await once(peer.socket, "secureConnect");
    peer.send(connectPacket());
    await peer.publish("a", { n: 1 });
    async function accepts(set, n: number) {
      const args = [...showing(set), "--cacert", set.ca, "-d", `{"n":${n}}`];
      const web = await curl(`https://127.0.0.1:${webPort}/ingest/a/b`, ...args);
      const mqtt = await mosquittoPub(port, "--cafile", set.ca, ...showing(set), "-t", "a", "-m", `{"n":${n}}`);
      return [web.status === 200, mqtt.code === 0];
    }
    const install = (from: string, name: string) => copyFileSync(from, join(gateway.folder.path, name));
    install(renewed.server.cert, "cert.pem");
    assert.deepEqual(await accepts(old, 2), [true, true]);
    assert.match(gateway.log, /keeping the last good certificate: .*key.pem is not the key of the certificate/);
    const checked = await gateway.command("check");
    assert.equal(checked.code, 2);
    assert.match(checked.stderr, /sources.it: cannot use "tls.key"/);
    assert.equal((await gateway.command("reload")).code, 2);
    install(renewed.server.key, "key.pem");
    install(renewed.ca, "ca.pem");
    assert.deepEqual(await accepts(renewed, 3), [true, true]);
    assert.deepEqual(await accepts(old, 0), [false, false]);
    await peer.publish("a", { n: 4 });
    assert.deepEqual(await archivedNumbers(gateway), [1, 2, 2, 3, 3, 4]);
  },
);

test("a store's expired certificate is an outage with its reason, which a renewal ends", withClients, async () => {
  using ours = makeCertificates();
  const served = { ...ours.serverOptions, cert: ours.expiring() };
  await sleep(1100);
  const bodies = [];
  await using store = await startWebServer((_request, body, response) => response.end(void bodies.push(body)), served);
  const port = await freePort();
  const quick = { batch: { timeout: "10ms" }, retry: { intervals: ["100ms"] } };
  const hook = { type: "http", url: `https://127.0.0.1:${store.port}/`, tls: { ca: ours.ca }, ...quick };
  await using gateway = await TestGateway.start({ sources: { web: { type: "http", port } }, sinks: { hook } });
  await curl(`http://127.0.0.1:${port}/ingest/a/b`, "-d", '{"n":1}');
  // Deno has one text for all that is wrong with a certificate.
  const reason = "Deno" in globalThis ? /unable to verify the first certificate/ : /certificate has expired/;
  await until("the reason", async () => reason.test((await gateway.status()).sinks.hook.lastError));
  assert.equal(bodies.length, 0);
  await store.stop();
  served.cert = ours.serverOptions.cert;
  await store.start();
  assert.deepEqual([(await gateway.drained("hook")).delivered, bodies.length], [1, 1]);
});

const withBroker = { ...slow, skip: withoutOpenssl || withoutMosquitto };

test("mqtt-client trusts only its authority, shows its certificate, and reads renewed files", withBroker, async () => {
  using ours = makeCertificates();
  using foreign = makeCertificates();
  const port = await freePort();
  const files = [`cafile ${ours.ca}`, `certfile ${ours.server.cert}`, `keyfile ${ours.server.key}`];
  await using broker = await TestMosquitto.start({
    lines: [`listener ${port} 127.0.0.1`, ...files, "require_certificate true"],
  });
  await until("the TLS listener", () => isListening(port));
  const source = { type: "mqtt-client", url: `mqtts://127.0.0.1:${port}`, tls: { ca: "ca.pem", ...ours.client } };
  await using gateway = await TestGateway.start(configWith(source), filesOf(foreign));
  await until("the reason", async () => /certificate/i.test((await gateway.status()).sources.it.problem));
  const refused = await gateway.command("check", "--connect");
  assert.equal(refused.code, 1);
  assert.match(refused.stderr, /certificate/i);
  copyFileSync(ours.ca, join(gateway.folder.path, "ca.pem"));
  assert.equal((await gateway.command("check", "--connect")).code, 0);
  await sourceReady(gateway);
  using device = await Peer.connect(broker.port);
  await device.publish("a", { n: 1 });
  assert.deepEqual(await archivedNumbers(gateway, 1), [1]);
});
