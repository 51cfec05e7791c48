import assert from "node:assert/strict";
import { once } from "node:events";
import { readdirSync, statSync } from "node:fs";
import { request } from "node:http";
import { connect } from "node:net";
import { join } from "node:path";
import { test } from "node:test";
import mqtt from "mqtt";
import { hashPassword, matchesAtOnce, matchesHash, TooManyLogins } from "../../src/protocols/listening/passwords.ts";
import { covers, overlap } from "../../src/protocols/mqtt/topics.ts";
import { archivedNumbers, configWith, gatewayWith, slow } from "../sources/harness.ts";
import { Peer, publish, upTo } from "../sources/peer.ts";
import { freePort, until } from "../support/basics.ts";
import { runCygnet, TestGateway } from "../support/gateway.ts";

function statusOf(port: number, method: string, path: string, headers = {}, body = undefined) {
  return new Promise((resolve, reject) => {
    const call = request({ host: "127.0.0.1", port, method, path, headers, agent: false }, (response) =>
      resolve(response.resume().statusCode),
    );
    call.on("error", reject).end(body);
  });
}

async function rawSocket(port: number, text = "") {
  const socket = connect(port, "127.0.0.1").on("error", () => {});
  const seen = { text: "", isClosed: false, socket, [Symbol.dispose]: () => socket.destroy() };
  socket.on("data", (bytes) => (seen.text += bytes)).on("close", () => (seen.isClosed = true));
  await once(socket, "connect");
  socket.write(text);
  return seen;
}

test("a hash is checked beside the event loop, once, and with a bounded queue", slow, async () => {
  const stored = await hashPassword("right");
  assert.notEqual(stored, await hashPassword("right"));
  let turns = 0;
  const ticker = setInterval(() => turns++, 1);
  assert.equal(await matchesHash("wrong", stored), false);
  clearInterval(ticker);
  assert.ok(turns > 0);
  assert.equal(matchesAtOnce("right", stored), false);
  assert.ok((await Promise.all(upTo(1000).map(() => matchesHash("right", stored)))).every(Boolean));
  assert.deepEqual([matchesAtOnce("right", stored), matchesAtOnce("wrong", stored)], [true, false]);

  const cheap = stored.replace("ln=14", "ln=2");
  const outcomes = await Promise.allSettled(upTo(210).map((n) => matchesHash(`guess ${n}`, cheap)));
  assert.equal(outcomes.filter(({ reason }) => reason instanceof TooManyLogins).length, 10);
});

test("a hash that is cut short or too costly is a mistake, and is not shown", slow, async () => {
  const stored = await hashPassword("right");
  for (const ada of [stored.slice(0, 30), stored.replace("ln=14", "ln=30")]) {
    await using gateway = await TestGateway.prepare(configWith({ type: "http", users: { ada } }));
    const { code, stderr } = await gateway.command("check");
    assert.equal(code, 2);
    assert.match(stderr, /cygnet hash-password/);
    assert.ok(!stderr.includes(ada));
  }
  assert.equal((await runCygnet(["hash-password"])).code, 2);
  const { code, stderr } = await runCygnet(["hash-password", "s3cret-word"]);
  assert.deepEqual([code, stderr.includes("s3cret")], [2, false]);
});

test("a filter covers another exactly when it matches all of that one's topics", () => {
  const extend = (stems, levels) => stems.flatMap((stem) => levels.map((level) => `${stem}/${level}`));
  const upToDepth = (depth, first, levels) =>
    depth === 1 ? first : [...first, ...upToDepth(depth - 1, extend(first, levels), levels)];
  const topics = upToDepth(4, ["a", "b", "$s"], ["a", "b", ""]);
  const plain = upToDepth(2, ["a", "+", "$s"], ["a", "+", ""]);
  const filters = ["#", ...plain, ...extend(plain, ["#"])];
  for (const wide of filters) {
    for (const narrow of filters) {
      const expected = topics.every((topic) => !overlap(narrow, topic) || overlap(wide, topic));
      assert.equal(covers(wide, narrow), expected, `${wide} ${narrow}`);
    }
  }
});

test("permissions bound each user's messages, wills and subscriptions, and change live", slow, async () => {
  const port = await freePort();
  const users = { ada: "ada-word", bob: "bob-word", "+": "plus-word", panel: "panel-word" };
  const permissions = {
    "*": { publish: ["site/{user}/#", "public"], subscribe: ["orders/{user}"] },
    panel: { subscribe: ["site/#"] },
  };
  const source = { type: "mqtt-listener", port, users, token: "t0ken-word", permissions };
  await using gateway = await gatewayWith(source);
  const as = (username, fields = {}) => Peer.connect(port, { username, password: users[username], ...fields });
  using panel = await as("panel", { clientId: "panel", clean: false });
  const granted = [];
  for (const filter of ["#", "+/ada/x", "orders/ada", "site/+/x"]) granted.push(await panel.subscribe(filter));
  assert.deepEqual(granted, [128, 128, 128, 1]);
  using ada = await as("ada", { clientId: "ada", will: { topic: "site/ada/gone", payload: '{"n":0}' } });
  await ada.publish("site/ada/x", { n: 1 }, { retain: true });
  await panel.got("publish");

  const claimsAda = { password: "t0ken-word" };
  for (const [user, fields] of [["bob"], ["+"], ["panel"], ["ada", claimsAda]]) {
    using peer = await as(user, fields);
    peer.send(publish(1, "site/ada/x", { n: 0 }));
    await peer.closed();
    assert.deepEqual(peer.ids("puback"), []);
  }
  using withWill = await as("bob", { will: { topic: "site/ada/gone", payload: '{"n":0}' } });
  using usurper = await as("bob", { clientId: "ada" });
  assert.deepEqual([withWill.connack.returnCode, usurper.connack.returnCode], [5, 2]);
  using guest = await as("ada", claimsAda);
  await guest.publish("public", { n: 2 });

  await panel.disconnect();
  await ada.publish("site/ada/x", { n: 3 });
  using heir = await as("bob", { clientId: "panel", clean: false });
  await ada.publish("site/ada/x", { n: 4 });
  await heir.ping();
  assert.deepEqual(heir.all("publish"), []);

  using watcher = await as("panel");
  await watcher.subscribe("site/+/y");
  gateway.configure(configWith({ ...source, permissions: { bob: { publish: ["site/#"] } } }));
  assert.equal((await gateway.command("reload")).code, 0);
  await heir.publish("site/bob/y", { n: 5 });
  await watcher.ping();
  assert.deepEqual(watcher.all("publish"), []);
  ada.send(publish(4, "site/ada/x", { n: 0 }));
  await ada.closed();
  await heir.publish("site/bob/y", { n: 6 });
  assert.deepEqual(await archivedNumbers(gateway), upTo(6));
  assert.equal((await gateway.status()).refused, 5);
});

test("WebSocket clients share the broker with the others, and foreign pages stay out", slow, async () => {
  const port = await freePort();
  const allowedOrigins = ["https://panel.example.org"];
  await using gateway = await gatewayWith({ type: "mqtt-listener", port, websocket: true, allowedOrigins });
  using device = await Peer.connect(port);
  await device.subscribe("gone");
  const will = { topic: "gone", payload: '{"n":502}' };
  const client = await mqtt.connectAsync(`ws://127.0.0.1:${port}/mqtt`, { reconnectPeriod: 0, will }, false);
  const heard = [];
  await client.on("message", (topic) => heard.push(topic)).subscribeAsync("tcp");
  const padding = "x".repeat(10_000);
  await Promise.all(upTo(500).map((n) => client.publishAsync("ws", JSON.stringify({ n, padding }), { qos: 2 })));
  await device.publish("tcp", { n: 501 });
  await until("the message", () => heard.length === 1);
  await client.endAsync(true);
  await device.got("publish");
  assert.deepEqual(await archivedNumbers(gateway), upTo(502));

  async function handshake(host: string, origin: string) {
    const fields = [
      "Upgrade: websocket",
      "Connection: Upgrade",
      "Sec-WebSocket-Version: 13",
      "Sec-WebSocket-Protocol: mqtt",
    ];
    const lines = ["GET / HTTP/1.1", `Host: ${host}`, `Origin: ${origin}`, `Sec-WebSocket-Key: ${"A".repeat(22)}==`];
    using raw = await rawSocket(port, [...lines, ...fields, "", ""].join("\r\n"));
    return Number((await until("an answer", () => raw.text)).split(" ")[1]);
  }
  const own = `127.0.0.1:${port}`;
  assert.equal(await handshake(own, allowedOrigins[0]), 101);
  assert.equal(await handshake(own, `http://${own}`), 101);
  for (const origin of ["https://a.example", "http://127.0.0.1:1", "null"])
    assert.equal(await handshake(own, origin), 403);
  assert.equal(await handshake(`a.example:${port}`, `http://a.example:${port}`), 403);
  using plain = await rawSocket(port, "GET / HTTP/1.1\r\nHost: localhost\r\n\r\n");
  await until("a refusal", () => plain.text.startsWith("HTTP/1.1 400"));
  assert.equal((await gateway.stop()).code, 0);
});

test("a web page can't send readings, unless it has the token", slow, async () => {
  const [port, guarded] = [await freePort(), await freePort()];
  const inputs = [
    { match: "/form", format: "form", entityId: "a" },
    { match: "/in", entityId: "a" },
  ];
  const config = configWith({ type: "http", port, inputs });
  config.sources.guarded = { type: "http", port: guarded, inputs, token: "t0ken-word", users: { ada: "ada-word" } };
  await using gateway = await TestGateway.start(config);
  const origin = "https://a.example";
  const rebound = { host: `a.example:${port}`, origin: `http://a.example:${port}` };
  for (const headers of [{ origin }, { origin: "null" }, rebound]) {
    assert.equal(await statusOf(port, "POST", "/in", headers, '{"n":0}'), 403);
  }
  assert.equal(await statusOf(port, "GET", "/form?n=0", { "sec-fetch-site": "cross-site" }), 403);
  assert.equal(await statusOf(port, "GET", "/form?n=0", { host: rebound.host }), 403);
  const authorization = `Basic ${btoa("ada:ada-word")}`;
  assert.equal(await statusOf(guarded, "POST", "/in", { origin, authorization }, '{"n":0}'), 403);
  assert.equal(await statusOf(port, "GET", "/form?n=1", { "sec-fetch-site": "none" }), 200);
  assert.equal(await statusOf(port, "POST", "/in", { host: "behind.a.proxy" }, '{"n":2}'), 200);
  assert.equal(await statusOf(guarded, "POST", "/in", { origin, authorization: "Bearer t0ken-word" }, '{"n":3}'), 200);
  assert.deepEqual(await archivedNumbers(gateway), [1, 2, 3]);
});

test("connections past the limit are closed, and slow senders lose theirs", slow, async () => {
  const port = await freePort();
  await using gateway = await gatewayWith({ type: "http", port, maxConnections: 3, requestTimeout: "3s" });
  const head = "POST /ingest/a/b HTTP/1.1\r\nHost: localhost\r\n";
  using silent = await rawSocket(port);
  using slowHead = await rawSocket(port, `${head}X-Slow: `);
  using slowBody = await rawSocket(port, `${head}Content-Length: 9000\r\n\r\n{"n":0}`);
  using extra = await rawSocket(port);
  await until("the fourth to be closed", () => extra.isClosed && gateway.log.includes('"maxConnections" (3)'));
  const drip = setInterval(() => [slowHead, slowBody].map(({ socket }) => socket.write(" ")), 100);
  const areClosed = () => silent.isClosed && slowHead.isClosed && slowBody.isClosed;
  await until("the slow ones to be closed", areClosed).finally(() => clearInterval(drip));
  assert.equal(await statusOf(port, "POST", "/ingest/a/b", {}, '{"n":1}'), 200);
  assert.deepEqual(await archivedNumbers(gateway), [1]);
});

test("all that the gateway writes is private to its owner", slow, async () => {
  const port = await freePort();
  const config = configWith({ type: "http", port });
  config.sinks.archive.retention = { maxAge: "1d" };
  config.sinks.local = { type: "libsql", url: "file:store/history.db", batch: { timeout: "10ms" } };
  await using gateway = await TestGateway.start(config);
  await statusOf(port, "POST", "/ingest/a/b", {}, '{"n":1}');
  await Promise.all([gateway.drained("archive"), gateway.drained("local")]);
  const names = readdirSync(gateway.folder.path, { recursive: true }).filter((name) => name !== "cygnet.json");
  for (const end of [".jsonl", "history.db-wal", "channel.db-wal", "channel.db.admin"]) {
    assert.ok(
      names.some((name) => name.endsWith(end)),
      end,
    );
  }
  const modeOf = (name: string) => statSync(join(gateway.folder.path, name), { throwIfNoEntry: false })?.mode ?? 0;
  assert.deepEqual(
    names.filter((name) => modeOf(name) & 0o077),
    [],
  );
});
