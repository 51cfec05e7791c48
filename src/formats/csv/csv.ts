// CSV as loggers and spreadsheets write it: a row is an event.

import type { Attribute, Value } from "../../event/event.ts";
import { Refusal } from "../../event/message.ts";
import { scalarValue } from "../../event/values.ts";
import { type DecodeContext, fieldValue, type Lookup } from "../context.ts";
import type { Format } from "../format.ts";
import { checkAttributeCount, quoted } from "../limits.ts";
import type { LineReader } from "../lines.ts";
import { isTimeOfDay } from "../time/written.ts";
import { fixedZone, offsetMs } from "../time/zone.ts";
import { cellsOf, rowSpan } from "./cells.ts";
import { attributeColumns, columnIndex, timeColumn } from "./columns.ts";
import { findHeader, type Header, repeatsHeader } from "./header.ts";
import { mayDependOnMark, regionalValue } from "./numbers.ts";

/** A day from 2009 to 2064 with a time of day. As an epoch it would pass for an unset clock, and be dropped. */
const SPREADSHEET_TIME = /^[45]\d{4}[.,]\d{4,}$/;

function refuseSpreadsheetTime(cell: Value | undefined): void {
  if (typeof cell !== "string" || !SPREADSHEET_TIME.test(cell)) return;
  throw new Refusal(`the time ${quoted(cell)} may count days or seconds: set "timeFormat" to "spreadsheet" or "epoch"`);
}

/** Where the time is. `date` is the column to join with it, when it holds only the time of day. */
function timeColumns({ names }: Header, context: DecodeContext): { time: number; date: number } {
  const time = timeColumn(names, context.input.fields.time);
  const offset = offsetMs(/GMT[+-]\d\d?:\d\d/i.exec(names[time] ?? "")?.[0] ?? "");
  if (!Number.isNaN(offset)) context.times.zone = fixedZone(offset);
  return { time, date: time < 0 ? -1 : columnIndex(names, "Date") };
}

function rowReader(header: Header, context: DecodeContext): (cells: string[]) => void {
  const { input, conventions } = context;
  const { names } = header;
  const columns = attributeColumns(names, header.units, input);
  checkAttributeCount(columns.length);
  const { time, date } = timeColumns(header, context);
  const indexes = new Map(input.usedPaths.map((path) => [path, columnIndex(names, path)]));
  const mayBeRegional = header.delimiter !== "," || input.options.decimalMark !== undefined;

  return (cells) => {
    const lookUp: Lookup = (path) => cells[indexes.get(path) ?? -1] || undefined;
    const stated = input.fields.time ? fieldValue(input.fields.time, lookUp) : cells[time] || undefined;
    const isJoined = date >= 0 && typeof stated === "string" && isTimeOfDay(stated);
    const attrs: Attribute[] = [];
    for (const { index, name, metadata } of columns) {
      const cell = cells[index];
      if (!cell || (isJoined && index === date)) continue;
      const value = mayBeRegional ? regionalValue(cell, conventions.decimalMark) : scalarValue(cell);
      attrs.push(metadata ? { name, value, metadata } : { name, value });
    }
    if (attrs.length === 0) return;
    if (!input.timeFormat) refuseSpreadsheetTime(stated);
    const entityId = context.entityId(lookUp, header.station);
    const instant = context.time(isJoined ? `${cells[date]} ${stated}` : stated, names[time] ?? "", entityId);
    context.add(entityId, context.entityType(lookUp), instant, attrs);
  };
}

function refuseBinary(lines: readonly string[]): void {
  const sample = lines.slice(0, 20).join("\n").slice(0, 2000);
  const controls = sample.match(/[^\P{Cc}\t\r\n]/gu)?.length ?? 0;
  if (controls > 8 && controls > sample.length / 20) throw new Refusal('this is binary data, not text: check "format"');
}

function csvReader(lines: readonly string[], context: DecodeContext): LineReader {
  refuseBinary(lines);
  const header = findHeader(lines, context.input);
  const { delimiter, names, record } = header;
  const readRow = rowReader(header, context);
  const head = lines.slice(0, header.length);
  // A logger that restarts writes its whole head again, and files that were joined keep theirs.
  const repeated = new Set(head);
  return {
    format: "csv",
    headLength: header.length,
    // Repeating the header keeps a lone row after it from being taken for the units.
    preamble: record === undefined ? head : [...head, record],
    isSelfClosing: false,
    dependsOnMark: mayDependOnMark,
    span: (all, index) => rowSpan(all, index, delimiter),
    read(row) {
      const text = row[0] === "\uFEFF" ? row.slice(1) : row;
      if (repeated.has(text)) return;
      const cells = cellsOf(text, delimiter);
      if (!cells) throw new Refusal("a quoted cell is not closed");
      if (cells.every((cell) => cell === "") || repeatsHeader(cells, names)) return;
      if (cells.length !== names.length) {
        const owner = context.input.options.columns ? '"columns"' : "the header";
        throw new Refusal(`the row has ${cells.length} cells where ${owner} has ${names.length}`);
      }
      readRow(cells);
    },
  };
}

export const csv: Format = {
  name: "csv",
  contentTypes: ["text/csv"],
  fitsAddress: ({ kind, address }) => kind === "file" && /\.csv(?:\.gz)?$/i.test(address),
  fitsInput: ({ options }) => options.columns !== undefined || options.delimiter !== undefined,
  fitsText: (lines) => lines.length > 1,
  openLines: csvReader,
};
