// Numbers as spreadsheets write them in each region.

import type { Value } from "../../event/event.ts";
import { scalarValue } from "../../event/values.ts";
import type { Conventions } from "../conventions.ts";

function grouped(separators: string): string {
  return `[-−]?[1-9]\\d{0,2}(?:[${separators} \u00a0\u202f'’]\\d{3}){1,9}`;
}

const PLAIN = "[-−]?(?:0|[1-9]\\d*)";
const EXPONENT = "(?:[eE][+-]?\\d+)?";
const WITH_COMMA = new RegExp(`^(?:${PLAIN}|${grouped(".")}),\\d+${EXPONENT}$`);
const WHOLE_BESIDE_COMMA = new RegExp(`^(?:${grouped(".")}|−[1-9]\\d*)$`);
const WITH_POINT = new RegExp(`^(?:${PLAIN}|${grouped(",")})(?:\\.\\d+)?$`);

/** Whether the decimal mark of its file could change how a row is read. */
export function mayDependOnMark(row: string): boolean {
  return /\d[^\d;,\t]\d{3}\b|−/.test(row);
}

/** A comma in one cell makes it the mark of the whole file. A point counts only when the input states it. */
export function regionalValue(cell: string, mark: Conventions["decimalMark"]): Value {
  if (mark.value === ".")
    return scalarValue(WITH_POINT.test(cell) ? cell.replace("−", "-").replace(/[^\d.-]/g, "") : cell);
  const hasComma = WITH_COMMA.test(cell);
  if (hasComma) mark.learn(",");
  if (!(hasComma || WHOLE_BESIDE_COMMA.test(cell)) || mark.ask() !== ",") return scalarValue(cell);
  return scalarValue(
    cell
      .replace("−", "-")
      .replace(/[^\d,eE+-]/g, "")
      .replace(",", "."),
  );
}
