// What a file is read into, and how the lines of one become that.
import { Buffer } from "node:buffer";
import type { Reading } from "../../event/event.ts";
import { asRefusal, type Message, type Refusal } from "../../event/message.ts";
import type { DecodeContext } from "../context.ts";
import { FILE_HEADERS } from "../conventions.ts";
import { atLine, CutOffRefusal, FileRefusal, type LineReader, type RecordCursor } from "../lines.ts";
import { DONE } from "../steps.ts";

/** Making a refusal takes about as long as reading this much. */
const REFUSAL_WORK_BYTES = 500;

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

/** Why a file may be half-written: it has no reading, its last line may be unfinished, or the others show that it is. */
export type Ending = "empty" | "mayBeCut" | "looksCut";

/** A short stretch of work, which may have given nothing. */
export interface Batch {
  entries: Entry[];
  ending?: Ending | undefined;
  /** The memory that reading will hold from the next batch on. */
  needsBytes?: number;
}

function loneMessage(
  { record, isUnended }: RecordCursor,
  reader: LineReader,
  { message, conventions }: DecodeContext,
): Message {
  const { preamble = [], headers = {} } = reader.surroundings?.(record) ?? {};
  headers[FILE_HEADERS.format] = reader.format;
  // A later line may be the one that tells how this one's dates are meant.
  const order = /\b\d\d?[-/.]\d\d?[-/.]\d\d/.test(record) && conventions.dateOrder.ask();
  if (order && conventions.dateOrder.isAnswer(order)) headers[FILE_HEADERS.dateOrder] = order;
  // The byte order mark overrides the input's `encoding`, which is that of the file.
  return {
    ...message,
    headers,
    body: Buffer.from(`\uFEFF${[...preamble, record].join("\n")}${isUnended ? "" : "\n"}`),
  };
}

const MOST_HELD_READINGS = 100;

/** A long line of many readings is read twice, since none of it may be stored if its end is bad. */
function* readLongRecord(
  cursor: RecordCursor,
  reader: LineReader,
  context: DecodeContext,
  steps: Iterable<undefined>,
): Generator<Batch, number> {
  let isTooMany = false;
  for (const _pause of steps) {
    isTooMany ||= context.readings.length > MOST_HELD_READINGS;
    if (isTooMany) context.takeReadings();
    yield { entries: [] };
  }
  let index = 0;
  if (!isTooMany) return index;
  context.takeReadings();
  context.startRecord();
  for (const _pause of reader.read(cursor.record, cursor.isUnended)) {
    yield { entries: context.takeReadings().map((reading) => ({ line: cursor.line, index: index++, reading })) };
  }
  return index;
}

/** Reads the records that the cursor has. Throws only for a line that refuses the whole file. */
export function* batchesOf(cursor: RecordCursor, context: DecodeContext): Generator<Batch> {
  let entries: Entry[] = [];
  let ending: Ending | undefined;
  for (let reader = cursor.next(); reader; reader = cursor.next()) {
    const { line, record, isUnended } = cursor;
    let workBytes = record.length;
    if (isUnended && !reader.isSelfClosing) ending = "mayBeCut";
    context.startRecord();
    try {
      const steps = reader.read(record, isUnended);
      let index = 0;
      if (steps !== DONE) {
        const before = entries;
        entries = [];
        // What came before goes out first, so that the positions keep rising.
        if (before.length > 0) yield { entries: before };
        index = yield* readLongRecord(cursor, reader, context, steps);
      }
      for (const reading of context.takeReadings()) entries.push({ line, index: index++, reading });
    } catch (error) {
      const refusal = atLine(line, asRefusal(error));
      if (error instanceof FileRefusal) throw refusal;
      context.takeReadings();
      const message = loneMessage(cursor, reader, context);
      entries.push({ line, index: 0, message, refusal });
      workBytes += REFUSAL_WORK_BYTES + message.body.length;
      if (isUnended) ending = error instanceof CutOffRefusal ? "looksCut" : "mayBeCut";
    }
    if (!isUnended && context.isPauseDue(workBytes)) {
      yield { entries };
      entries = [];
    }
  }
  yield { entries, ending };
}
