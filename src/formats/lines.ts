// What the formats with a record on each line have in common, so that a text of any length can be streamed.
import { Refusal } from "../event/message.ts";
import { LOOKAHEAD_CHARACTERS, LOOKAHEAD_LINES } from "./limits.ts";
import type { Steps } from "./steps.ts";
import { isBlank, lineEndOf, withPlainLineEnds } from "./text.ts";

const CHUNK_CHARACTERS = 2 ** 17;

export interface LineReader {
  /** The name of the format, with which the dead letter of one record is read again. */
  readonly format: string;
  /** How many lines come before the first record. */
  readonly headLength: number;
  /** Whether a record that lacks its end can be told from a whole one. */
  readonly isSelfClosing: boolean;
  /** Whether the meaning of the records is a guess, which the file as a whole has to bear out. */
  readonly isGuessed?: boolean;
  /** What the dead letter of a record needs to be read as in its file: the lines before it, and headers. */
  surroundings?(record: string): { preamble: readonly string[]; headers: Record<string, string> };
  /** How many lines the record at `index` takes, if not always one. */
  span?(lines: readonly string[], index: number): number;
  /** Adds the record's readings to the context, or throws a Refusal. `isUnended` if no line end follows it. */
  read(record: string, isUnended: boolean): Steps;
}

/** A line that shows the whole file to have been misunderstood. */
export class FileRefusal extends Refusal {}

/** A last line that the lines before it show to be unfinished. */
export class CutOffRefusal extends Refusal {}

export interface LineChunk {
  lines: string[];
  /** Its last line is then what follows the last line end, which is "" in a text that ends with one. */
  isLast: boolean;
}

export function* lineChunksIn(text: string): Generator<LineChunk> {
  const lineEnd = lineEndOf(text);
  for (let start = 0, isLast = false; !isLast; ) {
    const end = text.indexOf(lineEnd, start + CHUNK_CHARACTERS) + 1;
    isLast = end === 0;
    const lines = withPlainLineEnds(text.slice(start, isLast ? undefined : end)).split(lineEnd);
    if (!isLast) lines.pop();
    yield { lines, isLast };
    start = end;
  }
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

/** How many lines a record takes whose first leaves a quote open. A quote that nothing closes spoils only its own line. */
export function quotedSpan(
  lines: readonly string[],
  index: number,
  hasOddQuotes: (line: string) => boolean,
  isWhole: (record: string) => boolean,
): number {
  let span = 1;
  for (const next of linesAhead(lines, index + 1)) {
    span++;
    if (hasOddQuotes(next)) return isWhole(recordAt(lines, index, span)) ? span : 1;
  }
  return 1;
}

export function atLine(line: number, refusal: Refusal): Refusal {
  return new Refusal(`line ${line}: ${refusal.message}`, refusal.kind);
}

/** Takes lines a chunk at a time, and gives each record once all that a reader may look ahead at has come. */
export class RecordCursor {
  /** Undefined before the first record, and for good if the text turns out to have no record on each line. */
  reader: LineReader | undefined;
  isOnePiece = false;
  record = "";
  /** Where `record` begins, counted from 1. */
  line = 0;
  /** Whether `record` is the last, and no line end follows it. */
  isUnended = false;
  private lines: string[] = [];
  private firstLine = 1;
  private at = 0;
  private end = 0;
  private isLast = false;

  constructor(private readonly open: (lines: readonly string[]) => LineReader | undefined) {}

  push({ lines, isLast }: LineChunk): void {
    this.lines = this.at < this.lines.length ? this.lines.slice(this.at).concat(lines) : lines;
    this.firstLine += this.at;
    this.at = 0;
    this.isLast = isLast;
    this.end = isLast ? this.lines.length : this.settledEnd();
    if (this.reader) return;
    // A header is looked for only so far, and that must not be spent on blank lines.
    const first = this.lines.findIndex((line) => !isBlank(line));
    const blanks = first < 0 ? this.lines.length : first;
    if (blanks >= LOOKAHEAD_LINES) {
      this.at = blanks;
      if (first >= 0) this.push({ lines: [], isLast });
    } else if (first >= 0 && this.end > 0) {
      this.reader = this.open(this.lines);
      this.isOnePiece = !this.reader;
      this.at = this.reader?.headLength ?? 0;
    }
  }

  /** Moves to the next record and gives its reader, or nothing if more lines are needed. */
  next(): LineReader | undefined {
    const { lines, reader } = this;
    while (reader && this.at < this.end && lines[this.at] === "") this.at++;
    if (!reader || this.at >= this.end) return undefined;
    const span = reader.span?.(lines, this.at) ?? 1;
    this.record = recordAt(lines, this.at, span);
    this.line = this.firstLine + this.at;
    this.at += span;
    this.isUnended = this.isLast && this.at === lines.length && !isBlank(this.record);
    return reader;
  }

  /** The first line that does not yet have after it all that a reader may look ahead at. */
  private settledEnd(): number {
    const { lines } = this;
    let end = lines.length;
    for (let characters = 0; end > 0 && lines.length - end < LOOKAHEAD_LINES && characters < LOOKAHEAD_CHARACTERS; ) {
      characters += lines[--end]?.length ?? 0;
    }
    return end;
  }
}
