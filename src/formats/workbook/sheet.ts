// One sheet of an xlsx workbook as CSV. It runs in a thread of its own, since the library never pauses.
import { Buffer } from "node:buffer";
import { unzipSync, zipSync } from "fflate";
import readWorkbook from "read-excel-file/universal";
import { collectIfCrowded } from "../../base/collector.ts";
import { errorText } from "../../base/errors.ts";
import { quoted, sizeText } from "../limits.ts";
import { type Stretch, stretchesOf } from "./stretches.ts";

const MAX_XML_BYTES = 16 * 2 ** 20;
/** The library fills in every cell between the corners of a sheet, however few have a value. */
const MAX_CELLS = 2_000_000;
const NO_ROWS = Buffer.from("<worksheet><sheetData/></worksheet>");
const START_OF_1905_MS = Date.UTC(1905, 0);

export interface SheetRequest {
  bytes: Uint8Array;
  sheet: string | undefined;
  delimiter: string;
  decimalMark: string;
}

/** Each byte is one character, and so can be written back as it was. */
const asLatin1 = (xml: Uint8Array) => Buffer.from(xml.buffer, xml.byteOffset, xml.length).toString("latin1");

function cellsBetweenCorners(xml: string): number {
  let [rows, columns] = [0, 0];
  for (const [, letters = "", digits] of xml.matchAll(/\sr=["']([A-Z]*)(\d+)/g)) {
    rows = Math.max(rows, Number(digits));
    columns = Math.max(
      columns,
      [...letters].reduce((number, letter) => number * 26 + letter.charCodeAt(0) - 64, 0),
    );
  }
  return rows * Math.max(columns, 1);
}

type Parts = Record<string, Uint8Array>;

/** The workbook's sheets, and the parts that they share. They are checked against the limits. */
function partsOf(bytes: Uint8Array): { sheets: [name: string, Stretch[]][]; shared: Parts } {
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
  const [sheets, shared]: [[name: string, xml: string][], Parts] = [[], {}];
  for (const [name, part] of Object.entries(parts)) {
    const xml = asLatin1(part);
    // What a workbook remembers of others that it links to has that tag too.
    if (!name.includes("externalLinks/") && /<(?:\w+:)?sheetData\b/.test(xml)) sheets.push([name, xml]);
    else shared[name] = part;
  }
  const cells = sheets.reduce((sum, [, xml]) => sum + cellsBetweenCorners(xml), 0);
  if (cells > MAX_CELLS) throw new Error(`the limit is ${MAX_CELLS} cells, with the empty ones: save it as CSV`);
  return { sheets: sheets.map(([name, xml]) => [name, stretchesOf(xml)]), shared };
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

/** Gives all the sheets with the rows of their first stretch, and then again for each later stretch, with only its rows. */
async function* readInStretches(bytes: Uint8Array, parseNumber: (digits: string) => string) {
  const { sheets, shared } = partsOf(bytes);
  async function read(rowsBefore: number, xmlOf: (stretches: Stretch[]) => Uint8Array | undefined) {
    collectIfCrowded(0);
    const parts = { ...shared, ...Object.fromEntries(sheets.map(([name, all]) => [name, xmlOf(all) ?? NO_ROWS])) };
    try {
      // Not compressed, so that the library has nothing to inflate.
      return {
        rowsBefore,
        found: await readWorkbook(zipSync(parts, { level: 0 }).buffer as ArrayBuffer, { parseNumber }),
      };
    } catch (error) {
      throw new Error(
        errorText(error).replace(/(?<=row |<row\/> number )-?\d+/g, (row) => String(Number(row) + rowsBefore)),
      );
    }
  }
  yield await read(0, ([first]) => first?.xml());
  for (const later of sheets.flatMap(([, stretches]) => stretches.slice(1))) {
    yield await read(later.rowsBefore, (stretches) => (stretches.includes(later) ? later.xml() : undefined));
  }
}

/** Rows as CSV, which all have as many cells as the widest of them. */
interface Block {
  rowsBefore: number;
  width: number;
  lines: string[];
}

function* textsOf(blocks: readonly Block[], delimiter: string): Generator<string> {
  const widest = Math.max(1, ...blocks.map(({ width }) => width));
  const endOf = (width: number) => `${delimiter.repeat(widest - Math.max(width, 1))}\n`;
  // The byte order mark overrides the input's `encoding`.
  yield "\uFEFF";
  let rows = 0;
  for (const { rowsBefore, width, lines } of blocks) {
    yield endOf(0).repeat(Math.max(rowsBefore - rows, 0)) + lines.join(endOf(width)) + endOf(width);
    rows = rowsBefore + lines.length;
  }
}

export async function sheetAsCsv({ bytes, sheet, delimiter, decimalMark }: SheetRequest): Promise<Uint8Array> {
  // A number stays the digits that the workbook has, and a double's 17th digit goes as it does on the screen.
  const parseNumber = (digits: string) =>
    (/^-?\d+$/.test(digits) ? digits : String(Number(Number(digits).toPrecision(15)))).replace(".", decimalMark);
  let size = 0;
  const cellText = (cell: unknown) => {
    const text = cell instanceof Date ? timeText(cell) : String(cell ?? "");
    // Cells can share one long text.
    size += text.length;
    if (size > MAX_XML_BYTES) throw new Error(`the limit is ${sizeText(MAX_XML_BYTES)} of text: save it as CSV`);
    return /["\r\n]/.test(text) || text.includes(delimiter) ? `"${text.replaceAll('"', '""')}"` : text;
  };
  const blocks: Block[] = [];
  let chosen = sheet;
  for await (const { rowsBefore, found } of readInStretches(bytes, parseNumber)) {
    const filled = found.filter(({ data }) => data.length > 0);
    chosen ??= filled[0]?.sheet;
    const isUnclear =
      sheet === undefined ? filled.some((one) => one.sheet !== chosen) : !found.some((one) => one.sheet === sheet);
    if (isUnclear) {
      const names = found.slice(0, 20).map((one) => quoted(one.sheet));
      throw new Error(`its sheets are ${names.join(", ")}: name one in "sheet"`);
    }
    const rows = filled.find((one) => one.sheet === chosen)?.data;
    if (rows)
      blocks.push({
        rowsBefore,
        width: rows[0]?.length ?? 0,
        lines: rows.map((row) => row.map(cellText).join(delimiter)),
      });
  }
  return Buffer.concat(Array.from(textsOf(blocks, delimiter), (text) => Buffer.from(text)));
}
