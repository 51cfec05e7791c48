// A huge event has a form of its own in the channel, on each of its ways through.
import assert from "node:assert/strict";
import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { isDeepStrictEqual } from "node:util";
import { gzipSync } from "node:zlib";
import { archived, archivedAtLeast, archiveSink, dropFile, SLOW } from "../formats/live.ts";
import { fromPublicEvent, hugeValues } from "../sinks/contract.ts";
import { startRig } from "../sinks/rig.ts";
import { freePort, until } from "../support/basics.ts";
import { TestGateway } from "../support/gateway.ts";

function assertArchived(gateway, wanted) {
  const found = archived(gateway).map((event) => fromPublicEvent(event).values);
  assert.ok(isDeepStrictEqual(found, wanted), `the ${found.length} events differ`);
}

test("it waits out a kill with its age known, becomes a dead letter, and is replayed whole", SLOW, async () => {
  await using rig = await startRig({ type: "http", url: `http://127.0.0.1:${await freePort()}` });
  const sentMs = Date.now();
  await rig.send(hugeValues());
  await rig.restart("SIGKILL");
  const { oldestSeconds } = await rig.becomes("waiting");
  assert.ok(oldestSeconds >= 0 && oldestSeconds <= (Date.now() - sentMs) / 1000 + 1, String(oldestSeconds));
  await rig.restart("SIGTERM", {
    type: "dynamodb",
    endpoint: "http://127.0.0.1:1",
    accessKeyId: "a",
    secretAccessKey: "b",
  });
  assert.equal((await rig.drained()).dead, 1);
  await rig.restart("SIGTERM", archiveSink());
  assert.equal((await rig.gateway.command("dead-letters", "replay", "--sink", "store")).code, 0);
  await rig.drained();
  assertArchived(rig.gateway, [hugeValues()]);
});

test("it is parked whole, while others pass", SLOW, async () => {
  await using rig = await startRig({ ...archiveSink(), dataModel: "by-entity-type" });
  const obstacle = join(rig.gateway.folder.path, "archive/default/probe");
  mkdirSync(join(obstacle, ".."), { recursive: true });
  writeFileSync(obstacle, "");
  await rig.send(hugeValues());
  await rig.becomes("parked");
  rmSync(obstacle);
  await rig.drained();
  assertArchived(rig.gateway, [hugeValues()]);
});

test("it keeps its place among the slices of a large message, and processing sees it", SLOW, async () => {
  const port = await freePort();
  const sources = { web: { type: "http", port, inputs: [{ match: "/{entityId}" }] } };
  const rules = JSON.stringify({ rules: [{ when: { entityId: "d" }, dedupe: { by: ["time"], window: "1h" } }] });
  const config = { sources, rules: "rules.json", sinks: { archive: archiveSink() } };
  await using gateway = await TestGateway.start(config, { "rules.json": rules });
  const small = (first) => Array.from({ length: 3000 }, (_, at) => ({ n: first + at }));
  const timed = { ...hugeValues(), time: "2026-05-14T08:00:00Z" };
  for (const records of [[...small(0), hugeValues(), ...small(3000)], timed, timed, { n: -1 }]) {
    const body = gzipSync(JSON.stringify(records));
    assert.ok((await fetch(`http://127.0.0.1:${port}/d`, { method: "POST", body })).ok);
  }
  await gateway.drained("archive");
  assertArchived(gateway, [...small(0), hugeValues(), ...small(3000), hugeValues(), { n: -1 }]);
});

test("over a million values cross the link to a hub", SLOW, async () => {
  const port = await freePort();
  const sources = { sites: { type: "edges", port, users: { plant: "hub-s3cret" } } };
  await using hub = await TestGateway.start({ sources, sinks: { archive: archiveSink() } });
  await using rig = await startRig({
    type: "hub",
    url: `ws://127.0.0.1:${port}`,
    user: "plant",
    password: "hub-s3cret",
  });
  const values = { samples: Array.from({ length: 1_200_000 }, (_, at) => (at % 2 ? at % 10 : { "": 1 })) };
  await rig.send(values);
  await until("the hub to have it", async () => (await hub.status()).sinks.archive.delivered === 1, 60_000);
  assertArchived(hub, [values]);
});

test("huge lines of a spooled file reach two sinks whole, among small ones", SLOW, async () => {
  const sources = { drop: { type: "spool", path: "in", inputs: [{ match: "{entityId}" }] } };
  await using gateway = await TestGateway.start({
    sources,
    sinks: { archive: archiveSink(), copy: archiveSink("copy") },
  });
  const records = [{ n: 1 }, hugeValues(), { n: 2 }, hugeValues(), { n: 3 }];
  dropFile(gateway, "in/dev", records.map((record) => `${JSON.stringify(record)}\n`).join(""));
  await archivedAtLeast(gateway, records.length);
  assert.equal((await gateway.drained("copy")).delivered, records.length);
  assertArchived(gateway, records);
});
