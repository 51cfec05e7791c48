// Tables as loggers and spreadsheets write them: a row is an event.
import { Refusal } from "../../event/message.ts";
import type { DecodeContext } from "../context.ts";
import { FILE_HEADERS } from "../conventions.ts";
import type { Format } from "../format.ts";
import { RECORD_OPTIONS, TABLE_OPTIONS } from "../input-options.ts";
import { quoted } from "../limits.ts";
import { CutOffRefusal, FileRefusal, type LineReader } from "../lines.ts";
import { mayDependOnMark } from "../numbers.ts";
import { DONE, type Steps } from "../steps.ts";
import { refuseXml } from "../text.ts";
import { cellsOf, isRule, repeatsHeader, rowSpan, rowsOf, sampleOf, widthOf } from "./cells.ts";
import { findHeader, type Header } from "./header.ts";
import { isNumeric, isTimeHeading, isWords, kindOfColumn, MIDNIGHT } from "./kinds.ts";
import { RowReader } from "./rows.ts";
import { applyHeadings, type Survey, type TimeColumns, timeColumnsOf } from "./time-columns.ts";

const SURVEYED_ROWS = 8;
const SURVEYED_CELLS = 16_000;
/** How many rows before the last show how long its last number should be. */
const COMPARED_ROWS = 5;

function refuseOtherThanTable(lines: readonly string[]): void {
  const sample = lines
    .slice(0, 20)
    .map((line) => line.slice(0, 2000))
    .join("\n")
    .slice(0, 2000);
  const controls = sample.match(/[^\P{Cc}\t\r\n]/gu)?.length ?? 0;
  if (controls > 8 && controls > sample.length / 20) throw new Refusal('this is binary data, not text: check "format"');
  if (/^\s*\[?\s*\{\s*"[^"]*"\s*:/.test(sample)) throw new Refusal('this is JSON, not a table: check "format"');
  refuseXml(lines.slice(0, 3).filter((line) => line !== ""));
}

function surveyOf({ names, length, delimiter }: Header, lines: readonly string[]): Survey {
  const rows = rowsOf(sampleOf(lines, length), 0, delimiter)
    .filter(({ cells }) => cells.length > 1 && widthOf(cells) <= names.length && !repeatsHeader(cells, names))
    .take(Math.min(SURVEYED_ROWS, Math.ceil(SURVEYED_CELLS / names.length)))
    .toArray();
  const columns = names.map((_, index) => rows.map(({ cells }) => cells[index]));
  return {
    names,
    kinds: columns.map(kindOfColumn),
    firstCells: columns.map((cells) => cells.find(Boolean)),
    atMidnight: columns.map((cells) => cells.every((cell) => !cell || MIDNIGHT.test(cell))),
  };
}

/** Whether a number lacks what all those above it in its column have: a last digit, or decimals and its size. */
function looksCut(cell: string, above: readonly string[]): boolean {
  if (above.length === 0 || !above.every(isNumeric)) return false;
  if (/^-$|\d[.,]$/.test(cell)) return true;
  const shapes = above.map((number) => /^-?(\d+)[.,](\d+)$/.exec(number));
  if (!/^-?\d+$/.test(cell) || shapes.includes(null)) return false;
  const isSmaller = shapes.every((shape) => (shape?.[1]?.length ?? 0) > cell.replace("-", "").length + 1);
  return (
    isSmaller ||
    (above.length === COMPARED_ROWS &&
      new Set(shapes.map((shape) => shape?.[2]?.length)).size === 1 &&
      above.some((number) => number.endsWith("0")))
  );
}

class TableReader implements LineReader {
  readonly format = "csv";
  readonly isSelfClosing = false;
  readonly isGuessed = true;
  readonly headLength: number;
  private readonly header: Header;
  private readonly head: readonly string[];
  /** A logger that restarts writes its whole head again, and files that were joined keep theirs. */
  private readonly repeated: ReadonlySet<string>;
  private readonly survey: Survey;
  private readonly where: TimeColumns;
  private readonly rows: RowReader;
  private readonly lastCells: string[] = [];
  /** The header of another table. The rows below it must not be stored under the first one's names. */
  private otherHeader: string | undefined;

  constructor(
    lines: readonly string[],
    private readonly context: DecodeContext,
  ) {
    refuseOtherThanTable(lines);
    this.header = findHeader(lines, context.input);
    this.headLength = this.header.length;
    this.head = lines.slice(0, this.headLength);
    this.repeated = new Set(this.head);
    this.survey = surveyOf(this.header, lines);
    this.where = timeColumnsOf(this.survey, context);
    // A header that starts with "timezone" is no setting, but the cell below that name says as much.
    const firstCell = `${this.header.names[0]}: ${this.survey.firstCells[0] ?? ""}`;
    const settings = this.head.map((line) => (line === this.header.row?.record ? firstCell : line));
    if (this.where.time >= 0) applyHeadings(this.header, this.where, settings, context);
    this.rows = new RowReader(this.header, this.survey, this.where, context);
  }

  span(lines: readonly string[], index: number): number {
    return rowSpan(lines, index, this.header.delimiter);
  }

  surroundings(record: string) {
    const headers: Record<string, string> = this.where.hasTimes ? { [FILE_HEADERS.hasTimes]: "true" } : {};
    const mark = mayDependOnMark(record) && this.context.conventions.decimalMark.ask();
    if (mark === "." || mark === ",") headers[FILE_HEADERS.decimalMark] = mark;
    // Repeating the header keeps a lone row after it from being taken for the units.
    const again = [this.header.row?.record, this.otherHeader].filter((line) => line !== undefined);
    return { preamble: [...this.head, ...again], headers };
  }

  read(row: string, isUnended: boolean): Steps {
    const { names, delimiter } = this.header;
    const text = row[0] === "\uFEFF" ? row.slice(1) : row;
    if (this.otherHeader && text === this.header.row?.record) this.otherHeader = undefined;
    if (this.repeated.has(text)) return DONE;
    const cells = cellsOf(text, delimiter);
    if (!cells) throw new Refusal("a quoted cell is not closed");
    if (widthOf(cells) === 0 || repeatsHeader(cells, names) || isRule(text)) return DONE;
    if (this.isOtherHeader(cells)) this.otherHeader = text;
    if (this.otherHeader) {
      const cause = `another table starts with ${quoted(this.otherHeader)}`;
      if (this.context.input.options.headerLine) throw new Refusal(`${cause}, and only that of "headerLine" is read`);
      throw new FileRefusal(`${cause}: set "headerLine" to the one to read`);
    }
    if (cells.length !== names.length) this.checkWidth(cells, isUnended);
    if (this.context.message.kind === "file") this.checkEnd(cells.at(-1) ?? "", isUnended);
    this.rows.read(cells);
    return DONE;
  }

  private isOtherHeader(cells: readonly string[]): boolean {
    const { time, hasTimes } = this.where;
    const timeCell = cells[time] ?? "";
    // Nearly every row leaves here, on the first character of its time.
    if (!hasTimes || ((timeCell[0] ?? "a") <= "9" && timeCell[0] !== "#")) return false;
    const isHeading = (cell: string, index: number) =>
      cell !== "" && ((index === time && cell === this.header.names[time]) || isTimeHeading(cell));
    return widthOf(cells) > 1 && cells.every(isWords) && cells.some(isHeading);
  }

  /** Loggers leave out a row's last cells. That is believed if the row is whole, and the cells that are there fit. */
  private checkWidth(cells: readonly string[], isUnended: boolean): void {
    const { names, delimiter } = this.header;
    const fits = (cell: string, index: number) =>
      cell === "" || this.survey.kinds[index] !== "number" || isNumeric(cell);
    const isShort = cells.length < widthOf(names);
    const isBelieved = isShort
      ? !isUnended && typeof delimiter === "string" && cells.length > Math.max(1, this.where.time) && cells.every(fits)
      : widthOf(cells) <= names.length;
    if (isBelieved) return;
    const owner = this.context.input.options.columns ? '"columns"' : "the header";
    throw new Refusal(`the row has ${cells.length} cells where ${owner} has ${names.length}`);
  }

  private checkEnd(cell: string, isUnended: boolean): void {
    if (isUnended && looksCut(cell, this.lastCells)) {
      throw new CutOffRefusal(
        `the file ends in ${quoted(cell)} with no line end, which looks cut off: replay it if it is whole`,
      );
    }
    if (cell !== "" && this.lastCells.push(cell) > COMPARED_ROWS) this.lastCells.shift();
  }
}

export const csv: Format = {
  name: "csv",
  uses: [...RECORD_OPTIONS, ...TABLE_OPTIONS, "keepText"],
  contentTypes: ["text/csv"],
  readsWorkbooks: true,
  fitsAddress: ({ kind, address }) => kind === "file" && /\.csv(?:\.gz)?$/i.test(address),
  fitsInput: (options) => TABLE_OPTIONS.some((key) => options[key] !== undefined),
  fitsText: (lines) => lines.length > 1,
  openLines: (lines, context) => new TableReader(lines, context),
};
