// Makes what the committer takes: of readings by the rules, and of unreadable messages as dead letters.

import type { Clock } from "../base/clock.ts";
import type { Log } from "../base/log.ts";
import type { Channel } from "../channel/channel.ts";
import type { Committer } from "../channel/committer.ts";
import type { MessageLetter } from "../channel/dead-letters.ts";
import type { RoutedEntry, Submission } from "../channel/group.ts";
import { noTotals, type Totals } from "../channel/ledger.ts";
import type { SpacedChange } from "../channel/state.ts";
import type { DecodedPart } from "../contracts/source.ts";
import type { Reading } from "../event/event.ts";
import { stringifyJson } from "../event/json.ts";
import { type Arrival, type Message, Refusal, type StateChange } from "../event/message.ts";
import { readingBytes } from "../event/size.ts";
import { instantFromMs } from "../event/time.ts";
import type { Processing } from "../processing/processing.ts";
import { DROPPED } from "../rules/rules.ts";
import type { Loops } from "./loops.ts";

export interface IntakeParts {
  channel: Channel;
  committer: Committer;
  processing: Pick<Processing, "rules" | "selects" | "isPerOrigin" | "recall" | "backlog" | "observe">;
  loops?: Loops;
  gatewayId: string;
  clock: Clock;
  redact(text: string): string;
  /** Told of each message that was stored or turned away. */
  onMessage?(source: string, message: Message, isTaken: boolean): void;
  /** Counts for status: each message, each refusal, and the rules that applied to each event. */
  activity?: {
    message(source: string, timeMs: number): void;
    refusal(source: string, reason: string, timeMs: number): void;
    matched(rules: readonly string[]): void;
    timedByArrival(source: string, count: number): void;
  };
}

export type CountedSubmission = Submission & { totals: Totals };

export const sourceSpace = (source: string) => `source:${source}`;
export const formatSpace = (source: string) => `format:${source}`;

/** What a waiting message takes in memory, beyond its body and its readings. */
export const MESSAGE_OVERHEAD_BYTES = 200;
/** How much of a message is kept when the whole is too large for the channel. */
const CUT_BODY_BYTES = 4096;

/** The same for a change of state, such as a retained message, whose maker keeps track of it until it is stored. */
const CHANGE_OVERHEAD_BYTES = 800;
/** It is copied to the channel's thread, quoted twice, and read by SQLite. */
const CHANGE_COPIES = 4;

export function stateBytes(changes: readonly StateChange[]): number {
  const length = changes.reduce((sum, { key, value }) => sum + key.length + (value?.length ?? 0), 0);
  return CHANGE_OVERHEAD_BYTES * changes.length + CHANGE_COPIES * length;
}

function inSpace(space: string, changes: readonly StateChange[] | undefined): SpacedChange[] {
  return changes?.map(({ key, value }) => ({ space, key, value })) ?? [];
}

/** The line that the reading came from is gone, so its dead letter holds the reading itself. */
function asMessage(reading: Reading): Message {
  return { kind: "file", address: "", body: Buffer.from(stringifyJson(reading)) };
}

export class Submissions {
  constructor(
    private readonly source: string,
    private readonly log: Log,
    private readonly parts: IntakeParts,
  ) {}

  /** Throws a Refusal if the rules refuse a reading, as for a name that takes one of Cygnus's patterns past its limit. */
  route(readings: readonly Reading[], { receivedAtMs }: Arrival, bodyBytes: number): CountedSubmission {
    const { processing, activity, gatewayId: gateway } = this.parts;
    const { rules } = processing;
    const receivedAt = instantFromMs(receivedAtMs);
    const entries: RoutedEntry[] = [];
    let bytes = MESSAGE_OVERHEAD_BYTES + bodyBytes;
    let needsProcessing = false;
    let isPressing = false;
    let timedByArrival = 0;
    for (const decoded of readings) {
      if (decoded.origin && this.parts.loops?.isOwn(decoded.origin, this.source, this.log)) continue;
      if (decoded.origin && processing.isPerOrigin(this.source)) decoded.origin.site ??= decoded.origin.gateway;
      const { reading, to, matched, filters } = rules.apply(decoded, this.source);
      activity?.matched(matched);
      if (!decoded.time || decoded.isTimeRelative) timedByArrival++;
      const isSelected = to !== DROPPED && processing.selects(reading);
      if (to.length === 0 && !isSelected) continue;
      const entry: RoutedEntry = { reading, gateway, receivedAt, to, source: this.source, rules: matched };
      if (isSelected || filters || decoded.origin) {
        Object.assign(entry, decoded.origin, { filters });
        needsProcessing = true;
      }
      isPressing ||= isSelected || reading.urgent === true;
      entries.push(entry);
      bytes += readingBytes(reading);
    }
    if (timedByArrival > 0) activity?.timedByArrival(this.source, timedByArrival);
    const totals = { accepted: readings.length, filtered: readings.length - entries.length, refused: 0, shed: 0 };
    return { entries, totals, bytes, needsProcessing, isPressing };
  }

  /** Whether `route` would keep it. One that it would not is counted for its rules here, as it never gets there. */
  isWanted(decoded: Reading): boolean {
    const { processing, activity } = this.parts;
    const { reading, to, matched } = processing.rules.apply(decoded, this.source);
    const isWanted = to.length > 0 || (to !== DROPPED && processing.selects(reading));
    if (!isWanted) activity?.matched(matched);
    return isWanted;
  }

  /** Like `route`, but a reading that the rules refuse becomes a dead letter, and the others go on. */
  part({ readings, unreadable = [], state }: DecodedPart, arrival: Arrival): CountedSubmission {
    const bytes = unreadable.reduce((sum, { message }) => sum + message.body.length, 0);
    let submission: CountedSubmission;
    try {
      submission = this.route(readings, arrival, bytes);
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      return this.part(this.withRefusedApart({ readings, unreadable, state }), arrival);
    }
    submission.letters = unreadable.map(({ message, reason }) => this.letter(message, reason, false));
    submission.state = this.spaced(state);
    submission.totals.refused = unreadable.length;
    return submission;
  }

  private withRefusedApart({ readings, unreadable = [], state }: DecodedPart): DecodedPart {
    const part = { readings: [] as Reading[], unreadable: [...unreadable], state };
    for (const reading of readings) {
      try {
        this.parts.processing.rules.apply(reading, this.source);
        part.readings.push(reading);
      } catch (error) {
        if (!(error instanceof Refusal)) throw error;
        part.unreadable.push({ message: asMessage(reading), reason: error.message });
      }
    }
    return part;
  }

  /** A dead letter in the message's place. With `cut`, only its start is kept. */
  refusal(message: Message, cause: Refusal, state: readonly StateChange[] | undefined, cut: boolean): Submission {
    const lacksBody = cause.kind === "tooLarge" && message.body.length === 0;
    const isCut = lacksBody || (cut && message.body.length + message.address.length > CUT_BODY_BYTES);
    const kept = isCut
      ? { ...message, address: message.address.slice(0, CUT_BODY_BYTES), headers: undefined }
      : message;
    const letter = this.letter(kept, cause.message, isCut);
    const bytes = MESSAGE_OVERHEAD_BYTES + letter.message.body.length;
    return { entries: [], letters: [letter], state: this.spaced(state), totals: { ...noTotals(), refused: 1 }, bytes };
  }

  cutReading(reading: Reading, cause: Refusal): Submission {
    return this.refusal(asMessage(reading), cause, undefined, true);
  }

  spaced(own: readonly StateChange[] | undefined, formats?: readonly StateChange[]): SpacedChange[] {
    return [...inSpace(sourceSpace(this.source), own), ...inSpace(formatSpace(this.source), formats)];
  }

  private letter(message: Message, cause: string, isCut: boolean): MessageLetter {
    const reason = this.parts.redact(cause);
    this.parts.activity?.refusal(this.source, reason, this.parts.clock.wallMs());
    this.log.warnRarely("unreadable", `kept a message as a dead letter: "${message.address.slice(0, 200)}": ${reason}`);
    // A copy, since a view would take the socket's whole buffer along to the channel's thread.
    const body = new Uint8Array(isCut ? message.body.subarray(0, CUT_BODY_BYTES) : message.body);
    return { source: this.source, message: { ...message, body }, reason, isCut, timeMs: this.parts.clock.wallMs() };
  }
}
