// What a driver gives for a cell, as a value that is the same from every store.

import { readNumber, readTime } from "../../../contracts/query/arguments.ts";
import type { Value } from "../../../event/event.ts";
import { parseJson } from "../../../event/json.ts";
import type { Kind } from "./conditions.ts";

function jsonOrText(text: string): Value {
  try {
    return parseJson(text);
  } catch {
    return text;
  }
}

/** A column of libSQL may hold a value of any type, which is then given as it is. */
export function cellValue(kind: Kind, cell: unknown): Value {
  if (cell === null || cell === undefined) return null;
  if (kind === "boolean" && /^[01]$/.test(String(cell))) return String(cell) === "1";
  if (typeof cell === "number") return Number.isFinite(cell) ? cell : null;
  if (typeof cell === "bigint") return Number.isSafeInteger(Number(cell)) ? Number(cell) : cell;
  const text = typeof cell === "string" ? cell : Buffer.from(cell as Uint8Array).toString();
  if (kind === "json") return jsonOrText(text);
  if (kind === "time") {
    const epochMs = readTime(text);
    return epochMs === undefined ? text : new Date(epochMs).toISOString();
  }
  if (kind !== "double" && kind !== "exact") return text;
  if (/^(NaN|-?Infinity)$/.test(text)) return null;
  const number = /^-?\d+$/.test(text) && kind === "exact" ? cellValue(kind, BigInt(text)) : readNumber(text);
  return kind === "double" && typeof number === "bigint" ? Number(number) : (number ?? text);
}
