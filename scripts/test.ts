// Builds the binary and runs the tests on Bun, then on Deno. `--runtime bun|deno` picks one, and paths narrow the run.
import { spawnSync } from "node:child_process";
import { globSync } from "node:fs";
import { resolve } from "node:path";
import { parseArgs } from "node:util";

const root = resolve(import.meta.dir, "..");
const { values, positionals } = parseArgs({ options: { runtime: { type: "string" } }, allowPositionals: true });
const env = { ...process.env, DO_NOT_TRACK: "1", DENO_NO_UPDATE_CHECK: "1" };

function run(program: string, ...args: string[]): boolean {
  return spawnSync(`${root}/node_modules/.bin/${program}`, args, { cwd: root, env, stdio: "inherit" }).status === 0;
}

const patterns = (positionals.length > 0 ? positionals : ["test"]).map((path) =>
  path.endsWith(".ts") ? path : `${path}/**/*.test.ts`,
);
const files = globSync(patterns, { cwd: root })
  .sort()
  .map((file) => resolve(root, file));
const runners = Object.entries({
  bun: ["test", "--timeout=120000"],
  deno: ["test", "-A", "--no-check"],
}).filter(([runtime]) => runtime === (values.runtime ?? runtime));

if (files.length === 0 || runners.length === 0) {
  console.error("nothing to run: give folders or files below test/, and bun or deno for --runtime");
  process.exit(2);
}
if (!run("bun", "scripts/build.ts")) process.exit(1);
const failed = runners.filter(([runtime, args]) => !run(runtime, ...args, ...files)).map(([runtime]) => runtime);
if (failed.length > 0) console.error(`tests failed on ${failed.join(" and ")}`);
process.exit(failed.length > 0 ? 1 : 0);
