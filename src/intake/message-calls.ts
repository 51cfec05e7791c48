// A message's call, for each way in which it can come. They are classes, since closures for each message cost much.
import { errorText } from "../base/errors.ts";
import type { Submission } from "../channel/group.ts";
import type { Reading } from "../event/event.ts";
import { type Arrival, type Decoded, type Decoder, type Message, Refusal, type StateChange } from "../event/message.ts";
import type { Call } from "./calls.ts";
import { type IntakeParts, MESSAGE_OVERHEAD_BYTES, type Submissions, stateBytes } from "./submissions.ts";

export type State = readonly StateChange[] | undefined;

interface Owner {
  readonly source: string;
  readonly decoder: Decoder;
  readonly submissions: Submissions;
  readonly parts: IntakeParts;
}

/** The sender of all that names no client, which so keeps the order of the whole source. */
export const WHOLE_SOURCE = "";
/** No MQTT client id holds a NUL. */
const OPERATOR = "\0";

/** A fault of ours must not lose the message either. */
function unreadable(error: unknown): Refusal {
  return error instanceof Refusal ? error : new Refusal(`cannot read the message: ${errorText(error)}`);
}

/** Its stream's mark has moved on since, and would take a replayed reading for a repeat. */
function forReplay(decoded: Decoded): Decoded {
  for (const { origin } of decoded.readings) if (origin) origin.via = undefined;
  return { readings: decoded.readings, needsBytes: decoded.needsBytes };
}

async function* checkedSteps(steps: AsyncIterable<Decoded>, { isReplay }: Arrival): AsyncGenerator<Decoded> {
  try {
    for await (const step of steps) yield isReplay ? forReplay(step) : step;
  } catch (error) {
    throw unreadable(error);
  }
}

/** For a sender that can be told no. It follows no other call. */
export class MessageCall implements Call {
  constructor(
    protected readonly owner: Owner,
    protected readonly message: Message,
    readonly arrival: Arrival,
    protected readonly state: State,
    readonly canWait: boolean,
    readonly mayLinger = false,
  ) {}

  get sender(): string | undefined {
    return undefined;
  }

  get hasState(): boolean {
    return this.state !== undefined && this.state.length > 0;
  }

  get bytes(): number {
    return MESSAGE_OVERHEAD_BYTES + this.message.body.length;
  }

  read(): Decoded | AsyncIterable<Decoded> {
    const { owner, message, arrival } = this;
    try {
      const steps = owner.decoder.slices?.(message, arrival);
      if (steps) return checkedSteps(steps, arrival);
      const decoded = owner.decoder.decode(message, arrival);
      return arrival.isReplay ? forReplay(decoded) : decoded;
    } catch (error) {
      throw unreadable(error);
    }
  }

  isWanted(reading: Reading): boolean {
    return this.owner.submissions.isWanted(reading);
  }

  submissionOf(decoded: Decoded): Submission {
    const { source, submissions, parts } = this.owner;
    const submission = submissions.route(decoded.readings, this.arrival, this.message.body.length);
    if (this.state || decoded.state) {
      submission.state = submissions.spaced(this.state, decoded.state);
      submission.bytes += stateBytes(submission.state);
    }
    parts.activity?.message(source, this.arrival.receivedAtMs);
    return submission;
  }
}

/** It keeps its sender's order, and becomes a dead letter if it can't be read. */
export class KeptMessageCall extends MessageCall {
  override get sender(): string | undefined {
    return this.message.clientId ?? WHOLE_SOURCE;
  }

  override submissionOf(decoded: Decoded): Submission {
    const submission = super.submissionOf(decoded);
    this.owner.parts.onMessage?.(this.owner.source, this.message, true);
    return submission;
  }

  instead(refusal: Refusal, cut: boolean): Submission {
    const { source, submissions, parts } = this.owner;
    if (!cut) parts.onMessage?.(source, this.message, false);
    return submissions.refusal(this.message, refusal, this.state, cut);
  }
}

/** For a message that is known to be unreadable. */
export class RefusedMessageCall extends KeptMessageCall {
  constructor(
    private readonly refusal: Refusal,
    ...rest: ConstructorParameters<typeof MessageCall>
  ) {
    super(...rest);
  }

  override get sender(): string | undefined {
    return this.canWait ? super.sender : undefined;
  }

  override read(): never {
    throw this.refusal;
  }

  override instead(_cause: Refusal, cut: boolean): Submission {
    return super.instead(this.refusal, cut);
  }
}

/** Reads a dead letter again, and takes its place. */
export class ReplayCall extends MessageCall {
  constructor(
    owner: Owner,
    message: Message,
    receivedAtMs: number,
    private readonly letterId: number,
  ) {
    super(owner, message, { receivedAtMs, isReplay: true }, undefined, false);
  }

  override get sender(): string {
    return OPERATOR;
  }

  override submissionOf(decoded: Decoded): Submission {
    return { ...super.submissionOf(decoded), replayed: [this.letterId] };
  }
}
