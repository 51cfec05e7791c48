// The retry state of a sink's main lane and of each parked destination.
import type { Priority } from "../contracts/sink.ts";

export interface Lane {
  readonly id: string;
  /** Set for the events of the main lane that go ahead of the others. They have a retry state of their own. */
  readonly priority?: Priority | undefined;
  /** Failed attempts at the batch in front. */
  failures: number;
  /** That batch's last sequence. A retry stops there, so that later events don't inherit its failures. */
  through: number;
  dueAtMs: number;
  reason: string | undefined;
  /** The first event that failed. */
  firstEventId: string | undefined;
}

export function freshLane(id: string, priority?: Priority): Lane {
  const through = Number.MAX_SAFE_INTEGER;
  return { id, priority, failures: 0, through, dueAtMs: 0, reason: undefined, firstEventId: undefined };
}

export const resetLane = (lane: Lane): Lane => Object.assign(lane, freshLane(lane.id, lane.priority));

export interface Turn {
  lane: Lane;
  dueAtMs: number;
}

/** However many destinations are parked, they fail at most five times a second, after a first hundred. */
const FAILURE_GAP_MS = 200;
const FAILURES_AT_ONCE = 100;

export class ParkedLanes {
  /** The one that was tried longest ago comes first. */
  private readonly lanes = new Map<string, Lane>();
  /** Kept until a lane changes, since the runner asks after each answer of the channel. */
  private soonest: Lane | undefined;
  private failuresPaidAtMs = Number.NEGATIVE_INFINITY;
  private lastWakingMs = Number.NEGATIVE_INFINITY;

  get size(): number {
    return this.lanes.size;
  }

  get(id: string): Lane | undefined {
    return this.lanes.get(id);
  }

  values(): IteratorObject<Lane> {
    return this.lanes.values();
  }

  /** Adds the lane or, once it has changed, puts it last. */
  put(lane: Lane): void {
    this.delete(lane.id);
    this.lanes.set(lane.id, lane);
  }

  delete(id: string): boolean {
    this.soonest = undefined;
    return this.lanes.delete(id);
  }

  noteFailure(nowMs: number): void {
    this.failuresPaidAtMs = Math.max(this.failuresPaidAtMs, nowMs) + FAILURE_GAP_MS;
  }

  /** What mended one destination has often mended the others, so none waits longer than this from now. */
  noteRecovery(nowMs: number, waitMs: number): void {
    if (nowMs < this.lastWakingMs + waitMs) return;
    this.lastWakingMs = nowMs;
    this.soonest = undefined;
    for (const lane of this.lanes.values()) lane.dueAtMs = Math.min(lane.dueAtMs, nowMs + waitMs);
  }

  next(nowMs: number): Turn | undefined {
    const lane = this.soonest ?? this.findSoonest(nowMs);
    this.soonest = lane;
    const pacedMs = this.failuresPaidAtMs - FAILURES_AT_ONCE * FAILURE_GAP_MS;
    return lane && { lane, dueAtMs: Math.max(lane.dueAtMs, pacedMs) };
  }

  private findSoonest(nowMs: number): Lane | undefined {
    let soonest: Lane | undefined;
    for (const lane of this.lanes.values()) {
      if (lane.dueAtMs <= nowMs) return lane;
      if (!soonest || lane.dueAtMs < soonest.dueAtMs) soonest = lane;
    }
    return soonest;
  }
}
