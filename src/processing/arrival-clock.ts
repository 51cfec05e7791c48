// Keeps the times that steps take from an event's arrival true when the gateway's clock is set or stepped.
import { LEAST_STEP_MS, type WallClock } from "../base/wall-clock.ts";
import type { Reading } from "../event/event.ts";
import { type Instant, instantToMs } from "../event/time.ts";
import type { Memory } from "./state/memory.ts";

/** A stretch in which the clock did not step. A remembered time carries the number of its era. */
type Era = [number: number, bootId: string, offsetMs: number];

const ERAS = "eras";
const MOST_ERAS = 16;

export const isTimedByArrival = (reading: Reading) => !reading.time || reading.isTimeRelative === true;

export class ArrivalClock {
  /** These three hold for the commit in the making. */
  isSet = true;
  isWaiting = false;
  private offsetMs = 0;
  private unsetOffsetMs: number | undefined;

  constructor(
    private readonly memory: Memory,
    private readonly wall: WallClock,
  ) {
    this.begin();
  }

  get wallMs(): number {
    return this.memory.wallMs;
  }

  /** Whether events are held back for an unset clock at this very moment. */
  get isWaitingNow(): boolean {
    return this.wall.waitMs > 0;
  }

  begin(): void {
    this.isWaiting = this.isWaitingNow;
    this.isSet = this.wall.isSet;
    this.offsetMs = this.wall.offsetMs;
    if (!this.isSet) this.unsetOffsetMs = this.offsetMs;
  }

  /** The event's time. One that arrived just before the clock was set, and waited for its commit, is corrected. */
  timeOf(reading: Reading, receivedAt: Instant): number {
    const timeMs = instantToMs(reading.time ?? receivedAt);
    if (this.unsetOffsetMs === undefined || !this.isSet || !isTimedByArrival(reading)) return timeMs;
    return timeMs < this.wall.earliestMs ? timeMs + this.offsetMs - this.unsetOffsetMs : timeMs;
  }

  /** The present era. Only for use within a commit, which stores it if it is new. */
  era(): number {
    const last = this.eras.at(-1);
    if (last && this.shiftOf(last) === 0) return last[0];
    const next: Era = [(last?.[0] ?? 0) + 1, this.wall.bootId, this.offsetMs];
    this.memory.notes.set(ERAS, [...this.eras.slice(1 - MOST_ERAS), next]);
    return next[0];
  }

  /** What to add to a time of that era. Undefined if that is not known, as for an earlier boot. */
  shiftSince(era: number): number | undefined {
    const found = this.eras.findLast(([number]) => number === era);
    return found && this.shiftOf(found);
  }

  private get eras(): readonly Era[] {
    return (this.memory.notes.get(ERAS) as Era[] | undefined) ?? [];
  }

  private shiftOf([, bootId, offsetMs]: Era): number | undefined {
    if (bootId !== this.wall.bootId) return undefined;
    return Math.abs(this.offsetMs - offsetMs) < LEAST_STEP_MS / 2 ? 0 : this.offsetMs - offsetMs;
  }
}
