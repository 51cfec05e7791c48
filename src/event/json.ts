// JSON that keeps integers of any size exact.
import type { Attribute, Event, Value, ValueObject } from "./event.ts";
import { pack, packedText } from "./packed.ts";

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

/** Stands for a packed value. Random, so that no sender's text passes for it. */
const PLACEHOLDER = crypto.randomUUID();

/** The JSON before, between and after the packed values, with the text of each in its place in the list. */
export function stringifyInParts(value: unknown): string[] {
  const packed: string[] = [];
  const json = JSON.stringify(value, function (this: Record<string, unknown>, key, member) {
    const text = typeof member === "bigint" && packedText(this[key]);
    if (!text) return replaceExactly(member);
    packed.push(text);
    return PLACEHOLDER;
  });
  if (packed.length === 0) return [json];
  return json.split(`"${PLACEHOLDER}"`).flatMap((part, index) => (index ? [packed[index - 1] as string, part] : part));
}

/** Reads what `stringifyInParts` gave, and leaves the packed values packed. */
export function parseParts(parts: readonly string[]): Value {
  if (parts.length === 1) return parseJson(parts[0] as string);
  const json = parts.map((part, index) => (index % 2 ? `"${PLACEHOLDER}${index}"` : part)).join("");
  return JSON.parse(json, (key, value, context?: { source?: string }) => {
    const text =
      typeof value === "string" && value.startsWith(PLACEHOLDER) && parts[Number(value.slice(PLACEHOLDER.length))];
    return text ? pack(text[0] === "[", text, parseJson) : reviveExactly(key, value, context);
  });
}

/** Unlike `join`, this copies nothing until the result is read. */
export const chained = (parts: readonly string[], between = "") => parts.reduce((all, part) => all + between + part);

/** Slower than `stringifyJson`, but `parseJson` gives back the same types, also for large doubles. */
export function stringifyReversibly(value: unknown): string {
  return chained(stringifyInParts(value));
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

/** A packed array or object, from runs of its members as `membersJson` writes them. */
export function packRuns(isArray: boolean, runs: readonly string[]): Value {
  const members = chained(runs, ",");
  return pack(isArray, isArray ? `[${members}]` : `{${members}}`, parseJson);
}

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
