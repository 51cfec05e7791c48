// JSON that keeps integers of any size exact.
import type { Attribute, Event, Value, ValueObject } from "./event.ts";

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

function replaceExactly(_key: string, value: unknown): unknown {
  if (typeof value === "bigint") return rawJSON(value.toString());
  // Written as plain digits, a large double would be read back as an exact integer.
  const isLarge = typeof value === "number" && Number.isInteger(value) && !Number.isSafeInteger(value);
  return isLarge ? rawJSON(value.toExponential()) : value;
}

/** Slower than `stringifyJson`, but `parseJson` gives back the same types, also for large doubles. */
export function stringifyReversibly(value: unknown): string {
  return JSON.stringify(value, replaceExactly);
}

/** Like JSON.stringify, but a bigint is written as its digits. */
export function stringifyJson(value: unknown): string {
  try {
    return JSON.stringify(value);
  } catch {
    return stringifyReversibly(value);
  }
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
