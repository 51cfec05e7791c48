import type { Clock } from "../../../base/clock.ts";
import type { Ending } from "../../../formats/file/entries.ts";
import { isSameStamp, type Stamp } from "../version.ts";

/** How many times `minAge` a file waits when it looks half-written. */
export const REST_FOR: Record<Ending, number> = { empty: 5, mayBeCut: 5, looksCut: 30 };
const RETRY_MS = 10_000;
const MAX_WATCHED = 200_000;

interface Watch extends Stamp {
  sinceMs: number;
  notBeforeMs: number;
  /** How many times `minAge` it has to rest. */
  rest: number;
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
    return this.rested(name, stamp) >= (watch?.rest ?? 1);
  }

  /** For how many times `minAge` the file has been unchanged. */
  rested(name: string, stamp: Stamp): number {
    if (this.minAgeMs === 0) return Number.POSITIVE_INFINITY;
    const wallAgeMs = this.clock.wallMs() - stamp.mtimeMs;
    // A file may be dated in the future, as all are on a device whose clock is not set. Only watching it can tell.
    return (wallAgeMs >= 0 ? wallAgeMs : this.clock.monotonicMs() - this.watch(name, stamp).sinceMs) / this.minAgeMs;
  }

  /** For a file that looks half-written: it is not ready again until it has rested that long, or changes. */
  waitLonger(name: string, stamp: Stamp, rest: number): void {
    this.watch(name, stamp).rest = rest;
  }

  retryLater(name: string, stamp: Stamp): void {
    this.watch(name, stamp).notBeforeMs = this.clock.monotonicMs() + RETRY_MS;
  }

  /** Call before each listing. Forgets the files that the last two did not meet. */
  startRound(): void {
    for (const [name, { round }] of this.watched) if (round < this.round - 1) this.watched.delete(name);
    this.round++;
  }

  private current(name: string, stamp: Stamp): Watch | undefined {
    const watch = this.watched.get(name);
    if (!watch || !isSameStamp(watch, stamp)) return undefined;
    watch.round = this.round;
    return watch;
  }

  private watch(name: string, stamp: Stamp): Watch {
    const { size, mtimeMs } = stamp;
    const fresh = { size, mtimeMs, sinceMs: this.clock.monotonicMs(), notBeforeMs: 0, rest: 1 };
    const watch = this.current(name, stamp) ?? { ...fresh, round: this.round };
    if (this.watched.size < MAX_WATCHED || this.watched.has(name)) this.watched.set(name, watch);
    return watch;
  }
}
