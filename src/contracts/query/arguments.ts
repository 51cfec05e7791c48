// A URL has only text. So a value is read in every way it can be, and each field takes the reading of its own type.
import { systemClock } from "../../base/clock.ts";
import { quotedList } from "../../base/document/nearest.ts";
import { UsageError } from "../../base/errors.ts";
import { isStorable } from "../../base/storable.ts";
import type { Value } from "../../event/event.ts";
import { offsetMs } from "../../formats/time/zone.ts";
import type { PARAMETER_TYPES } from "./options.ts";

/** A field whose type has no reading here equals it never, and is neither above nor below it. */
export interface Readings {
  readonly text?: string | undefined;
  readonly number?: number | bigint | undefined;
  readonly boolean?: boolean | undefined;
  /** Milliseconds since 1970. */
  readonly time?: number | undefined;
  /** For a time such as `now-5m`: how far it lies from the moment of the run. */
  readonly fromNowMs?: number | undefined;
}

export type Operand = ({ readonly literal: Readings } | { readonly parameter: string }) & {
  /** Set in the tests for above and below, where `now` is a time even for a text field. */
  readonly isBound?: boolean;
};

export interface Parameter {
  readonly type?: (typeof PARAMETER_TYPES)[number] | undefined;
  readonly default?: string | number | boolean | undefined;
  /** Set if it counts rows. */
  readonly least?: number | undefined;
  /** Set if some test takes it as a bound. */
  readonly isBound?: boolean | undefined;
}

/** What one run of a query is given. */
export interface Arguments {
  read(operand: Operand): Readings;
  /** At most one more than `maxRows`, which is how too large a result shows. */
  readonly limit: number;
  readonly offset: number;
}

const LONGEST_TEXT = 10_000;
const NUMBER = /^-?\d+(\.\d+)?(e[+-]?\d+)?$/i;
/** What every store can compare exactly. */
const INTEGER = /^(-?\d{1,34})(?:\.0+)?$/;
// A space before the offset is a + that was not escaped in the URL.
const TIME = /^([1-9]\d{3}-\d\d-\d\d)(?:[T ](\d\d:\d\d)(?:(:\d\d)(?:\.(\d+))?)?(?:Z|([ +-]\d\d(?::?\d\d)?))?)?$/;
const RELATIVE_TIME = /^now(?:\s*([ +-])\s*(\d{1,9}(?:\.\d+)?)(ms|s|m|h|d|w))?$/;
const MS_IN: Record<string, number> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000, w: 604_800_000 };
const FIRST_MS = Date.parse("1000-01-01T00:00:00Z");
const LAST_MS = Date.parse("9999-12-31T23:59:59.998Z");

const WANTED = {
  text: "text",
  number: "a number",
  boolean: "true or false",
  time: "a time such as 2026-03-14T09:26:53Z or now-5m",
};

/** An integer beyond 2^53 is a bigint. Undefined if the text is no finite number. */
export function readNumber(text: string): number | bigint | undefined {
  const number = Number(text);
  if (!NUMBER.test(text) || !Number.isFinite(number)) return undefined;
  const digits = Number.isSafeInteger(number) ? undefined : INTEGER.exec(text)?.[1];
  return digits === undefined ? number : BigInt(digits);
}

/** Reads ISO 8601, in UTC unless it has an offset, and cuts off what is finer than a millisecond. */
export function readTime(text: string): number | undefined {
  const [, date, clock = "00:00", seconds = ":00", fraction = "", offset] = TIME.exec(text) ?? [];
  const written = `${date}T${clock}${seconds}.${fraction.padEnd(3, "0").slice(0, 3)}Z`;
  const localMs = Date.parse(written);
  if (Number.isNaN(localMs) || new Date(localMs).toISOString() !== written) return undefined;
  const epochMs = localMs - (offset ? offsetMs(offset.replace(" ", "+")) : 0);
  return Number.isNaN(epochMs) ? undefined : Math.min(epochMs, LAST_MS);
}

function readFromNow(text: string): number | undefined {
  const [isRelative, sign, amount = 0, unit = "ms"] = RELATIVE_TIME.exec(text) ?? [];
  return isRelative ? (sign === "-" ? -1 : 1) * Math.round(Number(amount) * (MS_IN[unit] ?? 0)) : undefined;
}

/** A bound such as `now-5min` is surely meant as a time, and would silently match nothing. */
export function checkBound({ text = "", fromNowMs }: Readings): void {
  if (fromNowMs !== undefined || !/^now(\(\))?\s*([-+/]|\s\d|$)/i.test(text)) return;
  throw new UsageError(`cannot read ${JSON.stringify(text)} as a time: write it as now-5m, with ms, s, m, h, d or w`);
}

/** Many tables keep their times as text, so that is given too where a time is certainly meant. */
function atRun(readings: Readings, nowMs: number, isBound = false): Readings {
  if (readings.fromNowMs === undefined) return readings;
  const time = Math.min(Math.max(nowMs + readings.fromNowMs, FIRST_MS), LAST_MS);
  return { time, text: isBound || readings.text === undefined ? new Date(time).toISOString() : readings.text };
}

export function readLiteral(value: string | number | boolean): Readings {
  if (typeof value !== "string") return typeof value === "number" ? { number: value } : { boolean: value };
  const boolean = value === "true" || value === "false" ? value === "true" : undefined;
  return { text: value, number: readNumber(value), boolean, time: readTime(value), fromNowMs: readFromNow(value) };
}

export function readArgument(name: string, given: string, { type, least, isBound }: Parameter): Readings {
  function refuse(wanted: string): never {
    throw new UsageError(`cannot read the parameter "${name}": expected ${wanted}`);
  }
  if (given.length > LONGEST_TEXT || !isStorable(given)) refuse(`up to ${LONGEST_TEXT} characters, and no NUL`);
  const all = readLiteral(given);
  if (least !== undefined && !(Number.isSafeInteger(all.number) && Number(all.number) >= least)) {
    refuse(`a whole number from ${least} up`);
  }
  if (type === undefined && isBound) checkBound(all);
  if (type === undefined || least !== undefined) return all;
  if (type === "time" && all.fromNowMs !== undefined) return { fromNowMs: all.fromNowMs };
  if (all[type] === undefined) refuse(WANTED[type]);
  // Many tables keep their times as text.
  return type === "time" ? { time: all.time, text: new Date(Number(all.time)).toISOString() } : { [type]: all[type] };
}

/** The parts of a query that its caller's parameters fill in. */
export interface Signature {
  readonly parameters: ReadonlyMap<string, Parameter>;
  /** A number, or a parameter's name. */
  readonly limit: number | string | undefined;
  readonly offset: number | string;
  readonly maxRows: number;
}

/** Throws a UsageError for a parameter that is missing, unknown or unreadable. */
export function bindArguments(plan: Signature, given: Readonly<Record<string, Value>>): Arguments {
  const names = [...plan.parameters.keys()];
  const unknown = Object.keys(given).find((name) => !plan.parameters.has(name));
  if (unknown !== undefined) {
    throw new UsageError(`unknown parameter "${unknown}": the query takes ${quotedList(names) || "none"}`);
  }
  const values = new Map<string, Readings>();
  for (const [name, parameter] of plan.parameters) {
    const value = Object.hasOwn(given, name) ? given[name] : parameter.default;
    if (value === undefined) throw new UsageError(`the parameter "${name}" is missing`);
    if (typeof value === "object") throw new UsageError(`the parameter "${name}" must be text, a number or a boolean`);
    values.set(name, readArgument(name, String(value), parameter));
  }
  const nowMs = systemClock.wallMs();
  const count = (written: number | string) =>
    Number(typeof written === "number" ? written : values.get(written)?.number);
  return {
    read: (operand) =>
      atRun("literal" in operand ? operand.literal : (values.get(operand.parameter) ?? {}), nowMs, operand.isBound),
    limit: Math.min(count(plan.limit ?? Number.POSITIVE_INFINITY), plan.maxRows + 1),
    offset: count(plan.offset),
  };
}

export function uniqueParameters(pairs: Iterable<[name: string, value: string]>): Record<string, string> {
  const parameters = new Map<string, string>();
  for (const [name, value] of pairs) {
    if (parameters.has(name)) throw new UsageError(`the parameter "${name}" is given twice`);
    parameters.set(name, value);
  }
  return Object.fromEntries(parameters);
}
