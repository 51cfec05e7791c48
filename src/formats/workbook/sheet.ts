// One sheet of an xlsx workbook as CSV. It runs in a thread of its own, since the library reads a workbook in one go.
import { Buffer } from "node:buffer";
import { unzipSync, zipSync } from "fflate";
import readWorkbook from "read-excel-file/universal";
import { collectAfter, collectCopies } from "../../base/collector.ts";
import { quoted, sizeText } from "../limits.ts";

/** The library holds about five times this. */
const MAX_XML_BYTES = 16 * 2 ** 20;
/** It also fills in every cell between the corners of a sheet, however few have a value. */
const MAX_CELLS = 2_000_000;
/** Roughly the garbage that reading or writing a cell leaves. */
const CELL_BYTES = 100;
const START_OF_1905_MS = Date.UTC(1905, 0);

export interface SheetRequest {
  bytes: Uint8Array;
  sheet: string | undefined;
  delimiter: string;
  decimalMark: string;
}

function cellsBetweenCorners(xml: Uint8Array): number {
  let [rows, columns] = [0, 0];
  for (const [, letters = "", digits] of Buffer.from(xml.buffer, xml.byteOffset, xml.length)
    .toString("latin1")
    .matchAll(/\sr=["']([A-Z]*)(\d+)/g)) {
    rows = Math.max(rows, Number(digits));
    columns = Math.max(
      columns,
      [...letters].reduce((number, letter) => number * 26 + letter.charCodeAt(0) - 64, 0),
    );
  }
  return rows * Math.max(columns, 1);
}

/** The same workbook, checked against the limits and not compressed, so that the library has nothing to inflate. */
function checkedArchive(bytes: Uint8Array): Uint8Array {
  let xmlBytes = 0;
  const parts = unzipSync(bytes, {
    filter({ name, originalSize }) {
      if (!/\.(?:xml|rels)$/.test(name)) return false;
      xmlBytes += originalSize;
      if (xmlBytes > MAX_XML_BYTES)
        throw new Error(`the limit is ${sizeText(MAX_XML_BYTES)} once unpacked: save it as CSV`);
      return true;
    },
  });
  if (!parts["xl/workbook.xml"]) throw new Error("it is some other zip archive: unpack it");
  const cells = Object.entries(parts).reduce(
    (sum, [name, xml]) => sum + (name.includes("worksheets/") ? cellsBetweenCorners(xml) : 0),
    0,
  );
  if (cells > MAX_CELLS) throw new Error(`the limit is ${MAX_CELLS} cells, with the empty ones: save it as CSV`);
  return zipSync(parts, { level: 0 });
}

/** A sheet's times are on no zone's clock, and a count of days is seldom exact to the millisecond. */
function timeText(date: Date): string {
  const secondMs = Math.round(date.getTime() / 1000) * 1000;
  const ms = Math.abs(secondMs - date.getTime()) <= 2 ? secondMs : date.getTime();
  const [day, clock = ""] = new Date(ms)
    .toISOString()
    .replace(/(?:\.000)?Z$/, "")
    .split("T");
  if (ms < START_OF_1905_MS) return clock;
  return `${day} ${clock}`;
}

export async function sheetAsCsv({ bytes, sheet, delimiter, decimalMark }: SheetRequest): Promise<Uint8Array> {
  // A number stays the digits that the workbook has, and a double's 17th digit goes as it does on the screen.
  const parseNumber = (digits: string) => {
    collectAfter(CELL_BYTES);
    return (/^-?\d+$/.test(digits) ? digits : String(Number(Number(digits).toPrecision(15)))).replace(".", decimalMark);
  };
  const archive = checkedArchive(bytes);
  collectCopies(archive.length);
  const sheets = await readWorkbook(archive.buffer as ArrayBuffer, { parseNumber });
  collectCopies(archive.length);
  const wanted = sheets.filter((one) => (sheet === undefined ? one.data.length > 0 : one.sheet === sheet));
  if (wanted.length > 1 || (sheet !== undefined && wanted.length === 0)) {
    throw new Error(
      `its sheets are ${sheets
        .slice(0, 20)
        .map((one) => quoted(one.sheet))
        .join(", ")}: name one in "sheet"`,
    );
  }
  let size = 0;
  const cellText = (cell: unknown) => {
    const text = cell instanceof Date ? timeText(cell) : String(cell ?? "");
    // Cells can share one long text.
    size += text.length;
    collectAfter(CELL_BYTES);
    if (size > MAX_XML_BYTES) throw new Error(`the limit is ${sizeText(MAX_XML_BYTES)} of text: save it as CSV`);
    return /["\r\n]/.test(text) || text.includes(delimiter) ? `"${text.replaceAll('"', '""')}"` : text;
  };
  const lines = (wanted[0]?.data ?? []).map((row) => `${row.map(cellText).join(delimiter)}\n`);
  // The byte order mark overrides the input's `encoding`.
  return Buffer.from(`\uFEFF${lines.join("")}`);
}
