import { Alarm, type Clock, sleep } from "../base/clock.ts";

const SLOW_COMMIT_MS = 5;
/** In a flood, a commit of a few messages costs as much as one of hundreds, and holds those up. */
const FLOOD_WAIT_MS = 8;
const LULL_MS = 1;
/** Fewer messages are not worth a commit of their own while more are there to be read. */
const LEAST_EARLY_GROUP = 50;

/** Decides how long to gather messages before a commit. */
export class Gathering {
  /** Follows the quickest recent commit, since a busy machine makes some look slow. */
  private commitMs = 0;
  /** How many will wait once each acknowledged sender has sent its next message. */
  private expected = 0;
  /** Follows the highest recent `expected`, which misses the messages that are on the wire. */
  private inFlight = 0;
  private readonly alarm: Alarm;

  constructor(
    private readonly clock: Clock,
    private readonly waiting: () => number,
  ) {
    this.alarm = new Alarm(clock);
  }

  committed(tookMs: number, messages: number): void {
    this.commitMs = Math.min(tookMs, 1.25 * this.commitMs + 1);
    this.expected = messages + this.waiting();
    this.inFlight = Math.max(this.expected, 0.98 * this.inFlight);
  }

  arrived(): void {
    if (this.hasHalf) this.alarm.ring();
  }

  /**
   * Lets the sockets that are ready add their messages. On a quick disk half of those in flight are enough, so that the
   * other half are read during their commit. On a slow one it also waits for the senders that were just acknowledged,
   * who would otherwise miss this commit and take turns with the others, at half the rate.
   */
  async wait(mostMessages: number): Promise<void> {
    const { clock, waiting } = this;
    if (this.commitMs < SLOW_COMMIT_MS) {
      if (!this.hasHalf) await this.alarm.sleep(this.inFlight >= 2 * LEAST_EARLY_GROUP ? FLOOD_WAIT_MS : 0);
      return;
    }
    await sleep(clock, 0);
    const enough = Math.min(this.expected, mostMessages);
    const endMs = clock.monotonicMs() + this.commitMs;
    for (let before = -1; before < waiting() && waiting() < enough && clock.monotonicMs() < endMs; ) {
      before = waiting();
      await sleep(clock, LULL_MS);
    }
  }

  private get hasHalf(): boolean {
    return this.waiting() >= Math.max(LEAST_EARLY_GROUP, 0.45 * this.inFlight);
  }
}
