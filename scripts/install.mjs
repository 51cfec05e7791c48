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
  const { status } = spawnSync("npm", ["ci", ...flags], { cwd: root, stdio: ["ignore", 2, 2] });
  process.exit(status ?? 1);
}
