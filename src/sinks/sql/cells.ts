// Which values a column holds, and in what form.

import { isStorable } from "../../base/storable.ts";
import type { Value } from "../../event/event.ts";
import { stringifyJson } from "../../event/json.ts";
import type { Cell, ColumnType, TableDialect } from "./dialect.ts";

export type Present = Exclude<Value, null>;

/** JSON.stringify escapes a surrogate only when it is alone. */
const UNSTORABLE_ESCAPE = /(?<!\\)(?:\\\\)*\\u(?:0000|d[89a-f])/;
const LONG_INTEGER = /\d{19}/;
const STARTS_WITH_DATE = /^\d{4}-\d\d-\d\d/;

export function newTypeOf(value: Present): "number" | "text" | "bool" | "integer" | "json" {
  if (typeof value === "number") return "number";
  if (typeof value === "string") return "text";
  if (typeof value === "boolean") return "bool";
  return typeof value === "bigint" ? "integer" : "json";
}

export function jsonCell(type: ColumnType, value: Present): string | undefined {
  const json = stringifyJson(value);
  if (type.kind !== "json") return json;
  return (type.parsed && UNSTORABLE_ESCAPE.test(json)) || (type.rounds && LONG_INTEGER.test(json)) ? undefined : json;
}

export function isOutOfRange(type: ColumnType, value: Present): boolean {
  const range = type.kind === "integer" || type.kind === "time" ? type.range : undefined;
  return range !== undefined && (value < range[0] || value > range[1]);
}

/** Undefined when the value is of another type than the column, or the column could not hold it. */
export function cellFor(dialect: TableDialect, type: ColumnType, value: Present): Cell | undefined {
  const { kind } = type;
  if (isOutOfRange(type, value)) return undefined;
  switch (typeof value) {
    case "number":
      if (kind === "double" || kind === "decimal" || kind === "float" || kind === "any") return value;
      return kind === "integer" && Number.isSafeInteger(value) ? value : undefined;
    case "string":
      if (!isStorable(value)) return undefined;
      if (kind === "text" || kind === "other" || kind === "any") return value;
      return kind === "time" && STARTS_WITH_DATE.test(value) ? dialect.timeText(value) : undefined;
    case "boolean":
      return kind === "bool" || kind === "any" ? value : undefined;
    case "bigint":
      if (type.kind === "integer") return value < type.below && -value < type.below ? value : undefined;
      return kind === "decimal" ? value : undefined;
    default:
      return kind === "json" ? jsonCell(type, value) : undefined;
  }
}

/** Whether a narrow column of a user's table, such as `real` or `numeric(5,1)`, may round a number that it takes. */
export function mayRound(type: ColumnType, value: Present): boolean {
  if (typeof value !== "number") return false;
  if (type.kind === "float") return Number(value.toPrecision(6)) !== value;
  if (type.kind !== "decimal" || type.scale === undefined) return false;
  return Number(value.toFixed(Math.min(type.scale, 100))) !== value;
}
