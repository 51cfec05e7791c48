import type { Attribute, Event, Value } from "../../../event/event.ts";
import { instantToMs } from "../../../event/time.ts";

const WRITTEN = /^(\d{4}-\d\d-\d\d)([T ])(\d\d:\d\d:\d\d)(?:\.(\d{1,3})\d*)?(Z|[+-]\d\d(?::?\d\d)?)?$/;
const LAST_MS = Date.UTC(9999, 11, 31);

/** The forms that Cygnus reads: epoch milliseconds, ISO 8601 with a zone, and UTC with a space for the T. */
export function cygnusDate(value: Value): Date | undefined {
  const text = typeof value === "object" ? "" : String(value);
  if (/^\d+$/.test(text)) return Number(text) <= LAST_MS ? new Date(Number(text)) : undefined;
  const [, day, separator, time, fraction = "", zone] = WRITTEN.exec(text) ?? [];
  if (!day || (separator === "T") !== (zone !== undefined)) return undefined;
  const offset =
    zone === undefined || zone === "Z" ? "Z" : `${zone.slice(0, 3)}:${zone.length > 3 ? zone.slice(-2) : "00"}`;
  const date = new Date(`${day}T${time}.${fraction.padEnd(3, "0")}${offset}`);
  // Date takes 30 February for a day in March.
  const isRealDay = new Date(`${day}T00:00Z`).getUTCDate() === Number(day.slice(-2));
  return isRealDay && !Number.isNaN(date.getTime()) ? date : undefined;
}

export const arrivalOf = (event: Event) => new Date(instantToMs(event.receivedAt));

/** The attribute's `TimeInstant` metadata, or else the arrival. An attribute of that name does not count. */
export function timeOf(attribute: Attribute, event: Event): Date {
  return cygnusDate(attribute.metadata?.find(({ name }) => name === "TimeInstant")?.value ?? null) ?? arrivalOf(event);
}
