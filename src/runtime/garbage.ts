/** Below this the runtime's own pace of collecting is good enough. */
const QUIET_BELOW_BYTES = 170e6;
/** At most a twentieth of the time goes to these collections. */
const REST_FACTOR = 20;
const LEAST_REST_MS = 250;

let nextAtMs = 0;

/**
 * Call it when a batch has become garbage. Bun sizes its heap for the machine's memory, and lets dead batches pile up
 * to several times what is alive, which a small device can't spare.
 */
export function collectGarbageIfLarge(): void {
  const startedMs = performance.now();
  if (typeof Bun === "undefined" || startedMs < nextAtMs) return;
  if (process.memoryUsage.rss() > QUIET_BELOW_BYTES) Bun.gc(true);
  const endedMs = performance.now();
  nextAtMs = endedMs + Math.max(LEAST_REST_MS, REST_FACTOR * (endedMs - startedMs));
}
