// One source's way into the channel: its messages are decoded, run through the rules, and handed to the committer.

import type { Log } from "../base/log.ts";
import type { MessageLetter } from "../channel/dead-letters.ts";
import type { Submission } from "../channel/group.ts";
import type { DecodedPart, Intake, Receipt } from "../contracts/source.ts";
import type { Reading, Via } from "../event/event.ts";
import {
  type Arrival,
  CodecFailure,
  type Decoded,
  type Decoder,
  type Message,
  Refusal,
  type StateChange,
} from "../event/message.ts";
import { Calls } from "./calls.ts";
import type { LargeMessages } from "./large-messages.ts";
import {
  KeptMessageCall,
  MessageCall,
  RefusedMessageCall,
  ReplayCall,
  type State,
  WHOLE_SOURCE,
} from "./message-calls.ts";
import { type IntakeParts, MESSAGE_OVERHEAD_BYTES, Submissions, stateBytes } from "./submissions.ts";

const NOTHING: Decoded = { readings: [] };

export class SourceIntake implements Intake {
  readonly submissions: Submissions;
  private readonly calls: Calls;

  constructor(
    readonly source: string,
    /** A reload puts another in its place. */
    public decoder: Decoder,
    private readonly log: Log,
    readonly parts: IntakeParts,
    large: LargeMessages,
  ) {
    this.submissions = new Submissions(source, log, parts);
    this.calls = new Calls(source, log, parts, large);
  }

  get hasRoom(): boolean {
    return this.parts.committer.hasRoom && this.calls.order.hasRoom;
  }

  get blockedBy(): string | undefined {
    return this.parts.channel.blockedBy;
  }

  async room(): Promise<void> {
    await this.calls.order.room();
    await this.parts.committer.room();
  }

  submit(message: Message, state?: State, canWait = true, mayLinger = false): Promise<Receipt> {
    return this.calls.take(new KeptMessageCall(this, message, this.arrival(), state, canWait, mayLinger));
  }

  async offer(message: Message): Promise<Receipt> {
    try {
      const receipt = await this.calls.take(new MessageCall(this, message, this.arrival(), undefined, false));
      this.parts.onMessage?.(this.source, message, true);
      return receipt;
    } catch (error) {
      if (error instanceof CodecFailure) return await this.keep(message, error, undefined, false);
      this.parts.onMessage?.(this.source, message, false);
      if (error instanceof Refusal) this.countRefused(error.message);
      throw error;
    }
  }

  submitRefused(message: Message, refusal: Refusal, state?: State): Promise<Receipt> {
    return this.keep(message, refusal, state, true);
  }

  private keep(message: Message, refusal: Refusal, state: State, canWait: boolean): Promise<Receipt> {
    return this.calls.take(new RefusedMessageCall(refusal, this, message, this.arrival(), state, canWait));
  }

  submitPart({ readings, unreadable, state }: DecodedPart, mayLinger = false): Promise<Receipt> {
    const arrival = this.arrival();
    return this.calls.take({
      sender: WHOLE_SOURCE,
      hasState: true,
      bytes: MESSAGE_OVERHEAD_BYTES * (1 + readings.length),
      arrival,
      canWait: true,
      mayLinger,
      read: () => ({ readings }),
      submissionOf: (decoded) => {
        this.parts.activity?.message(this.source, arrival.receivedAtMs);
        return this.submissions.part({ readings: decoded.readings, unreadable, state }, arrival);
      },
    });
  }

  remember(state: readonly StateChange[], clientId?: string): Promise<void> {
    return this.commitInTurn(
      { entries: [], state: this.submissions.spaced(state), bytes: MESSAGE_OVERHEAD_BYTES + stateBytes(state) },
      clientId,
    );
  }

  forget(state: readonly StateChange[]): Promise<void> {
    return this.parts.channel.store.note(this.submissions.spaced(state));
  }

  recall(marks: readonly Via[]): Promise<void> {
    return this.parts.processing.recall(marks);
  }

  backlog(site: string, isToCome: boolean): Promise<void> {
    return this.parts.processing.backlog(site, isToCome, () => this.remember([]));
  }

  observe(reading: Reading): Promise<void> {
    return this.parts.processing.observe(reading);
  }

  countRefused(reason: string): void {
    this.parts.committer.uncommitted.refused++;
    this.parts.activity?.refusal(this.source, reason, this.parts.clock.wallMs());
    this.log.warnRarely("refused", `refused a message: ${reason}`);
  }

  countShed(what = "a QoS 0 message"): void {
    this.parts.committer.uncommitted.shed++;
    this.log.warnRarely("shed", `lost ${what}, since nothing could be stored`);
  }

  /** Stores what today's inputs and rules make of a dead letter, in its place. It keeps its time of arrival. */
  replay({ message, timeMs }: MessageLetter, id: number): Promise<Receipt> {
    return this.calls.take(new ReplayCall(this, message, timeMs, id));
  }

  private arrival(): Arrival {
    return { receivedAtMs: this.parts.clock.wallMs() };
  }

  /** After the client's earlier calls, or without one after all earlier calls. */
  private commitInTurn(submission: Submission, clientId?: string): Promise<void> {
    // Its receipt says nothing, but a `then` to drop it would let the calls after this one resolve first.
    const stored: Promise<unknown> = this.calls.take({
      sender: clientId ?? WHOLE_SOURCE,
      hasState: true,
      followsAll: clientId === undefined,
      bytes: submission.bytes,
      arrival: this.arrival(),
      canWait: true,
      read: () => NOTHING,
      submissionOf: () => submission,
    });
    return stored as Promise<void>;
  }
}
