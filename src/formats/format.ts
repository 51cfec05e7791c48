import type { ValueObject } from "../event/event.ts";
import type { Message } from "../event/message.ts";
import type { DecodeContext } from "./context.ts";
import type { Input } from "./input.ts";
import type { FormatOption, InputOptions } from "./input-options.ts";
import type { LineReader } from "./lines.ts";
import type { Spelling } from "./spellings.ts";
import type { Document, Envelope, Steps } from "./steps.ts";

/** A reader that learns from one message how to read the next. What it learnt goes into `context.state`. */
export interface StatefulReader {
  read(bytes: Uint8Array, context: DecodeContext): Steps;
}

/** A format's descriptor: the signs by which `auto` knows it, if any, and one way to read. */
export interface Format {
  readonly name: string;
  /** The options that have an effect on it. Setting another is reported. */
  readonly uses: readonly FormatOption[];

  readonly contentTypes?: readonly string[];
  fitsAddress?(message: Message): boolean;
  fitsInput?(options: InputOptions): boolean;
  /** `first` is the document itself, or its first element if `isInArray`. */
  fitsDocument?(first: ValueObject, isInArray: boolean, input: Input): boolean;
  /** `lines` are the first that are not blank. */
  fitsText?(lines: readonly string[], message: Message): boolean;

  /** For a format written in JSON, JSON Lines or CBOR. */
  readDocument?(document: Document, context: DecodeContext, spell: Spelling): Steps;
  /** Reads a long array inside an object without holding it whole. Undefined leaves the document to `readDocument`. */
  readEnvelope?(envelope: Envelope, context: DecodeContext): Steps | undefined;
  /** For a record on each line, so that a file can be streamed. */
  openLines?(lines: readonly string[], context: DecodeContext): LineReader;
  /** For text in one piece. It is also given an empty body. */
  readText?(text: string, context: DecodeContext, bytes: Uint8Array): Steps;
  /** For the body as it came: not unpacked, and not text. */
  readRaw?(body: Uint8Array, context: DecodeContext): void;
  /** Whether its messages carry a device's frame, which the input's codec is then given in place of the body. */
  readonly carriesFrames?: boolean;
  /** Whether an xlsx workbook is turned into CSV for it. */
  readonly readsWorkbooks?: boolean;
  readonly stateful?: {
    /** Whether `fitsAddress` can hold for anything that an input matches. If not, nothing is loaded. */
    mayFit(match: string, kind: Message["kind"]): boolean;
    /** Whether a body is compressed in the format's own way. */
    isPacked(body: Uint8Array): boolean;
    load(state: ReadonlyMap<string, string>): Promise<StatefulReader>;
  };
}
