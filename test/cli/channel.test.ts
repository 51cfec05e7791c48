import assert from "node:assert/strict";
import { statSync } from "node:fs";
import { test } from "node:test";
import { Rig } from "../channel/rig.ts";

test("a backup of a running gateway is a channel that delivers, with ids that never clash", async () => {
  await using rig = await Rig.start();
  await rig.postAll([1, 2]);
  const path = `${rig.gateway.folder.path}/it's a backup.db`;
  assert.equal((await rig.gateway.command("channel", "backup", path)).code, 0);
  assert.equal(statSync(path).mode & 0o077, 0);
  assert.match((await rig.gateway.command("channel", "backup", path)).stderr, /exists already/);
  await rig.postAll([3]);
  await rig.deliver();
  await rig.gateway.stop();

  rig.configure({ path });
  await rig.gateway.start();
  await rig.postAll([4]);
  assert.deepEqual(await rig.deliver(), [1, 2, 3, 1, 2, 4]);
  assert.equal(new Set(rig.events.cloud.map(({ eventId }) => eventId)).size, 4);
});

test("a new sink starts at the end, and one that left keeps its backlog until it is moved or forgotten", async () => {
  await using rig = await Rig.start({}, { old: {}, spare: {} });
  await rig.postAll([1, 2]);
  assert.match((await rig.gateway.command("channel", "forget", "old")).stderr, /still in use/);
  await rig.gateway.stop();
  rig.configure({}, { cloud: {}, fresh: {} });
  await rig.gateway.start();
  await rig.postAll([3]);
  const { old } = (await rig.gateway.status()).sinks;
  assert.deepEqual([old.state, old.queued], ["removed", 2]);
  assert.match(rig.gateway.log, /sink "old" is no longer configured/);

  assert.match((await rig.gateway.command("channel", "move", "old", "cloud")).stdout, /moved 2 events/);
  assert.deepEqual([await rig.deliver(), await rig.deliver("fresh")], [[1, 2, 3], [3]]);
  await rig.gateway.stop();
  assert.match((await rig.gateway.command("channel", "forget", "spare")).stdout, /discarded 2 events/);
  assert.match((await rig.gateway.command("channel", "verify")).stdout, /^ok: checked 0 segments/);
  const { stdout, code } = await rig.gateway.command("status", "--json");
  assert.deepEqual([code, Object.keys(JSON.parse(stdout).sinks)], [1, ["cloud", "fresh"]]);
});
