// What a file is read into, and how the lines of one become that.
import { Buffer } from "node:buffer";
import type { Reading } from "../../event/event.ts";
import { asRefusal, type Message, type Refusal } from "../../event/message.ts";
import type { DecodeContext } from "../context.ts";
import { FILE_HEADERS } from "../conventions.ts";
import { atLine, type LineReader, recordAt } from "../lines.ts";

const MAX_BATCH_LETTER_BYTES = 2 ** 20;

/** A place in a file: the physical line, and the count among that line's readings. A file that is one piece has line 0. */
export interface Position {
  line: number;
  index: number;
}

export const START: Position = { line: -1, index: 0 };

export function isAfter(a: Position, b: Position): boolean {
  return a.line > b.line || (a.line === b.line && a.index > b.index);
}

/** A reading, or a bad line as a message that a decoder can read again by itself. */
export type Entry = Position & ({ reading: Reading } | { message: Message; refusal: Refusal });

export interface Batch {
  entries: Entry[];
  /** The file ends in what may be half a record. */
  mayBeCutOff?: boolean;
}

function loneMessage(record: string, reader: LineReader, { message, conventions }: DecodeContext): Message {
  const headers: Record<string, string> = { [FILE_HEADERS.format]: reader.format };
  // A later line may be the one that tells how this one's dates and numbers are meant.
  const dateOrder = /\b\d\d?[-/.]\d\d?[-/.]\d\d/.test(record) && conventions.dateOrder.ask();
  const decimalMark = reader.dependsOnMark?.(record) && conventions.decimalMark.ask();
  if (dateOrder) headers[FILE_HEADERS.dateOrder] = dateOrder;
  if (decimalMark) headers[FILE_HEADERS.decimalMark] = decimalMark;
  // The byte order mark overrides the input's `encoding`, which is that of the file.
  return { ...message, headers, body: Buffer.from(`\uFEFF${[...reader.preamble, record].join("\n")}\n`) };
}

/** Reads the records that begin from `start` up to `end`, and moves `start` past them, which can be past `end`. */
export function* batchesOf(
  reader: LineReader,
  context: DecodeContext,
  window: { lines: readonly string[]; firstLine: number; start: number; end: number },
): Generator<Entry[]> {
  const { lines, firstLine, end } = window;
  let entries: Entry[] = [];
  let letterBytes = 0;
  let at = window.start;
  while (at < end) {
    const line = firstLine + at;
    const span = reader.span(lines, at);
    const record = recordAt(lines, at, span);
    at += span;
    try {
      reader.read(record);
      let index = 0;
      for (const reading of context.takeReadings()) entries.push({ line, index: index++, reading });
    } catch (error) {
      context.takeReadings();
      const message = loneMessage(record, reader, context);
      entries.push({ line, index: 0, message, refusal: atLine(line, asRefusal(error)) });
      letterBytes += message.body.length;
    }
    if (letterBytes > MAX_BATCH_LETTER_BYTES && at < end) {
      yield entries;
      entries = [];
      letterBytes = 0;
    }
  }
  window.start = at;
  yield entries;
}
