import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { fromPublicEvent } from "../sinks/contract.ts";
import { SLOW, startRig } from "../sinks/rig.ts";
import { startWebServer } from "../sinks/web-server.ts";
import { freePort } from "../support/basics.ts";

test("a replay through today's rules drops, renames and casts, and converts no value twice", SLOW, async () => {
  const stored = [];
  await using store = await startWebServer((_request, body, response) => {
    const isRefused = body.includes('"secret"');
    if (!isRefused) stored.push(...JSON.parse(String(body)).map(fromPublicEvent));
    response.writeHead(isRefused ? 422 : 200).end();
  });
  const rule = (more: object[], when = {}) => ({
    when,
    set: { entityId: "plant-{entityId}" },
    attributes: [{ name: "raw", rename: "level", scale: 0.1 }, { name: "mode", map: { 1: 2, 2: 3 } }, ...more],
    compute: { total: "total * 2" },
  });
  const port = await freePort();
  const sources = { web: { type: "http", port }, other: { type: "http", port: await freePort() } };
  const sink = { type: "http", url: `http://127.0.0.1:${store.port}` };
  await using rig = await startRig(
    sink,
    { rules: "rules.json", sources },
    { "rules.json": JSON.stringify({ rules: [rule([])] }) },
  );
  const body = JSON.stringify({ raw: 215, mode: 1, total: 4, count: "7", secret: 1 });
  await fetch(`http://127.0.0.1:${port}/ingest/Probe/dev1`, { method: "POST", body });
  await rig.drained();
  const [{ event }] = await rig.deadLetters();

  async function replayWith(rules: object[], ...flags: string[]) {
    writeFileSync(join(rig.gateway.folder.path, "rules.json"), JSON.stringify({ rules }));
    assert.equal((await rig.gateway.admin("/v1/reload", { method: "POST" })).status, 200);
    const { stdout } = await rig.gateway.command("dead-letters", "replay", "--rules", ...flags);
    await rig.drained();
    return stdout;
  }
  assert.match(await replayWith([{ drop: true }]), /kept 1.*rules drop it/s);
  const mended = [
    rule(
      [
        { name: "secret", drop: true },
        { name: "count", cast: "number" },
      ],
      { source: "web" },
    ),
  ];
  assert.match(await replayWith(mended), /kept 1.*--from/s);
  assert.match(await replayWith(mended, "--from", "web"), /replayed 1/);
  assert.deepEqual(stored, [
    { eventId: event.eventId, entityId: "plant-dev1", values: { level: 21.5, mode: 2, total: 8, count: 7 } },
  ]);
});
