import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { statSync } from "node:fs";
import { get } from "node:http";
import { test } from "node:test";
import { commands } from "../../src/cli/registry.ts";
import { Rig, range } from "../channel/rig.ts";
import { cygnet, runCygnet } from "../support/gateway.ts";

test("--version and --help answer for every command, and a wrong call exits with 2", async () => {
  assert.match((await runCygnet(["--version"])).stdout, /^cygnet \d+\.\d+\.\d+\n$/);
  const { stdout } = await runCygnet(["--help"]);
  for (const name of commands.keys()) {
    assert.ok(stdout.includes(`\n  ${name} `), name);
    assert.match((await runCygnet([name, "--help"])).stdout, new RegExp(`^Usage: cygnet ${name}`));
  }
  for (const args of [[], ["frobnicate"], ["run", "--confgi", "x"], ["skip", "history"], ["channel", "move", "a"]]) {
    const wrong = await runCygnet(args);
    assert.deepEqual([wrong.code, wrong.stdout], [2, ""], String(args));
  }
});

test("SIGTERM delivers what waits and exits with 0, and info logs no line a message", async () => {
  await using rig = await Rig.start({}, { cloud: { batch: { timeout: "1h" } }, down: {} });
  rig.up.add("cloud");
  await rig.postAll(range(1, 50));
  const { code, stderr } = await rig.gateway.stop();
  assert.deepEqual([code, rig.numbers()], [0, range(1, 50)]);
  assert.ok(stderr.split("\n").length < 12, stderr);
  for (const { path } of rig.files()) assert.equal(statSync(path).mode & 0o077, 0, path);
});

test("a long result reaches a slow pipe whole, and a pipe that closes early is no failure", async () => {
  await using rig = await Rig.prepare();
  const input = JSON.stringify(range(1, 3000).map((n) => ({ n })));
  const explain = `${cygnet.join(" ")} explain --json --path /ingest/Room/a -`;
  const through = (reader: string) =>
    execFileSync("bash", ["-o", "pipefail", "-c", `${explain} | ${reader}`], {
      input,
      cwd: rig.gateway.folder.path,
      timeout: 60_000,
    });
  assert.equal(Number(through("{ read -r first; sleep 0.5; wc -l; }")), 2999);
  assert.equal(JSON.parse(String(through("head -n 1"))).event.attrs.n.value, 1);
});

test("the log level off writes nothing", async () => {
  await using rig = await Rig.prepare();
  rig.configure({}, undefined, { log: { level: "off" } });
  await rig.gateway.start();
  await rig.postAll([1]);
  assert.deepEqual(await rig.gateway.stop(), { code: 0, stdout: "", stderr: "" });
});

test("the admin API refuses other origins and host names", async () => {
  await using rig = await Rig.start();
  const purge = (origin: string) =>
    rig.gateway.admin("/v1/dead-letters/purge", { method: "POST", headers: { origin } });
  const port = rig.gateway.adminPort;
  assert.equal((await purge("https://pages.example")).status, 403);
  assert.equal((await purge("null")).status, 403);
  assert.equal((await purge(`http://127.0.0.1:${port}`)).status, 200);
  const request = { host: "127.0.0.1", port, path: "/v1/status", headers: { host: `pages.example:${port}` } };
  assert.equal(await new Promise((resolve) => get(request, (response) => resolve(response.resume().statusCode))), 403);
});

test("with a token the admin API needs it, the probes don't, and commands bring it", async () => {
  await using rig = await Rig.prepare();
  rig.configure({}, undefined, { admin: { token: "open sesame" } });
  await rig.gateway.start();
  const statuses = ["/v1/status", "/healthz", "/readyz"].map(async (path) => (await rig.gateway.admin(path)).status);
  assert.deepEqual(await Promise.all(statuses), [401, 200, 200]);
  assert.equal((await rig.gateway.command("status")).code, 0);
});
