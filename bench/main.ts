// `npm run bench` runs the throughput benchmark, and `npm run bench -- NAME [FLAGS]` any of them.
import { spawnSync } from "node:child_process";
import { fileURLToPath } from "node:url";

const BENCHMARKS = new Map([
  ["throughput", "MQTT into PostgreSQL, against Mosquitto with Node-RED"],
  ["spool", "reading files from a spool folder"],
  ["backlog", "memory, start-up and disk use with a large backlog"],
  ["processing", "what dedupe, deadbands, rollups and enrichment cost"],
  ["queries", "a named query in MongoDB, against grouping in the gateway"],
  ["rules", "what an event costs with one rule and with a thousand"],
]);

const args = process.argv.slice(2);
const wantsHelp = args[0] === "--help";
const name = args[0] === undefined || args[0].startsWith("-") ? "throughput" : args.shift();
if (wantsHelp || !BENCHMARKS.has(name)) {
  if (!wantsHelp) console.error(`there is no benchmark "${name}"`);
  console.error("Usage: npm run bench -- [NAME] [FLAGS]");
  for (const [each, subject] of BENCHMARKS) console.error(`  ${each.padEnd(12)}${subject}`);
  process.exit(wantsHelp ? 0 : 2);
}
const script = fileURLToPath(new URL(`${name}.ts`, import.meta.url));
process.exit(spawnSync(process.execPath, [script, ...args], { stdio: "inherit" }).status ?? 1);
