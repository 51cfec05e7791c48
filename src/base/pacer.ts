import { type Clock, sleep } from "./clock.ts";
import { Mutex } from "./mutex.ts";

const BUSY_MS = 10;
/** Another sender's message takes several turns of the event loop, and must not meet a step this long in each. */
const LONG_MS = 40;

/** Runs the steps of long jobs one at a time, and lets the event loop turn between them, however many jobs there are. */
export class Pacer {
  private readonly mutex = new Mutex();
  private busyMs = 0;

  constructor(private readonly clock: Clock) {}

  run<T>(step: () => T | Promise<T>): Promise<T> {
    return this.mutex.run(async () => {
      if (this.busyMs >= BUSY_MS) {
        await sleep(this.clock, this.busyMs < LONG_MS ? 0 : this.busyMs / 4);
        this.busyMs = 0;
      }
      const startMs = this.clock.monotonicMs();
      try {
        return await step();
      } finally {
        this.busyMs += this.clock.monotonicMs() - startMs;
      }
    });
  }
}
