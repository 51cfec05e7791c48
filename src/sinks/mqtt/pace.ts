// How fast messages may leave. Some brokers, such as AWS IoT Core, discard what comes above their rate without a word.

const WINDOW_MS = 1000;
/** Leaves room for messages that bunch up on the way. */
const SPACING_MS = 1050;
/** Timers are coarse, so this much lost time may be made up for. */
const CATCH_UP_MS = 20;
/** Fewer PUBACKs than this in a second say nothing of a limit on the rate. */
const LEAST_TELLING = 10;
const SLOWER = 0.8;
/** A pace that was learnt doubles after each such time without a loss, since its cause may have passed. */
const DOUBLES_EVERY_MS = 3_600_000;

export class Pace {
  private learnt = { rate: Number.POSITIVE_INFINITY, atMs: 0 };
  private nextAtMs = 0;
  private acks = { sinceMs: Number.NEGATIVE_INFINITY, now: 0, before: 0 };

  constructor(private readonly mostPerSecond = Number.POSITIVE_INFINITY) {}

  private get rate(): number {
    const doublings = Math.floor((performance.now() - this.learnt.atMs) / DOUBLES_EVERY_MS);
    return Math.min(this.mostPerSecond, this.learnt.rate * 2 ** doublings);
  }

  /** Gives 0 and counts a message, or gives the time until one may leave. */
  take(): number {
    const nowMs = performance.now();
    if (nowMs < this.nextAtMs) return this.nextAtMs - nowMs;
    this.nextAtMs = Math.max(this.nextAtMs, nowMs - CATCH_UP_MS) + SPACING_MS / this.rate;
    return 0;
  }

  noteAck(): void {
    const nowMs = performance.now();
    const { sinceMs, now } = this.acks;
    if (nowMs - sinceMs >= WINDOW_MS)
      this.acks = { sinceMs: nowMs, now: 0, before: nowMs - sinceMs < 2 * WINDOW_MS ? now : 0 };
    this.acks.now++;
  }

  /** Whether the last PUBACKs came so fast that a limit on the rate may be why others are missing. */
  get wasBusy(): boolean {
    return Math.max(this.acks.now, this.acks.before) >= LEAST_TELLING;
  }

  /** Goes below the rate at which the broker last answered. Gives the new rate. */
  slowDown(): number {
    const rate = Math.max(1, Math.floor(SLOWER * Math.min(this.rate, Math.max(this.acks.now, this.acks.before))));
    this.learnt = { rate, atMs: performance.now() };
    this.acks = { sinceMs: Number.NEGATIVE_INFINITY, now: 0, before: 0 };
    return rate;
  }
}
