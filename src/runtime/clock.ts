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
  wallMs: () => Date.now(),
  after(delayMs, callback) {
    const timer = setTimeout(callback, Math.min(delayMs, LONGEST_TIMER_MS));
    return () => clearTimeout(timer);
  },
};
