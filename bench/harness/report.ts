// Runs contenders in turn, and prints their medians and the targets.
import { statfsSync } from "node:fs";
import { availableParallelism, cpus, loadavg, tmpdir } from "node:os";

const TMPFS = 0x01021994;

/** One run's figures. `value` is the one that the benchmark is about. */
export type Run = { value: number } & Record<string, number>;

const COLUMNS = {
  cpuSeconds: "CPU s",
  cpuMicrosAnEvent: "CPU µs/event",
  peakMegabytes: "peak MB",
  diskMegabytes: "on disk MB",
};

export function median(numbers: number[]) {
  const sorted = numbers.toSorted((a, b) => a - b);
  return (sorted[Math.floor((sorted.length - 1) / 2)] + sorted[Math.floor(sorted.length / 2)]) / 2;
}

export const shown = (value: number) =>
  value.toLocaleString("en", Math.abs(value) >= 100 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 3 });

export const machine = `${availableParallelism()} cores of ${cpus()[0]?.model}`;

export function heading(title: string) {
  console.log(`${title}\n${machine}, with a load average of ${loadavg()[0].toFixed(1)} beforehand`);
  if (statfsSync(tmpdir()).type === TMPFS) console.log(`${tmpdir()} is in memory: set TMPDIR to a folder on a disk`);
}

/** Prints a line for each name, and gives the median of its runs' `value`. */
export function tabulate(unit: string, runsByName: Record<string, Run[]>) {
  const named = Object.entries(runsByName);
  const keys = Object.keys(COLUMNS).filter((key) => named.some(([, runs]) => key in runs[0]));
  const rows = [[`median of ${named[0][1].length}`, unit, "least", "most", ...keys.map((key) => COLUMNS[key])]];
  const medians: Record<string, number> = {};
  for (const [name, runs] of named) {
    const values = runs.map(({ value }) => value);
    medians[name] = median(values);
    const usage = keys.map((key) => (key in runs[0] ? shown(median(runs.map((run) => run[key]))) : ""));
    rows.push([name, ...[medians[name], Math.min(...values), Math.max(...values)].map(shown), ...usage]);
  }
  const widths = rows[0].map((_, column) => Math.max(...rows.map((row) => row[column].length)));
  const padded = (cell: string, column: number) => cell[column === 0 ? "padEnd" : "padStart"](widths[column]);
  console.log(`\n${rows.map((row) => row.map(padded).join("   ")).join("\n")}\n`);
  return medians;
}

/** The contenders take turns in each round, so that other load on the machine falls on all of them. */
export async function runInTurn(unit: string, rounds: number, contenders: Record<string, () => Promise<Run>>) {
  const runs: Record<string, Run[]> = {};
  for (let round = 1; round <= rounds; round++) {
    for (const [name, contender] of Object.entries(contenders)) {
      const run = await contender();
      runs[name] = [...(runs[name] ?? []), run];
      console.error(`round ${round}, ${name}: ${shown(run.value)} ${unit}`);
    }
  }
  return runs;
}

export const compare = async (unit: string, rounds: number, contenders: Record<string, () => Promise<Run>>) =>
  tabulate(unit, await runInTurn(unit, rounds, contenders));

/** For runs that mostly wait, and so don't disturb each other. */
export async function sideBySide<Result>(rounds: number, run: () => Promise<Result>) {
  const runs = Array.from({ length: rounds }, run);
  // Each must have stopped its gateway before a failure ends the process.
  await Promise.allSettled(runs);
  return await Promise.all(runs);
}

function verdict(name: string, value: number, target: string, isMet: boolean) {
  console.log(`${name}: ${shown(value)} (target ${target}: ${isMet ? "met" : "MISSED"})`);
}

export const atLeast = (name: string, value: number, least: number) =>
  verdict(name, value, `at least ${least}`, value >= least);

export const atMost = (name: string, value: number, most: number) =>
  verdict(name, value, `at most ${most}`, value <= most);

const LOSSES = {
  cygnet: "nothing that it acknowledged, since it syncs first",
  Mosquitto: "all that is queued, since it acknowledges from memory",
  "Node-RED": "all that it has taken from the broker and not yet written",
  Telegraf: "at QoS 0 and by HTTP, all that it has taken and not yet written",
  NATS: "what it acknowledged and had not yet written, and in a power cut all since its last periodic sync",
  hono: "everything, since it stores nothing",
  psql: "the running \\copy, and it does not record where to go on",
};

export function crashLosses(...peers: (keyof typeof LOSSES)[]) {
  for (const name of ["cygnet", ...peers]) console.log(`In a crash ${name} loses ${LOSSES[name]}.`);
}
