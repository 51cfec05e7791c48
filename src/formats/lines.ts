// What the formats with a record on each line have in common, so that a file of them can be streamed.
import { Refusal } from "../event/message.ts";

/** How far a reader may look ahead: for a header, or for the end of a quoted cell. */
export const LOOKAHEAD_LINES = 1000;
export const LOOKAHEAD_CHARACTERS = 2 ** 20;

export interface LineReader {
  /** The name of the format, with which the dead letter of one record is read again. */
  readonly format: string;
  /** How many lines come before the first record. */
  readonly headLength: number;
  /** The lines that such a dead letter needs before its record. */
  readonly preamble: readonly string[];
  /** Whether a record that lacks its end can be told from a whole one. */
  readonly isSelfClosing: boolean;
  /** Whether the decimal mark of its file could change how the record is read. */
  dependsOnMark?(record: string): boolean;
  /** How many lines the record at `index` takes. */
  span(lines: readonly string[], index: number): number;
  /** Adds the record's readings to the context, or throws a Refusal. */
  read(record: string): void;
}

export function singleLineReader(format: string, isSelfClosing: boolean, read: LineReader["read"]): LineReader {
  return { format, headLength: 0, preamble: [], isSelfClosing, span: () => 1, read };
}

export function recordAt(lines: readonly string[], index: number, span: number): string {
  return span === 1 ? (lines[index] ?? "") : lines.slice(index, index + span).join("\n");
}

/** The lines from `index` on that a reader may look at. */
export function* linesAhead(lines: readonly string[], index: number): Generator<string> {
  const end = Math.min(lines.length, index + LOOKAHEAD_LINES);
  for (let at = index, characters = 0; at < end && characters < LOOKAHEAD_CHARACTERS; at++) {
    const line = lines[at] ?? "";
    characters += line.length;
    yield line;
  }
}

export function atLine(line: number, refusal: Refusal): Refusal {
  return new Refusal(`line ${line}: ${refusal.message}`, refusal.kind);
}

export function readAllLines(reader: LineReader, lines: readonly string[]): void {
  let index = reader.headLength;
  try {
    while (index < lines.length) {
      const span = reader.span(lines, index);
      reader.read(recordAt(lines, index, span));
      index += span;
    }
  } catch (error) {
    throw error instanceof Refusal ? atLine(index + 1, error) : error;
  }
}
