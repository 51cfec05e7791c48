import assert from "node:assert/strict";
import { mkdirSync, readdirSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { loadConfig } from "../../src/config/load.ts";
import { freePort, until } from "../support/basics.ts";
import { runCygnet } from "../support/gateway.ts";
import { ARCHIVE, archived, PATIENCE_MS, prepareReplicas, SLOW } from "./support.ts";

const SPLIT = { inbox: { type: "spool", path: "inbox", split: true, minAge: "0ms" } };

function drop(folder: string, name: string, content: string) {
  mkdirSync(join(folder, "inbox"), { recursive: true });
  writeFileSync(join(folder, name), content);
  renameSync(join(folder, name), join(folder, "inbox", name));
}

test("the replica's number reaches paths, ids and ports, and the systemd unit", SLOW, async () => {
  const config = { gatewayId: "hub-${replicaNumber}-of-${replicaCount}", admin: { port: "508${replicaNumber}" } };
  await using replicas = await prepareReplicas({ ...config, sinks: ARCHIVE });
  const file = join(replicas.path, "cygnet.json");
  const { gatewayId, admin, channel } = loadConfig(file, { CYGNET_REPLICA: "2/3" });
  assert.deepEqual([gatewayId, admin.port, channel.path], ["hub-2-of-3", 5082, `${replicas.path}/data/2/channel.db`]);
  assert.equal(loadConfig(file, {}).gatewayId, "hub-1-of-1");
  const { stdout: unit } = await replicas.command("2/3", "service");
  assert.match(unit, /^ExecStart=.* "--replica" "2\/3"$/m);
  assert.match(unit, /cygnet-2\.service/);
  for (const wrong of ["0/2", "3/2", "2"]) {
    const { code, stderr } = await runCygnet(["check", "--config", file, "--replica", wrong]);
    assert.equal(code, 2);
    assert.match(stderr, /cannot read --replica: expected I\/N with I from 1 to N/);
  }
});

test("replicas split one folder, also after a reload, and take each file once", SLOW, async () => {
  const config = { gatewayId: "hub-${replicaNumber}", sources: SPLIT, sinks: ARCHIVE };
  await using replicas = await prepareReplicas(config);
  await replicas.start("1/2", "2/2");
  replicas.configure({ ...config, sources: { inbox: { ...SPLIT.inbox, readers: 2 } } });
  assert.equal((await replicas.command("2/2", "reload")).stdout, "reloaded: sources.inbox\n");
  const ids = Array.from({ length: 200 }, (_, index) => `meter${100 + index}`);
  for (const id of ids) drop(replicas.path, `${id}.json`, '{"power":1}');
  await until("the folder to empty", () => readdirSync(join(replicas.path, "inbox")).length === 0, PATIENCE_MS);
  await Promise.all(["1/2", "2/2"].map(replicas.drain));
  const events = archived(replicas.path);
  assert.deepEqual(events.map(({ entityId }) => entityId).sort(), ids);
  for (const own of ["hub-1", "hub-2"]) assert.ok(events.filter(({ gateway }) => gateway === own).length > 70, own);
});

test("a drain finishes a file that was begun, so that its next owner repeats none of it", SLOW, async () => {
  // A small channel and a paused sink stop the file in its middle.
  const channel = { path: "data/channel.db", maxBytes: "1MB" };
  await using replicas = await prepareReplicas({ channel, sources: SPLIT, sinks: ARCHIVE });
  await replicas.start("1/1");
  await replicas.command("1/1", "pause", "archive");
  const lines = Array.from({ length: 50_000 }, (_, seq) => `{"seq":${seq},"note":"${crypto.randomUUID()}"}\n`);
  drop(replicas.path, "big.jsonl", lines.join(""));
  const { accepted } = await replicas.reaches("1/1", "a full channel", (status) => status.channel.state === "blocked");
  assert.ok(accepted > 0 && accepted < lines.length);
  await replicas.stop("1/1", "SIGKILL");
  drop(replicas.path, "later.json", '{"seq":-1}');
  await replicas.command("1/1", "resume", "archive");
  await replicas.drain("1/1");
  assert.deepEqual(readdirSync(join(replicas.path, "inbox")), ["later.json"]);
  assert.deepEqual(
    archived(replicas.path).map(({ attrs }) => attrs.seq.value),
    [...lines.keys()],
  );
});

test("another number of replicas is refused until a drain has delivered everything", SLOW, async () => {
  const port = await freePort();
  await using replicas = await prepareReplicas({
    sources: { web: { type: "http", port } },
    rollups: { hourly: { window: "1h", to: ["archive"] } },
    sinks: { archive: { ...ARCHIVE.archive, batch: { timeout: "1h" } } },
  });
  const post = () => fetch(`http://127.0.0.1:${port}/ingest/Room/r1`, { method: "POST", body: '{"t":20}' });
  await replicas.start("1/2");
  assert.ok((await post()).ok);
  await replicas.command("1/2", "pause", "archive");
  await replicas.admin("1/2", "/v1/drain", { method: "POST" });
  const { drain } = await replicas.reaches("1/2", "its wait", (status) => status.drain.state === "delivering");
  assert.deepEqual([drain.waiting, drain.problem], [{ archive: 2 }, 'sink "archive" is paused']);
  assert.equal((await replicas.admin("1/2", "/readyz")).status, 503);
  await assert.rejects(post());
  await replicas.stop("1/2");

  for (const command of ["run", "drain"]) {
    const { code, stderr } = await replicas.command("1/3", command);
    assert.equal(code, 1);
    assert.match(stderr, /belongs to replica 1\/2 and is not drained.*\n.*"cygnet drain --replica 1\/2"/);
  }
  await replicas.start("1/2");
  await replicas.command("1/2", "resume", "archive");
  assert.equal((await replicas.command("1/2", "drain")).stdout, "replica 1/2 is drained\n");
  const [reading, result, ...others] = archived(replicas.path);
  assert.deepEqual([reading.attrs.t.value, result.attrs.t_sum.value, result.attrs.partial.value], [20, 20, true]);
  assert.deepEqual(others, []);
  await replicas.stop("1/2");
  await replicas.start("1/3");
  assert.ok((await post()).ok);
  assert.equal((await replicas.status("1/3")).replica, "1/3");
});
