// The retry state of a sink's main lane and of each parked destination.
import { MAIN_LANE } from "../channel/holds.ts";

export interface Lane {
  readonly id: string;
  /** Failed attempts at the batch in front. */
  failures: number;
  /** That batch's last sequence. A retry stops there, so that later events don't inherit its failures. */
  through: number;
  dueAtMs: number;
  reason: string | undefined;
  /** The first event that failed. */
  firstEventId: string | undefined;
}

export function freshLane(id: string): Lane {
  return { id, failures: 0, through: Number.MAX_SAFE_INTEGER, dueAtMs: 0, reason: undefined, firstEventId: undefined };
}

export class Lanes {
  readonly main = freshLane(MAIN_LANE);
  readonly parked = new Map<string, Lane>();
  private isMainsTurn = true;

  /** The lane to work on next, and when. Main and parked lanes take turns, so that neither starves the other. */
  next(nowMs: number, mainDueAtMs: number): { lane: Lane; dueAtMs: number } {
    let soonest: Lane | undefined;
    for (const lane of this.parked.values()) if (!soonest || lane.dueAtMs < soonest.dueAtMs) soonest = lane;
    const main = { lane: this.main, dueAtMs: mainDueAtMs };
    if (!soonest) return main;
    const parked = { lane: soonest, dueAtMs: soonest.dueAtMs };
    if (Math.max(main.dueAtMs, parked.dueAtMs) > nowMs) return main.dueAtMs <= parked.dueAtMs ? main : parked;
    this.isMainsTurn = !this.isMainsTurn;
    return this.isMainsTurn ? main : parked;
  }
}
