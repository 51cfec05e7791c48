// `npm run torture`: faults under load, then a comparison of what was acknowledged with what the stores hold.
import { tmpdir } from "node:os";
import { resolve } from "node:path";
import { parseArgs } from "node:util";
import { isClean } from "./audit.ts";
import { failEachCall } from "./each-call.ts";
import { control, type Outcome, type Plan, torture } from "./run.ts";
import { STORES } from "./stores.ts";
import { wasServed } from "./subscribers.ts";

const COUNTS = {
  kills: [200, "SIGKILLs of the gateway"],
  "power-cuts": [50, "power cuts of a loop device; needs root"],
  "full-disks": [10, "times that the gateway's disk is full"],
  "full-starts": [5, "starts on a full disk; needs root"],
  "large-messages": [20, "kills and power cuts in the middle of a large message"],
  "failing-fsyncs": [10, "stretches of failing fsyncs; needs strace"],
  "store-restarts": [20, "restarts and crashes of a store"],
  "black-holes": [15, "times that the link to a store goes silent"],
  "lost-replies": [30, "commits whose reply is lost"],
};
const FLAGS = {
  ...COUNTS,
  stores: [Object.keys(STORES).join(), "the stores to write to, all at once"],
  order: ["oldest-first", "with live-first, one table's events are also urgent"],
  rate: [4000, "the most readings a second"],
  "memory-cap": [300, "the most MB that the gateway may have resident"],
  "each-call": [
    0,
    "instead of the faults above, fail every Nth I/O call of the channel in turn: 1 for all; needs strace",
  ],
  seed: [Math.floor(Math.random() * 1e6), "decides the order and the timing of the faults; random unless given"],
  folder: [tmpdir(), "where the channel, or its disk image, goes: choose the disk to be tested"],
};

function refuse(problem: string): never {
  console.error(`${problem}\nSee: npm run torture -- --help`);
  process.exit(2);
}

function readFlags() {
  const options = Object.entries(FLAGS).map(([name, [value]]) => [name, { type: "string", default: String(value) }]);
  try {
    return parseArgs({ options: { ...Object.fromEntries(options), help: { type: "boolean" } } }).values;
  } catch (error) {
    refuse(error.message);
  }
}

function planFrom(flags): Plan & { eachCall: number } {
  function whole(name: string, least = 0) {
    if (/^\d+$/.test(flags[name]) && Number(flags[name]) >= least) return Number(flags[name]);
    refuse(`--${name} takes a whole number from ${least} up, not "${flags[name]}"`);
  }
  const stores = [...new Set<string>(flags.stores.split(","))];
  const unknown = stores.find((name) => !Object.hasOwn(STORES, name));
  if (unknown !== undefined) refuse(`there is no store "${unknown}": choose from ${Object.keys(STORES).join(", ")}`);
  if (!["oldest-first", "live-first"].includes(flags.order)) refuse("--order takes oldest-first or live-first");
  const overtaking = flags.order === "live-first";
  const counts = Object.fromEntries(Object.keys(COUNTS).map((name) => [name, whole(name)]));
  // npm runs a script in the package's folder, and says where the user was.
  const folder = resolve(process.env.INIT_CWD ?? ".", flags.folder);
  const memoryCapBytes = whole("memory-cap", 1) * 1e6;
  return {
    counts,
    stores,
    overtaking,
    seed: whole("seed"),
    folder,
    memoryCapBytes,
    eachCall: whole("each-call"),
    readingsPerSecond: whole("rate", 100),
  };
}

const grouped = (count: number) => count.toLocaleString("en");

/** The checks that could not run here. */
const notRun: string[] = [];

function skip(name: string, reason: string) {
  notRun.push(name);
  console.log(`  SKIPPED ${name}: ${reason}`);
}

function report(
  title: string,
  { dealt, skipped, acknowledged, blockingDisks, peakBytes, findings, subscribers }: Outcome,
  showsExamples: boolean,
) {
  const faults = Object.entries(dealt).map(([name, count]) => `${count} ${name}`);
  console.log(`${title}: ${faults.join(", ") || "no faults"}`);
  for (const [name, reason] of Object.entries(skipped)) skip(name, reason);
  if (peakBytes === undefined) skip("memory-cap", "this system does not tell a process's peak memory");
  else console.log(`  ${Math.round(peakBytes / 1e6)} MB resident at the peak`);
  if (dealt["full-disks"] && blockingDisks !== undefined) {
    console.log(`  ${blockingDisks} of the full disks made the gateway stop acknowledging`);
  }
  console.log(`  ${grouped(acknowledged)} readings acknowledged`);
  for (const [store, { rows, lost, repeated, outOfOrder, stray, torn, examples }] of Object.entries(findings)) {
    const flaws = `${lost} lost, ${repeated} repeated, ${outOfOrder} out of order, ${stray} stray, ${torn} torn`;
    console.log(`  ${store}: ${grouped(rows)} rows, ${flaws}`);
    if (showsExamples) for (const example of examples) console.log(`    ${example}`);
  }
  for (const [name, { received, lost, outOfOrder, repeated, late }] of Object.entries(subscribers)) {
    console.log(
      `  ${name}: ${grouped(received)} received, ${lost} lost, ${repeated} repeated at QoS 2, ${outOfOrder} out of order, ${late} late`,
    );
  }
}

function onProgress(done: number, total: number, acknowledged: number) {
  if (done % 25 === 0) console.error(`${done} of ${total} faults, ${grouped(acknowledged)} readings acknowledged`);
}

/** Gives what failed, if anything. */
async function run(plan: Plan) {
  const outcome = await torture({ ...plan, hasSubscribers: true, onProgress });
  report(`Seed ${plan.seed}`, outcome, true);
  if (!Object.values(outcome.findings).every(isClean)) return "a store does not hold what was acknowledged";
  if (!Object.values(outcome.subscribers).every(wasServed)) return "a subscriber did not get what was acknowledged";
  if (outcome.skipped["power-cuts"]) skip("the control", "it needs power cuts");
  if (!outcome.dealt["power-cuts"]) return undefined;
  const unsynced = await control(plan);
  report("Control, with syncing off", unsynced, false);
  const hasLost = Object.values(unsynced.findings).some(({ lost }) => lost > 0);
  return hasLost ? undefined : "the control lost nothing, so the power cuts prove nothing on this machine";
}

async function runEachCall({ eachCall, folder }) {
  const onProgress = (call: string, runs: number) => console.log(`${call}: failed in ${runs} runs`);
  const { skipped } = await failEachCall({ step: eachCall, folder, onProgress });
  if (skipped) skip("each-call", skipped);
}

const flags = readFlags();
if (flags.help) {
  console.log("Usage: npm run torture -- [FLAGS]");
  for (const [name, [value, subject]] of Object.entries(FLAGS))
    console.log(`  --${`${name} ${value}`.padEnd(24)}  ${subject}`);
  process.exit(0);
}
const plan = planFrom(flags);
// Exiting runs the handlers that end the servers and unmount the disk.
for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.once(signal, () => process.exit(1));
console.error(`seed ${plan.seed}`);
const failure = await (plan.eachCall > 0 ? runEachCall(plan) : run(plan)).catch((error) => error.message);
const success =
  notRun.length > 0 ? `INCOMPLETE: nothing failed, but these were SKIPPED: ${notRun.join(", ")}` : "PASSED";
console.log(failure === undefined ? success : `FAILED with --seed ${plan.seed}: ${failure}`);
process.exit(failure === undefined ? 0 : 1);
