import { wallClock } from "./wall-clock.ts";

/** Time and timers. Passed in wherever a test needs to simulate them. */
export interface Clock {
  /** Never steps. For every timer, deadline and age that decides something. */
  monotonicMs(): number;
  /** May step by years. Only for stamping and showing. */
  wallMs(): number;
  /** Calls back once, unless the returned function is called first. */
  after(delayMs: number, callback: () => void): () => void;
}

/** setTimeout fires at once for anything longer. */
const LONGEST_TIMER_MS = 2 ** 31 - 1;

export const systemClock: Clock = {
  monotonicMs: () => performance.now(),
  wallMs: () => wallClock.nowMs(),
  after(delayMs, callback) {
    if (delayMs <= 0) {
      const immediate = setImmediate(callback);
      return () => clearImmediate(immediate);
    }
    const timer = setTimeout(callback, Math.min(delayMs, LONGEST_TIMER_MS));
    return () => clearTimeout(timer);
  },
};

export function sleep(clock: Clock, delayMs: number): Promise<void> {
  return new Promise((resolve) => clock.after(delayMs, resolve));
}

/** Waits for the promise, but no longer than the limit. */
export function waitAtMost(clock: Clock, limitMs: number, promise: Promise<unknown>): Promise<void> {
  return new Promise((resolve) => {
    const cancel = clock.after(limitMs, resolve);
    const finish = () => {
      cancel();
      resolve();
    };
    promise.then(finish, finish);
  });
}

/** A sleep for one sleeper, which others can cut short. */
export class Alarm {
  private wake: (() => void) | undefined;

  constructor(private readonly clock: Clock) {}

  sleep(delayMs: number): Promise<void> {
    return waitAtMost(this.clock, delayMs, new Promise<void>((resolve) => (this.wake = resolve)));
  }

  ring(): void {
    this.wake?.();
    this.wake = undefined;
  }
}
