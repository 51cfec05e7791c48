import { systemClock } from "../base/clock.ts";

/** How often the count is stored. A crash loses no more of it, which only makes events last longer. */
export const SAVE_INTERVAL_MS = 60_000;

/**
 * Counts on from `storedMs` the time that the sink has run. Retention measures ages by it, because a wall clock that
 * steps by years, as on a device without a battery, would expire everything at once.
 */
export function runningTime(storedMs: number): () => number {
  const startMs = systemClock.monotonicMs();
  return () => Math.floor(storedMs + systemClock.monotonicMs() - startMs);
}
