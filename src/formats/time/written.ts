// Times as text, taken apart. What they mean also depends on the zone and the date order, which reader.ts knows.
import { offsetMs } from "./zone.ts";

export type DateOrder = "dmy" | "mdy";

/** The named groups of a pattern. `first` and `second` are a day and a month in an unknown order. */
export type TimeParts = Partial<Record<string, string>>;

/** As spreadsheets count them. */
const DAYS_FROM_1900_TO_1970 = 25_569;
const MONTHS = "january february march april may june july august september october november december".split(" ");
const MONTH_NAME = "(?<monthName>[a-z]{3,9})\\.?";
const HALF_DAY = "(?<half>[ap])\\.?m\\.?";
const OFFSET = "(?<offset>Z|UTC|GMT|(?:UTC|GMT)?[+-]\\d\\d?(?::?\\d\\d)?)";
const CLOCK =
  "(?<hour>\\d\\d?):(?<minute>\\d\\d?)(?::(?<seconds>\\d\\d?)(?:[.,](?<fraction>\\d+))?)?" +
  `(?:\\s?${HALF_DAY})?(?:\\s?${OFFSET})?`;
const WEEKDAY = "(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6},? )?";

const USUAL_PATTERNS = [
  "(?<year>\\d{4})[-/.](?<month>\\d\\d?)[-/.](?<day>\\d\\d?)",
  "(?<first>\\d\\d?)[-/.](?<second>\\d\\d?)[-/.](?<year>\\d{4}|\\d\\d)",
  `${WEEKDAY}(?<day>\\d\\d?)[- ]${MONTH_NAME}[- ](?<year>\\d{4}|\\d\\d)`,
  `${WEEKDAY}${MONTH_NAME} (?<day>\\d\\d?),? (?<year>\\d{4})`,
].map((date) => new RegExp(`^${date}(?:(?:T|,?\\s{1,3})${CLOCK})?$`, "i"));

const TIME_OF_DAY = new RegExp(`^${CLOCK}$`, "i");

const DIRECTIVES: Partial<Record<string, string>> = {
  Y: "(?<year>\\d{4})",
  y: "(?<year>\\d\\d)",
  m: "(?<month>\\d\\d?)",
  b: MONTH_NAME,
  d: "(?<day>\\d\\d?)",
  j: "(?<dayOfYear>\\d{1,3})",
  H: "(?<hour>\\d\\d?)",
  I: "(?<hour>\\d\\d?)",
  M: "(?<minute>\\d\\d?)",
  S: "(?<seconds>\\d\\d?)",
  f: "(?<fraction>\\d{1,9})",
  p: HALF_DAY,
  z: OFFSET,
  "%": "%",
};

/** A pattern, or one of the two kinds of number: days since 1900 on the local clock, or an epoch by its size. */
export type TimeFormat = RegExp | "spreadsheet" | "epoch";

/** Undefined for an unknown or repeated directive, or a format without a whole date. */
export function compileTimeFormat(format: string): TimeFormat | undefined {
  if (format === "spreadsheet" || format === "epoch") return format;
  const used = [...format.matchAll(/%(.?)/g)].map(([, letter = ""]) => letter);
  const has = (letters: string) => used.some((letter) => letters.includes(letter));
  if (!used.every((letter) => DIRECTIVES[letter])) return undefined;
  if (!has("Yy") || !(has("j") || (has("mb") && has("d")))) return undefined;
  const source = format.replace(/%(.)|[\\^$.*+?()[\]{}|]/g, (sign, letter) => DIRECTIVES[letter] ?? `\\${sign}`);
  try {
    return new RegExp(`^${source}$`, "i");
  } catch {
    return undefined;
  }
}

export function isTimeOfDay(text: string): boolean {
  return TIME_OF_DAY.test(text);
}

export function usualTimeParts(text: string): TimeParts | undefined {
  for (const pattern of USUAL_PATTERNS) {
    const parts = pattern.exec(text)?.groups;
    if (parts) return parts;
  }
  return undefined;
}

/** The order that a date proves, by having one part above 12. */
export function provenOrder({ first, second }: TimeParts): DateOrder | undefined {
  if (Number(first) > 12 === Number(second) > 12) return undefined;
  return Number(first) > 12 ? "dmy" : "mdy";
}

function midnightMs(parts: TimeParts, order: DateOrder | undefined): number {
  const { year: digits = "", monthName, dayOfYear } = parts;
  const century = Number(digits) < 70 ? 2000 : 1900;
  // Date.UTC reads the years 0 to 99 as 1900 to 1999, while they can only be an unset clock.
  const year = digits.length === 2 ? century + Number(digits) : Math.max(Number(digits), 1600);
  if (dayOfYear !== undefined) {
    const dayMs = Date.UTC(year, 0, Number(dayOfYear));
    return Number(dayOfYear) >= 1 && dayMs < Date.UTC(year + 1, 0) ? dayMs : Number.NaN;
  }
  const day = Number(parts.day ?? (order === "mdy" ? parts.second : parts.first));
  const month = monthName
    ? MONTHS.findIndex((name) => name.startsWith(monthName.toLowerCase())) + 1
    : Number(parts.month ?? (order === "mdy" ? parts.first : parts.second));
  const dayMs = Date.UTC(year, month - 1, day);
  return month >= 1 && month <= 12 && day >= 1 && (day <= 28 || dayMs < Date.UTC(year, month)) ? dayMs : Number.NaN;
}

function sinceMidnightMs({ hour = "0", minute = "0", seconds = "0", fraction = "", half }: TimeParts): number {
  if (Number(minute) > 59 || Number(seconds) > 59 || (half && Number(hour) > 12)) return Number.NaN;
  const hours = half ? (Number(hour) % 12) + (half.toLowerCase() === "p" ? 12 : 0) : Number(hour);
  const wholeSeconds = hours * 3600 + Number(minute) * 60 + Number(seconds);
  const total = wholeSeconds * 1000 + Number(fraction.slice(0, 3).padEnd(3, "0"));
  // 24:00 is how ISO 8601 and some loggers write the end of a day.
  return total <= 86_400_000 ? total : Number.NaN;
}

/** The local clock's milliseconds since 1970, to the second, since a count of days is seldom saved more exactly. */
export function spreadsheetMs(days: string): number {
  return Math.round((Number(days.replace(",", ".")) - DAYS_FROM_1900_TO_1970) * 86_400) * 1000;
}

/** Milliseconds since 1970: in UTC if the time has an offset, else on the local clock. NaN if there is no such time. */
export function writtenMs(parts: TimeParts, order: DateOrder | undefined): number {
  return midnightMs(parts, order) + sinceMidnightMs(parts) - (parts.offset ? offsetMs(parts.offset) : 0);
}
