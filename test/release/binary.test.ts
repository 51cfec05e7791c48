import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { copyFileSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { test } from "node:test";
import { scratchFolder } from "../support/basics.ts";
import { binary, runCygnet, TestGateway } from "../support/gateway.ts";
import { provide, skipWithout } from "../support/programs.ts";
import { doesTheMainJob } from "./main-job.ts";

test("the binary works alone, with nothing on PATH, and unpacks nothing", async () => {
  using folder = scratchFolder();
  copyFileSync(binary, `${folder.path}/cygnet`);
  await doesTheMainJob({
    command: [`${folder.path}/cygnet`],
    env: { PATH: "", TMPDIR: folder.path, HOME: folder.path },
  });
  assert.deepEqual(readdirSync(folder.path), ["cygnet"]);
});

const OUT = { sinks: { out: { type: "file", path: "out" } }, sources: {} };
const wordsOf = ({ process }: TestGateway, file: string) =>
  readFileSync(`/proc/${process.child.pid}/${file}`, "utf8").split("\0").slice(0, -1);

test("run sets its collector in the same process, under the same name, and a user's own setting stays", async () => {
  await using gateway = await TestGateway.prepare(OUT);
  const link = `${gateway.folder.path}/gäte way`;
  symlinkSync(binary, link);
  await gateway.start({ command: [link], env: { BUN_JSC_numberOfGCMarkers: "3" } });
  const environment = wordsOf(gateway, "environ");
  assert.ok(environment.includes("BUN_JSC_smallHeapGrowthFactor=1.8"));
  assert.deepEqual(
    environment.filter((word) => word.startsWith("BUN_JSC_numberOfGCMarkers")),
    ["BUN_JSC_numberOfGCMarkers=3"],
  );
  assert.deepEqual(wordsOf(gateway, "cmdline"), [link, "run", "--config", gateway.configPath]);
  assert.equal(readFileSync(`/proc/${gateway.process.child.pid}/comm`, "utf8"), "gäte way\n");
});

test("run reads its configuration from an inherited pipe", async () => {
  await using gateway = await TestGateway.prepare({});
  const { path } = gateway.folder;
  gateway.configure({ ...OUT, channel: { path: `${path}/data/channel.db` }, sinks: { out: { type: "file", path } } });
  await gateway.start({ command: ["bash", "-c", 'exec "$0" run --config <(cat "$3")', binary] });
  assert.deepEqual(Object.keys((await gateway.status()).sinks), ["out"]);
});

const skip = spawnSync("unshare", ["-m", "true"]).status !== 0 && "needs the right to mount";

for (const option of ["ro", "noexec"]) {
  test(`the binary works with ${tmpdir()} mounted ${option}`, { skip }, async () => {
    // Only the gateway's own folder stays writable.
    const mounts = `mount --bind "$PWD" "$PWD" && mount --rbind ${tmpdir()} ${tmpdir()} && mount -o remount,bind,${option} ${tmpdir()}`;
    const script = `cp "$1" cygnet && shift && ${mounts} && exec "$PWD/cygnet" "$@"`;
    await doesTheMainJob({ command: ["unshare", "-m", "sh", "-c", script, "sh", binary] });
  });
}

const analyze = provide({ program: "systemd-analyze", debian: ["systemd"] });

test("service prints a unit that systemd accepts, whatever the folder is called", {
  skip: skipWithout("systemd", analyze),
}, async () => {
  using scratch = scratchFolder();
  const folder = `${scratch.path}/100% "odd" $HOME`;
  mkdirSync(folder);
  const config = { sources: { web: { type: "http", port: 80 } }, sinks: { archive: { type: "file", path: "out" } } };
  writeFileSync(`${folder}/cygnet.json`, JSON.stringify(config));
  const { stdout: unit } = await runCygnet(["service", "--config", `${folder}/cygnet.json`, "--binary", binary]);
  const escaped = `${scratch.path}/100%% \\"odd\\" `;
  assert.ok(unit.includes(`"--config" "${escaped}$$HOME/cygnet.json"\n`), unit);
  assert.ok(unit.includes(`ReadWritePaths="${escaped}$HOME/data"\nReadWritePaths="${escaped}$HOME/out"\n`), unit);
  assert.match(unit, /^AmbientCapabilities=CAP_NET_BIND_SERVICE$/m);

  const path = `${scratch.path}/cygnet.service`;
  writeFileSync(path, unit);
  const verified = spawnSync(analyze, ["verify", path], { encoding: "utf8" });
  assert.equal(verified.status, 0, verified.stderr);
  assert.doesNotMatch(verified.stderr, /cygnet\.service/);
  assert.match(execFileSync(analyze, ["security", "--offline=true", path], { encoding: "utf8" }), /exposure level.*OK/);
});
