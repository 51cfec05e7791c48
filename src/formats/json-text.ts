// JSON text as devices write it.

import { visit } from "jsonc-parser";
import type { Value } from "../event/event.ts";
import { parseJson } from "../event/json.ts";
import {
  BACKSLASH,
  CLOSE_ARRAY,
  CLOSE_OBJECT,
  COMMA,
  NINE,
  OPEN_ARRAY,
  OPEN_OBJECT,
  QUOTE,
  ZERO,
} from "../event/json-codes.ts";
import { Refusal } from "../event/message.ts";
import { MOST_UNPACKED_VALUES, valuesIn } from "../event/packed.ts";
import { checkDigitCount, MAX_INTEGER_DIGITS } from "../event/values.ts";
import { checkNesting, checkValueCount, MAX_NESTING, quoted } from "./limits.ts";

const NOT_FINITE = /-?\b(?:nan|inf|infinity)\b/gi;
const STRING_OR_NOT_FINITE = /("[^"\\]*(?:\\.[^"\\]*)*"?)|-?\b(?:nan|inf|infinity)\b/gis;

function hasManyBrackets(text: string): boolean {
  let count = 0;
  for (const bracket of "{[") {
    for (let at = text.indexOf(bracket); at >= 0; at = text.indexOf(bracket, at + 1)) {
      if (++count > MAX_NESTING) return true;
    }
  }
  return false;
}

/** Refuses what is past a limit before the parser spends time on it. Tells whether something is left open. */
function scanLimits(text: string): boolean {
  let depth = 0;
  let digits = 0;
  let values = 1;
  let isInString = false;
  for (let at = 0; at < text.length; at++) {
    const code = text.charCodeAt(at);
    digits = !isInString && code >= ZERO && code <= NINE ? digits + 1 : 0;
    if (digits > 0) checkDigitCount(digits);
    else if (code === QUOTE) isInString = !isInString;
    else if (isInString) at += code === BACKSLASH ? 1 : 0;
    else if (code === COMMA) checkValueCount(++values);
    else if (code === OPEN_OBJECT || code === OPEN_ARRAY) checkNesting(++depth);
    else if (code === CLOSE_OBJECT || code === CLOSE_ARRAY) depth--;
  }
  return isInString || depth > 0;
}

export function parseJsonIfValid(text: string): Value | undefined {
  try {
    return parseJson(text);
  } catch (error) {
    if (error instanceof SyntaxError) return undefined;
    throw error;
  }
}

function checkLimits(text: string): void {
  // The parser stops at the end of the string, so there is nothing to nest or to count.
  if (text[0] === '"') return;
  if (text.length > MAX_INTEGER_DIGITS || (text.length > 2 * MAX_NESTING && hasManyBrackets(text))) scanLimits(text);
}

/** Strict JSON only. */
export function readJsonIfValid(text: string): Value | undefined {
  checkLimits(text);
  return parseJsonIfValid(text);
}

/** Also takes the bare NaN and infinities that Python and printf write, as null. It does not check the limits. */
export function parseLoosely(text: string): Value | undefined {
  const value = parseJsonIfValid(text);
  if (value !== undefined || text.search(NOT_FINITE) < 0) return value;
  return parseJsonIfValid(text.replace(STRING_OR_NOT_FINITE, (_word, string?: string) => string ?? "null"));
}

export function readLooseJsonIfValid(text: string): Value | undefined {
  checkLimits(text);
  return parseLoosely(text);
}

const MOST_SEARCHED_CHARACTERS = 256_000;

/** The runtimes' own messages name no place. */
function placeOfMistake(text: string): string {
  if (text.length > MOST_SEARCHED_CHARACTERS) return "";
  let place: string | undefined;
  const onError = (_code: unknown, _offset: number, _length: number, line: number, column: number) => {
    place ??= `, at line ${line + 1}, column ${column + 1}`;
  };
  visit(text, { onError }, { disallowComments: true });
  return place ?? "";
}

/** Unlike what is past a limit, this may still be taken as plain text. */
export class InvalidJson extends Refusal {}

export function invalidJson(text: string): InvalidJson {
  if (scanLimits(text))
    return new InvalidJson(`invalid JSON: it is cut off, after ${quoted(text.trimEnd().slice(-40))}`);
  // Parsing so many values only to name the mistake would hold up others.
  if (valuesIn(text, MOST_UNPACKED_VALUES) === MOST_UNPACKED_VALUES)
    return new InvalidJson("invalid JSON: its brackets do not match, or text follows its end");
  try {
    JSON.parse(text);
  } catch (error) {
    if (error instanceof SyntaxError) {
      return new InvalidJson(
        `invalid JSON: ${error.message.replace(/^JSON Parse error: /, "").slice(0, 160)}${placeOfMistake(text)}`,
      );
    }
  }
  return new InvalidJson("invalid JSON");
}
