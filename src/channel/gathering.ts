import { type Clock, sleep } from "../runtime/clock.ts";

const SLOW_COMMIT_MS = 5;
const LULL_MS = 1;

/** Decides how long to gather messages before a commit. */
export class Gathering {
  /** Follows the quickest recent commit, since a busy main thread makes some look slow. */
  private commitMs = 0;
  /** How many will wait once each acknowledged sender has sent its next message. */
  private expected = 0;

  constructor(
    private readonly clock: Clock,
    private readonly waiting: () => number,
  ) {}

  committed(tookMs: number, messages: number): void {
    this.commitMs = Math.min(tookMs, 1.25 * this.commitMs + 1);
    this.expected = messages + this.waiting();
  }

  /**
   * Lets the sockets that are ready add their messages. On a slow disk it also waits for the senders that were just
   * acknowledged, who would otherwise miss this commit and take turns with the others, at half the rate.
   */
  async wait(mostMessages: number): Promise<void> {
    const { clock, waiting } = this;
    await sleep(clock, 0);
    if (this.commitMs < SLOW_COMMIT_MS) return;
    const enough = Math.min(this.expected, mostMessages);
    const endMs = clock.monotonicMs() + this.commitMs;
    for (let before = -1; before < waiting() && waiting() < enough && clock.monotonicMs() < endMs; ) {
      before = waiting();
      await sleep(clock, LULL_MS);
    }
  }
}
