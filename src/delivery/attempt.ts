// One try at one batch: writes its parts, halves the rejected ones, and says what became of each event.

import type { Clock } from "../base/clock.ts";
import { HUGE_BYTES } from "../base/collector.ts";
import { DeadlinePassed, withDeadline } from "../base/deadline.ts";
import { errorText } from "../base/errors.ts";
import type { Log } from "../base/log.ts";
import type { Meter } from "../base/meter.ts";
import type { Channel } from "../channel/channel.ts";
import { MAIN_LANE } from "../channel/holds.ts";
import { compressedSegment } from "../channel/huge-text.ts";
import type { ParkedBatch } from "../channel/settling.ts";
import type { DeliveryOptions } from "../contracts/delivery-options.ts";
import type { Failed, Outcome, Sink, Unavailable, Verdict } from "../contracts/sink.ts";
import type { Event } from "../event/event.ts";
import { encodeSegment, entryOf } from "../event/segment-text.ts";
import type { Batch } from "./batch.ts";
import { inShares, type Part } from "./parts.ts";
import { countWrites, type WriteCount } from "./write-counts.ts";

export interface DeliveryParts {
  name: string;
  sink: Sink;
  options: DeliveryOptions;
  channel: Channel;
  clock: Clock;
  log: Log;
  random(): number;
  redact(text: string): string;
  /** Unset for a sink that uses no network. */
  meter?: Meter | undefined;
  /** An older event must never be written after a newer one of its slot. */
  lastWriteWins?: boolean | undefined;
  /** Whether the configuration can make events that overtake others. */
  expectsUrgent?(): boolean;
  /** A budget's month turns only on a clock that is set. */
  isClockSet?(): boolean;
  /** While above 0, no batch leaves. Call the runner's `wake` if that ends early. */
  heldBackMs?(): number;
  /** Told what the store answered to each write. */
  onAnswer?(counts: readonly WriteCount[]): void;
}

/** Calls the sink within its deadline, and counts the bytes. */
export function callSink<T>(
  { clock, options, meter }: DeliveryParts,
  stopped: AbortSignal,
  call: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  return withDeadline(clock, options.timeout, stopped, (signal) => meter?.during(() => call(signal)) ?? call(signal));
}

export interface Rejections {
  count: number;
  /** Of the last one. */
  reason?: string | undefined;
}

export type Hindrance = Unavailable | Failed;

/** Events that were neither written nor made dead letters. */
export interface Leftover {
  part: Part;
  events: readonly Event[];
  why: Hindrance;
}

const MOST_LETTERS_AT_ONCE = 500;

const withEvents = (part: Part, events: Event[]): Part => ({ ...part, events });

export class Attempt {
  readonly written: number[] = [];
  readonly leftovers: Leftover[] = [];
  /** The store timed out or asked for less, so a smaller batch may do better. */
  wasTooMuch = false;
  /** The highest sequence that the store may have committed without saying so. */
  doubtThrough = 0;
  /** Once set, nothing more is sent. */
  outage: Unavailable | undefined;
  /** Whether the sink gave a verdict on any event. */
  hasAnswer = false;
  /** When it began, or the sink last answered. */
  lastAnswerMs: number;
  readonly rejections: Rejections = { count: 0 };
  private readonly breaker = new AbortController();
  private storedBySequence: Map<number, Event> | undefined;

  constructor(
    private readonly batch: Batch,
    private readonly parts: DeliveryParts,
    private readonly stopped: AbortSignal,
  ) {
    this.lastAnswerMs = parts.clock.monotonicMs();
  }

  get isComplete(): boolean {
    return this.leftovers.length === 0;
  }

  private get isHuge(): boolean {
    return this.batch.events.length === 1 && this.batch.bytes >= HUGE_BYTES;
  }

  get wasBrokenOff(): boolean {
    return this.breaker.signal.aborted && !this.isComplete;
  }

  /** Gives up the writes that are under way, through no fault of the store. */
  breakOff(): void {
    this.breaker.abort(new Error("an urgent event goes first"));
  }

  /** Counts events as written that need no write. */
  passOver(sequences: readonly number[]): void {
    for (const sequence of sequences) this.written.push(sequence);
  }

  /** If the sink's probe fails, `write` sends nothing. */
  async probe(): Promise<void> {
    await this.call(async (signal) => await this.parts.sink.probe?.(signal)).catch((error: unknown) => {
      this.outage = { kind: "unavailable", reason: errorText(error) };
    });
  }

  async write(parts: Part[]): Promise<void> {
    if (this.batch.queue.lane !== MAIN_LANE) {
      await this.writeInTurn(parts);
      return;
    }
    const addressed = parts.filter((part) => part.refusal === undefined);
    await inShares(addressed, this.parts.options.workers, async (share) => {
      const outcomes = await this.send(share);
      for (const [index, part] of share.entries()) await this.follow(part, outcomes[index] as Outcome);
    });
    await this.writeInTurn(parts.filter((part) => part.refusal !== undefined));
  }

  /** Packs events for parking, one batch a destination. */
  async parkedBatchesOf(leftovers: Omit<Leftover, "why">[]): Promise<ParkedBatch[]> {
    const { epoch, routedAs } = this.batch;
    const batches: ParkedBatch[] = [];
    for (const [lane, pieces] of Map.groupBy(leftovers, ({ part }) => part.lane)) {
      const events = pieces.flatMap((piece) => piece.events).sort((a, b) => a.sequence - b.sequence);
      const entries = events.map((event) => entryOf(this.stored(event), epoch));
      const text = this.isHuge ? await compressedSegment(entries) : encodeSegment(entries);
      batches.push({ lane, epoch, routedAs, text, sequences: events.map((event) => event.sequence) });
    }
    return batches;
  }

  /** The event as the channel has it, whichever names the sink saw. */
  private stored(event: Event): Event {
    if (this.parts.options.names === "mapped") return event;
    this.storedBySequence ??= new Map(this.batch.events.map((each) => [each.sequence, each]));
    return this.storedBySequence.get(event.sequence) ?? event;
  }

  /** Makes dead letters of as many of the leading events as there is room for, and gives the others. */
  async deadLetter(events: readonly Event[], cause: string): Promise<readonly Event[]> {
    const { name: sink, channel, clock, log, redact } = this.parts;
    const reason = redact(cause);
    let stored = 0;
    try {
      const huge = this.isHuge && (await compressedSegment(this.batch.events.map((event) => entryOf(event))));
      for (let added = 1; added > 0 && stored < events.length; stored += added) {
        const letters = events.slice(stored, stored + MOST_LETTERS_AT_ONCE).map((event) => {
          const text = huge || encodeSegment([entryOf(this.stored(event))]);
          return { sink, sequence: event.sequence, reason, timeMs: clock.wallMs(), text };
        });
        added = await channel.store.deadLetter(this.batch.queue, letters);
      }
    } catch (error) {
      log.warnRarely("dead letters", `cannot store dead letters: ${errorText(error)}`);
    }
    if (stored > 0) log.warnRarely("dead", `made dead letters of ${stored} events: ${reason}`);
    return events.slice(stored);
  }

  /** Nothing passes a part that is stuck, since its mark would pass the stuck events too. */
  private async writeInTurn(parts: Part[]): Promise<Hindrance | undefined> {
    let stuck: Hindrance | undefined;
    for (const part of parts) {
      if (stuck) this.leave(part, part.events, stuck);
      else if (part.refusal !== undefined) stuck = await this.reject(part, part.events, part.refusal);
      else stuck = await this.follow(part, (await this.send([part]))[0] as Outcome);
    }
    return stuck;
  }

  private async call<T>(call: (signal: AbortSignal) => Promise<T>): Promise<T> {
    const stop = () => this.breaker.abort(this.stopped.reason);
    if (this.stopped.aborted) stop();
    this.stopped.addEventListener("abort", stop);
    try {
      return await callSink(this.parts, this.breaker.signal, call);
    } finally {
      this.stopped.removeEventListener("abort", stop);
      this.lastAnswerMs = this.parts.clock.monotonicMs();
    }
  }

  private async send(parts: Part[]): Promise<Outcome[]> {
    const { outage } = this;
    if (outage) return parts.map(() => ({ ...outage, uncertain: false }));
    const { sink, clock } = this.parts;
    try {
      const outcomes = await this.call((signal) => sink.write(parts, signal));
      if (outcomes.length !== parts.length) throw new Error("the sink did not answer for every destination");
      this.hasAnswer = true;
      this.parts.onAnswer?.(countWrites(parts, outcomes, clock.wallMs()));
      return outcomes;
    } catch (error) {
      this.wasTooMuch ||= error instanceof DeadlinePassed;
      return parts.map(() => ({ kind: "unavailable", reason: errorText(error), uncertain: true }));
    }
  }

  /** Gives the reason if some of the part's events are left over. */
  private async follow(part: Part, outcome: Outcome): Promise<Hindrance | undefined> {
    const { events } = part;
    switch (outcome.kind) {
      case "written":
        for (const event of events) this.written.push(event.sequence);
        return undefined;
      case "each":
        return await this.followEach(part, outcome.verdicts);
      case "rejected": {
        if (events.length === 1) return await this.reject(part, events, outcome.reason);
        this.wasTooMuch ||= outcome.tooLarge === true;
        const middle = Math.ceil(events.length / 2);
        return await this.writeInTurn(
          [events.slice(0, middle), events.slice(middle)].map((half) => withEvents(part, half)),
        );
      }
      default:
        return this.leave(part, events, outcome);
    }
  }

  private async followEach(part: Part, verdicts: readonly Verdict[]): Promise<Hindrance | undefined> {
    const unanswered: Verdict = { kind: "unavailable", reason: "the store did not answer for every event" };
    let stuck: Hindrance | undefined;
    for (const [index, event] of part.events.entries()) {
      const verdict = verdicts[index] ?? unanswered;
      if (verdict.kind === "written") this.written.push(event.sequence);
      else stuck = (await this.follow(withEvents(part, [event]), verdict)) ?? stuck;
    }
    return stuck;
  }

  private async reject(part: Part, events: readonly Event[], reason: string): Promise<Hindrance | undefined> {
    const rest = await this.deadLetter(events, reason);
    Object.assign(this.rejections, { count: this.rejections.count + events.length, reason });
    if (rest.length === 0) return undefined;
    const full = `there is no room for more dead letters (replay or purge them), and an event is rejected: ${reason}`;
    return this.leave(part, rest, { kind: "failed", reason: full });
  }

  private leave(part: Part, events: readonly Event[], why: Hindrance): Hindrance {
    if (why.kind === "unavailable") {
      this.outage ??= why;
      if (why.uncertain) this.doubtThrough = Math.max(this.doubtThrough, events.at(-1)?.sequence ?? 0);
    }
    this.leftovers.push({ part, events, why });
    return why;
  }
}
