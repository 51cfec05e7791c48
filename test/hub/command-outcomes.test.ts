import assert from "node:assert/strict";
import { test } from "node:test";
import { SiteCommands } from "../../src/sources/edges/commands.ts";

test("a site's late outcome does not settle another site's command under the same id", () => {
  const [siteOf, settled] = [{ own: "north", reused: "south" }, []];
  const commands = { attach() {}, get: (id) => ({ site: siteOf[id] }), settle: (id) => settled.push(id) };
  const record = { awaited: ["own", "reused"] };
  const site = { name: "north", record, update: (changes) => Object.assign(record, changes) };
  new SiteCommands({ name: "sites", commands }, () => undefined).hear(
    { site },
    record.awaited.map((id) => ({ id, state: "delivered" })),
  );
  assert.deepEqual([settled, record.awaited], [["own"], []]);
});
