// A row of a table as an event.
import type { Attribute } from "../../event/event.ts";
import { Refusal } from "../../event/message.ts";
import type { Instant } from "../../event/time.ts";
import { type DecodeContext, fieldValue, type Lookup } from "../context.ts";
import { checkAttributeCount, quoted } from "../limits.ts";
import { NOT_A_TIME } from "../time/reader.ts";
import { attributeColumns, columnIndex } from "./columns.ts";
import type { Header } from "./header.ts";
import { isDate, kindOf, MIDNIGHT, SPREADSHEET_TIME } from "./kinds.ts";
import type { Survey, TimeColumns } from "./time-columns.ts";

const TIME_OF_DAY = /^\d\d?:\d/;
/** As an epoch in seconds, a smaller number is in 1970. */
const SECONDS_IN_1970 = 365 * 86_400;

export class RowReader {
  private readonly columns;
  private readonly indexes: ReadonlyMap<string, number>;
  /** The columns in which a date would be a surprise: all that the first rows left empty, in a table with no time. */
  private readonly unseen: number[];
  private readonly timeName: string;

  constructor(
    private readonly header: Header,
    private readonly survey: Survey,
    private readonly where: TimeColumns,
    private readonly context: DecodeContext,
  ) {
    const { input } = context;
    const { names } = header;
    this.columns = attributeColumns(names, header.units, input);
    checkAttributeCount(this.columns.length - 1);
    this.indexes = new Map(input.usedPaths.map((path) => [path, columnIndex(names, path)]));
    const mayHideDates = where.time < 0 && input.options.fields.time !== false;
    this.unseen = this.columns
      .map(({ index }) => index)
      .filter((index) => mayHideDates && (index === 0 || survey.kinds[index] === "empty"));
    this.timeName = names[where.time] ?? "";
    context.conventions.decimalMark.commaDelimits = header.delimiter === ",";
  }

  read(cells: readonly string[]): void {
    const { context, where } = this;
    const { fields } = context.input;
    const lookUp: Lookup = (path) => cells[this.indexes.get(path) ?? -1] || undefined;
    const stated = String((fields.time ? fieldValue(fields.time, lookUp) : cells[where.time]) ?? "");
    const isJoined = where.date >= 0 && TIME_OF_DAY.test(stated);
    const attrs = this.attributesIn(cells, isJoined ? where.date : -1);
    if (attrs.length === 0) return;
    for (const index of this.unseen) this.refuseDate(cells, index);
    const entityId = context.entityId(lookUp, this.header.station);
    let time = this.timeOf(
      isJoined ? `${cells[where.date]?.replace(MIDNIGHT, "").trimEnd()} ${stated}` : stated,
      entityId,
    );
    if (time === NOT_A_TIME) {
      const name = this.columns.find(({ index }) => index === where.time)?.name ?? "time";
      attrs.unshift({ name, value: context.conventions.decimalMark.read(stated) });
      time = context.queryTime(entityId);
    }
    context.add(entityId, context.entityType(lookUp), time, attrs);
  }

  private attributesIn(cells: readonly string[], date: number): Attribute[] {
    const { decimalMark } = this.context.conventions;
    const attrs: Attribute[] = [];
    for (const { index, name, metadata, isText } of this.columns) {
      const cell = cells[index];
      if (!cell || index === this.where.time || index === date) continue;
      const value = isText ? cell : decimalMark.read(cell);
      attrs.push(metadata ? { name, value, metadata } : { name, value });
    }
    return attrs;
  }

  private refuseDate(cells: readonly string[], index: number): void {
    if (!isDate(kindOf(cells[index]))) return;
    const subject = `${quoted(this.header.names[index] ?? "")} holds a date, in a table whose first rows have none`;
    throw new Refusal(`${subject}: set "headerLine" or "fields.time", which is false for no time`);
  }

  private timeOf(text: string, entityId: string): Instant | undefined {
    const { context, where, timeName } = this;
    const { fields, timeFormat } = context.input;
    const refusal = (cause: string) => new Refusal(`the time ${quoted(text)} in ${quoted(timeName)} ${cause}`);
    if (text === "" || text === "null") {
      const time = context.queryTime(entityId);
      if (time || !where.hasTimes) return time;
      throw new Refusal(`the row has no time in ${quoted(timeName)}, where other rows have one`);
    }
    const isNumber = !timeFormat && text.length < 30 && /^-?[\d.,]+$/.test(text) && kindOf(text) === "number";
    if (isNumber && (SPREADSHEET_TIME.test(text) || (/dat/i.test(timeName) && /^[45]\d{4}\b/.test(text)))) {
      throw refusal('may count days or seconds: set "timeFormat" to "spreadsheet" or "epoch"');
    }
    if (isNumber && this.survey.kinds[where.time] !== "number" && Number(text) < SECONDS_IN_1970 && where.hasTimes)
      throw refusal("is a number among dates");
    const time = context.time(
      isNumber ? text.replace(",", ".") : text,
      timeName,
      entityId,
      fields.time ? "named" : "guessed",
    );
    // A column of counts starts at 0, which by itself would pass for an unset clock.
    if (text === "0" && !fields.time && !timeFormat && !where.hasTimes) return NOT_A_TIME;
    if (time !== NOT_A_TIME || !isNumber) return time;
    // A column that starts with small numbers counts something. One that starts large may be epochs of long ago.
    if ([text, this.survey.firstCells[where.time]].some((cell) => Number.parseFloat(cell ?? "") < SECONDS_IN_1970))
      return time;
    throw refusal('is far from today as an epoch: set "timeFormat" to "epoch" if it is one, or "fields.time" to false');
  }
}
