import type { Clock } from "../../src/base/clock.ts";

const settled = () => new Promise((resolve) => setImmediate(resolve));

/** Time that passes only in `advance`. */
export class SimulatedClock implements Clock {
  nowMs = 0;
  /** Change it to step the wall clock. */
  wallOffsetMs = Date.UTC(2026, 0, 1);
  private timers: { atMs: number; callback: () => void }[] = [];

  monotonicMs = () => this.nowMs;
  wallMs = () => Math.floor(this.nowMs + this.wallOffsetMs);

  after(delayMs: number, callback: () => void) {
    const timer = { atMs: this.nowMs + Math.max(0, delayMs), callback };
    this.timers.splice(this.timers.findLastIndex(({ atMs }) => atMs <= timer.atMs) + 1, 0, timer);
    return () => {
      this.timers = this.timers.filter((other) => other !== timer);
    };
  }

  async advance(durationMs: number) {
    const endMs = this.nowMs + durationMs;
    await settled();
    for (let steps = 0; this.timers[0]?.atMs <= endMs; steps++) {
      if (steps > 200_000) throw new Error("the timers never come to rest");
      const { atMs, callback } = this.timers.shift();
      this.nowMs = atMs;
      callback();
      await settled();
    }
    this.nowMs = endMs;
  }
}
