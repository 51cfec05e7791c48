// One source's way into the channel: its messages are decoded, run through the rules, and handed to the committer.

import type { Clock } from "../base/clock.ts";
import { errorText } from "../base/errors.ts";
import type { Log } from "../base/log.ts";
import type { Channel } from "../channel/channel.ts";
import type { Committer } from "../channel/committer.ts";
import type { MessageLetter } from "../channel/dead-letters.ts";
import type { RoutedEntry, Submission } from "../channel/group.ts";
import { noTotals, type Totals } from "../channel/ledger.ts";
import type { SpacedChange } from "../channel/state.ts";
import type { DecodedPart, Intake, Receipt } from "../contracts/source.ts";
import type { Reading, Via } from "../event/event.ts";
import { stringifyJson } from "../event/json.ts";
import { type Arrival, type Decoded, type Decoder, type Message, Refusal, type StateChange } from "../event/message.ts";
import { attributesBytes } from "../event/size.ts";
import { instantFromMs } from "../event/time.ts";
import type { Processing } from "../processing/processing.ts";
import { DROPPED } from "../rules/rules.ts";

export interface IntakeParts {
  channel: Channel;
  committer: Committer;
  processing: Pick<Processing, "rules" | "selects" | "recall">;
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
  };
}

type Unreadable = NonNullable<DecodedPart["unreadable"]>;

export const sourceSpace = (source: string) => `source:${source}`;
export const formatSpace = (source: string) => `format:${source}`;

/** How much of a message is kept when the whole is too large for the channel. */
const CUT_BODY_BYTES = 4096;
/** What a waiting message takes in memory, beyond its body and its attributes. */
const MESSAGE_OVERHEAD_BYTES = 300;

function inSpace(space: string, changes: readonly StateChange[] | undefined): SpacedChange[] {
  return changes?.map(({ key, value }) => ({ space, key, value })) ?? [];
}

export class SourceIntake implements Intake {
  constructor(
    private readonly source: string,
    /** A reload puts another in its place. */
    public decoder: Decoder,
    private readonly log: Log,
    private readonly parts: IntakeParts,
  ) {}

  get hasRoom(): boolean {
    return this.parts.committer.hasRoom;
  }

  get blockedBy(): string | undefined {
    return this.parts.channel.blockedBy;
  }

  room(): Promise<void> {
    return this.parts.committer.room();
  }

  submit(message: Message, state?: readonly StateChange[]): Promise<Receipt> {
    const receivedAtMs = this.parts.clock.wallMs();
    const decoded = this.decode(message, { receivedAtMs });
    if (decoded instanceof Refusal) return this.submitRefused(message, decoded, state);
    const submission = this.routeOrRefuse(decoded, receivedAtMs, message.body.length);
    if (submission instanceof Refusal) return this.submitRefused(message, submission, state);
    this.parts.onMessage?.(this.source, message, true);
    if (state || decoded.state) submission.state = this.spaced(state, decoded.state);
    const receipt = { accepted: decoded.readings.length, replies: decoded.replies };
    const shrink = (refusal: Refusal) => this.refusal(message, refusal, state, true);
    return this.parts.committer.commit(submission, { canWait: true, shrink }, receipt);
  }

  async offer(message: Message): Promise<Receipt> {
    const receivedAtMs = this.parts.clock.wallMs();
    try {
      const decoded = this.decode(message, { receivedAtMs });
      if (decoded instanceof Refusal) throw decoded;
      const submission = this.route(decoded, receivedAtMs, message.body.length);
      if (decoded.state) submission.state = this.spaced(undefined, decoded.state);
      const receipt = { accepted: decoded.readings.length };
      await this.parts.committer.commit(submission, { canWait: false }, receipt);
      this.parts.onMessage?.(this.source, message, true);
      return receipt;
    } catch (error) {
      this.parts.onMessage?.(this.source, message, false);
      if (error instanceof Refusal) this.countRefused(error.message);
      throw error;
    }
  }

  submitRefused(message: Message, refusal: Refusal, state?: readonly StateChange[]): Promise<Receipt> {
    this.parts.onMessage?.(this.source, message, false);
    const receipt = { accepted: 0, replies: refusal.replies };
    const shrink = () => this.refusal(message, refusal, state, true);
    return this.parts.committer.commit(
      this.refusal(message, refusal, state, false),
      { canWait: true, shrink },
      receipt,
    );
  }

  submitPart({ readings, unreadable = [], state }: DecodedPart): Promise<Receipt> {
    const bytes = unreadable.reduce((sum, { message }) => sum + message.body.length, 0);
    const submission = this.routeOrRefuse({ readings }, this.parts.clock.wallMs(), bytes);
    if (submission instanceof Refusal) return this.submitPart(this.withRefusedApart(readings, unreadable, state));
    submission.letters = unreadable.map(({ message, reason }) => this.letter(message, reason, false));
    submission.state = this.spaced(state);
    submission.totals.refused = unreadable.length;
    return this.parts.committer.commit(submission, { canWait: true }, { accepted: readings.length });
  }

  remember(state: readonly StateChange[]): Promise<void> {
    const submission = { entries: [], state: this.spaced(state), bytes: MESSAGE_OVERHEAD_BYTES };
    // An `await` here would let the calls after this one resolve first.
    return this.parts.committer.commit(submission, { canWait: true }, undefined);
  }

  forget(state: readonly StateChange[]): Promise<void> {
    return this.parts.channel.store.note(this.spaced(state));
  }

  recall(marks: readonly Via[]): Promise<void> {
    return this.parts.processing.recall(marks);
  }

  countRefused(reason: string): void {
    this.parts.committer.uncommitted.refused++;
    this.parts.activity?.refusal(this.source, reason, this.parts.clock.wallMs());
    this.log.warnRarely("refused", `refused a message: ${reason}`);
  }

  countShed(): void {
    this.parts.committer.uncommitted.shed++;
    this.log.warnRarely("shed", "lost a QoS 0 message, which came while nothing could be stored");
  }

  /** What today's inputs and rules make of a dead letter. It keeps its time of arrival. */
  reread({ message, timeMs }: MessageLetter): Submission | Refusal {
    const decoded = this.decode(message, { receivedAtMs: timeMs, isReplay: true });
    if (decoded instanceof Refusal) return decoded;
    // Its stream's mark has moved on since, and would take it for a repeat.
    for (const { origin } of decoded.readings) if (origin) origin.via = undefined;
    return this.routeOrRefuse(decoded, timeMs, message.body.length);
  }

  private decode(message: Message, arrival: Arrival): Decoded | Refusal {
    try {
      return this.decoder.decode(message, arrival);
    } catch (error) {
      // A fault of ours must not lose the message either.
      return error instanceof Refusal ? error : new Refusal(`cannot read the message: ${errorText(error)}`);
    }
  }

  /** The rules refuse a name that takes one of Cygnus's patterns past its limit. */
  private routeOrRefuse(decoded: Decoded, receivedAtMs: number, bodyBytes: number) {
    try {
      return this.route(decoded, receivedAtMs, bodyBytes);
    } catch (error) {
      if (error instanceof Refusal) return error;
      throw error;
    }
  }

  /** The line that a file's reading came from is gone, so its dead letter holds the reading itself. */
  private withRefusedApart(readings: Reading[], unreadable: Unreadable, state: DecodedPart["state"]): DecodedPart {
    const part = { readings: [] as Reading[], unreadable: [...unreadable], state };
    for (const reading of readings) {
      const refusal = this.routeOrRefuse({ readings: [reading] }, 0, 0);
      const message = { kind: "file", address: "", body: Buffer.from(stringifyJson(reading)) } as const;
      if (refusal instanceof Refusal) part.unreadable.push({ message, reason: refusal.message });
      else part.readings.push(reading);
    }
    return part;
  }

  private route({ readings }: Decoded, receivedAtMs: number, bodyBytes: number): Submission & { totals: Totals } {
    const { processing, activity, gatewayId: gateway } = this.parts;
    const { rules } = processing;
    const receivedAt = instantFromMs(receivedAtMs);
    const entries: RoutedEntry[] = [];
    let bytes = MESSAGE_OVERHEAD_BYTES + bodyBytes;
    let needsProcessing = false;
    for (const decoded of readings) {
      const { reading, to, matched, filters } = rules.apply(decoded, this.source);
      activity?.matched(matched);
      const isSelected = to !== DROPPED && processing.selects(reading);
      if (to.length === 0 && !isSelected) continue;
      const entry: RoutedEntry = { reading, gateway, receivedAt, to, source: this.source, rules: matched };
      if (isSelected || filters || decoded.origin) {
        Object.assign(entry, decoded.origin, { filters });
        needsProcessing = true;
      }
      entries.push(entry);
      bytes += attributesBytes(reading.attrs);
    }
    activity?.message(this.source, receivedAtMs);
    const totals = { accepted: readings.length, filtered: readings.length - entries.length, refused: 0, shed: 0 };
    return { entries, totals, bytes, needsProcessing };
  }

  private spaced(own: readonly StateChange[] | undefined, formats?: readonly StateChange[]): SpacedChange[] {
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

  private refusal(message: Message, cause: Refusal, state: readonly StateChange[] | undefined, cut: boolean) {
    const lacksBody = cause.kind === "tooLarge" && message.body.length === 0;
    const isCut = lacksBody || (cut && message.body.length + message.address.length > CUT_BODY_BYTES);
    const kept = isCut
      ? { ...message, address: message.address.slice(0, CUT_BODY_BYTES), headers: undefined }
      : message;
    const letter = this.letter(kept, cause.message, isCut);
    const bytes = MESSAGE_OVERHEAD_BYTES + letter.message.body.length;
    return { entries: [], letters: [letter], state: this.spaced(state), totals: { ...noTotals(), refused: 1 }, bytes };
  }
}
