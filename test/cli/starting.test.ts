import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { commands } from "../../src/cli/registry.ts";
import { freePort, scratchFolder } from "../support/basics.ts";
import { runCygnet, TestGateway } from "../support/gateway.ts";

test("what init writes passes check and test, also with every comment's example switched on", async () => {
  using folder = scratchFolder();
  const run = (...args: string[]) =>
    runCygnet(args, { cwd: folder.path, env: { DATABASE_URL: "postgres://127.0.0.1/x" } });
  assert.deepEqual(JSON.parse((await run("init", "--json")).stdout).written, ["routing/rules.json", "cygnet.json"]);
  assert.equal((await run("test")).stdout, "ok      a room's reading\n1 passed, 0 failed\n");
  for (const path of ["cygnet.json", "routing/rules.json"].map((name) => join(folder.path, name))) {
    writeFileSync(path, readFileSync(path, "utf8").replace(/^( +)\/\/ ("\w+":|\{)/gm, "$1$2"));
  }
  const again = await run("init");
  assert.equal(again.code, 1);
  assert.match(again.stderr, /exists already/);
  assert.match((await run("check")).stdout, /is valid: 4 sources, 2 rules, 4 sinks/);
});

test("test names each example that fails, with its line and the difference", async () => {
  const rules = `{ "rules": [
    { "name": "rigs", "when": { "entityType": "Test" }, "drop": true },
    { "name": "short", "attributes": [{ "name": "t", "rename": "temperature" }] }],
    "examples": [
      { "path": "/ingest/Room/a", "headers": { "Fiware-Service": "city" }, "body": { "t": 1, "h": 2 },
        "expect": [{ "service": "city", "attrs": { "h": 2, "temperature": 1 }, "rules": ["short"], "to": ["out"] }] },
      { "path": "/ingest/Test/a", "body": "{\\"t\\":1}", "expect": [{ "to": [] }] },
      { "path": "/ingest/Room/a", "body": "{", "refused": "JSON" },
      { "name": "wrong", "path": "/ingest/Room/a", "body": { "t": 1 }, "expect": [{ "attrs": { "t": 1 } }] },
      { "path": "/ingest/Room/a", "body": { "t": 1 }, "refused": "JSON" },
      { "path": "/elsewhere", "body": { "t": 1 }, "expect": [] }] }`;
  const config = {
    sources: { web: { type: "http" } },
    rules: "rules.json",
    sinks: { out: { type: "file", path: "out" } },
  };
  await using gateway = await TestGateway.prepare(config, { "rules.json": rules });
  const { code, stdout } = await gateway.command("test");
  assert.equal(code, 1);
  assert.match(
    stdout,
    /FAILED {2}wrong \(.*rules.json:9\)\n +event 1: expected "attrs" to be \{"t":1\}, found \{"temperature":1\}/,
  );
  const { examples } = JSON.parse((await gateway.command("test", "--json")).stdout);
  assert.deepEqual(
    examples.map(({ ok }) => ok),
    [true, true, true, false, false, false],
  );

  writeFileSync(join(gateway.folder.path, "rules.json"), '{ "rules": [], "examples": [{ "body": 1, "expect": [] }] }');
  assert.match(
    (await gateway.command("test")).stderr,
    /rules.json:1: "examples\[0\]": expected exactly one of "topic"/,
  );
  writeFileSync(join(gateway.folder.path, "rules.json"), '{ "rules": [] }');
  assert.equal((await gateway.command("test")).code, 1);
});

test("simulate feeds either kind of listener through its own inputs and credentials", async () => {
  const inputs = [{ match: "raw/#", ignore: true }, { match: "tele/{site}/{entityId}/SENSOR" }];
  await using gateway = await TestGateway.start({
    sources: {
      web: { type: "http", port: await freePort(), token: "web-secret" },
      devices: { type: "mqtt-listener", port: await freePort(), users: { ann: "mqtt-secret" }, inputs },
    },
    sinks: { out: { type: "file", path: "out" } },
  });
  const simulate = (...args: string[]) => gateway.command("simulate", "--devices", "6", "--rate", "1000", ...args);
  for (const source of ["web", "devices"]) {
    const { stdout, stderr } = await simulate("--count", "60", "--source", source, "--json");
    assert.deepEqual(JSON.parse(stdout || JSON.stringify(stderr)), { source, acknowledged: 60, refused: 0 });
  }
  assert.equal((await gateway.drained("out")).delivered, 120);
  const { devices } = await (await gateway.admin("/v1/devices?search=pump-2")).json();
  assert.deepEqual(
    devices.map(({ entityId, events }) => [entityId, events]),
    [
      ["demo-pump-2", 10],
      ["demo-pump-2", 10],
    ],
  );
  assert.equal((await simulate("--source", "nope")).code, 2);
  await gateway.stop();
  for (const source of ["web", "devices"])
    assert.match((await simulate("--source", source)).stderr, /Is the gateway running/);
});

test("each command's help starts with its usage", async () => {
  for (const [name, [, load]] of commands) assert.ok((await load()).help.startsWith(`Usage: cygnet ${name}`), name);
});
