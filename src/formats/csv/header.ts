// Finds the delimiter, the header and the units among the first lines of a CSV file.

import { Refusal } from "../../event/message.ts";
import { isJsonNumber } from "../../event/values.ts";
import type { Input } from "../input.ts";
import { linesAhead, recordAt } from "../lines.ts";
import { cellsOf, rowSpan } from "./cells.ts";
import { timeColumn } from "./columns.ts";

const DELIMITERS = ["\t", ";", ","];
const TOA5_NOT_UNITS = ["TS", "RN"];

export interface Header {
  delimiter: string;
  names: readonly string[];
  units: readonly string[];
  /** How many lines come before the data. */
  length: number;
  /** The header's own text, if the file has one. */
  record?: string;
  /** The logger's name, in a TOA5 file. */
  station?: string | undefined;
}

interface Row {
  cells: string[];
  record: string;
  /** The index of the line after it. */
  end: number;
}

/** Leaves out the empty rows, and those that cannot be read. */
export function* rowsOf(lines: readonly string[], start: number, delimiter: string): Generator<Row, undefined> {
  for (let index = start; index < lines.length; ) {
    const span = rowSpan(lines, index, delimiter);
    const record = recordAt(lines, index, span);
    const cells = cellsOf(record, delimiter);
    index += span;
    if (cells?.some((cell) => cell !== "")) yield { cells, record, end: index };
  }
}

function isNumeric(cell: string): boolean {
  return isJsonNumber(cell.replace(",", ".")) || /^[+-]?[\d.,]*\d$/.test(cell);
}

function isUnitsRow(names: readonly string[], row: Row, next: Row | undefined, input: Input): boolean {
  const { cells } = row;
  if (cells.length !== names.length || cells.some(isNumeric) || repeatsHeader(cells, names)) return false;
  const time = timeColumn(names, input.fields.time);
  if (time >= 0) return !/\d/.test(cells[time] ?? "");
  // With no time to go by, a row of words is data unless numbers come under it or it has brackets.
  return !!next?.cells.some(isNumeric) || cells.every((cell) => /^$|^\[.*\]$|^\(.*\)$/.test(cell));
}

export function repeatsHeader(cells: readonly string[], names: readonly string[]): boolean {
  return cells.length === names.length && cells.every((cell, index) => cell === names[index]);
}

function headerAt(row: Row, lines: readonly string[], delimiter: string, input: Input): Header {
  const [units, next] = rowsOf(lines, row.end, delimiter);
  const header = { delimiter, names: row.cells, units: [], length: row.end, record: row.record };
  if (!units || !isUnitsRow(row.cells, units, next, input)) return header;
  return { ...header, units: units.cells, length: units.end };
}

/** Four rows: the logger, the names, the units, and how each value was computed. */
function toa5Header(logger: Row, lines: readonly string[], delimiter: string): Header {
  const [names, ...others] = rowsOf(lines, logger.end, delimiter).take(3);
  if (!names) throw new Refusal("the TOA5 header has no line of names");
  // A row of the head that is all empty is not among them, so data may come sooner.
  const dataAt = others.findIndex(({ cells }) => /\d/.test(cells[0] ?? ""));
  const head = dataAt < 0 ? others : others.slice(0, dataAt);
  const units = head[0]?.cells.map((unit) => (TOA5_NOT_UNITS.includes(unit) ? "" : unit)) ?? [];
  return { delimiter, names: names.cells, units, length: (head.at(-1) ?? names).end, station: logger.cells[1] };
}

/** Of the first rows with two names, prefers one that the next row fits, then the earliest. */
function timelessHeader(lines: readonly string[], start: number, delimiters: string[], input: Input): Header {
  const candidates = delimiters.flatMap((delimiter) => {
    const rows = rowsOf(lines, start, delimiter);
    const row = rows.find(({ cells }) => cells.filter((cell) => cell !== "").length >= 2);
    if (!row) return [];
    const fits = rowsOf(lines, row.end, delimiter).next().value?.cells.length === row.cells.length;
    return { row, delimiter, fits };
  });
  const [best] = candidates.sort((a, b) => Number(b.fits) - Number(a.fits) || a.row.end - b.row.end);
  if (!best) throw new Refusal('found no CSV header of two or more names: set "delimiter", "columns" or "format"');
  if (best.row.cells.some((cell) => /^\d[\d./-]{5,}[T ]+\d\d?:\d\d|^\d{10,19}$/.test(cell))) {
    throw new Refusal(`line ${best.row.end}: found data where the CSV header belongs: name the columns in "columns"`);
  }
  return headerAt(best.row, lines, best.delimiter, input);
}

function statedHeader(lines: readonly string[], start: number, delimiters: string[], names: string[]): Header {
  const fits = (delimiter: string) => rowsOf(lines, start, delimiter).some((row) => row.cells.length === names.length);
  return { delimiter: delimiters.find(fits) ?? delimiters.at(-1) ?? ",", names, units: [], length: start };
}

/** Excel's `sep=;` line. */
export function declaredDelimiter(firstLine: string): string | undefined {
  return /^"?sep=(.)"?[\s;,]*$/i.exec(firstLine)?.[1];
}

export function findHeader(allLines: readonly string[], input: Input): Header {
  const lines = [...linesAhead(allLines, 0)];
  const declared = declaredDelimiter(lines[0] ?? "");
  const start = declared === undefined ? 0 : 1;
  const stated = input.options.delimiter ?? declared;
  const delimiters = stated === undefined || stated === '"' ? DELIMITERS : [stated];
  if (input.options.columns) return statedHeader(lines, start, delimiters, input.options.columns);

  const present = delimiters.filter((delimiter) => lines.some((line) => line.includes(delimiter)));
  const isToa5 = ({ cells }: Row) => cells[0] === "TOA5";
  const hasTime = ({ cells }: Row) => timeColumn(cells, input.fields.time) >= 0;
  for (const delimiter of present) {
    const row = rowsOf(lines, start, delimiter).find((one) => one.cells.length >= 2 && (isToa5(one) || hasTime(one)));
    if (row) return isToa5(row) ? toa5Header(row, lines, delimiter) : headerAt(row, lines, delimiter, input);
  }
  return timelessHeader(lines, start, present, input);
}
