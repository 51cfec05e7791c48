// From the bytes of a CSV or JSON file to its rows, by their key.

import { stripComments } from "jsonc-parser";
import type { Value, ValueObject } from "../../../event/event.ts";
import { isValueObject, stringifyJson } from "../../../event/json.ts";
import { cellsOf, repeatsHeader, rowSpan, rowsOf } from "../../../formats/csv/cells.ts";
import { columnIndex } from "../../../formats/csv/columns.ts";
import { declaredDelimiter } from "../../../formats/csv/header.ts";
import { invalidJson, readLooseJsonIfValid } from "../../../formats/json-text.ts";
import { quoted } from "../../../formats/limits.ts";
import { linesAhead, recordAt } from "../../../formats/lines.ts";
import { DecimalMark } from "../../../formats/numbers.ts";
import { isBlank, readText, splitLines, unpack } from "../../../formats/text.ts";
import { withUniqueNames } from "../../../formats/values.ts";
import { keyOf } from "./lookup.ts";
import type { EnrichOptions } from "./options.ts";

interface Row {
  /** For messages: "line 3". */
  place: string;
  key: (Value | undefined)[];
  columns: ValueObject;
}

const DELIMITERS = ["\t", ";", ",", "|"];
const MOST_ROWS = 200_000;
const STRING_OR_TRAILING_COMMA = /("[^"\\]*(?:\\.[^"\\]*)*")|,(?=\s*[\]}])/g;
const STARTS_AS_JSON = /^\s*(?:\{|\[\s*[{\]])/;

const listed = (names: readonly string[]) => names.map(quoted).join(", ");

/** The header is the first row that names the key's columns and another, so a title may come before it. */
function findHeader(lines: readonly string[], keyColumns: readonly string[]) {
  const ahead = [...linesAhead(lines, 0)];
  const declared = declaredDelimiter(ahead[0] ?? "");
  const isHeader = ({ cells }: { cells: string[] }) =>
    cells.filter(Boolean).length > keyColumns.length && keyColumns.every((name) => columnIndex(cells, name) >= 0);
  const headers = (declared ? [declared] : DELIMITERS).flatMap((delimiter) => {
    const row = rowsOf(ahead, 0, delimiter).find(isHeader);
    return row ? [{ ...row, delimiter }] : [];
  });
  const [header] = headers.sort((a, b) => a.end - b.end);
  if (header) return header;
  throw new Error(`found no header with ${listed(keyColumns)} and another column: name the key's columns in "on"`);
}

function csvRows(text: string, keyColumns: readonly string[], decimalMark: EnrichOptions["decimalMark"]): Row[] {
  const lines = splitLines(text);
  const { cells: headings, delimiter, end } = findHeader(lines, keyColumns);
  const names = withUniqueNames(headings.map((name) => ({ name }))).map(({ name }) => name);
  const keyIndexes = keyColumns.map((name) => columnIndex(headings, name));
  const records: { place: string; cells: string[] }[] = [];
  for (let index = end, span = 1; index < lines.length; index += span) {
    span = rowSpan(lines, index, delimiter);
    const place = `line ${index + 1}`;
    const cells = cellsOf(recordAt(lines, index, span), delimiter);
    if (!cells) throw new Error(`${place}: a quoted cell is not closed`);
    if (cells.every((cell) => cell === "") || repeatsHeader(cells, headings)) continue;
    if (cells.slice(names.length).some(Boolean)) {
      throw new Error(`${place}: the row has ${cells.length} cells where the header has ${names.length}`);
    }
    records.push({ place, cells });
  }

  // One decimal comma anywhere settles what "1.234" means in every row.
  const mark = new DecimalMark(decimalMark);
  mark.commaDelimits = delimiter === ",";
  const valueIn = (cell: string) => mark.read(cell);
  const isValue = (index: number) => headings[index] && !keyIndexes.includes(index);
  for (const { cells } of records) for (const [index, cell] of cells.entries()) if (isValue(index)) valueIn(cell);
  mark.settle();
  return records.map(({ place, cells }) => {
    const columns = names.flatMap((name, index) => {
      return isValue(index) ? [[name, cells[index] ? valueIn(cells[index]) : null] as const] : [];
    });
    return { place, key: keyIndexes.map((index) => cells[index] || undefined), columns: Object.fromEntries(columns) };
  });
}

function jsonRow(place: string, item: Value, keyColumns: readonly string[], ownKey?: string): Row {
  if (!isValueObject(item)) throw new Error(`${place}: expected an object in { }`);
  const members = Object.entries(item);
  const names = members.map(([name]) => name);
  const keyIndexes = keyColumns.map((name) => columnIndex(names, name));
  if (ownKey === undefined && keyIndexes.includes(-1)) {
    throw new Error(`${place}: expected the members ${listed(keyColumns)}: name the key's members in "on"`);
  }
  const key = ownKey === undefined ? keyIndexes.map((index) => members[index]?.[1]) : [ownKey];
  return { place, key, columns: Object.fromEntries(members.filter((_, index) => !keyIndexes.includes(index))) };
}

/** A list of objects, an object for each line, or one object whose names are the keys. */
function jsonRows(text: string, keyColumns: readonly string[]): Row[] {
  const whole = readLooseJsonIfValid(text);
  if (Array.isArray(whole)) return whole.map((item, index) => jsonRow(`item ${index + 1}`, item, keyColumns));
  if (isValueObject(whole)) {
    const isKeyed = keyColumns.length === 1 && Object.values(whole).every(isValueObject);
    if (!isKeyed) return [jsonRow("the object", whole, keyColumns)];
    return Object.entries(whole).map(([key, item]) => jsonRow(`member ${quoted(key)}`, item, keyColumns, key));
  }
  return splitLines(text).flatMap((line, index, lines) => {
    if (isBlank(line)) return [];
    const item = readLooseJsonIfValid(line);
    if (item !== undefined) return [jsonRow(`line ${index + 1}`, item, keyColumns)];
    throw lines.slice(0, index).every(isBlank)
      ? invalidJson(text)
      : new Error(`line ${index + 1}: ${invalidJson(line).message}`);
  });
}

/** Throws the reason if any of the file can't be read, or lacks a column that `add` names. */
export function readRows(
  bytes: Uint8Array,
  keyColumns: readonly string[],
  options: Pick<EnrichOptions, "add" | "decimalMark">,
) {
  const { add: needed = [], decimalMark } = options;
  const text = readText(unpack(bytes), undefined);
  if (isBlank(text)) throw new Error("the file is empty");
  // These files are kept by hand, so they get the configuration's comments and trailing commas.
  const json = /^\s*[[{/]/.test(text) ? stripComments(text, " ").replace(STRING_OR_TRAILING_COMMA, "$1") : "";
  const rows = STARTS_AS_JSON.test(json) ? jsonRows(json, keyColumns) : csvRows(text, keyColumns, decimalMark);
  if (rows.length > MOST_ROWS) throw new Error(`it has more than ${MOST_ROWS} rows: use a query instead`);
  const missing = needed.filter((name) => !rows.some(({ columns }) => columnIndex(Object.keys(columns), name) >= 0));
  if (missing.length > 0 && rows.length > 0) throw new Error(`"add" names ${listed(missing)}, which no row has`);

  const byKey = new Map<string, ValueObject>();
  for (const { place, key, columns } of rows) {
    const joined = keyOf(key);
    if (joined === undefined) continue;
    const earlier = byKey.get(joined);
    if (earlier && stringifyJson(earlier) !== stringifyJson(columns)) {
      throw new Error(`${place}: an earlier row has the key ${listed(key.map(String))} too: keep one of the two`);
    }
    byKey.set(joined, columns);
  }
  return byKey;
}
