// `first` and `delta`, which need the ends of a window. They are kept only for a rollup that names one of them.
import type { Attribute, Value } from "../../../event/event.ts";
import { withoutNoise } from "../../../rules/decimals.ts";
import { isNumber } from "../../../rules/values.ts";
import { difference, type Exact, increase } from "../../counters.ts";

/** The earliest and latest number, with their times from the window's start, and what resets add to the difference. */
type Span = [first: Exact, firstAtMs: number, last: Exact, lastAtMs: number, correction: number];

/** By a dot and the attribute's name, like a window's summaries. */
export type Ends = Record<string, [first: Value, firstAtMs: number, span?: Span]>;

/** Each counter's last reading in the windows that have closed. */
export type Carried = Record<string, Exact>;

const correction = (from: Exact, to: Exact) => (increase(from, to) ?? 0) - difference(from, to);

export function addEnd(ends: Ends, { name, value }: Attribute, atMs: number): void {
  const key = `.${name}`;
  const end = ends[key] ?? [value, atMs];
  ends[key] = end;
  if (atMs < end[1]) [end[0], end[1]] = [value, atMs];
  if (!isNumber(value)) return;
  const [first, firstAtMs, last, lastAtMs, corrected] = end[2] ?? [value, atMs, value, atMs, 0];
  if (atMs >= lastAtMs) end[2] = [first, firstAtMs, value, atMs, corrected + correction(last, value)];
  else if (atMs < firstAtMs) end[2] = [value, atMs, last, lastAtMs, corrected + correction(value, first)];
}

/** `delta` includes the step from the last window's final reading, so that the deltas add up to the counter's advance. */
export function endValues(ends: Ends | undefined, key: string, carried: Carried | undefined) {
  const [first, , span] = ends?.[key] ?? [];
  if (!span) return { first, delta: undefined };
  const before = carried?.[key];
  const step = before === undefined ? 0 : (increase(before, span[0]) ?? 0);
  return { first, delta: withoutNoise(step + difference(span[0], span[2]) + span[4]) };
}

/** What the next window starts from. */
export function carryOn(carried: Carried | undefined, ends: Ends): Carried {
  const next = { ...carried };
  for (const [key, [, , span]] of Object.entries(ends)) if (span) next[key] = span[2];
  return next;
}
