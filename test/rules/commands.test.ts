// `cygnet explain` and `cygnet check`.
import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { createServer } from "node:net";
import { test } from "node:test";
import { FILE_SINK, folderWith } from "../config/support.ts";
import { SLOW } from "../sinks/rig.ts";
import { freePort } from "../support/basics.ts";
import { runCygnet, TestGateway } from "../support/gateway.ts";

const linesOf = (stdout: string) =>
  stdout
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));

function site(port: number) {
  const store = { type: "postgres", url: `postgres://me:hunter2@127.0.0.1:${port}/plant`, dataModel: "by-entity" };
  return folderWith({
    "cygnet.json": {
      gatewayId: "gw",
      sources: {
        web: { type: "http" },
        one: { type: "mqtt-listener", inputs: [{ match: "one/{entityId}" }] },
        two: {
          type: "mqtt-client",
          url: `mqtt://127.0.0.1:${port}`,
          inputs: [{ match: "two/{entityType}/{entityId}" }],
        },
      },
      rules: "rules.json",
      sinks: { mapped: store, plain: { ...store, names: "original" }, local: { type: "libsql", url: "file:h.db" } },
    },
    "rules.json": {
      rules: [
        { name: "rigs", when: { entityType: "Test" }, drop: true },
        { name: "rooms", when: { source: "two" }, set: { entityId: "room_{entityId}" }, to: ["mapped", "plain"] },
      ],
    },
  });
}

test("explain shows events, rules and destinations, and opens neither a channel nor a connection", SLOW, async () => {
  const port = await freePort();
  let connections = 0;
  const server = createServer((socket) => socket.destroy(void connections++)).listen(port, "127.0.0.1");
  try {
    using folder = site(port);
    const explain = (stdin, ...args) => runCygnet(["explain", ...args, "-"], { cwd: folder.path, stdin });
    const { code, stdout } = await explain('[{"n":9007199254740993},{"n":2}]', "--json", "--topic", "two/Room/7");
    assert.equal(code, 0);
    assert.match(stdout, /"value":9007199254740993/);
    const [{ event, rules, destinations }, second] = linesOf(stdout);
    assert.deepEqual(
      [event.gateway, event.entityId, rules, second.event.attrs],
      ["gw", "room_7", ["rooms"], { n: { value: 2 } }],
    );
    assert.deepEqual(
      Object.entries(destinations).map(([sink, { table }]) => [sink, table]),
      [
        ["mapped", "room_7"],
        ["plain", "7"],
      ],
    );

    const dropped = await explain('{"n":1}', "--json", "--path", "/ingest/Test/t", "--header", "Fiware-Service: city");
    assert.deepEqual(
      linesOf(dropped.stdout).map((line) => [line.event.service, line.rules, line.destinations]),
      [["city", ["rigs"], {}]],
    );
    assert.match(
      (await explain('{"n":1}', "--topic", "one/a")).stdout,
      /n = 1\n {2}rules: none\n {2}to mapped: .*table "a"/,
    );
    assert.deepEqual([connections, readdirSync(folder.path).sort()], [0, ["cygnet.json", "rules.json"]]);
  } finally {
    server.close();
  }
});

test("explain exits with 1 and the cause for a refusal, and with 2 for a wrong call", SLOW, async () => {
  using folder = site(1);
  async function failure(stdin, ...args) {
    const { code, stdout, stderr } = await runCygnet(["explain", "--json", ...args], { cwd: folder.path, stdin });
    return `${code} ${stdout}${stderr}`;
  }
  assert.match(await failure('{"n":', "--topic", "one/a", "-"), /^1 .*JSON/);
  assert.match(await failure("{}", "--topic", "three", "-"), /^1 .*input/);
  assert.match(await failure("{}", "-"), /^2 the configuration has no spool source/);
  assert.match(await failure("{}", "--topic", "one/a", "--source", "ome", "-"), /^2 .*did you mean "one"/);
  assert.match(await failure("", "--topic", "one/a", "none.json"), /^2 cannot read none.json/);
});

test("with no file, explain and check use the defaults", SLOW, async () => {
  using folder = folderWith({});
  const { stdout } = await runCygnet(["explain", "--json", "--topic", "a/b", "-"], {
    cwd: folder.path,
    stdin: '{"n":1}',
  });
  assert.deepEqual(
    linesOf(stdout).map(({ event, destinations }) => [event.entityId, Object.keys(destinations)]),
    [["a/b", ["local"]]],
  );
  assert.match((await runCygnet(["check"], { cwd: folder.path })).stdout, /default configuration is valid: 2 sources/);
});

test("check exits with 2 for a mistake, and with --connect with 1 for what can't be reached", SLOW, async () => {
  using broken = folderWith({ "cygnet.json": { sinks: { out: { ...FILE_SINK, pth: "x" } } } });
  const mistake = await runCygnet(["check", "--config", "cygnet.json"], { cwd: broken.path });
  assert.deepEqual(
    [mistake.code, mistake.stderr],
    [2, 'cygnet.json:6: "sinks.out.pth": unknown key: did you mean "path"?\n'],
  );

  using folder = site(await freePort());
  assert.match((await runCygnet(["check"], { cwd: folder.path })).stdout, /is valid: 3 sources, 2 rules, 3 sinks/);
  const { code, stdout, stderr } = await runCygnet(["check", "--connect"], { cwd: folder.path });
  assert.equal(code, 1);
  assert.match(stdout, /sink "local": ok/);
  assert.match(stderr, /source "two": failed: .*ECONNREFUSED.*\nsink "mapped": failed: .*ECONNREFUSED/);
  assert.doesNotMatch(stdout + stderr, /hunter2/);
});

test("explain reads a file under the name that the spool source would see", SLOW, async () => {
  const sources = { files: { type: "spool", path: ".", inputs: [{ match: "{entityId}_*.csv" }] } };
  const csv = "time,level\n2026-03-14T09:00:00Z,4\n";
  using folder = folderWith({ "cygnet.json": { sources, sinks: { out: FILE_SINK } }, "tank_1.csv": csv });
  const { stdout, stderr } = await runCygnet(["explain", "--json", `${folder.path}/tank_1.csv`], { cwd: folder.path });
  assert.deepEqual(
    linesOf(stdout).map(({ event }) => [event.entityId, event.attrs]),
    [["tank", { level: { value: 4 } }]],
    stderr,
  );
});

test("check --connect logs in to an outside broker", SLOW, async () => {
  const port = await freePort();
  await using broker = await TestGateway.start({
    sources: { in: { type: "mqtt-listener", port, users: { ann: "p@ss:word" } } },
    sinks: { out: FILE_SINK },
  });
  const sources = { up: { type: "mqtt-client", url: `mqtt://ann:old@127.0.0.1:${port}`, password: "${PASSWORD}" } };
  using folder = folderWith({ "cygnet.json": { sources, sinks: { out: FILE_SINK } } });
  const check = (PASSWORD) => runCygnet(["check", "--connect"], { cwd: folder.path, env: { PASSWORD } });
  assert.match((await check("p@ss:word")).stdout, /source "up": ok/, broker.log);
  assert.match((await check("wrong-one")).stderr, /source "up": failed: Connection refused/);
});
