import type { Stats } from "node:fs";
import type { Clock } from "../../runtime/clock.ts";

/** How many times `minAge` a file waits when it looks half-written. */
const CUT_OFF_FACTOR = 5;
const RETRY_MS = 10_000;
const MAX_WATCHED = 1_000_000;

interface Watch {
  size: number;
  mtimeMs: number;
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

  isReady(name: string, stats: Stats): boolean {
    const watch = this.watched.size > 0 ? this.current(name, stats) : undefined;
    if (watch && this.clock.monotonicMs() < watch.notBeforeMs) return false;
    return this.hasRested(name, stats, this.minAgeMs * (watch?.looksCutOff ? CUT_OFF_FACTOR : 1));
  }

  /** For a file that looks half-written. If it must wait, it is not ready again until the longer time is over. */
  waitsLonger(name: string, stats: Stats): boolean {
    if (this.hasRested(name, stats, this.minAgeMs * CUT_OFF_FACTOR)) return false;
    this.watch(name, stats).looksCutOff = true;
    return true;
  }

  retryLater(name: string, stats: Stats): void {
    this.watch(name, stats).notBeforeMs = this.clock.monotonicMs() + RETRY_MS;
  }

  /** Call before each listing. Forgets the files that the last two did not meet. */
  startRound(): void {
    for (const [name, { round }] of this.watched) if (round < this.round - 1) this.watched.delete(name);
    this.round++;
  }

  private hasRested(name: string, stats: Stats, ageMs: number): boolean {
    const wallAgeMs = this.clock.wallMs() - stats.mtimeMs;
    if (ageMs === 0 || wallAgeMs >= ageMs) return true;
    if (wallAgeMs >= 0) return false;
    // The file is dated in the future, as all are on a device whose clock is not set. Only watching it can tell.
    return this.clock.monotonicMs() - this.watch(name, stats).sinceMs >= ageMs;
  }

  private current(name: string, { size, mtimeMs }: Stats): Watch | undefined {
    const watch = this.watched.get(name);
    if (watch?.size !== size || watch.mtimeMs !== mtimeMs) return undefined;
    watch.round = this.round;
    return watch;
  }

  private watch(name: string, stats: Stats): Watch {
    const { size, mtimeMs } = stats;
    const fresh = { size, mtimeMs, sinceMs: this.clock.monotonicMs(), notBeforeMs: 0, looksCutOff: false };
    const watch = this.current(name, stats) ?? { ...fresh, round: this.round };
    if (this.watched.size < MAX_WATCHED || this.watched.has(name)) this.watched.set(name, watch);
    return watch;
  }
}
