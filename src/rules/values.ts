// What a rule does to an attribute's value: `map`, `scale`, `offset` and `cast`.

import type { Value } from "../event/event.ts";
import { stringifyJson } from "../event/json.ts";
import { exactInteger, finiteOrNull, isJsonNumber, scalarValue } from "../event/values.ts";
import { SURE_DIGITS } from "./decimals.ts";
import type { AttributeRuleOptions } from "./options.ts";

export type Conversion = (value: Value) => Value;

const TRUTHS = new Map([
  ...["true", "on", "yes"].map((word) => [word, true] as const),
  ...["false", "off", "no"].map((word) => [word, false] as const),
]);

export const isNumber = (value: Value | undefined): value is number | bigint =>
  typeof value === "number" || typeof value === "bigint";

/** Text may be padded as displays do it: " +007.50". */
function numberIn(value: Value): number | bigint | undefined {
  if (typeof value !== "string") return isNumber(value) ? value : undefined;
  const text = value.trim().replace(/^(?:\+|(-)|)0*(?=\d)/, "$1");
  const number = isJsonNumber(text) ? scalarValue(text) : undefined;
  return isNumber(number) ? number : undefined;
}

function decimalsOf(number: number): number {
  if (Number.isInteger(number)) return 0;
  const [digits = "", exponent = 0] = String(number).split("e");
  return (digits.split(".")[1]?.length ?? 0) - Number(exponent);
}

/** Works as on paper where a double allows it: 3 × 0.1 is 0.3, not 0.30000000000000004. */
function compileLinear(scale: number, offset: number): Conversion {
  const [scaleDecimals, offsetDecimals] = [decimalsOf(scale), decimalsOf(offset)];
  const isWhole = scaleDecimals + offsetDecimals === 0;
  return (value) => {
    const number = numberIn(value);
    if (number === undefined) return value;
    const result = Number(number) * scale + offset;
    const isLarge = typeof number === "bigint" || (Number.isSafeInteger(number) && !Number.isSafeInteger(result));
    if (isWhole && isLarge) return exactInteger(BigInt(number) * BigInt(scale) + BigInt(offset));
    const decimals = Math.max(decimalsOf(Number(number)) + scaleDecimals, offsetDecimals);
    const isSure = decimals <= SURE_DIGITS && Math.abs(result) < 10 ** (SURE_DIGITS - decimals);
    return isSure ? Math.round(result * 10 ** decimals) / 10 ** decimals + 0 : finiteOrNull(result);
  };
}

const toNumber: Conversion = (value) => (typeof value === "boolean" ? Number(value) : (numberIn(value) ?? value));

/** Each leaves as it is what it can't convert, so that nothing is lost. */
const CASTS: Record<NonNullable<AttributeRuleOptions["cast"]>, Conversion> = {
  number: toNumber,
  integer(value) {
    const number = toNumber(value);
    return typeof number === "number" ? Math.sign(number) * Math.round(Math.abs(number)) + 0 : number;
  },
  string: (value) => (value === null || typeof value === "string" ? value : stringifyJson(value)),
  boolean(value) {
    const number = numberIn(value);
    if (number !== undefined) return Number(number) !== 0;
    return typeof value === "string" ? (TRUTHS.get(value.trim().toLowerCase()) ?? value) : value;
  },
};

/** Undefined if the rule leaves values alone. A value that `map` lists goes through none of the other steps. */
export function compileConversion({ map, scale, offset, cast }: AttributeRuleOptions): Conversion | undefined {
  const isLinear = scale !== undefined || offset !== undefined;
  if (!map && !isLinear && !cast) return undefined;
  const steps = [...(isLinear ? [compileLinear(scale ?? 1, offset ?? 0)] : []), ...(cast ? [CASTS[cast]] : [])];
  const entries = Object.entries(map ?? {});
  // Keys are text, so "-9999.0" has to stand for the number as well.
  const asValue = (key: string) => numberIn(key) ?? (/^(true|false|null)$/.test(key) ? JSON.parse(key) : key);
  const mapped = new Map<Value, Value>([...entries.map(([key, to]) => [asValue(key), to] as const), ...entries]);
  return (value) => {
    // A sentinel that comes as text, spelt another way, must not be scaled into a plausible reading.
    const key = mapped.has(value) || steps.length === 0 ? value : (numberIn(value) ?? value);
    const found = mapped.get(key);
    return found === undefined ? steps.reduce((result, step) => step(result), value) : found;
  };
}
