// Builds the binary and runs each test file in a process of its own, on Bun and on Deno.
// Paths narrow the run, `--runtime bun|deno` picks one, and `--quick` runs the files that need no server, on Bun.
import { globSync } from "node:fs";
import { availableParallelism } from "node:os";
import { resolve } from "node:path";
import { parseArgs } from "node:util";

const QUICK = [
  "test/{config,delivery,rules}",
  "test/channel/encoding.test.ts",
  "test/cli/{channel,dead-letters}.test.ts",
  "test/cygnus/{import,mappings}.test.ts",
  "test/formats/{files,inputs,properties,sparkplug,times}.test.ts",
  "test/processing/{alarms,computed,filters,rollups,sites,values}.test.ts",
  "test/simulation",
  "test/sources/{commit-order,http,packets}.test.ts",
];
/** These take longest. They start first, and run on Deno only when it is asked for. */
const SLOW = /torture|kafka|opensearch|hdfs|ckan|s3|simulation/;
const FILE_LIMIT_MS = 1_200_000;

const RUNNERS = {
  bun: { args: ["test", "--timeout=180000"], counts: [/^ *(\d+) pass$/m, /^ *(\d+) fail$/m, /^ *(\d+) skip$/m] },
  deno: { args: ["test", "-A", "--no-check"], counts: [/\| (\d+) passed/, /\| (\d+) failed/, /\| (\d+) ignored/] },
};

const root = resolve(import.meta.dir, "..");
const { values, positionals } = parseArgs({
  options: { runtime: { type: "string" }, quick: { type: "boolean" }, jobs: { type: "string" } },
  allowPositionals: true,
});
const paths = positionals.length > 0 ? positionals : values.quick ? QUICK : ["test"];
const patterns = paths.map((path) => (path.endsWith(".ts") ? path : `${path}/**/*.test.ts`));
const wanted = values.runtime ?? (values.quick ? "bun" : undefined);
const runners = Object.entries(RUNNERS).filter(([runtime]) => runtime === (wanted ?? runtime));
const files = globSync(patterns, { cwd: root }).sort();
const jobs = runners
  .flatMap(([runtime, runner]) => files.map((file) => ({ runtime, file, ...runner })))
  .filter(({ runtime, file }) => runtime === (wanted ?? "bun") || !SLOW.test(file))
  .sort((a, b) => Number(SLOW.test(b.file)) - Number(SLOW.test(a.file)));
if (jobs.length === 0) {
  console.error("nothing to run: give folders or files below test/, and bun or deno for --runtime");
  process.exit(2);
}

const env = { ...process.env, DO_NOT_TRACK: "1", DENO_NO_UPDATE_CHECK: "1", NO_COLOR: "1" };
const total = { passed: 0, failed: 0, skipped: 0 };
const failures: string[] = [];

async function runFile({ runtime, file, args, counts }: (typeof jobs)[number]): Promise<void> {
  const startedMs = performance.now();
  const command = [`${root}/node_modules/.bin/${runtime}`, ...args, resolve(root, file)];
  const child = Bun.spawn(command, { cwd: root, env, stderr: "pipe", timeout: FILE_LIMIT_MS });
  const output = (await Promise.all([child.stdout, child.stderr].map((pipe) => new Response(pipe).text()))).join("");
  const [passed = 0, failed = 0, skipped = 0] = counts.map((pattern) => Number(pattern.exec(output)?.[1] ?? 0));
  const isGood = (await child.exited) === 0 && passed + skipped > 0;
  total.passed += passed;
  total.failed += isGood ? 0 : Math.max(1, failed);
  total.skipped += skipped;
  const seconds = ((performance.now() - startedMs) / 1000).toFixed(1);
  console.log(`${isGood ? "ok  " : "FAIL"} ${runtime.padEnd(4)} ${file} (${passed} passed, ${seconds} s)`);
  if (isGood) {
    for (const line of output.match(/^(\(skip\)|skipping ).*|^.* \.\.\. ignored.*/gm) ?? [])
      console.log(`     ${line}`);
  } else {
    failures.push(`${file} on ${runtime}`);
    console.log(output);
  }
}

if (Bun.spawnSync([process.execPath, "scripts/build.ts"], { cwd: root, stderr: "inherit" }).exitCode !== 0)
  process.exit(1);
// The tests spend much of their time waiting for servers, so more of them run than there are cores.
const width = Number(values.jobs) || Math.min(availableParallelism() + 2, 8);
const work = async () => {
  for (let job = jobs.shift(); job; job = jobs.shift()) await runFile(job);
};
await Promise.all(Array.from({ length: width }, work));
for (const failure of failures) console.log(`failed: ${failure}`);
console.log(`${total.passed} passed, ${total.failed} failed, ${total.skipped} skipped`);
process.exit(failures.length > 0 ? 1 : 0);
