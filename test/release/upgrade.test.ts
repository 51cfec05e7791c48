import assert from "node:assert/strict";
import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import Database from "libsql";
import { slow } from "../sources/harness.ts";
import { Peer, publish, upTo } from "../sources/peer.ts";
import { archivedIn } from "../support/archive.ts";
import { freePort, until } from "../support/basics.ts";
import { TestGateway } from "../support/gateway.ts";
import { releasedBinary, withoutRelease } from "./released.ts";

const SPOOLED = 60_000;
const at = (second: number) => new Date(Date.UTC(2026, 0, 1, 0, 0, second)).toISOString();

test("all that the release held when it was killed is delivered, once", { ...slow, skip: withoutRelease }, async () => {
  const [web, broker] = [await freePort(), await freePort()];
  const quick = { batch: { timeout: "20ms" }, retry: { intervals: ["100ms"] } };
  const config = (topic: string, maxBytes: string) => ({
    channel: { maxBytes },
    sources: {
      web: { type: "http", port: web },
      devices: { type: "mqtt-listener", port: broker, inputs: [{ match: topic, entityType: "Valve" }] },
      files: { type: "spool", path: "spool", minAge: "1ms", inputs: [{ match: "{entityId}.*", entityType: "Log" }] },
    },
    rollups: { minutely: { when: { entityType: "Meter" }, window: "1m", closeAfter: "1h", to: ["archive"] } },
    sinks: {
      store: { type: "libsql", url: "file:store.db", ...quick },
      archive: { type: "file", path: "archive", ...quick },
    },
  });
  await using gateway = await TestGateway.prepare(config("known/{entityId}", "4MB"));
  const path = (name: string) => join(gateway.folder.path, name);
  function sql(statement: string) {
    const db = new Database(path("store.db"), { timeout: 10_000 });
    const rows = statement.startsWith("SELECT") ? db.prepare(statement).raw().all() : db.exec(statement);
    db.close();
    return rows;
  }
  async function post(entity: string, body: object) {
    const reply = await fetch(`http://127.0.0.1:${web}/ingest/${entity}`, {
      method: "POST",
      body: JSON.stringify(body),
    });
    assert.equal(reply.status, 200, await reply.text());
  }
  const released = { command: [releasedBinary] };

  await gateway.start(released);
  await post("Tank/t1", { n: 1 });
  await gateway.drained("store");
  await gateway.stop();
  // A view can't be written to, which parks its events. The trigger rejects one event.
  sql("CREATE VIEW pump AS SELECT 1 AS n");
  sql("CREATE TRIGGER picky BEFORE INSERT ON tank WHEN new.n = 2 BEGIN SELECT RAISE(ABORT, 'not 2'); END");

  await gateway.start(released);
  await gateway.command("pause", "archive");
  for (const n of upTo(3)) {
    await post("Pump/p1", { n });
    await post("Tank/t1", { n: n + 1 });
    await post("Meter/m1", { time: at(n), power: 10 * n });
  }
  const session = { clientId: "valve", clean: false };
  using device = await Peer.connect(broker, session);
  await device.subscribe("cmd/#");
  await device.publish("other/v1", { n: 1 });
  // Stored, but not yet released by the device, which will send it again.
  device.send(publish(7, "known/v1", { n: 2 }, { qos: 2 }));
  await device.got("pubrec");
  await until("parked and dead events", async () => {
    const { parked, dead } = (await gateway.status()).sinks.store;
    return parked === 3 && dead === 1;
  });
  // The file is more than the channel holds, so the spool stops part of the way through.
  const line = (n: number) => `${JSON.stringify({ n, noise: crypto.randomUUID() + crypto.randomUUID() })}\n`;
  mkdirSync(path("spool"), { recursive: true });
  writeFileSync(path("spool/l1.jsonl"), upTo(SPOOLED).map(line).join(""));
  const before = await until("a full channel", async () => {
    const status = await gateway.status();
    return status.channel.state === "blocked" && status;
  });
  await gateway.stop("SIGKILL");
  assert.ok(before.sinks.archive.queued > 1000 && before.sinks.archive.queued < SPOOLED);
  assert.equal(before.channel.deadLetters.unreadable, 1);

  sql("DROP VIEW pump; DROP TRIGGER picky");
  gateway.configure(config("+/{entityId}", "4MB"));
  await gateway.start();
  assert.equal((await gateway.status()).sinks.archive.state, "paused");
  await gateway.command("resume", "archive");
  await until("the file to be taken", () => !existsSync(path("spool/l1.jsonl")), 100_000);
  using returned = await Peer.connect(broker, session);
  assert.equal(returned.connack.sessionPresent, true);
  returned.send(publish(7, "known/v1", { n: 2 }, { qos: 2, dup: true }));
  await returned.got("pubrec");
  using sender = await Peer.connect(broker);
  await sender.publish("cmd/v1", { n: 3 });
  assert.equal((await returned.got("publish"))[0].topic, "cmd/v1");
  assert.match((await gateway.command("dead-letters", "replay")).stdout, /^replayed 2, and kept 0/);
  await post("Meter/m1", { time: at(100), power: 0 });
  await Promise.all([gateway.drained("store"), gateway.drained("archive")]);
  const { channel, sinks } = await gateway.status();
  assert.deepEqual([channel.damage, sinks.store.dead, channel.deadLetters.unreadable], [undefined, 0, 0]);
  await gateway.stop();

  const wanted = { Tank: upTo(4), Pump: upTo(3), Valve: upTo(3), Log: upTo(SPOOLED) };
  const archive = Object.groupBy(archivedIn(path("archive")), ({ entityType }) => entityType);
  for (const [type, numbers] of Object.entries(wanted)) {
    const stored = sql(`SELECT n FROM ${type} ORDER BY n`).flat();
    const archived = archive[type].map(({ attrs }) => attrs.n.value).sort((a, b) => a - b);
    for (const [where, found] of Object.entries({ stored, archived })) {
      // Showing how two such long lists differ takes Deno many gigabytes.
      const wrongAt = numbers.findIndex((n, at) => found[at] !== n);
      assert.deepEqual(
        [found.length, wrongAt],
        [numbers.length, -1],
        `${type}, ${where}: ${found.length}, ${found[wrongAt]} at ${wrongAt}`,
      );
    }
  }
  const windows = archive.Meter_minutely.map(({ time, attrs }) => [
    time,
    attrs.power_count.value,
    attrs.power_avg.value,
  ]);
  assert.deepEqual(windows, [[at(0), 3, 20]]);
});
