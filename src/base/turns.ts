// Runs work that is written as a generator, whose every `yield` is a place where it may pause.
import { setImmediate as nextTurn } from "node:timers/promises";
import { collectIfCrowded } from "./collector.ts";

export type Pausing<T> = Generator<undefined, T>;

const BUSY_MS = 10;

/** Lets the event loop turn meanwhile. */
export async function inTurns<T>(steps: Pausing<T>): Promise<T> {
  for (let sinceMs = performance.now(); ; ) {
    const { done, value } = steps.next();
    if (done) return value;
    if (performance.now() - sinceMs < BUSY_MS) continue;
    collectIfCrowded();
    await nextTurn();
    sinceMs = performance.now();
  }
}

export function atOnce<T>(steps: Pausing<T>): T {
  for (;;) {
    const { done, value } = steps.next();
    if (done) return value;
  }
}
