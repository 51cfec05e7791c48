import type { Value, ValueObject } from "../event/event.ts";
import type { Message, StateChange } from "../event/message.ts";
import type { DecodeContext } from "./context.ts";
import type { Input } from "./input.ts";
import type { Spelling } from "./json-text.ts";
import type { LineReader } from "./lines.ts";

/** A reader that learns from one message how to read the next. What it learnt is stored with the events. */
export interface StatefulReader {
  read(bytes: Uint8Array, context: DecodeContext): StateChange[] | undefined;
}

/** A format's descriptor: the signs by which `auto` knows it, if any, and one of the four ways to read. */
export interface Format {
  readonly name: string;

  readonly contentTypes?: readonly string[];
  fitsAddress?(message: Message): boolean;
  fitsInput?(input: Input): boolean;
  /** `first` is the document itself, or its first element if `isInArray`. */
  fitsDocument?(first: ValueObject, isInArray: boolean, input: Input): boolean;
  /** `lines` are the first that are not blank. */
  fitsText?(lines: readonly string[], message: Message): boolean;

  /** For a format written in JSON, JSON Lines or CBOR. */
  readDocument?(document: Value, context: DecodeContext, spell: Spelling): void;
  /** For a record on each line, so that a file can be streamed. */
  openLines?(lines: readonly string[], context: DecodeContext): LineReader;
  /** For text in one piece. It is also given an empty body. */
  readText?(text: string, context: DecodeContext): void;
  readonly stateful?: {
    /** Whether `fitsAddress` can hold for anything that an input matches. If not, nothing is loaded. */
    mayFit(match: string, kind: Message["kind"]): boolean;
    load(state: ReadonlyMap<string, string>): Promise<StatefulReader>;
  };
}
