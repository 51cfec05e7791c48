// Bare text as a value: numbers as devices and spreadsheets write them in each region, and ids that only look like one.
import type { Value } from "../event/event.ts";
import { scalarValue } from "../event/values.ts";
import { Evidence } from "./evidence.ts";
import { quoted } from "./limits.ts";
import { FileRefusal } from "./lines.ts";

type Mark = "." | ",";

const SIGN = "[-+−]?";
const EXPONENT = "(?:[eE][+-]?\\d+)?";
const grouped = (separator: string) => `[1-9]\\d{0,2}(?:[${separator} \u00a0\u202f'’]\\d{3}){1,9}`;

const WITH_COMMA = new RegExp(`^${SIGN}(?:\\d+|${grouped(".")}),\\d+${EXPONENT}$`);
const WHOLE_BESIDE_COMMA = new RegExp(`^${SIGN}${grouped(".")}$`);
const GROUPED_WITH_POINT = new RegExp(`^${SIGN}${grouped(",")}(?:\\.\\d+)?$`);
/** 1,234 and 1.234: either a fraction or a thousand. */
const EITHER_WAY = new RegExp(`^${SIGN}[1-9]\\d{0,2}[.,]\\d{3}$`);
const IP_ADDRESS = /^(?:[12]\d\d\.){3}[12]\d\d$|^\d\d?(?:\.[012]\d\d){3}$/;

/** Hexadecimal with a single E among its digits, unless it is as short as 1E6 or 25e3. */
const HEX_ID = /^(?![1-9][eE][1-9]?\d$|[1-9]\d\d?e\d$)\d+[eE]\d+$/;
/** As Microsoft's C library prints them. */
const NOT_FINITE = /^[+-]?(?:1[.,]#(?:[QS]NAN|IND|INF)0*|nan\(\w*\))$/i;
/** +21.5, -007.5, .5 and +3, but not a telephone number or 0042. */
const DISPLAYED = new RegExp(`^(?:${SIGN}\\d*\\.\\d+${EXPONENT}|\\+(?:0|[1-9]\\d{0,5}))$`);

/** Reads trimmed text as a number, a boolean or null where it spells one. */
export function textValue(text: string): Value {
  const value = scalarValue(text[0] === "−" && /^−\d/.test(text) ? `-${text.slice(1)}` : text);
  if (typeof value === "string") return NOT_FINITE.test(text) ? null : text;
  if (typeof value === "number") return Number.isInteger(value) && HEX_ID.test(text) ? text : value;
  // Digits that are too large for a number are something else.
  return value === null && /\d/.test(text) ? text : value;
}

/** Also takes the signs and zeros with which loggers pad a column. */
function cellValue(cell: string): Value {
  const value = textValue(cell);
  if (typeof value !== "string" || !DISPLAYED.test(cell)) return value;
  const number = Number(cell.replace("−", "-"));
  return Number.isFinite(number) ? number : cell;
}

/** Undefined unless the text is a number whose spelling depends on the mark. */
export function markedNumber(text: string, mark: Mark): Value | undefined {
  const fits = mark === "." ? GROUPED_WITH_POINT.test(text) : WITH_COMMA.test(text) || WHOLE_BESIDE_COMMA.test(text);
  if (!fits || IP_ADDRESS.test(text)) return undefined;
  const digits = text.replace("−", "-").replace(mark === "." ? /^\+|[^\d.-]/g : /^\+|[^\d,eE+-]/g, "");
  return cellValue(digits.replace(",", "."));
}

/** Whether the decimal mark of its file could change how a row is read. */
export function mayDependOnMark(row: string): boolean {
  return /\d[^\d;\t]\d{3}\b|"[-+−]?\d+,\d+"/.test(row);
}

/** The decimal mark of a table, from its cells. */
export class DecimalMark extends Evidence<Mark | "none", "conflicting"> {
  /** Then a comma inside a cell may as well be that of a list, and counts only if nothing speaks against it. */
  commaDelimits = false;
  private hasComma = false;
  private hasGroups = false;
  private hasUnsureComma = false;
  private withPoint: string | undefined;

  read(cell: string): Value {
    const plain = cellValue(cell);
    if (typeof plain === "number") {
      if (!this.withPoint && cell.includes(".") && !EITHER_WAY.test(cell)) this.withPoint = cell;
      if (cell[cell.length - 4] !== "." || (this.commaDelimits && !this.stated) || !EITHER_WAY.test(cell)) return plain;
    } else if (typeof plain !== "string" || !this.see(cell)) return plain;
    const mark = this.ask();
    if (mark === "conflicting" && cell.includes(",")) {
      const subject = `the comma in ${quoted(cell)} can mark decimals or thousands`;
      throw new FileRefusal(`${subject}, since ${quoted(this.withPoint ?? "")} has a point: set "decimalMark"`);
    }
    return mark === "." || mark === "," ? (markedNumber(cell, mark) ?? plain) : plain;
  }

  isAnswer(verdict: Mark | "none" | "conflicting"): verdict is Mark | "none" {
    return verdict !== "conflicting";
  }

  /** Tells whether the cell is a number with one mark or the other. */
  private see(cell: string): boolean {
    if (EITHER_WAY.test(cell)) this.hasUnsureComma = true;
    else if (WITH_COMMA.test(cell)) this.hasComma = true;
    else if (GROUPED_WITH_POINT.test(cell) && /[.,]/.test(cell)) this.hasGroups = true;
    else return WHOLE_BESIDE_COMMA.test(cell);
    return true;
  }

  protected verdict(): Mark | "none" | "conflicting" {
    if (this.hasComma && !(this.commaDelimits && (this.withPoint || this.hasGroups))) return ",";
    if (this.hasGroups) return ".";
    if (!this.hasUnsureComma) return "none";
    if (this.commaDelimits) return this.withPoint && !this.hasComma ? "." : "none";
    return this.withPoint ? "conflicting" : ",";
  }
}
