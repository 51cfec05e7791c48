// Bun's garbage collector is set for a large, quiet machine, and reads its settings only as the process starts. So the
// gateway puts them in its environment and starts over, in the same process. That takes about 10 ms.
import type { Pointer } from "bun:ffi";
import { readFileSync, realpathSync } from "node:fs";
import { availableParallelism } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { type Descriptor, openDescriptors } from "./descriptors.ts";

const SETTINGS = {
  // A heap grows to 1.8 times what is alive, whatever memory the machine has. Less makes most collections full ones.
  BUN_JSC_smallHeapGrowthFactor: "1.8",
  BUN_JSC_heapGrowthFunctionThresholdInMB: "1000000000",
  // Under load at most one core is free, and a thread that collects would mostly wait for further helpers.
  BUN_JSC_numberOfGCMarkers: String(Math.min(2, availableParallelism())),
  BUN_JSC_useConcurrentGC: "0",
  BUN_JSC_useWarmUpMarkedBlocks: "0",
  // Left to adapt, the C library would come to keep SQLite's copies of a huge value once they are freed.
  MALLOC_MMAP_THRESHOLD_: "4194304",
  MALLOC_TRIM_THRESHOLD_: "8388608",
};

const AT_EXECFN = 31;
const F_SETFD = 2;

const cString = (text: string) => Buffer.from(`${text}\0`);

/** Such as that of `--config <(…)` or of a supervisor's lock, rather than one of Bun's event loop. */
const isInherited = ({ target }: Descriptor) => !target.startsWith("anon_inode:");

async function startOver(settings: [name: string, value: string][]): Promise<void> {
  const { CString, dlopen, ptr } = await import("bun:ffi");
  const { symbols: libc } = dlopen("libc.so.6", {
    getauxval: { args: ["u64"], returns: "ptr" },
    setenv: { args: ["ptr", "ptr", "i32"], returns: "i32" },
    fcntl: { args: ["i32", "i32", "i32"], returns: "i32" },
    execv: { args: ["ptr", "ptr"], returns: "i32" },
  });
  for (const [name, value] of settings) if (libc.setenv(cString(name), cString(value), 1) !== 0) return;
  // Bun has marked them all to be closed on an exec.
  for (const { number } of openDescriptors().filter(isInherited)) libc.fcntl(number, F_SETFD, 0);

  // The path that it was started by, perhaps a link, gives the process its name.
  const startedBy = String(new CString(libc.getauxval(AT_EXECFN) as Pointer));
  const program = realpathSync(startedBy) === process.execPath ? startedBy : process.execPath;
  const words = readFileSync("/proc/self/cmdline");
  const starts = [...words.keys()].filter((index) => index === 0 || words[index - 1] === 0);
  libc.execv(cString(program), BigUint64Array.from([...starts.map((start) => ptr(words, start)), 0], BigInt));
}

/** Call it before anything is opened. It returns once the settings hold, or if they can't be had. A user's own stay. */
export async function tuneCollector(): Promise<void> {
  const missing = Object.entries(SETTINGS).filter(([name]) => process.env[name] === undefined);
  if (typeof Bun === "undefined" || process.platform !== "linux" || missing.length === 0) return;
  // As under an emulator, or with no /proc. The gateway then only takes more memory.
  await startOver(missing).catch(() => {});
}

/** Far above a slice or a segment, so only a single huge value is this large. */
export const HUGE_BYTES = 6_000_000;
let pendingCollection: ReturnType<typeof setImmediate> | undefined;

/**
 * Call it where a value of that size is being copied. A huge one is copied a dozen times on its way through, and the
 * collector, left to itself, lets the copies pile up. So this collects the earlier ones now, and this one in a moment.
 */
export function collectCopies(bytes: number): void {
  if (bytes < HUGE_BYTES || typeof Bun === "undefined") return;
  Bun.gc(true);
  clearImmediate(pendingCollection);
  pendingCollection = setImmediate(() => Bun.gc(true));
}

/** Enough for another sender's message to be read, stored and answered. */
const REST_MS = 25;

/** Call it between two steps on a value of that size, so that no other sender waits for both. */
export async function restAfterCopies(bytes: number): Promise<void> {
  if (bytes < HUGE_BYTES) return;
  await sleep(REST_MS);
  collectCopies(bytes);
  await sleep(REST_MS);
}

const CROWDED_BYTES = 200_000_000;
const PRESSED_BYTES = 225_000_000;
let nextCollectionMs = 0;

/**
 * Call it while long-lived data is being replaced. Left to itself the collector lets the old copies grow to 0.8 of all
 * that is alive, so near the memory budget this collects sooner: in at most a sixth of the time, and nearer a third.
 */
export function collectIfCrowded(aboveBytes = CROWDED_BYTES): void {
  const startMs = performance.now();
  if (typeof Bun === "undefined" || startMs < nextCollectionMs) return;
  const residentBytes = process.memoryUsage.rss();
  if (residentBytes < aboveBytes) return;
  Bun.gc(true);
  nextCollectionMs = startMs + (residentBytes < PRESSED_BYTES ? 6 : 3) * (performance.now() - startMs);
}

const BYTES_BETWEEN_LOOKS = 500_000;
let unlookedBytes = 0;

/** Call it with the size of all ordinary work, so that no kind of load can pile up garbage past the budget. */
export function collectAfter(bytes: number): void {
  unlookedBytes += bytes;
  if (unlookedBytes < BYTES_BETWEEN_LOOKS) return;
  unlookedBytes = 0;
  collectIfCrowded(PRESSED_BYTES);
}
