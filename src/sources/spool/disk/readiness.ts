import type { Clock } from "../../../base/clock.ts";
import { isSameStamp, type Stamp } from "../version.ts";

/** How many times `minAge` a file waits when it looks half-written. */
const CUT_OFF_FACTOR = 5;
const RETRY_MS = 10_000;
const MAX_WATCHED = 1_000_000;

interface Watch extends Stamp {
  sinceMs: number;
  notBeforeMs: number;
  looksCutOff: boolean;
  round: number;
}

/** Decides when a file has been left alone for long enough. */
export class Readiness {
  private readonly watched = new Map<string, Watch>();
  private round = 0;

  constructor(
    private readonly minAgeMs: number,
    private readonly clock: Clock,
  ) {}

  isReady(name: string, stamp: Stamp): boolean {
    const watch = this.watched.size > 0 ? this.current(name, stamp) : undefined;
    if (watch && this.clock.monotonicMs() < watch.notBeforeMs) return false;
    return this.hasRested(name, stamp, this.minAgeMs * (watch?.looksCutOff ? CUT_OFF_FACTOR : 1));
  }

  isSettled(name: string, stamp: Stamp): boolean {
    return this.hasRested(name, stamp, this.minAgeMs * CUT_OFF_FACTOR);
  }

  /** For a file that looks half-written: it is not ready again until it is settled, or changes. */
  waitLonger(name: string, stamp: Stamp): void {
    this.watch(name, stamp).looksCutOff = true;
  }

  retryLater(name: string, stamp: Stamp): void {
    this.watch(name, stamp).notBeforeMs = this.clock.monotonicMs() + RETRY_MS;
  }

  /** Call before each listing. Forgets the files that the last two did not meet. */
  startRound(): void {
    for (const [name, { round }] of this.watched) if (round < this.round - 1) this.watched.delete(name);
    this.round++;
  }

  private hasRested(name: string, stamp: Stamp, ageMs: number): boolean {
    const wallAgeMs = this.clock.wallMs() - stamp.mtimeMs;
    if (ageMs === 0 || wallAgeMs >= ageMs) return true;
    if (wallAgeMs >= 0) return false;
    // The file is dated in the future, as all are on a device whose clock is not set. Only watching it can tell.
    return this.clock.monotonicMs() - this.watch(name, stamp).sinceMs >= ageMs;
  }

  private current(name: string, stamp: Stamp): Watch | undefined {
    const watch = this.watched.get(name);
    if (!watch || !isSameStamp(watch, stamp)) return undefined;
    watch.round = this.round;
    return watch;
  }

  private watch(name: string, stamp: Stamp): Watch {
    const { size, mtimeMs } = stamp;
    const fresh = { size, mtimeMs, sinceMs: this.clock.monotonicMs(), notBeforeMs: 0, looksCutOff: false };
    const watch = this.current(name, stamp) ?? { ...fresh, round: this.round };
    if (this.watched.size < MAX_WATCHED || this.watched.has(name)) this.watched.set(name, watch);
    return watch;
  }
}
