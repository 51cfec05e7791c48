// What a cell or a heading looks like. This is the evidence on which the header and the time column are chosen.
import { isJsonNumber } from "../../event/values.ts";
import { DATE_IN_DIGITS } from "../time/reader.ts";
import { usualTimeParts } from "../time/written.ts";

/** A stamp is a date with a time of day, and a clock is a time of day alone. */
export type Kind = "empty" | "number" | "date" | "stamp" | "clock" | "text";

const MONTH =
  "(?:jan|ene|gen|f[eé][bv]|m[aä]r|mrz|a[pbv]r|ma[iyg]|jui?[nl]|giu|lug|aug|ago|ao[uû]|se[pt]|o[ckut]t|nov|d[eéi][cz])\\p{L}{0,7}";
/** Wider than what can be read, so that a date in a strange spelling is refused and not taken for text. */
const DATE = new RegExp(
  `^(?:\\p{L}{2,10}[.,]* )?(?:\\d{4}(?:[-/.]|年)\\d\\d?(?:[-/.]|月)\\d\\d?日?|\\d\\d?([-/.]) ?\\d\\d?\\1 ?(?:\\d{4}|\\d\\d)|` +
    `\\d\\d?\\.?[-/ ]?${MONTH}\\.?[-/ ]?\\d{2,4}|${MONTH}\\.? \\d\\d?\\p{L}{0,2},? \\d{4})(?<clock>[\\sT,_:-]+(?:at )?\\d.*)?$`,
  "iu",
);
/** As a date has it, 1.2.10 would be 01.02.10. */
const VERSION = /^(?:\p{L}+ )?(?:\d\.\d\d?|\d\d\.\d)\.\d\d$/u;
const CLOCK = /^\d\d?:\d\d?(?::\d\d?)?(?![:\d])/;
const NUMBER = /^[-+−]?[\d.,]*\d$|^[-+−]?\d{1,3}(?:[\s'’]\d{3}){1,9}(?:[.,]\d+)?$|^[-+]?(?:nan|inf)$/i;

export function kindOf(cell = ""): Kind {
  if (cell === "") return "empty";
  if (isJsonNumber(cell)) return "number";
  if (cell.length > 60) return "text";
  const date = /\d\d/.test(cell) && !VERSION.test(cell) && DATE.exec(cell);
  if (date) return date.groups?.clock ? "stamp" : "date";
  if (CLOCK.test(cell)) return /\s\d+[-/.]\d+[-/.]\d/.test(cell) ? "stamp" : "clock";
  if (NUMBER.test(cell) || isJsonNumber(cell.replace(",", "."))) return "number";
  return cell.length > 12 && usualTimeParts(cell)?.hour ? "stamp" : "text";
}

export const MIDNIGHT = /\s00?:00(?::00)?$/;

export const isDate = (kind: Kind | undefined) => kind === "date" || kind === "stamp";
export const isNumeric = (cell: string) => kindOf(cell) === "number";
export const isWords = (cell: string) => /^(?:text|empty)$/.test(kindOf(cell));

export function holdsTime(cell: string | undefined): boolean {
  const kind = kindOf(cell);
  return isDate(kind) || kind === "clock";
}

/** The kind of most of a column's cells. One time of day among its dates makes them stamps. */
export function kindOfColumn(cells: readonly (string | undefined)[]): Kind {
  const kinds = cells.map((cell) => kindOf(cell)).filter((kind) => kind !== "empty");
  const isMost = (test: (kind: Kind) => boolean) => kinds.filter(test).length * 2 >= kinds.length;
  if (kinds.length === 0) return "empty";
  if (isMost(isDate)) return kinds.includes("stamp") ? "stamp" : "date";
  return (["clock", "number"] as const).find((wanted) => isMost((kind) => kind === wanted)) ?? "text";
}

/** A day from 2009 to 2064 with a time of day, as spreadsheets count. As an epoch it would be in 1970. */
export const SPREADSHEET_TIME = /^[45]\d{4}[.,]\d{4,}$/;

/** A number that is more likely a point in time than a count: an epoch of this century, or a date in digits. */
export function isTimeNumber(cell = ""): boolean {
  return /^1\d{9}(?:\d{3}){0,3}(?:[.,]\d+)?$/.test(cell) || DATE_IN_DIGITS.test(cell) || SPREADSHEET_TIME.test(cell);
}

const TIME_WORD =
  /^(?:(?:date|unix|epoch)?(?:time)?(?:stamp)?|ts|utc|gmt|clock|datum(?:zeit)?|(?:uhr|mess)?zeit(?:punkt|stempel)?|fecha|hora|heure|horodat(?:ag)?e|dat[ao]|ora|tijd(?:stip)?|tid|czas|čas|дата|время|日時|日付|時刻|时间|日期|yy(?:yy)?|hh)$/;
const FILLER =
  /^(?:and|und|et|[ye]|of|day|local|iso|log|sample|sampling|measure(?:ment|d)?|reading|record(?:ed)?|at|dd|mmm?|ss|ms|s|[cewmp][esd]s?t)$/;

/** Whether a heading says "time" or "date" and nothing more, as "Date & Time (UTC)" does and "Calibration date" doesn't. */
export function isTimeHeading(heading: string): boolean {
  if (heading.length > 60) return false;
  const words =
    heading
      .replace(/\(.*\)|\[.*\]/g, " ")
      .replace(/(\p{Ll})(\p{Lu}\p{Ll})/gu, "$1 $2")
      .toLowerCase()
      .match(/\p{L}+/gu) ?? [];
  return words.some((word) => TIME_WORD.test(word)) && words.every((word) => TIME_WORD.test(word) || FILLER.test(word));
}

/** A line above the table, such as "Time zone: UTC+2". */
export const ZONE_SETTING = /^\W*(?:time ?zone|zeitzone|utc offset|gmt offset)\b(?<zone>.{1,100})/i;
