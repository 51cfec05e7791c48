import assert from "node:assert/strict";
import { globSync, mkdirSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { startWebServer } from "../sinks/web-server.ts";
import { archived, archivedNumbers, configWith, gatewayWith, slow, sourceReady } from "../sources/harness.ts";
import { Peer, publish, upTo } from "../sources/peer.ts";
import { freePort, isListening, until } from "../support/basics.ts";
import { TestGateway } from "../support/gateway.ts";
import { TestMosquitto, withoutMosquitto } from "../support/mosquitto.ts";
import { post, reloadWith, tryReload } from "./support.ts";

const renaming = (entityId: string) => JSON.stringify({ rules: [{ name: "all", set: { entityId } }] });
const write = (gateway: TestGateway, name: string, text: string) =>
  writeFileSync(join(gateway.folder.path, name), text);
const entityIds = async (gateway: TestGateway) => (await archived(gateway)).map(({ entityId }) => entityId);

/** An HTTP store. It answers nothing while `isStuck`. */
async function startStore() {
  const store = { isStuck: false, requests: 0, events: [] };
  const server = await startWebServer((_request, body, response) => {
    store.requests++;
    if (store.isStuck) return;
    store.events.push(...JSON.parse(body.toString()));
    response.end();
  });
  const sink = { type: "http", url: `http://127.0.0.1:${server.port}/`, batch: { timeout: "10ms" }, timeout: "10m" };
  const numbers = () => store.events.map(({ attrs }) => attrs.n.value);
  return Object.assign(store, server, { sink, numbers });
}

test("SIGHUP and the command change inputs and credentials, and connections stay", slow, async () => {
  const [port, web] = [await freePort(), await freePort()];
  const configOf = (word: string, inputs) => {
    const config = configWith(
      { type: "mqtt-listener", port, users: { ada: word }, inputs },
      { gatewayId: word.length.toString() },
    );
    return { ...config, sources: { ...config.sources, web: { type: "http", port: web, token: word } } };
  };
  await using gateway = await TestGateway.start(configOf("old-word", [{ match: "{entityId}/+" }]));
  using device = await Peer.connect(port, { username: "ada", password: "old-word" });
  await device.publish("left/right", { n: 1 });
  gateway.configure(configOf("newer-word", [{ match: "+/{entityId}" }]));
  process.kill(gateway.process.child.pid, "SIGHUP");
  await until("the reload", () => gateway.log.includes("reloaded: gatewayId, sources.it, sources.web"));
  await device.publish("left/right", { n: 2 });
  using stale = await Peer.connect(port, { username: "ada", password: "old-word" });
  using fresh = await Peer.connect(port, { username: "ada", password: "newer-word" });
  assert.deepEqual([stale.connack.returnCode, fresh.connack.returnCode], [4, 0]);
  assert.equal(await post(web, 0, { authorization: "Bearer old-word" }), 401);
  assert.equal(await post(web, 3, { authorization: "Bearer newer-word" }), 200);
  const seen = (await archived(gateway)).map((event) => `${event.gateway} ${event.entityId}`);
  assert.deepEqual(seen, ["8 left", "10 right", "10 w"]);

  await device.publish("a/newer-word/old-word", { n: 0 });
  await until("the log line", () => gateway.log.includes('"a/***/***"'));
  assert.doesNotMatch(gateway.log, /newer-word/);
  assert.equal((await gateway.command("reload")).stdout, "reloaded: nothing has changed\n");
  for (const token of ["first-token", "second-token"]) {
    gateway.configure({ ...configOf("newer-word", [{ match: "+/{entityId}" }]), admin: { token } });
    assert.equal((await gateway.command("reload")).stdout, "reloaded: admin\n");
  }
  assert.equal((await tryReload(gateway, { authorization: "Bearer first-token" })).status, 401);
  assert.equal((await tryReload(gateway, { authorization: "Bearer second-token" })).status, 200);
});

test("a bad file changes nothing, and the log, the reply and the status say why", slow, async () => {
  const port = await freePort();
  await using occupant = await startWebServer(() => {});
  const source = { type: "http", port };
  await using gateway = await TestGateway.start(configWith(source), { "rules.json": renaming("renamed") });
  const changed = { rules: "rules.json" };
  const withSource = (other) => ({
    ...configWith(source, changed),
    sources: { it: { ...source, token: "t0ken" }, other },
  });
  const cases = [
    [configWith({ ...source, prot: 1 }, changed), /cygnet.json:\d+: .*"port"/s],
    [configWith(source, { rules: "missing.json" }), /cannot read .*missing.json/],
    [withSource({ type: "http", port: occupant.port }), /sources.other: .*the port is in use/],
    [
      withSource({ type: "http", port: 0, tls: { cert: "rules.json", key: "rules.json" } }),
      /does not hold certificates/,
    ],
    [withSource({ type: "spool", path: "." }), /holds the configuration/],
    [configWith(source, { ...changed, enrich: { sites: { file: "sites.csv" } } }), /sites.csv/],
  ];
  for (const [config, reason] of cases) {
    gateway.configure(config);
    const { status, error } = await tryReload(gateway);
    assert.equal(status, 400);
    assert.match(error, reason);
    const { reload } = await gateway.status();
    assert.deepEqual([reload.ok, reload.error], [false, error]);
    await until("the log line", () => reason.test(gateway.log));
    assert.equal(await post(port, 1), 200);
  }
  write(gateway, "cygnet.json", '{ "sources": ');
  const refused = await gateway.command("reload");
  assert.equal(refused.code, 2);
  assert.match(refused.stderr, /cygnet.json:1: /);
  assert.match((await gateway.command("status")).stdout, /a reload was refused: .*cygnet.json:1: /);
  await reloadWith(gateway, configWith(source, changed));
  await post(port, 1);
  assert.deepEqual(await entityIds(gateway), [...cases.map(() => "w"), "renamed"]);
  assert.equal((await gateway.status()).reload.ok, true);
});

test("an edited rules file is taken up alone, and a bad one is not", slow, async () => {
  const port = await freePort();
  const routing = (entityId: string, to) => JSON.stringify({ rules: [{ name: "all", set: { entityId }, to }] });
  const config = configWith({ type: "http", port }, { rules: "rules.json" });
  config.sinks.archive.routedOnly = true;
  await using gateway = await TestGateway.start(config, { "rules.json": routing("first", ["archive"]) });
  await post(port, 1);
  write(gateway, "cygnet.json", "half edited");
  write(gateway, "rules.json", routing("nowhere", undefined));
  await until("the refusal", async () => /gets nothing/.test((await gateway.status()).reload?.error));
  await post(port, 2);
  write(gateway, "rules.json", routing("second", ["archive"]));
  await until("the new rules", async () => (await gateway.status()).reload.ok);
  await post(port, 3);
  assert.deepEqual(await entityIds(gateway), ["first", "first", "second"]);
});

test("a stuck sink holds up no reload, and its backlog goes to its new address", slow, async () => {
  const port = await freePort();
  await using stuck = await startStore();
  await using mended = await startStore();
  stuck.isStuck = true;
  const configOf = (hook, more = {}) => ({ sources: { web: { type: "http", port } }, sinks: { hook }, ...more });
  await using gateway = await TestGateway.start(configOf(stuck.sink));
  await post(port, 1);
  await until("the write", () => stuck.requests === 1);
  await post(port, 2);
  assert.deepEqual((await reloadWith(gateway, configOf(stuck.sink, { log: { level: "debug" } }))).changed, ["log"]);
  for (const workers of [2, 3, 4]) await reloadWith(gateway, configOf({ ...mended.sink, workers }));
  await post(port, 3);
  await gateway.drained("hook");
  assert.deepEqual([stuck.requests, mended.numbers()], [1, [1, 2, 3]]);
});

test("a renamed sink keeps its backlog until it is moved, and a pause outlasts a change", slow, async () => {
  const port = await freePort();
  await using store = await startStore();
  const configOf = (sinks) => ({ sources: { web: { type: "http", port } }, sinks });
  await using gateway = await TestGateway.start(configOf({ old: store.sink }));
  await gateway.command("pause", "old");
  await post(port, 1);
  await reloadWith(gateway, configOf({ old: { ...store.sink, workers: 3 } }));
  await until("the pause", async () => (await gateway.status()).sinks.old.state === "paused");
  await reloadWith(gateway, configOf({ renamed: store.sink }));
  await gateway.command("pause", "renamed");
  await post(port, 2);
  const { old } = (await gateway.status()).sinks;
  assert.deepEqual([old.state, old.queued], ["removed", 1]);
  assert.match(gateway.log, /sink "old" is no longer configured, and its 1 events are kept/);
  const moved = await gateway.command("channel", "move", "old", "renamed");
  assert.equal(moved.code, 0, moved.stderr);
  await gateway.command("resume", "renamed");
  await gateway.drained("renamed");
  assert.deepEqual(store.numbers(), [1, 2]);
});

test("a full channel holds up no reload, and discards once it is told that it may", slow, async () => {
  const port = await freePort();
  const configOf = (whenFull: string) => configWith({ type: "http", port }, { channel: { maxBytes: "1MB", whenFull } });
  await using gateway = await TestGateway.start(configOf("block"));
  await gateway.command("pause", "archive");
  const noise = () => Buffer.from(crypto.getRandomValues(new Uint8Array(20_000))).toString("base64");
  await until("the channel to fill", async () => (await post(port, noise())) === 503);
  const config = configOf("drop-oldest");
  config.sinks.added = { type: "file", path: "added" };
  await reloadWith(gateway, config);
  await until("room", async () => (await post(port, noise())) === 200);
  assert.ok((await gateway.status()).sinks.archive.dropped > 0);
});

test("sources come, go and trade ports, and a moved broker remembers its sessions", slow, async () => {
  const [first, second] = [await freePort(), await freePort()];
  const configOf = (sources) => ({ ...configWith({}), sources });
  const listeners = (web: number, port: number) => ({
    web: { type: "http", port: web },
    it: { type: "mqtt-listener", port },
  });
  await using gateway = await TestGateway.start(configOf(listeners(first, second)));
  const session = { clientId: "meter", clean: false };
  const message = publish(7, "a", { n: 1 }, { qos: 2 });
  using before = await Peer.connect(second, session);
  before.send(message);
  await before.got("pubrec");
  assert.deepEqual((await reloadWith(gateway, configOf(listeners(second, first)))).warnings, []);
  using after = await Peer.connect(first, session);
  after.send({ ...message, dup: true });
  await after.got("pubrec");
  assert.equal(await post(second, 2), 200);

  mkdirSync(join(gateway.folder.path, "incoming"));
  write(gateway, "incoming/a.json", '{"n":3}');
  await reloadWith(
    gateway,
    configOf({ web: { type: "spool", path: "incoming", inputs: [{ match: "{entityId}.json" }] } }),
  );
  assert.deepEqual([await isListening(first), await isListening(second)], [false, false]);
  assert.deepEqual(await archivedNumbers(gateway, 3), [1, 2, 3]);
  assert.deepEqual(Object.keys((await gateway.status()).sources), ["web"]);
});

test("a spool that is replaced again and again reads each line once", slow, async () => {
  const configOf = (readers: number) =>
    configWith({ type: "spool", path: "incoming", readers, inputs: [{ match: "{entityId}.jsonl" }] });
  await using gateway = await TestGateway.start(configOf(1));
  const [rounds, lines] = [10, 3000];
  for (const round of upTo(rounds)) {
    write(
      gateway,
      "draft",
      upTo(lines)
        .map((n) => `{"n":${(round - 1) * lines + n}}\n`)
        .join(""),
    );
    renameSync(join(gateway.folder.path, "draft"), join(gateway.folder.path, `incoming/f${round}.jsonl`));
    await reloadWith(gateway, configOf(1 + (round % 2)));
    await sleep(30 * round);
  }
  await until("the spool to empty", () => globSync(join(gateway.folder.path, "incoming/*.jsonl")).length === 0);
  assert.deepEqual(
    (await archivedNumbers(gateway)).sort((a, b) => a - b),
    upTo(rounds * lines),
  );
});

test("queries follow a reload, and a local store passes to its changed sink", slow, async () => {
  const port = await freePort();
  const configOf = (size: number, name: string, select) => ({
    sources: { web: { type: "http", port } },
    sinks: { local: { type: "libsql", url: "file:history.db", batch: { size, timeout: "10ms" } } },
    queries: { [name]: { sink: "local", from: "web", select } },
  });
  await using gateway = await TestGateway.start(configOf(10, "total", { n: { sum: "n" } }));
  const ask = async (name: string) => await (await gateway.admin(`/v1/queries/${name}`)).json();
  await post(port, 1);
  await gateway.drained("local");
  assert.deepEqual(await ask("total"), [{ n: 1 }]);
  await reloadWith(gateway, configOf(20, "range", { least: { min: "n" }, most: { max: "n" } }));
  await post(port, 2);
  await gateway.drained("local");
  assert.deepEqual(await ask("range"), [{ least: 1, most: 2 }]);
  assert.match((await ask("total")).error, /no query "total"/);
});

test("a reload in a drain mends a sink, and starts no source", slow, async () => {
  const port = await freePort();
  await using store = await startStore();
  const configOf = (hook) => ({ sources: { web: { type: "http", port } }, sinks: { hook } });
  await using gateway = await TestGateway.start(
    configOf({ ...store.sink, url: `http://127.0.0.1:${await freePort()}/` }),
  );
  await post(port, 1);
  const drained = gateway.command("drain");
  await until("the source to stop", async () => !(await isListening(port)));
  await reloadWith(gateway, configOf(store.sink));
  assert.equal((await drained).code, 0);
  const { ready } = (await gateway.status()).sources.web;
  assert.deepEqual([store.numbers(), ready, await isListening(port)], [[1], false, false]);
});

test("what needs a restart keeps its running value, and is named", slow, async () => {
  const port = await freePort();
  await using gateway = await gatewayWith({ type: "http", port });
  const wanted = {
    channel: { maxBytes: "5MB" },
    admin: { port: await freePort(), token: "t0ken-word" },
    gatewayId: "new",
  };
  gateway.configure(configWith({ type: "http", port }, wanted));
  const needsRestart = ["channel.maxBytes", "admin.port", "admin.token"];
  const { stdout } = await gateway.command("reload", "--json");
  assert.deepEqual(JSON.parse(stdout), { changed: ["gatewayId"], needsRestart, warnings: [] });
  const status = await gateway.status();
  assert.deepEqual([status.gatewayId, status.channel.maxBytes, status.reload.needsRestart], ["new", 1e9, needsRestart]);
});

test("mqtt-client changes its subscriptions on the connection it has", {
  ...slow,
  skip: withoutMosquitto,
}, async () => {
  await using broker = await TestMosquitto.start({ users: { ada: "right-word" }, lines: ["log_type all"] });
  const configOf = (password: string, match: string) =>
    configWith({ type: "mqtt-client", url: broker.url, username: "ada", password, inputs: [{ match }] });
  await using gateway = await TestGateway.start(configOf("wrong-word", "old/{entityId}"));
  await reloadWith(gateway, configOf("right-word", "old/{entityId}"));
  await sourceReady(gateway);
  await reloadWith(gateway, configOf("right-word", "new/{entityId}"));
  await until("the old filter to go", () => broker.server.log.includes("Sending UNSUBACK"));
  using device = await Peer.connect(broker.port, { username: "ada", password: "right-word" });
  await device.publish("old/a", { n: 0 });
  await device.publish("new/a", { n: 1 });
  assert.deepEqual(await archivedNumbers(gateway, 1), [1]);
  assert.deepEqual([(await gateway.status()).refused, broker.server.log.match(/ as cygnet\w+/g).length], [0, 1]);
});
