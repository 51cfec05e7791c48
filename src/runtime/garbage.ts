/** Below this the runtime's own pace of collecting is good enough. */
const QUIET_BELOW_BYTES = 185e6;
/** A collection is not worth its time until the process has grown by this much since the last. */
const LEAST_GROWTH_BYTES = 15e6;
/** At most an eighth of the time goes to these collections. */
const REST_FACTOR = 7;
const LEAST_REST_MS = 20;

let nextAtMs = 0;
let lowestBytes = 0;

/**
 * Call it when a batch has become garbage. Bun sizes its heap for the machine's memory, and lets dead batches pile up
 * to several times what is alive, which a small device can't spare.
 */
export function collectGarbageIfLarge(): void {
  const startedMs = performance.now();
  if (typeof Bun === "undefined" || startedMs < nextAtMs) return;
  const bytes = process.memoryUsage.rss();
  lowestBytes = Math.min(lowestBytes, bytes);
  if (bytes > Math.max(QUIET_BELOW_BYTES, lowestBytes + LEAST_GROWTH_BYTES)) {
    Bun.gc(true);
    lowestBytes = process.memoryUsage.rss();
  }
  const endedMs = performance.now();
  nextAtMs = endedMs + Math.max(LEAST_REST_MS, REST_FACTOR * (endedMs - startedMs));
}
