import type { Reading, Value, ValueObject } from "../../../event/event.ts";

/** Where an `enrich` finds its rows. */
export interface Lookup {
  /** Answers from memory, at once. */
  find(reading: Reading): ValueObject | undefined;
  /** Called every second with the running time. Starts what is to be done in the background, and never throws. */
  refresh(nowMs: number): void;
  /** Why the rows may be out of date. */
  readonly problem: string | undefined;
}

export const isKeyPart = (value: Value | undefined): value is string | number | bigint | boolean =>
  value !== undefined && typeof value !== "object";

/** Compares as text, since a file's 17 is an entity's "17". Undefined if a part is missing. */
export function keyOf(parts: readonly (Value | undefined)[]): string | undefined {
  if (!parts.every(isKeyPart)) return undefined;
  return parts.length === 1 ? String(parts[0]) : JSON.stringify(parts.map(String));
}
