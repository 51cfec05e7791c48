import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { copyFileSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { scratchFolder } from "../support/basics.ts";
import { root } from "../support/programs.ts";

const BESIDE = ["processing queries", "intake queries", "intake processing"];

function floorsInTheDocs() {
  const table = /^\| Floor \|.*?\n\n/ms.exec(readFileSync(join(root, "docs/internals/architecture.md"), "utf8"))[0];
  const floors = new Map();
  let floor;
  for (const [, number, folders] of table.matchAll(/^\|(?: (\d))? \| ([^|]+)/gm)) {
    floor = number ?? floor;
    for (const [name] of folders.matchAll(/\w+/g)) floors.set(name, Number(floor));
  }
  return floors;
}

const foldersIn = (path: string) =>
  readdirSync(join(root, path), { withFileTypes: true }).flatMap((entry) => (entry.isDirectory() ? [entry.name] : []));

test("the linter refuses exactly the imports that the architecture page forbids, and circles of types", () => {
  const floors = floorsInTheDocs();
  assert.deepEqual([...floors.keys()].sort(), foldersIn("src").sort());
  using folder = scratchFolder();
  function write(path: string, imported: string) {
    mkdirSync(dirname(join(folder.path, path)), { recursive: true });
    writeFileSync(join(folder.path, path), `import type { A } from "${imported}";\n\nexport type B = A;\n`);
    return path;
  }
  const forbidden = [write("src/base/a.ts", "./b.ts"), write("src/base/b.ts", "./a.ts")];
  const targets = [...floors.keys()].flatMap((name) =>
    name === "cygnus" ? readdirSync(join(root, "src/cygnus")).map((inner) => [name, inner]) : [[name]],
  );
  for (const [from, floor] of floors) {
    for (const target of targets) {
      const [to] = target;
      const path = write(`src/${from}/${target.join("-")}.ts`, `../${target.join("/")}/x.ts`);
      if (from !== to && floor <= floors.get(to) && !BESIDE.includes(`${from} ${to}`)) forbidden.push(path);
    }
  }
  for (const name of ["biome.json", "floors.jsonc", ".gitignore"])
    copyFileSync(join(root, name), join(folder.path, name));
  const args = ["lint", "--reporter=github", "--max-diagnostics=none", "src"];
  const { stdout } = spawnSync(join(root, "node_modules/.bin/biome"), args, { cwd: folder.path, encoding: "utf8" });
  assert.deepEqual(stdout.match(/(?<=^::error .*)src\/[^,]+(?=,line)/gm).sort(), forbidden.sort());
});
