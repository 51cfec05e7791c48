// Times as text, taken apart. What they mean also depends on the zone and the date order, which reader.ts knows.
import { offsetMs } from "./zone.ts";

export type DateOrder = "dmy" | "mdy" | "ymd";

/** The named groups of a pattern. `first`, `second` and `year` are the numbers of a date whose order is not known. */
export type TimeParts = Partial<Record<string, string>>;

/** As spreadsheets count them. */
const DAYS_FROM_1900_TO_1970 = 25_569;
const MONTHS = "january february march april may june july august september october november december".split(" ");
const MONTH_NAME = "(?<monthName>[a-z]{3,9})\\.?";
const HALF_DAY = "(?<half>[ap])\\.?m\\.?";
const OFFSET = "(?<offset>Z|UTC|GMT|(?:UTC|GMT)?[+-]\\d\\d?(?::?\\d\\d)?)";
const QUARTER_HOURS = "(?<quarters>[+-]\\d\\d?)";
const SEASON = "(?<season>[SW])";
const FRACTION = "(?:[.,](?<fraction>\\d+))?";
const TIME = `(?<hour>\\d\\d?):(?<minute>\\d\\d?)(?::(?<seconds>\\d\\d?)${FRACTION})?`;
const CLOCK = `${TIME}(?:\\s*${HALF_DAY})?(?:\\s*${OFFSET})?`;
const PACKED_TIME = "(?<hour>\\d\\d)(?<minute>\\d\\d)(?<seconds>\\d\\d)";
const WEEKDAY = "(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6},? )?";

const DATES = [
  "(?<year>\\d{4})[-/.](?<month>\\d\\d?)[-/.](?<day>\\d\\d?)",
  "(?<first>\\d\\d?)(?:[-/]|\\. ?)(?<second>\\d\\d?)(?:[-/]|\\. ?)(?<year>\\d{4}|\\d\\d)",
  `${WEEKDAY}(?<day>\\d\\d?)\\.?[-/ ]?${MONTH_NAME}[-/ ]?(?<year>\\d{4}|\\d\\d)`,
  `${WEEKDAY}${MONTH_NAME} (?<day>\\d\\d?),? (?<year>\\d{4})`,
];

/** A mobile modem's clock (3GPP TS 27.007, +CCLK), whose offset counts quarters of an hour. */
const MODEM = `(?<year>\\d\\d)/(?<month>\\d\\d)/(?<day>\\d\\d),${TIME}${QUARTER_HOURS}`;
const MODEM_WITH_HOURS = "%y/%m/%d,%H:%M:%S%z";
/** A Dutch or Belgian meter's local time (DSMR), which ends in S in summer and W in winter. */
const METER = `(?<year>\\d\\d)(?<month>\\d\\d)(?<day>\\d\\d)${PACKED_TIME}${SEASON}`;

const whole = (source: string) => new RegExp(`^${source}$`, "i");
const [MODEM_PATTERN, METER_PATTERN] = [whole(MODEM), whole(METER)];

const USUAL_PATTERNS = [
  ...DATES.map((date) => whole(`${date}(?:(?:[T_]|,?\\s+(?:- )?)${CLOCK})?`)),
  ...DATES.slice(0, 2).map((date) => whole(`${CLOCK},?\\s+${date}`)),
  MODEM_PATTERN,
  METER_PATTERN,
  // ISO 8601 without separators, and C's asctime.
  whole(`(?<year>\\d{4})(?<month>\\d\\d)(?<day>\\d\\d)T${PACKED_TIME}${FRACTION}${OFFSET}?`),
  whole(`${WEEKDAY}${MONTH_NAME} +(?<day>\\d\\d?) ${CLOCK} (?<year>\\d{4})`),
];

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
  q: QUARTER_HOURS,
  L: SEASON,
  "%": "%",
  // A clock that is written as one number may lack its leading zeros: 130 is 01:30, and 15 is 00:15.
  "H%M": "(?<hour>\\d{0,2}?)(?<minute>\\d\\d?)",
  "H%M%S": "(?<hour>\\d{0,2}?)(?<minute>\\d{0,2}?)(?<seconds>\\d\\d?)",
};
/** A directive, which is a whole clock where no other digits adjoin it, or a sign that a pattern must escape. */
const FORMAT_PART = /%((?<!%[Yymdj]%)H%M(?:%S)?(?!%[YymdjSf])|.)|[\\^$.*+?()[\]{}|]/g;

/** A pattern, or one of the two kinds of number: days since 1900 on the local clock, or an epoch by its size. */
export type TimeFormat = RegExp | "spreadsheet" | "epoch";

/** Undefined for an unknown or repeated directive, or a format without a whole date. */
export function compileTimeFormat(format: string): TimeFormat | undefined {
  if (format === "spreadsheet" || format === "epoch") return format;
  const used = [...format.matchAll(/%(.?)/g)].map(([, letter = ""]) => letter);
  const has = (letters: string) => used.some((letter) => letters.includes(letter));
  if (!used.every((letter) => DIRECTIVES[letter])) return undefined;
  if (!has("Yy") || !(has("j") || (has("mb") && has("d")))) return undefined;
  const source = format.replace(FORMAT_PART, (sign, letter) => DIRECTIVES[letter] ?? `\\${sign}`);
  try {
    // What looks like a modem's clock is one, even where strptime's %z was the nearest way to say so.
    return whole(format === MODEM_WITH_HOURS ? `(?:${MODEM}|${source})` : source);
  } catch {
    return undefined;
  }
}

/** S or W, if the text is a meter's time. */
export function seasonIn(text: string): string | undefined {
  return METER_PATTERN.exec(text)?.groups?.season;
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

/** The start of the day on the local clock. NaN if there is no such day. */
export function midnightMs(parts: TimeParts, order: DateOrder | undefined): number {
  if (order === "ymd" && parts.first !== undefined) {
    const { first: year, second: month, year: day = "" } = parts;
    return year.length === 2 && day.length === 2 ? midnightMs({ year, month, day }, undefined) : Number.NaN;
  }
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
  const offset = parts.offset ? offsetMs(parts.offset) : Number(parts.quarters ?? 0) * 900_000;
  return midnightMs(parts, order) + sinceMidnightMs(parts) - offset;
}
