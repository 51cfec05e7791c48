// From lines to cells, by RFC 4180. The only module that knows the CSV library.

import { parse } from "csv-parse/sync";
import { Refusal } from "../../event/message.ts";
import { LOOKAHEAD_CHARACTERS } from "../limits.ts";
import { linesAhead, quotedSpan, recordAt } from "../lines.ts";
import { hasOddCount, unescaper } from "../text.ts";

/** A character, or a pattern of blanks for columns that are lined up. */
export type Delimiter = string | RegExp;

/** Four times the width of a spreadsheet. */
const MAX_CELLS = 2 ** 16;
/** The library takes about a second for each few megabytes, and is only needed for rows that break the rules. */
const LONGEST_IRREGULAR_ROW = 2 ** 18;

/** Takes a quote in the middle of a quoted cell as text. That would be too bold for a row of several lines. */
function parseIrregular(record: string, delimiter: string): string[] | undefined {
  if (record.length > LONGEST_IRREGULAR_ROW || record.includes("\n")) return undefined;
  try {
    const options = { delimiter, record_delimiter: "\n", relax_quotes: true, trim: !/\s/.test(delimiter) };
    const rows: string[][] = parse(record, options);
    return rows.length === 1 ? rows[0]?.map((text) => text.trim()) : undefined;
  } catch {
    return undefined;
  }
}

const QUOTE = 0x22;
const withSingleQuotes = unescaper('"', '"');

function closingQuote(record: string, opening: number): number {
  for (let at = opening + 1; at < record.length; at++) {
    if (record.charCodeAt(at) === QUOTE && record.charCodeAt(++at) !== QUOTE) return at - 1;
  }
  return -1;
}

/** A call to the library costs many times what a row does, so rows whose quotes are in order go around it. */
function quotedCells(record: string, delimiter: string): string[] | undefined {
  const cells: string[] = [];
  const endOfCell = (from: number) => (record.indexOf(delimiter, from) + 1 || record.length + 1) - 1;
  for (let start = 0, end = 0; start <= record.length && cells.length < MAX_CELLS; start = end + 1) {
    end = endOfCell(start);
    const cell = record.slice(start, end).trim();
    if (cell[0] !== '"') {
      if (cell.includes("\n")) return undefined;
      cells.push(cell);
      continue;
    }
    const opening = record.indexOf('"', start);
    const closing = closingQuote(record, opening);
    if (closing < 0) return undefined;
    end = endOfCell(closing);
    if (record.slice(closing + 1, end).trim() !== "") return parseIrregular(record, delimiter);
    cells.push(withSingleQuotes(record.slice(opening + 1, closing)).trim());
  }
  return cells;
}

function plainCells(record: string, delimiter: Delimiter): string[] {
  const isAligned = delimiter instanceof RegExp;
  const cells = (isAligned ? record.trim() : record).split(delimiter, MAX_CELLS);
  return cells.map((cell) => (isAligned ? cell.replace(/^"(.*)"$/, "$1") : cell.trim()));
}

/** The cells, trimmed. Undefined when a quote is not closed. */
export function cellsOf(record: string, delimiter: Delimiter): string[] | undefined {
  const hasQuotes = typeof delimiter === "string" && record.includes('"');
  const cells = hasQuotes ? quotedCells(record, delimiter) : plainCells(record, delimiter);
  if (cells?.length === MAX_CELLS) throw new Refusal(`too many cells in one row: the limit is ${MAX_CELLS - 1}`);
  return cells;
}

const hasOddQuotes = (line: string) => hasOddCount(line, '"');

/** How many lines the row at `index` takes. */
export function rowSpan(lines: readonly string[], index: number, delimiter: Delimiter): number {
  const line = lines[index] ?? "";
  const isWhole = (record: string) => {
    try {
      return cellsOf(record, delimiter) !== undefined;
    } catch {
      // It is refused when it is read.
      return true;
    }
  };
  return !hasOddQuotes(line) || isWhole(line) ? 1 : quotedSpan(lines, index, hasOddQuotes, isWhole);
}

export interface Row {
  cells: string[];
  record: string;
  /** The index of its first line, and of the line after it. */
  start: number;
  end: number;
}

/** A line of dashes under a header, or between the parts of a report. */
export function isRule(record: string): boolean {
  return /^[\s+|,;]*[-=_*]{3}[-=_*\s+|,;]*$/.test(record);
}

function rowAt(lines: readonly string[], start: number, delimiter: Delimiter): Row {
  const span = rowSpan(lines, start, delimiter);
  const record = recordAt(lines, start, span);
  return { cells: cellsOf(record, delimiter) ?? [], record, start, end: start + span };
}

/** Leaves out the empty rows, and those that cannot be read. */
export function* rowsOf(
  lines: readonly string[],
  from: number,
  delimiter: Delimiter,
  known?: Map<number, Row>,
): Generator<Row, undefined> {
  for (let start = from; start < lines.length; ) {
    const row = known?.get(start) ?? rowAt(lines, start, delimiter);
    known?.set(start, row);
    if (row.cells.some((cell) => cell !== "") && !isRule(row.record)) yield row;
    start = row.end;
  }
}

/** The lines that are looked at before any is read. One too long to look at again and again counts as blank. */
export function sampleOf(lines: readonly string[], from: number): string[] {
  return Array.from(linesAhead(lines, from), (line) => (line.length > LOOKAHEAD_CHARACTERS ? "" : line));
}

/** Without the empty cells at its end. */
export function widthOf(cells: readonly string[]): number {
  return cells.findLastIndex((cell) => cell !== "") + 1;
}

export function repeatsHeader(cells: readonly string[], names: readonly string[]): boolean {
  return cells.length === names.length && cells.every((cell, index) => cell === names[index]);
}
