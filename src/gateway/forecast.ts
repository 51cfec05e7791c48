// Estimates from the recent rates: when a backlog will be gone, and when the channel will be full.
import type { Outlook } from "../channel/peeking.ts";
import { type History, type Sample, waitingIn } from "./watching/history.ts";

export interface Backlog {
  sink: string;
  waiting: number;
  /** Nothing leaves at present, whatever left a moment ago. */
  isStalled: boolean;
  /** False while events only wait for their batch to fill. */
  isBehind: boolean;
}

export const RATE_SECONDS = 10;
const DRAIN_SECONDS = 4;
const FILL_SECONDS = 120;
/** What an event takes in a long backlog of plain readings. A short one is too small to measure. */
const LEAST_EVENT_BYTES = 16;

/** Undefined if the backlog is not shrinking. */
export function secondsToDrain(history: History, { sink, waiting, isStalled, isBehind }: Backlog): number | undefined {
  if (waiting === 0 || !isBehind) return 0;
  const shrinking = -history.perSecond((sample) => waitingIn(sample, sink), DRAIN_SECONDS);
  return isStalled || shrinking <= 0 ? undefined : Math.ceil(waiting / shrinking);
}

/** Undefined if no backlog is growing. Sinks share one copy of an event, so the largest backlog stands for all. */
export function secondsUntilFull(history: History, backlogs: Backlog[], outlook: Outlook): number | undefined {
  const growths = backlogs.map(({ sink, isStalled, isBehind }) => {
    const accepted = (sample: Sample) => sample.sinks.get(sink)?.accepted ?? 0;
    const waiting = (sample: Sample) => waitingIn(sample, sink);
    if (isStalled) return history.perSecond(accepted, FILL_SECONDS);
    const isGrowing = isBehind && history.perSecond(waiting, DRAIN_SECONDS) >= 0;
    return isGrowing ? history.perSecond(waiting, FILL_SECONDS) : 0;
  });
  const growth = Math.max(0, ...growths);
  if (growth === 0) return undefined;
  const events = Math.max(1, ...backlogs.map(({ waiting }) => waiting));
  const { freeBytes, backlogBytes, eventBytes = backlogBytes / events } = outlook;
  return Math.floor(freeBytes / (growth * Math.max(LEAST_EVENT_BYTES, eventBytes)));
}
