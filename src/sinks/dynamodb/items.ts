// Values and items in DynamoDB's JSON.

import type { Value } from "../../event/event.ts";
import { entriesOf } from "../../event/packed.ts";

export type Item = ReadonlyMap<string, Value>;

export const MAX_ITEM_BYTES = 400 * 1024;
const DEEPEST = 31;
const LONGEST_NAME = 255;

export const isItemName = (name: string) =>
  name !== "" && name.isWellFormed() && Buffer.byteLength(name) <= LONGEST_NAME;

/** DynamoDB's numbers have 38 digits, from 1e-130 to below 1e126. */
export function holdsExactly(value: Value, depth = 0): boolean {
  if (typeof value === "string") return value.isWellFormed();
  if (typeof value === "number") return value === 0 || (Math.abs(value) >= 1e-130 && Math.abs(value) < 1e126);
  if (typeof value === "bigint") return -(10n ** 38n) < value && value < 10n ** 38n;
  if (typeof value !== "object" || value === null) return true;
  // Many readers lose a member named __proto__.
  const isHeld = ([name, item]: [string, Value]) =>
    isItemName(name) && name !== "__proto__" && holdsExactly(item, depth + 1);
  return depth < DEEPEST && entriesOf(value).every(isHeld);
}

function typed(value: Value): object {
  if (typeof value === "string") return { S: value };
  if (typeof value === "boolean") return { BOOL: value };
  if (typeof value !== "object") return { N: String(value) };
  if (value === null) return { NULL: true };
  return Array.isArray(value) ? { L: value.map(typed) } : { M: typedMembers(Object.entries(value)) };
}

export function typedMembers(members: Iterable<[string, Value]>): Record<string, object> {
  return Object.fromEntries([...members].map(([name, value]) => [name, typed(value)]));
}

/** Never more than DynamoDB counts, so that it alone judges an item near the limit. */
export function leastBytes(value: Value): number {
  if (typeof value === "string") return Buffer.byteLength(value);
  if (typeof value !== "object" || value === null) return 1;
  const nameBytes = (name: string) => (Array.isArray(value) ? 0 : leastBytes(name));
  return entriesOf(value).reduce((sum, [name, item]) => sum + nameBytes(name) + leastBytes(item), 0);
}
