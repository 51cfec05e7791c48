// JSON that keeps integers of any size exact.

import type { Attribute, Event, Value, ValueObject } from "./event.ts";
import { packedText } from "./packed.ts";
import { digitsOf } from "./values.ts";

const { rawJSON } = JSON as unknown as { rawJSON(text: string): unknown };

const MAY_NEED_SOURCE = /\d(?:\d{15}|[eE]\+?\d{3})/;
const INTEGER = /^-?\d+$/;

function reviveExactly(_key: string, value: unknown, context?: { source?: string }): unknown {
  if (typeof value !== "number" || Math.abs(value) <= Number.MAX_SAFE_INTEGER) return value;
  if (context?.source !== undefined && INTEGER.test(context.source)) return BigInt(context.source);
  return Number.isFinite(value) ? value : null;
}

/** Like JSON.parse, but an integer beyond 2^53 is a bigint, and a fraction too large for a double is null. */
export function parseJson(text: string): Value {
  return MAY_NEED_SOURCE.test(text) ? JSON.parse(text, reviveExactly) : JSON.parse(text);
}

function replaceExactly(value: unknown): unknown {
  if (typeof value === "bigint") return rawJSON(value.toString());
  // Written as plain digits, a large double would be read back as an exact integer.
  const isLarge = typeof value === "number" && Number.isInteger(value) && !Number.isSafeInteger(value);
  return isLarge ? rawJSON(value.toExponential()) : value;
}

/** Stands for a value that is set apart. Random, so that no sender's text passes for it. Digits could slow `parseJson`. */
const PLACEHOLDER = crypto.randomUUID().replace(/\d/g, (digit) => "ghijklmnop".charAt(Number(digit)));

/** Sets the packed values apart, and the texts and integers that are longer than `longText`. Gives the JSON before, between and after. */
export function stringifyAround(value: unknown, longText = Number.POSITIVE_INFINITY) {
  const apart: Value[] = [];
  const json = JSON.stringify(value, function (this: Record<string, Value>, key, member) {
    const isApart =
      typeof member === "string"
        ? member.length > longText && member.isWellFormed()
        : typeof member === "bigint" && (packedText(this[key]) || digitsOf(member) > longText);
    if (!isApart) return replaceExactly(member);
    apart.push(this[key] as Value);
    return PLACEHOLDER;
  });
  return { between: apart.length === 0 ? [json] : json.split(`"${PLACEHOLDER}"`), apart };
}

/** Reads what `stringifyAround` gave. */
export function parseAround(between: readonly string[], apart: readonly Value[]): Value {
  if (apart.length === 0) return parseJson(between[0] as string);
  const json = between.reduce((all, text, index) => `${all}"${PLACEHOLDER}${index - 1}"${text}`);
  const restored = (value: Value): Value => {
    if (typeof value === "string" && value.startsWith(PLACEHOLDER))
      return apart[Number(value.slice(PLACEHOLDER.length))] as Value;
    if (typeof value !== "object" || value === null) return value;
    // A reviver would do this in ten times as long.
    for (const key of Array.isArray(value) ? value.keys() : Object.keys(value)) {
      const members = value as ValueObject;
      members[key] = restored(members[key] as Value);
    }
    return value;
  };
  return restored(parseJson(json));
}

/** Slower than `stringifyJson`, but `parseJson` gives back the same types, also for large doubles. `edge` goes around each packed value. */
export function stringifyReversibly(value: unknown, edge = ""): string {
  const { between, apart } = stringifyAround(value);
  // Unlike `join`, adding strings copies nothing until the result is read.
  return between.reduce((all, text, index) => all + edge + packedText(apart[index - 1]) + edge + text);
}

/** Like JSON.stringify, but a bigint is written as its digits, and a packed value as its text. */
export function stringifyJson(value: unknown): string {
  try {
    return JSON.stringify(value);
  } catch {
    return stringifyReversibly(value);
  }
}

/** An array or object without its brackets. */
export function membersJson(members: Value): string {
  const text = stringifyJson(members);
  return (MAY_NEED_SOURCE.test(text) ? stringifyReversibly(members) : text).slice(1, -1);
}

export type Nested = Value[] | ValueObject;

export const isNested = (value: Value): value is Nested => typeof value === "object" && value !== null;

export function isValueObject(value: Value | undefined): value is ValueObject {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** An attribute as users see it, without its name. */
export function publicAttribute({ type, value, time, metadata }: Attribute) {
  const items = metadata?.map((item) => [item.name, { type: item.type, value: item.value }] as const);
  return { type, value, time, metadata: items?.length ? Object.fromEntries(items) : undefined };
}

/** The event as users see it. Write it with `stringifyJson`, which leaves out the undefined members. */
export function publicEvent(event: Event) {
  const { eventId, gateway, service, servicePath, entityId, entityType, time, receivedAt } = event;
  const attrs = Object.fromEntries(event.attrs.map((attribute) => [attribute.name, publicAttribute(attribute)]));
  return { eventId, gateway, service, servicePath, entityId, entityType, time, receivedAt, attrs };
}
