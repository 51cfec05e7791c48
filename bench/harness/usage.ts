// What processes use, from Linux's /proc.
import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";

const TICKS_PER_SECOND = 100;

function figure(pid: number, file: string, name: string) {
  return Number(new RegExp(`^${name}:\\s*(\\d+)`, "m").exec(readFileSync(`/proc/${pid}/${file}`, "utf8"))[1]);
}

export const residentBytes = (pid: number) => figure(pid, "status", "VmRSS") * 1024;
export const peakBytes = (pid: number) => figure(pid, "status", "VmHWM") * 1024;

/** In whole pages, as the kernel writes them, without the file system's own journal. */
export const writtenBytes = (pid: number) => figure(pid, "io", "write_bytes");

export function cpuSeconds(pid: number) {
  const afterName = readFileSync(`/proc/${pid}/stat`, "utf8").split(") ").at(-1).split(" ");
  return (Number(afterName[11]) + Number(afterName[12])) / TICKS_PER_SECOND;
}

export const sum = (numbers: number[]) => numbers.reduce((total, each) => total + each, 0);

export function filesIn(folder: string) {
  return readdirSync(folder, { recursive: true })
    .map((name) => statSync(join(folder, name), { throwIfNoEntry: false }))
    .filter((stats) => stats?.isFile());
}

/** The processes of one contender, and the folder that holds its queue, if it has one. */
export interface Contender {
  pids: number[];
  dataFolder?: string;
}

/** Starts a measurement. The function it gives ends it, for `events` that were handled in `seconds`. */
export function meter({ pids, dataFolder }: Contender) {
  const cpuBefore = sum(pids.map(cpuSeconds));
  return (events: number, seconds: number) => {
    const cpu = sum(pids.map(cpuSeconds)) - cpuBefore;
    return {
      value: events / seconds,
      cpuSeconds: cpu,
      cpuMicrosAnEvent: (cpu * 1e6) / events,
      peakMegabytes: sum(pids.map(peakBytes)) / 1e6,
      diskMegabytes: dataFolder ? sum(filesIn(dataFolder).map(({ size }) => size)) / 1e6 : 0,
    };
  };
}

export const secondsSince = (startedAtMs: number) => (performance.now() - startedAtMs) / 1000;
