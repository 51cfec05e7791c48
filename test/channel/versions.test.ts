import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { test } from "node:test";
import { gunzipSync } from "node:zlib";
import { Connection } from "../../src/channel/database.ts";
import { MIGRATIONS, migrate } from "../../src/channel/schema.ts";
import { parseJson } from "../../src/event/json.ts";
import { archivedIn } from "../support/archive.ts";
import { scratchFolder } from "../support/basics.ts";
import { TestGateway } from "../support/gateway.ts";

const fixture = (name: string) => readFileSync(new URL(`fixtures/${name}`, import.meta.url));

for (let version = 1; version <= MIGRATIONS.length; version++) {
  test(`a stored version ${version} file gives back its queued, parked and dead events`, async () => {
    const config = {
      channel: { path: "channel.db" },
      sources: { devices: { type: "mqtt-listener", port: 0, inputs: [{ match: "unknown/{entityId}" }] } },
      sinks: { history: { type: "file", path: "history" } },
    };
    await using gateway = await TestGateway.start(config, {
      "channel.db": gunzipSync(fixture(`version-${version}.db.gz`)),
    });
    await gateway.drained("history");
    assert.equal(
      (await gateway.command("dead-letters", "replay")).stdout,
      "replayed 2, and kept 0 that could not be replayed\n",
    );
    const { accepted, delivered } = await gateway.drained("history");
    const wanted = fixture(`version-${version}.jsonl`).toString().trim().split("\n").map(parseJson);
    const stored = archivedIn(`${gateway.folder.path}/history`, parseJson);
    const byId = (events) => Object.fromEntries(events.map((event) => [event.eventId, event]));
    assert.deepEqual(byId(stored.filter(({ entityId }) => entityId !== "late")), byId(wanted));
    assert.deepEqual(stored.find(({ entityId }) => entityId === "late").attrs, { n: { value: 7 } });
    assert.deepEqual([accepted, delivered, stored.length], [wanted.length + 2, wanted.length + 2, wanted.length + 1]);
    assert.equal((await gateway.status()).channel.damage, undefined);
  });
}

test("migrations run once and in order, and one that fails leaves the version before it", () => {
  using folder = scratchFolder();
  writeFileSync(`${folder.path}/old.db`, gunzipSync(fixture("version-1.db.gz")));
  const db = new Connection(`${folder.path}/old.db`);
  const adding = (column: string) => (each: Connection) => each.exec(`ALTER TABLE holds ADD ${column}`);
  const failing = (each: Connection) => each.exec("DELETE FROM holds; SELECT no_such_column");
  const holds = () => db.all("SELECT sink, lane, last FROM holds");
  const before = holds();
  assert.throws(() => migrate(db, [...MIGRATIONS, adding("a"), failing]), /no_such_column/);
  assert.equal(db.pragma("user_version"), MIGRATIONS.length + 1);
  migrate(db, [...MIGRATIONS, adding("a"), adding("b")]);
  assert.deepEqual([db.pragma("user_version"), holds()], [MIGRATIONS.length + 2, before]);
  assert.throws(() => migrate(db), /newer cygnet/);
  db.close();
});
