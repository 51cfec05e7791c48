// Gives a sink the true times of events that were stamped while the gateway's clock was wrong. The channel keeps the
// stamps as they were, and they are shifted on their way out.
import { errorCode, errorText } from "../base/errors.ts";
import type { Outcome, Sink, SubBatch, Verdict } from "../contracts/sink.ts";
import type { Event } from "../event/event.ts";
import { type Instant, instantFromMs, instantToMs } from "../event/time.ts";

export type SequenceRange = [first: number, last: number];

/** The clock went forward. What was stamped up to `untilMs` is really `shiftMs` later. */
export interface ClockStep {
  untilMs: number;
  shiftMs: number;
  /** By sink: the events that its store may have had by then. A repeat must be the same as its first copy. */
  kept: Record<string, SequenceRange[] | undefined>;
}

/** What a store may have, although it has not confirmed it. */
export interface Doubt {
  ranges: SequenceRange[];
  /** Its last write went well, so a crash may have cut another short. */
  isWriting: boolean;
}

export interface ClockRecord {
  /** For the events with this id or epoch, oldest first. */
  stepsOf(eventId: string): readonly ClockStep[] | undefined;
  doubtOf(sink: string): Doubt;
  save(): Promise<void>;
  /** Counts an event that a store has taken. */
  count(what: "corrected" | "uncorrected"): void;
  /** An earlier arrival is that of an unset clock. */
  readonly earliest: Instant;
}

const MOST_RANGES = 16;
/** The request never left, or the store said that it took none of it. */
const SURELY_NOT_STORED = /ECONNREFUSED|ENOTFOUND|EAI_AGAIN|E(HOST|NET)UNREACH|certificate|answered (4\d\d|503)/;

const shifted = (instant: Instant, ms: number) => instantFromMs(instantToMs(instant) + ms);

export function withTrueTimes(event: Event, sink: string, record: ClockRecord): Event {
  const steps = record.stepsOf(event.eventId);
  if (!steps) return event;
  const stampedMs = instantToMs(event.receivedAt);
  let shiftMs = 0;
  for (const step of steps) {
    if (step.kept[sink]?.some(([first, last]) => first <= event.sequence && event.sequence <= last)) break;
    if (stampedMs + shiftMs <= step.untilMs) shiftMs += step.shiftMs;
  }
  if (shiftMs === 0) return event;
  const receivedAt = shifted(event.receivedAt, shiftMs);
  const isFromArrival = event.time === event.receivedAt || event.isTimeRelative;
  return { ...event, attrs: event.attrs, receivedAt, time: isFromArrival ? shifted(event.time, shiftMs) : event.time };
}

const verdictsOf = (outcome: Outcome): readonly Verdict[] => (outcome.kind === "each" ? outcome.verdicts : [outcome]);

const leavesDoubt = (verdict: Verdict) =>
  verdict.kind === "unavailable" && !SURELY_NOT_STORED.test(verdict.reason) && verdict.uncertain !== false;

function rangeOf(batches: readonly SubBatch[]): SequenceRange {
  const sequences = batches.flatMap(({ events }) => [events[0]?.sequence ?? 0, events.at(-1)?.sequence ?? 0]);
  return [Math.min(...sequences), Math.max(...sequences)];
}

/** Changes the sink so that it names destinations and writes by the true times. */
export function correctTimesFor(sink: Sink, name: string, record: ClockRecord): void {
  const [destination, write] = [sink.destination.bind(sink), sink.write.bind(sink)];

  async function writeCorrected(batches: readonly SubBatch[], signal: AbortSignal): Promise<Outcome[]> {
    const isSuspect = ({ eventId, receivedAt }: Event) => receivedAt < record.earliest || record.stepsOf(eventId);
    if (!batches.some(({ events }) => events.some(isSuspect))) return await write(batches, signal);
    const corrected = batches.map((batch) => ({
      ...batch,
      events: batch.events.map((event) => withTrueTimes(event, name, record)),
    }));
    const outcomes = await write(corrected, signal);
    for (const [at, { events }] of corrected.entries()) {
      const outcome = outcomes[at];
      for (const [index, event] of events.entries()) {
        const isCorrected = event !== batches[at]?.events[index];
        if ((outcome?.kind === "each" ? outcome.verdicts[index] : outcome)?.kind !== "written") continue;
        if (isCorrected) record.count("corrected");
        else if (event.receivedAt < record.earliest || withTrueTimes(event, "", record) !== event)
          record.count("uncorrected");
      }
    }
    return outcomes;
  }

  let hasTried = false;
  /** For a store that may get an event twice: keeps track of what it may have. */
  async function writeWatched(batches: readonly SubBatch[], signal: AbortSignal): Promise<Outcome[]> {
    const doubt = record.doubtOf(name);
    if (!hasTried && !doubt.isWriting) await setWriting(doubt, true);
    hasTried = true;
    const range = rangeOf(batches);
    doubt.ranges.push(range);
    const settle = (verdicts: readonly Verdict[]) => {
      const isKnown = doubt.ranges.some((other) => other !== range && other[0] <= range[0] && other[1] >= range[1]);
      const isNew = !isKnown && verdicts.some(leavesDoubt);
      doubt.ranges = doubt.ranges.filter((other) => isNew || other !== range).slice(-MOST_RANGES);
      const isWriting = !verdicts.some(({ kind }) => kind === "unavailable");
      if (isNew || isWriting !== doubt.isWriting) void setWriting(doubt, isWriting);
    };
    try {
      const outcomes = await writeCorrected(batches, signal);
      settle(outcomes.flatMap(verdictsOf));
      return outcomes;
    } catch (error) {
      settle([{ kind: "unavailable", reason: `${errorCode(error)} ${errorText(error)}` }]);
      throw error;
    }
  }

  function setWriting(doubt: Doubt, isWriting: boolean): Promise<void> {
    doubt.isWriting = isWriting;
    return record.save();
  }

  sink.destination = (event) => destination(withTrueTimes(event, name, record));
  sink.write = sink.readMark ? writeCorrected : writeWatched;
}
