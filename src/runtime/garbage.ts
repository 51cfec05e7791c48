/** Below this the runtime's own pace of collecting is good enough. */
const QUIET_BELOW_BYTES = 185e6;
/**
 * A collection is due once the process has grown by so much since the last, and has rested for so many times what that
 * one took. So they take an eighth of the time at most, unless garbage piles up very fast.
 */
const DUE = [
  { growthBytes: 15e6, restFactor: 7 },
  { growthBytes: 60e6, restFactor: 1 },
];
const LOOK_INTERVAL_MS = 20;

let lookAtMs = 0;
let last = { endedMs: 0, tookMs: 0, lowestBytes: 0 };

/**
 * Call it when a batch has become garbage. Bun sizes its heap for the machine's memory, and lets dead batches pile up
 * to several times what is alive, which a small device can't spare.
 */
export function collectGarbageIfLarge(): void {
  const nowMs = performance.now();
  if (typeof Bun === "undefined" || nowMs < lookAtMs) return;
  lookAtMs = nowMs + LOOK_INTERVAL_MS;
  const bytes = process.memoryUsage.rss();
  last.lowestBytes = Math.min(last.lowestBytes, bytes);
  const isDue = DUE.some(
    ({ growthBytes, restFactor }) =>
      bytes - last.lowestBytes > growthBytes && nowMs - last.endedMs > restFactor * last.tookMs,
  );
  if (!isDue || bytes <= QUIET_BELOW_BYTES) return;
  Bun.gc(true);
  const endedMs = performance.now();
  last = { endedMs, tookMs: endedMs - nowMs, lowestBytes: process.memoryUsage.rss() };
}
