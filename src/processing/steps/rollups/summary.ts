// What a window holds for each attribute, and the attributes of its result.

import type { Attribute, Value } from "../../../event/event.ts";
import { exactInteger, finiteOrNull } from "../../../event/values.ts";
import { isNumber } from "../../../rules/values.ts";
import type { Exact } from "../../counters.ts";
import { type Carried, type Ends, endValues } from "./ends.ts";
import type { RollupOptions } from "./options.ts";

/** `lastAtMs` counts from the window's start. The rest is there once a number has come; an endless sum is null. */
type Summary = [last: Value, lastAtMs: number, count?: number, min?: Exact, max?: Exact, sum?: Exact | null];

/** By a dot and the attribute's name, so that no name means anything to an object. */
export type Summaries = Record<string, Summary>;

export type OpenWindow = [startMs: number, summaries: Summaries, ends?: Ends];

const LONGEST_TEXT = 200;

function plus(a: Exact, b: Exact): Exact | null {
  const rough = Number(a) + Number(b);
  const isExact = (number: Exact) => typeof number === "bigint" || Number.isSafeInteger(number);
  const needsBigInt = typeof a === "bigint" || typeof b === "bigint" || Math.abs(rough) > Number.MAX_SAFE_INTEGER;
  return needsBigInt && isExact(a) && isExact(b) ? exactInteger(BigInt(a) + BigInt(b)) : finiteOrNull(rough);
}

export function isSummable(value: Value): boolean {
  return isNumber(value) || typeof value === "boolean" || (typeof value === "string" && value.length <= LONGEST_TEXT);
}

export function addValue(summaries: Summaries, { name, value }: Attribute, atMs: number): void {
  const key = `.${name}`;
  const summary = summaries[key] ?? [value, atMs];
  summaries[key] = summary;
  if (atMs >= summary[1]) [summary[0], summary[1]] = [value, atMs];
  if (!isNumber(value)) return;
  const [, , count = 0, min = value, max = value, sum = 0] = summary;
  summary[2] = count + 1;
  summary[3] = value < min ? value : min;
  summary[4] = value > max ? value : max;
  summary[5] = sum === null ? null : plus(sum, value);
}

export function resultAttributes(
  [, summaries, ends]: OpenWindow,
  functions: RollupOptions["functions"],
  carried: Carried | undefined,
): Attribute[] {
  const attrs: Attribute[] = [];
  for (const [key, [last, , count, min, max, sum]] of Object.entries(summaries)) {
    const avg = count && (sum === null ? null : Number(sum) / count);
    const { first, delta } = endValues(ends, key, carried);
    const values = { min, max, avg, sum, count, last, first, delta };
    for (const name of functions) {
      const value = values[name];
      if (value !== undefined) attrs.push({ name: `${key.slice(1)}_${name}`, value });
    }
  }
  return attrs;
}
