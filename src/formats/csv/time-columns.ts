// Which columns of a table hold its time, and what their headings say about how to read it.
import { Refusal } from "../../event/message.ts";
import type { DecodeContext } from "../context.ts";
import { fileHeader } from "../conventions.ts";
import type { Input } from "../input.ts";
import { quoted } from "../limits.ts";
import { fixedZone, isTimeZone, offsetMs, zoneOf } from "../time/zone.ts";
import { columnIndex, namedTimeColumn } from "./columns.ts";
import type { Header } from "./header.ts";
import { isDate, isTimeHeading, isTimeNumber, type Kind, ZONE_SETTING } from "./kinds.ts";

/** A table's names, with what its first rows show of each column. */
export interface Survey {
  names: readonly string[];
  kinds: readonly Kind[];
  firstCells: readonly (string | undefined)[];
  /** Whether all its cells end in midnight, as a spreadsheet's dates do. */
  atMidnight: readonly boolean[];
}

export interface TimeColumns {
  /** -1 in a table that has no time. */
  time: number;
  /** The column to join with it where it holds only a time of day, or -1. */
  date: number;
  /** The first rows have times, so a row without one is a fault. */
  hasTimes: boolean;
}

const SETTLE = 'name the time in "fields.time", or set that to false';
const PARTS_OF_DATE = [/^(?:year|yyyy|yr?|jahr|año)$/i, /^(?:day|dd|dy|doy|tag|día|day of year)$/i];

const listed = (names: readonly string[], indexes: number[]) =>
  indexes
    .slice(0, 20)
    .map((index) => quoted(names[index] ?? ""))
    .join(", ");

function indexesOf({ names, kinds }: Survey, test: (kind: Kind, name: string, index: number) => boolean): number[] {
  return names.flatMap((name, index) => (test(kinds[index] ?? "empty", name, index) ? index : []));
}

/** A column of dates is the time if its heading says no more than that, or if it comes first. */
function datedColumn(survey: Survey, dates: number[]): number {
  const headed = dates.filter((index) => isTimeHeading(survey.names[index] ?? ""));
  const candidates = headed.length > 0 ? headed : dates;
  const [only = -1] = candidates;
  const isFirst =
    only === 0 &&
    !/\b(?:start|end|since|until|due|last|next|install\w*|expir\w*)\b/i.test(
      survey.names[0]?.replaceAll("_", " ") ?? "",
    );
  if (candidates.length === 1 && (headed.length === 1 || (isFirst && survey.kinds[0] === "stamp"))) return only;
  throw new Refusal(
    `${listed(survey.names, candidates)} ${candidates.length > 1 ? "hold" : "holds"} dates, and may or may not be the time: ${SETTLE}`,
  );
}

/** Some words for the time also have other meanings. */
const isSureHeading = (name: string) => !/^(?:data|ora|tid|clock)$/i.test(name) && isTimeHeading(name);
const isDateNumber = (name: string, cell: string) =>
  isTimeNumber(cell) || (/dat/i.test(name) && /^[45]\d{4}\b/.test(cell));

/** For a table with no dates: a heading for the time, above cells that are more than a count. */
function headedColumn(survey: Survey, input: Input): number {
  const [first = -1] = indexesOf(survey, (kind, name, index) => {
    const cell = survey.firstCells[index] ?? "";
    if (!/\d/.test(cell) || !isSureHeading(name)) return false;
    return kind !== "number" || !!input.timeFormat || isDateNumber(name, cell);
  });
  return first;
}

/** For a table in which no time was found: its dates may be numbers, and it must not take the time of arrival then. */
function refuseNumberedDates(survey: Survey, used: number[]): void {
  const dates = indexesOf(survey, (kind, name, index) => {
    const cell = survey.firstCells[index] ?? "";
    if (kind !== "number" || used.includes(index) || !isSureHeading(name)) return false;
    return isDateNumber(name, cell) || (/dat|fecha/i.test(name) && /^\d{5,8}$/.test(cell));
  });
  if (dates.length > 0) {
    throw new Refusal(
      `${listed(survey.names, dates)} may hold dates in digits: set "fields.time", as in "{Date} {Time}", and "timeFormat", as in "%Y%m%d %H%M%S", or set "fields.time" to false`,
    );
  }
  const parts = PARTS_OF_DATE.map((pattern) => survey.names.findIndex((name) => pattern.test(name)));
  if (parts.includes(-1)) return;
  throw new Refusal(
    `${listed(survey.names, parts)} are parts of a date: join them in "fields.time", as in "{Year}-{Month}-{Day}", or set that to false`,
  );
}

/** The time of day that goes with a column of dates alone. Without it, every row would be stored at midnight. */
function clockBeside(date: number, survey: Survey, used: number[]): number {
  const isOther = (index: number) => index !== date && !used.includes(index);
  const clocks = indexesOf(
    survey,
    (kind, name, index) =>
      isOther(index) && kind === "clock" && (isTimeHeading(name) || (name === "" && index === date + 1)),
  );
  const isMidnight = survey.kinds[date] === "date" || survey.atMidnight[date];
  if (!isMidnight) return -1;
  if (clocks.length === 1) return clocks[0] ?? -1;
  if (survey.kinds[date] === "stamp") return -1;
  const suspects = indexesOf(survey, (kind, name, index) => {
    const isHeaded = /^(?:hour|hr|hhmm|stunde)$/i.test(name) || (isTimeHeading(name) && !/^data$/i.test(name));
    return (
      isOther(index) && kind !== "empty" && !isDate(kind) && (isHeaded || (kind === "clock" && index === date + 1))
    );
  });
  if (suspects.length === 0) return -1;
  const both = `"{${survey.names[date]}} {${survey.names[suspects[0] ?? 0]}}"`.slice(0, 200);
  throw new Refusal(
    `${listed(survey.names, suspects)} may hold the time of day: set "fields.time", to ${both} if it does, and see "timeFormat"`,
  );
}

function guessedColumns(survey: Survey, input: Input): Omit<TimeColumns, "hasTimes"> {
  const { names, kinds, firstCells } = survey;
  const used = input.usedPaths.map((path) => columnIndex(names, path));
  // A stated `columns` skips a column by giving it no name.
  const dates = indexesOf(
    survey,
    (kind, name, index) => isDate(kind) && !used.includes(index) && (name !== "" || !input.options.columns),
  );
  const named = namedTimeColumn(names, undefined);
  const isCount =
    kinds[named] === "empty" || (kinds[named] === "number" && !isTimeNumber(firstCells[named]) && !input.timeFormat);
  const isBelied = dates.length > 0 && (isCount || (kinds[named] === "clock" && columnIndex(names, "Date") < 0));
  const time =
    named >= 0 && !isBelied ? named : dates.length > 0 ? datedColumn(survey, dates) : headedColumn(survey, input);
  if (time < 0 || (time === named && isCount)) refuseNumberedDates(survey, used);
  const clock = isDate(kinds[time]) ? clockBeside(time, survey, used) : -1;
  return clock < 0 ? { time, date: time < 0 ? -1 : columnIndex(names, "Date") } : { time: clock, date: time };
}

function statedColumns({ names, kinds }: Survey, input: Input): Omit<TimeColumns, "hasTimes"> {
  const missing = input.fields.time?.names.find((name) => columnIndex(names, name) < 0);
  if (missing !== undefined) {
    throw new Refusal(
      `"fields.time" names ${quoted(missing)}, and there is no such column: they are ${listed(names, [...names.keys()])}`,
    );
  }
  const called = columnIndex(names, "Date");
  const date = called >= 0 ? called : names.findIndex((name, index) => kinds[index] === "date" && isTimeHeading(name));
  return { time: namedTimeColumn(names, input.fields.time), date };
}

/** Throws if the table has dates and the evidence does not say which are its time. */
export function timeColumnsOf(survey: Survey, { input, message }: DecodeContext): TimeColumns {
  if (input.options.fields.time === false) return { time: -1, date: -1, hasTimes: false };
  const { time, date } = input.fields.time ? statedColumns(survey, input) : guessedColumns(survey, input);
  const cell = survey.firstCells[time] ?? "";
  const hadTimes = fileHeader(message, "hasTimes") !== undefined;
  if (hadTimes && time < 0) throw new Refusal(`the row has no time, while the others of its file had: ${SETTLE}`);
  const hasTimes = hadTimes || (survey.kinds[time] === "number" ? isTimeNumber(cell) : /\d/.test(cell));
  return { time, date: date === time ? -1 : date, hasTimes };
}

const OFFSET =
  /(?<![a-z])(?:UTC|GMT)(?![a-z])\s*(?<offset>[-+−–]\s*\d\d?(?::?\d\d)?)?(?<fraction>[.,]\d)?|(?<bare>[-+]\d\d:\d\d)\b/i;
const ABBREVIATION =
  /(?<![A-Za-z])(?:[CEMP][SD]T|AK[SD]T|HST|[CEW]ES?T|MES?Z|[BIJK]ST|MSK|A[CEW][SD]T|NZ[SD]T)(?![A-Za-z])/;
const ZONE_NAME = /\b[A-Z][a-z]+\/[A-Z][\w/-]+/;
const ORDERS = { dmy: /\b(?:dd?|tt|jj)\W?mm?\W?(?:yy|jj|aa)/i, mdy: /\bmm?\W?dd?\W?yy/i, ymd: /\byy\W?mm\W?dd/i };

function statesLocalZone(line: string): boolean {
  const zone = ZONE_SETTING.exec(line)?.groups?.zone ?? "";
  return /[1-9a-z]/i.test(zone.replace(/UTC|GMT|Etc|Coordinated Universal Time/gi, ""));
}

/** Takes the zone and the date order that the time's headings state. `above` are the lines before the header. */
export function applyHeadings(
  header: Header,
  { time, date }: TimeColumns,
  above: readonly string[],
  context: DecodeContext,
): void {
  const { times, conventions, input } = context;
  const text = [time, date].flatMap((index) => [header.names[index] ?? "", header.units[index] ?? ""]).join(" | ");
  conventions.dateOrder.labelled = (["dmy", "mdy", "ymd"] as const).find((order) => ORDERS[order].test(text));
  const found = OFFSET.exec(text)?.groups;
  const offset = found?.offset ?? found?.bare;
  const stated = offset === undefined ? 0 : offsetMs(offset.replace(/\s/g, "").replace(/[−–]/, "-"));
  const name = ZONE_NAME.exec(text)?.[0];
  if (found && !found.fraction && !Number.isNaN(stated)) times.zone = fixedZone(stated);
  else if (name && isTimeZone(name)) times.zone = zoneOf(name);
  else if (input.options.timeZone === "UTC") {
    const hint = found ? text : (ABBREVIATION.exec(text)?.[0] ?? above.find(statesLocalZone));
    if (hint)
      times.zoneDoubt = {
        cause: `is local time, as ${quoted(hint.trim())} shows: set "timeZone", which is "+00:00" for UTC`,
      };
  }
}
