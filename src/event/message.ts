import { errorText } from "../base/errors.ts";
import type { Reading } from "./event.ts";

/** Bytes as a source received them. An unreadable one is kept in this form, to be replayed. */
export interface Message {
  kind: "topic" | "path" | "file";
  /** The MQTT topic, the HTTP path with its query string, or the file's name below the spool folder. */
  address: string;
  body: Uint8Array;
  /** Lower-case names. Never credentials. */
  headers?: Readonly<Record<string, string>> | undefined;
  clientId?: string | undefined;
  user?: string | undefined;
}

/** Such a header, by its lower-case name, never gets into a message. */
export const mayHoldCredentials = (name: string): boolean =>
  /auth|cookie|token|secret|key|passw|signature|credential|session|jwt/.test(name);

/** A change to what a component remembers. It lands with the events of its commit, or not at all. */
export interface StateChange {
  key: string;
  /** null forgets the key. */
  value: string | null;
}

/** An MQTT message that a format wants sent back, such as Sparkplug's request for a rebirth. */
export interface Reply {
  topic: string;
  body: Uint8Array;
}

export interface Decoded {
  readings: Reading[];
  state?: StateChange[] | undefined;
  replies?: Reply[] | undefined;
  /** In a step of `slices`: the memory that the decoder will hold from its next step on, beyond the body. */
  needsBytes?: number | undefined;
}

/** A message that can't be read. The text names the cause and, where there is one, the setting that mends it. */
export class Refusal extends Error {
  constructor(
    text: string,
    readonly kind: "unreadable" | "unmatched" | "tooLarge" = "unreadable",
    readonly replies: Reply[] = [],
  ) {
    super(text);
  }
}

/** No fault of the sender's, so the message is kept as a dead letter even where the sender could be told no. */
export class CodecFailure extends Refusal {}

/** The channel can't store anything just now, or the gateway is stopping. Nothing was acknowledged. */
export class NotAccepting extends Error {}

/** For catching around a reader: whatever a library throws at a sender's bytes is that message's fault alone. */
export function asRefusal(error: unknown): Refusal {
  if (error instanceof Refusal) return error;
  return Object.assign(new Refusal(`the message cannot be read: ${errorText(error)}`), { cause: error });
}

export interface Arrival {
  /** For times that are relative to the arrival. */
  receivedAtMs: number;
  /** A dead letter being read again. It must neither use nor change what later messages taught the decoder. */
  isReplay?: boolean;
}

/** One source's inputs, compiled. */
export interface Decoder {
  /** Throws only a Refusal. */
  decode(message: Message, arrival: Arrival): Decoded;
  /**
   * Reads a large message in short steps, each with few readings or none. `state` and `replies` come with the last, and
   * any step may throw a Refusal. Gives undefined for a message that is small enough for `decode`.
   */
  slices?(message: Message, arrival: Arrival): AsyncIterable<Decoded> | undefined;
}
