// Runs the recipes as docs/start/recipes.md has them.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { TestGateway } from "../support/gateway.ts";
import { root } from "../support/programs.ts";
import { archiveSink, dropFile, jsonLines, SLOW } from "./live.ts";
import { valuesOf } from "./support.ts";

const [, ...recipes] = readFileSync(join(root, "docs/start/recipes.md"), "utf8").split(/^## /m);
const EXAMPLE = /^(Topic|Path|File) `(.+)`:\n\n```text\n([^`]+)```\n\n.+\n.+\n((?:\|.+\n)+)/gm;

for (const recipe of recipes) {
  test(`the recipe "${recipe.split("\n")[0]}" gives the events that it shows`, SLOW, async () => {
    const source = JSON.parse(/```json\n([^`]+)```/.exec(recipe)[1]);
    await using gateway = await TestGateway.prepare({ sources: { source }, sinks: { archive: archiveSink() } });
    const examples = [...recipe.matchAll(EXAMPLE)];
    assert.equal(examples.length, recipe.match(/```text/g).length);
    for (const [, kind, address, body, table] of examples) {
      const where = kind === "File" ? [] : [`--${kind.toLowerCase()}`, address];
      const file = dropFile(gateway, kind === "File" ? address : "message", body);
      const { stdout, stderr } = await gateway.command("explain", "--json", ...where, file);
      const shown = jsonLines(stdout).map(({ event }) => {
        const time = event.time === event.receivedAt ? "arrival" : event.time;
        return [event.entityId, event.entityType, time, valuesOf(event)];
      });
      const rows = [...table.matchAll(/^\| (.+) \| (.+) \| (.+) \| `(.+)` \|$/gm)];
      const wanted = rows.map(([, id, type, time, values]) => [id, type, time, JSON.parse(values)]);
      assert.deepEqual(shown, wanted, stderr);
    }
  });
}
