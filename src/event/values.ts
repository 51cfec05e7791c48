// Values from text and numbers, as formats and rules both make them.
import type { Value } from "./event.ts";
import { Refusal } from "./message.ts";

/** Converting between digits and a bigint takes time that grows with the square of their number. */
export const MAX_INTEGER_DIGITS = 10_000;
const JSON_NUMBER = /^-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?$/;
const NOT_FINITE = /^[+-]?(?:nan|inf|infinity)$/i;

export function exactInteger(integer: bigint): number | bigint {
  const rough = Number(integer);
  return Number.isSafeInteger(rough) ? rough : integer;
}

export function integerOf(digits: string): number | bigint {
  checkDigitCount(digits.length);
  return exactInteger(BigInt(digits));
}

export function finiteOrNull(number: number): number | null {
  return Number.isFinite(number) ? number : null;
}

export function checkDigitCount(count: number): void {
  if (count > MAX_INTEGER_DIGITS)
    throw new Refusal(`an integer is too long: the limit is ${MAX_INTEGER_DIGITS} digits`);
}

export function isJsonNumber(text: string): boolean {
  return JSON_NUMBER.test(text);
}

/** Reads trimmed text as a number, a boolean or null where it spells one. */
export function scalarValue(text: string): Value {
  if (JSON_NUMBER.test(text)) {
    const number = Number(text);
    return Math.abs(number) > Number.MAX_SAFE_INTEGER && !/[.eE]/.test(text) ? integerOf(text) : finiteOrNull(number);
  }
  if (text.length > "+infinity".length) return text;
  const word = text.toLowerCase();
  if (word === "true" || word === "false") return word === "true";
  return NOT_FINITE.test(word) ? null : text;
}

export function withLeadingSlash(path: string): string {
  return path.startsWith("/") ? path : `/${path}`;
}

/** Roughly. Unlike decimal digits, hexadecimal ones take no time to make. */
export const digitsOf = (integer: bigint) => Math.ceil(1.2 * integer.toString(16).length);
