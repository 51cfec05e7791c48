// `npm run bench` runs the throughput benchmark, `npm run bench -- NAME [FLAGS]` any of them, and `all` the goals.
import { spawnSync } from "node:child_process";
import { fileURLToPath } from "node:url";

/** These share harness/, so each takes --rounds and --scale. */
const GOALS = new Map([
  ["telegraf", "MQTT and HTTP into PostgreSQL, against Telegraf"],
  ["throughput", "MQTT into PostgreSQL, against Mosquitto with Node-RED"],
  ["acks", "acknowledgements with the store offline, against NATS JetStream and Mosquitto"],
  ["drain", "draining a backlog, against psql's \\copy"],
  ["http", "NGSI notifications, against a bare hono handler"],
  ["patterns", "1,000 pattern rules, against none"],
  ["compute", "three computed values against none"],
  ["tables", "1,000 tables, against 10"],
  ["slow-fsync", "20 ms added to each fsync"],
  ["far-store", "draining over a 150 ms round trip"],
  ["latency", "one client's wait for an acknowledgement, against one fsync"],
  ["memory", "memory when idle, with 5,000 clients, and over minutes of full load"],
  ["idle", "CPU time and disk writes when nothing comes"],
  ["batch-sizes", "batch sizes from 1 to 10,000, and the default against the best"],
  ["flash", "bytes written for each event, at 10 a second"],
]);

const BENCHMARKS = new Map([
  ...GOALS,
  ["all", "all of the above, in about 30 minutes; takes --rounds, --scale and --chart"],
  ["release", "MQTT into PostgreSQL, against the latest release"],
  ["loaders", "draining a backlog into the other stores, against their own bulk loaders"],
  ["limits", "memory, and the wait of other senders, with large messages of each format"],
  ["rejected", "what rejected rows cost from one large body, against small ones"],
  ["polling", "10,000 Modbus points a second, frames through a codec, and the memory of a whole site"],
  ["broker", "what sleeping sessions, retained topics and partial packets cost, and fan-out against Mosquitto"],
  ["bytes", "the bytes that each kind of sink puts on the link: live, from a backlog, idle and refused"],
  ["sites", "one hub with 1,000 sites, which all come back at once with backlogs"],
  ["spool", "reading files from a spool folder"],
  ["overtaking", "how soon urgent and new events pass a backlog on a slow link"],
  ["backlog", "memory, start-up and disk use with a large backlog"],
  ["processing", "what dedupe, deadbands, rollups and enrichment cost"],
  ["entities", "memory with a million entities in dedupe, a deadband and a rollup"],
  ["queries", "a named query in MongoDB, against grouping in the gateway"],
  ["dashboards", "reading 10 million rows with and without indexes and latest, and what those cost a write"],
  ["new-tables", "what the thousandth table in a libSQL file costs, against the first"],
  ["rules", "what an event costs with one rule and with a thousand"],
]);

function run(name: string, flags: string[]) {
  const script = fileURLToPath(new URL(`${name}.ts`, import.meta.url));
  return spawnSync(process.execPath, [script, ...flags], { stdio: "inherit" }).status ?? 1;
}

function runGoals(flags: string[]) {
  const foreign = flags.find((flag) => flag.startsWith("--") && !/^--(rounds|scale|chart)(=|$)/.test(flag));
  if (foreign) {
    console.error(`"all" takes --rounds, --scale and --chart, and not ${foreign}`);
    return 2;
  }
  const failed: string[] = [];
  for (const name of GOALS.keys()) {
    console.log(`\n== ${name} ==`);
    const status = run(name, name === "telegraf" ? flags : flags.filter((flag) => flag !== "--chart"));
    if (status === 2) return status;
    if (status !== 0) failed.push(name);
  }
  if (failed.length > 0) console.error(`\nfailed: ${failed.join(", ")}`);
  return failed.length > 0 ? 1 : 0;
}

const args = process.argv.slice(2);
const wantsHelp = args[0] === "--help";
const name = args[0] === undefined || args[0].startsWith("-") ? "throughput" : args.shift();
if (wantsHelp || !BENCHMARKS.has(name)) {
  if (!wantsHelp) console.error(`there is no benchmark "${name}"`);
  console.error("Usage: npm run bench -- [NAME] [FLAGS]");
  for (const [each, subject] of BENCHMARKS) console.error(`  ${each.padEnd(13)}${subject}`);
  process.exit(wantsHelp ? 0 : 2);
}
process.exit(name === "all" ? runGoals(args) : run(name, args));
