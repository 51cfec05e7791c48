// Finds the delimiter, the header and the units among the first lines of a table.
import { Refusal } from "../../event/message.ts";
import type { Input } from "../input.ts";
import { type Delimiter, type Row, repeatsHeader, rowsOf, sampleOf, widthOf } from "./cells.ts";
import { namedTimeColumn } from "./columns.ts";
import { holdsTime, isDate, isNumeric, isTimeHeading, isTimeNumber, isWords, kindOf, ZONE_SETTING } from "./kinds.ts";

const DELIMITERS = ["\t", ";", ","];
/** The surest first: two blanks or more; any, except between a date and its clock; any, except before AM or PM. */
const SPACES = [/\s{2,}|\t/, /(?<=\S)(?!(?<=[-/.]\d{1,4})\s+\d\d?:\d\d|\s+[ap]m\b)\s+/i, /(?<=\S)(?!\s+[ap]m\b)\s+/i];
const TOA5_NOT_UNITS = ["TS", "RN"];
/** How many rows a header and its units can take. */
const HEAD_ROWS = 12;
/** Where a time is looked for, when no name leads to it. */
const FIRST_COLUMNS = 16;

export interface Header {
  delimiter: Delimiter;
  names: readonly string[];
  units: readonly string[];
  /** How many lines come before the data. */
  length: number;
  /** The header's own row, if the file has one. */
  row?: Row;
  /** The logger's name, in a TOA5 file. */
  station?: string | undefined;
}

/** The first lines of a text, as one delimiter divides them. */
interface Grid {
  lines: readonly string[];
  start: number;
  delimiter: Delimiter;
  /** Each way to find the header goes through the same rows. */
  known: Map<number, Row>;
}

const rowsIn = ({ lines, start, delimiter, known }: Grid, from = start) => rowsOf(lines, from, delimiter, known);
const rowsBelow = (row: Row, grid: Grid) => rowsIn(grid, row.end).take(HEAD_ROWS).toArray();
const filled = (cells: readonly string[]) => cells.filter((cell) => cell !== "").length;
const isBracketed = ({ cells }: Row) => cells.every((cell) => /^$|^\[.*\]$|^\(.*\)$/.test(cell));
const timeHeadingIn = (cells: readonly string[]) => cells.slice(0, FIRST_COLUMNS).findIndex(isTimeHeading);
const dateIn = ({ cells }: Row) => cells.slice(0, FIRST_COLUMNS).findIndex((cell) => isDate(kindOf(cell)));

/** The rows between a header and its data: the units, and then any more rows of words above numbers. */
function headRows(names: readonly string[], below: readonly Row[], time: number): Row[] {
  const isHead = ({ cells }: Row) =>
    (time < 0 ? cells.length === names.length : cells.length <= names.length && cells.length > 1) &&
    !repeatsHeader(cells, names) &&
    !/\d/.test(cells[time]?.replace(/(?:UTC|GMT)[-+\s\d:]+|ISO.?8601/gi, "") ?? "") &&
    cells.every(isWords);
  const dataAt = below.findIndex((row) => !isHead(row));
  const [first] = below;
  if (dataAt === 0 || !first) return [];
  if (below[dataAt]?.cells.some(isNumeric) && (time >= 0 || dataAt === 1)) return below.slice(0, dataAt);
  // With no time to go by, a row of words is data unless numbers come under it or it has brackets.
  return time >= 0 || isBracketed(first) ? [first] : [];
}

function headerAt(row: Row, grid: Grid, time: number): Header {
  const head = headRows(row.cells, rowsBelow(row, grid), time);
  const units = (head.find(isBracketed) ?? head[0])?.cells ?? [];
  return { delimiter: grid.delimiter, names: row.cells, units, length: (head.at(-1) ?? row).end, row };
}

/** Four rows: the logger, the names, the units, and how each value was computed. */
function toa5Header(logger: Row, grid: Grid): Header {
  const [names, ...others] = rowsIn(grid, logger.end).take(3);
  if (!names) throw new Refusal("the TOA5 header has no line of names");
  // A row of the head that is all empty is not among them, so data may come sooner.
  const dataAt = others.findIndex(({ cells }) => /\d/.test(cells[0] ?? ""));
  const head = dataAt < 0 ? others : others.slice(0, dataAt);
  const units = head[0]?.cells.map((unit) => (TOA5_NOT_UNITS.includes(unit) ? "" : unit)) ?? [];
  return {
    delimiter: grid.delimiter,
    names: names.cells,
    units,
    length: (head.at(-1) ?? names).end,
    station: logger.cells[1],
  };
}

/** Whether the rows below bear out that this row is a header, with times in that column. */
function isBorneOut(row: Row, column: number, grid: Grid, isTime: (cell: string | undefined) => boolean): boolean {
  const below = rowsBelow(row, grid);
  const dataAt = below.findIndex(({ cells }) => isTime(cells[column]));
  const data = below.filter(({ cells }) => isTime(cells[column]));
  const { length } = row.cells;
  const isAligned = grid.delimiter instanceof RegExp;
  const fitting = data.filter(({ cells }) =>
    isAligned ? cells.length === length : cells.length > 1 && widthOf(cells) <= length,
  );
  if (fitting.length <= (isAligned ? data.length / 2 : 0) || data.length * 2 <= below.length - dataAt) return false;
  // A setting above the table, such as "Time;10", gives way to the header that follows it.
  const isSetting = filled(row.cells) === 2 && row.cells.some(isNumeric);
  const belies = ({ cells, record }: Row) =>
    isSetting ||
    (cells[column] === row.cells[column] ? record !== row.record : cells[column] !== "" && !cells.every(isWords));
  return !below.slice(0, dataAt).some(belies);
}

/** The first row with a heading for the time, and no time of its own. With `isTime`, such cells must come below. */
function namedHeader(
  grid: Grid,
  columnIn: (cells: string[]) => number,
  isTime?: (cell: string | undefined) => boolean,
): Header | undefined {
  for (const row of rowsIn(grid)) {
    if (row.cells.length < 2 || (row.cells.length === 2 && ZONE_SETTING.test(row.record))) continue;
    if (row.cells[0] === "TOA5") return toa5Header(row, grid);
    const column = columnIn(row.cells);
    if (column < 0 || dateIn(row) >= 0 || holdsTime(row.cells[column + 1])) continue;
    if (!isTime || isBorneOut(row, column, grid, isTime)) return headerAt(row, grid, column);
  }
  return undefined;
}

/** The run of rows with a date in one column that is most of the text or else ends it, and the three rows above. */
function datedRun(grid: Grid) {
  const rows = rowsIn(grid).toArray();
  const columns = rows.map((row) => (row.cells.length > 1 ? dateIn(row) : -1));
  for (let start = 0, end = 1; end <= rows.length; end++) {
    if (columns[end] === columns[start]) continue;
    const [first, length] = [rows[start], end - start];
    // Settings with dates, such as "Printed;14.05.2026", make a short run too, but not in the first column.
    const isMost = length * 2 > rows.length && (columns[start] === 0 || columns.at(-1) === -1);
    if (first && columns[start] !== -1 && (isMost || end === rows.length)) {
      return { first, length, above: [1, 2, 3].map((distance) => rows[start - distance]) };
    }
    start = end;
  }
  return undefined;
}

/** The row of words right above the dated rows, or above their units. */
function headerAboveDates(grid: Grid): Header | undefined {
  const run = datedRun(grid);
  if (!run) return undefined;
  const [width, column] = [widthOf(run.first.cells), dateIn(run.first)];
  const isHead = (row: Row | undefined): row is Row =>
    !!row &&
    row.cells.length >= width &&
    row.cells.every(isWords) &&
    (isBracketed(row) || filled(row.cells) >= Math.min(2, width - 1));
  const [lower, upper, top] = run.above;
  if (!isHead(lower)) return undefined;
  if (!isHead(upper) || (filled(upper.cells) < 2 && upper.cells[column] !== "")) return headerAt(lower, grid, column);
  if (isBracketed(lower) && (!isHead(top) || top.end < upper.start)) return headerAt(upper, grid, column);
  if (upper.end < lower.start && lower.end === run.first.start && !isBracketed(lower))
    return headerAt(lower, grid, column);
  throw new Refusal(`line ${upper.start + 1} or line ${lower.start + 1} can be the header: set "headerLine"`);
}

/** Dated rows for which no header was found must not pass for a table with no time. One alone may be a footer. */
function refuseDatedRun(grid: Grid): undefined {
  const run = datedRun(grid);
  if (run && (run.length > 1 || !run.above[0]?.cells.some(isNumeric))) refuseData(run.first);
}

function refuseData({ start }: Row): never {
  const advice = 'name the columns in "columns", or set "headerLine"';
  throw new Refusal(`line ${start + 1}: found data where the CSV header belongs: ${advice}`);
}

function checkedHeader(row: Row, grid: Grid, time: number): Header {
  if (
    row.cells.some((cell) => kindOf(cell) === "stamp" || /^\d{10,19}$/.test(cell)) ||
    row.cells.every((cell) => !isWords(cell))
  )
    refuseData(row);
  return headerAt(row, grid, time);
}

/** Of the first rows with two names, prefers one that the next row fits, then the earliest. */
function timelessHeader(grids: readonly Grid[]): Header {
  const candidates = grids.flatMap((grid) => {
    const row = rowsIn(grid).find(({ cells }) => filled(cells) >= 2);
    if (!row) return [];
    const [next, third] = rowsIn(grid, row.end).take(2);
    // Words that a blank line sets off from what is above them, and not from the numbers below, are no units.
    const isTitle =
      next &&
      third &&
      row.end < next.start &&
      next.end === third.start &&
      !isBracketed(next) &&
      headRows(row.cells, [next, third], -1).length > 0;
    return { row: isTitle ? next : row, grid, fits: next?.cells.length === row.cells.length };
  });
  const [best] = candidates.sort((a, b) => Number(b.fits) - Number(a.fits) || a.row.end - b.row.end);
  if (!best) throw new Refusal('found no CSV header of two or more names: set "delimiter", "columns" or "format"');
  return checkedHeader(best.row, best.grid, -1);
}

/** Prefers the delimiter with which most of the next rows have the header's width. */
function headerAtLine(line: number, grids: readonly Grid[], input: Input): Header {
  const candidates = grids.flatMap((grid) => {
    const row = rowsIn(grid, line - 1).next().value;
    if (row?.start !== line - 1 || row.cells.length < 2) return [];
    return { row, grid, fitting: rowsBelow(row, grid).filter(({ cells }) => cells.length === row.cells.length).length };
  });
  const [best] = candidates.sort((a, b) => b.fitting - a.fitting);
  if (!best) throw new Refusal(`line ${line}, which "headerLine" names, is no header of two or more names`);
  const named = namedTimeColumn(best.row.cells, input.fields.time);
  return checkedHeader(best.row, best.grid, named < 0 ? timeHeadingIn(best.row.cells) : named);
}

function statedHeader(grids: readonly Grid[], length: number, names: string[]): Header {
  const fits = (grid: Grid) => rowsIn(grid, length).some((row) => row.cells.length === names.length);
  return { delimiter: (grids.find(fits) ?? grids.at(-1))?.delimiter ?? ",", names, units: [], length };
}

/** Rows above a header are titles and are not stored, so none of them may be data. */
function refuseDataAbove({ row, names, delimiter }: Header, lines: readonly string[]): void {
  const [first] = row
    ? rowsOf(lines, row.end, delimiter)
        .take(HEAD_ROWS)
        .filter((one) => dateIn(one) >= 0)
    : [];
  if (!row || !first) return;
  const isData = (one: Row) =>
    one.cells.length === names.length && dateIn(one) === dateIn(first) && one.cells.some(isNumeric);
  const above = rowsOf(lines.slice(0, row.start), 0, delimiter).find(isData);
  if (above) refuseData(above);
}

/** Excel's `sep=;` line. */
export function declaredDelimiter(firstLine: string): string | undefined {
  return /^"?sep=(.)"?[\s;,]*$/i.exec(firstLine)?.[1];
}

function guessedHeader(grids: readonly Grid[], piped: readonly Grid[], input: Input): Header {
  const usual = (cells: string[]) => namedTimeColumn(cells, input.fields.time);
  const isNotWords = (cell = "") => !isWords(cell) || (!!input.timeFormat && /\d/.test(cell));
  const ways: [readonly Grid[], (grid: Grid) => Header | undefined][] = [
    [piped, (grid) => namedHeader(grid, usual, isNotWords)],
    [piped, (grid) => namedHeader(grid, timeHeadingIn, (cell) => holdsTime(cell) || isTimeNumber(cell))],
    [grids, headerAboveDates],
    [grids, (grid) => namedHeader(grid, usual)],
    [grids, refuseDatedRun],
  ];
  for (const [tried, find] of ways) {
    for (const grid of tried) {
      const header = find(grid);
      if (header) return header;
    }
  }
  return timelessHeader(grids);
}

export function findHeader(allLines: readonly string[], input: Input): Header {
  const { delimiter: option, columns, headerLine } = input.options;
  const lines = sampleOf(allLines, 0);
  const declared = declaredDelimiter(lines[0] ?? "");
  const start = declared === undefined ? 0 : 1;
  const stated = option ?? (declared === '"' ? undefined : declared);
  const gridsOf = (delimiters: readonly Delimiter[]) =>
    delimiters.map((delimiter) => ({ lines, start, delimiter, known: new Map() }));
  const all = gridsOf(stated === "spaces" ? SPACES : stated ? [stated] : DELIMITERS);
  if (columns) return statedHeader(all, headerLine ?? start, columns);

  const isPresent = ({ delimiter }: Grid) =>
    typeof delimiter !== "string" || lines.some((line) => line.includes(delimiter));
  const grids = all.filter(isPresent);
  // UltraLight has pipes too, so they divide a table only where its time column shows it to be one.
  const piped = stated ? grids : [...grids, ...gridsOf(["|"]).filter(isPresent)];
  if (headerLine) return headerAtLine(headerLine, piped, input);
  const header = guessedHeader(grids, piped, input);
  refuseDataAbove(header, lines);
  return header;
}
