// Work on a huge value takes more than half of the memory, so the process does one such piece of work at a time: reading
// a message or a spooled file, or one sink's write.
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { collectCopies, HUGE_BYTES } from "./collector.ts";

/** A claim on the memory budget of this size is for decoding a huge text. */
export const HUGE_CLAIM_BYTES = 3 * HUGE_BYTES;
/** Then it goes ahead anyway. The holder may be waiting for a slow link, or for room that only this work can make. */
const PATIENCE_MS = 60_000;

let last: Promise<unknown> = Promise.resolve();

/** One holder's turn. It can be taken again after `release`. */
export class HugeTurn implements Disposable {
  private end: (() => void) | undefined;

  constructor(private readonly patienceMs = PATIENCE_MS) {}

  get isHeld(): boolean {
    return this.end !== undefined;
  }

  /** `signal` ends the wait. */
  async take(signal?: AbortSignal): Promise<void> {
    if (this.end) return;
    const [earlier, own, waiting] = [last, Promise.withResolvers<void>(), new AbortController()];
    [last, this.end] = [own.promise, own.resolve];
    const ends = [earlier, sleep(this.patienceMs, undefined, waiting)];
    if (!signal?.aborted) await Promise.race(signal ? [...ends, once(signal, "abort", waiting)] : ends);
    for (const end of ends) end.catch(() => {});
    waiting.abort();
    collectCopies(HUGE_BYTES);
  }

  release(): void {
    const { end } = this;
    this.end = undefined;
    // By then its caller has let go of the value, and the next holder can collect it.
    if (end) setImmediate(end);
  }

  [Symbol.dispose](): void {
    this.release();
  }
}
