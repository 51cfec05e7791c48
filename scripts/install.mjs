// Installs the locked dependencies when they are missing or stale, so that every script works in a fresh clone.
import { spawnSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import process from "node:process";
import { fileURLToPath } from "node:url";

const root = fileURLToPath(new URL("..", import.meta.url));
const readPackage = (folder) => JSON.parse(readFileSync(`${folder}/package.json`, "utf8"));

function isInstalled([name, version]) {
  const folder = `${root}node_modules/${name}`;
  // An alias is written npm:NAME@VERSION.
  return existsSync(`${folder}/package.json`) && readPackage(folder).version === version.split("@").at(-1);
}

if (!Object.entries(readPackage(root).devDependencies).every(isInstalled)) {
  // The flags undo what npm passes down from `npm install -g`, `npm pack --dry-run` or NODE_ENV=production.
  const flags = ["--global=false", "--prefix=.", "--include=dev", "--dry-run=false", "--no-audit", "--no-fund"];
  console.error("installing the dependencies");
  // Nothing runs on Node, so npm's warnings about its version don't apply. Only Bun and Deno need their install
  // scripts, and running all would build the binary too.
  const npm = (...args) =>
    spawnSync("npm", [...args, ...flags, "--loglevel=error"], { cwd: root, stdio: ["ignore", "ignore", 2] }).status ??
    1;
  process.exit(npm("ci", "--ignore-scripts") || npm("rebuild", "bun", "deno"));
}
