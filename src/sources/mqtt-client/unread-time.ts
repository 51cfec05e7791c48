// While a full channel stops the reading of a connection, commands lie unread in it, and their lifetime runs on.
import { wallClock } from "../../base/wall-clock.ts";

/** Reading for this long without a stop is taken to have emptied the socket. */
const CATCH_UP_MS = 5000;

export class UnreadTime {
  #stoppedAtMs: number | undefined;
  #caughtUpAtMs = Number.POSITIVE_INFINITY;

  constructor(private readonly nowMs: () => number = () => wallClock.bootMs()) {}

  stop(): void {
    this.#forgetIfCaughtUp();
    this.#stoppedAtMs ??= this.nowMs();
    this.#caughtUpAtMs = Number.POSITIVE_INFINITY;
  }

  /** Call it for each packet that is taken. Gives the longest that it may have lain unread. */
  resume(): number {
    this.#forgetIfCaughtUp();
    if (this.#stoppedAtMs === undefined) return 0;
    this.#caughtUpAtMs = Math.min(this.#caughtUpAtMs, this.nowMs() + CATCH_UP_MS);
    return this.nowMs() - this.#stoppedAtMs;
  }

  #forgetIfCaughtUp(): void {
    if (this.#stoppedAtMs !== undefined && this.nowMs() > this.#caughtUpAtMs) this.#stoppedAtMs = undefined;
  }
}
