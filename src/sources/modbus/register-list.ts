// Reads points from a register list in CSV. What such lists leave ambiguous is refused, and never guessed.
import { statSync } from "node:fs";
import { resolve } from "node:path";
import { fileProblem, readText } from "../../base/document/document.ts";
import { validate } from "../../base/document/validate.ts";
import { errorText, UsageError } from "../../base/errors.ts";
import { cellsOf, rowSpan } from "../../formats/csv/cells.ts";
import { recordAt } from "../../formats/lines.ts";
import { COLUMNS, type DeviceOptions, MOST_POINTS, pointOptions, type RegisterListOptions } from "./options.ts";
import { compilePoint, type Point, type PointOptions, TABLES } from "./points.ts";
import { type Cells, type Column, columnsOf, doubtfulHeading, isUnused, pointOf } from "./register-row.ts";

const DELIMITERS = ["\t", ";", ",", "|"];
const MOST_LINES_ABOVE_HEADER = 100;
const MOST_BYTES = 5_000_000;

function* rowsFrom(lines: readonly string[], start: number, delimiter: string) {
  for (let index = start, span = 1; index < lines.length; index += span) {
    span = rowSpan(lines, index, delimiter);
    yield { line: index + 1, end: index + span, cells: cellsOf(recordAt(lines, index, span), delimiter) };
  }
}

const hasAddress = (has: (column: Column) => unknown) => has("address") || TABLES.some(has);

/** The header is the first row with a name and an address, so a title may come before it. */
function findHeader(lines: readonly string[], options: RegisterListOptions) {
  for (const delimiter of DELIMITERS) {
    for (const { line, end, cells = [] } of rowsFrom(lines.slice(0, MOST_LINES_ABOVE_HEADER), 0, delimiter)) {
      const columns = columnsOf(cells, options.columns);
      if (columns.has("name") && hasAddress((column) => columns.has(column))) {
        return { line, end, headings: cells, columns, delimiter };
      }
    }
  }
  return undefined;
}

function readRegisterList(path: string, options: RegisterListOptions): Map<string, PointOptions> {
  const refuse = (line: number, text: string) => new UsageError(`${path}:${line}: ${text}`);
  let lines: string[];
  try {
    if (statSync(path).size > MOST_BYTES) throw new Error(`it is larger than ${MOST_BYTES / 1e6} MB`);
    lines = readText(path).split("\n");
  } catch (error) {
    throw new UsageError(`cannot read ${path}: ${fileProblem(error)}`);
  }
  const header = findHeader(lines, options);
  if (!header)
    throw refuse(1, 'found no CSV header with "name" and "address": give its headings in "pointsFile.columns"');
  const { headings, columns, delimiter } = header;
  const absent = COLUMNS.find((column) => options.columns[column] && !columns.has(column));
  if (absent) throw refuse(header.line, `there is no column "${options.columns[absent]}"`);

  const pick = (cells: readonly string[]): Cells =>
    Object.fromEntries(
      [...columns].map(([column, index]) => [column, cells[index]?.replace(/^(-+|n\/a)$/i, "") || undefined]),
    );
  const rows = [...rowsFrom(lines, header.end, delimiter)];
  const picked = rows.map(({ cells = [] }) => pick(cells));
  const doubt = doubtfulHeading(headings, columns, options.columns, picked);
  if (doubt) throw refuse(header.line, doubt);
  const hasDecimalComma = picked.some(({ scale, divisor, offset }) =>
    [scale, divisor, offset].some((cell = "") => /\b0,\d|\d,(\d{1,2}|\d{4,})\b/.test(cell)),
  );
  const list = { ...options, headings: pick(headings), hasDecimalComma };
  const points = new Map<string, PointOptions>();
  for (const { line, cells } of rows) {
    if (!cells) throw refuse(line, "a quoted cell is not closed");
    const row = pick(cells);
    const isNumbered = hasAddress((column) => /^\d\w*$/.test(row[column] ?? ""));
    const isCaption = !isNumbered && (!row.name || cells.filter(Boolean).length === 1);
    if (isCaption || row.name === list.headings.name || isUnused(row.name)) continue;
    if (cells.slice(headings.length).some(Boolean)) {
      throw refuse(line, `the row has ${cells.length} cells where the header has ${headings.length}`);
    }
    if (!row.name) throw refuse(line, "the row has no name");
    if (!hasAddress((column) => row[column])) throw refuse(line, `"${row.name}" has no address`);
    if (points.has(row.name)) throw refuse(line, `an earlier row is named "${row.name}" too: rename one of the two`);
    if (points.size === MOST_POINTS) throw refuse(line, `a list may have ${MOST_POINTS} points at most`);
    try {
      const { output, mistakes } = validate(pointOptions, pointOf(row, list));
      if (!output) throw new Error(mistakes.map(({ path, text }) => [...path, text].join(": ")).join("; "));
      points.set(row.name, output);
    } catch (error) {
      throw refuse(line, `"${row.name}": ${errorText(error)}`);
    }
  }
  if (points.size === 0) throw refuse(header.line, "there is no point below the header");
  return points;
}

/** Each device's points, and the files that they came from. Throws a UsageError. */
export function loadPoints(devices: readonly DeviceOptions[], baseFolder: string) {
  const files = new Set<string>();
  // Forty meters of one make have one list, which is read and held once.
  const shared = new Map<string, Point[]>();

  function listed({ pointsFile, byteOrder }: DeviceOptions): Point[] {
    if (pointsFile === undefined) return [];
    const options = typeof pointsFile === "string" ? { file: pointsFile, columns: {} } : pointsFile;
    const [path, key] = [resolve(baseFolder, options.file), JSON.stringify([options, byteOrder])];
    const points =
      shared.get(key) ??
      [...readRegisterList(path, options)].map(([name, each]) => compilePoint(name, each, byteOrder));
    shared.set(key, points);
    files.add(path);
    return points;
  }

  const points = devices.map((device) => [
    ...listed(device).filter(({ name }) => !Object.hasOwn(device.points, name)),
    ...Object.entries(device.points).map(([name, each]) => compilePoint(name, each, device.byteOrder)),
  ]);
  return { points, files: [...files] };
}
