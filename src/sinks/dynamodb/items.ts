// Values and items in DynamoDB's JSON.

import type { Value } from "../../event/event.ts";
import { parseJson } from "../../event/json.ts";
import { packedText, valuesIn } from "../../event/packed.ts";
import { OdditySearch } from "../heavy-values.ts";

export type Item = ReadonlyMap<string, Value>;

const MAX_ITEM_BYTES = 400 * 1024;
const DEEPEST = 31;
const LONGEST_NAME = 255;

export const isItemName = (name: string) =>
  name !== "" && name.isWellFormed() && Buffer.byteLength(name) <= LONGEST_NAME;

/** DynamoDB's numbers have 38 digits, from 1e-130 to below 1e126. */
function isExact(value: Value): boolean {
  if (typeof value === "string") return value.isWellFormed();
  if (typeof value === "number") return value === 0 || (Math.abs(value) >= 1e-130 && Math.abs(value) < 1e126);
  return typeof value !== "bigint" || (-(10n ** 38n) < value && value < 10n ** 38n);
}

export const inexact = new OdditySearch({
  isOddLeaf: (leaf) => !isExact(leaf),
  // Many readers lose a member named __proto__.
  isOddName: (name) => !isItemName(name) || name === "__proto__",
  deepest: DEEPEST,
});

function typed(value: Value): object {
  if (typeof value === "string") return { S: value };
  if (typeof value === "boolean") return { BOOL: value };
  if (typeof value !== "object") return { N: String(value) };
  if (value === null) return { NULL: true };
  const text = packedText(value);
  if (text) return typed(parseJson(text));
  return Array.isArray(value) ? { L: value.map(typed) } : { M: typedMembers(Object.entries(value)) };
}

export function typedMembers(members: Iterable<[string, Value]>): Record<string, object> {
  return Object.fromEntries([...members].map(([name, value]) => [name, typed(value)]));
}

/** Never more than DynamoDB counts, so that it alone judges an item near the limit. */
function leastBytes(value: Value): number {
  if (typeof value === "string") return Buffer.byteLength(value);
  if (typeof value !== "object" || value === null) return 1;
  const text = packedText(value);
  // Each bracket and comma stands for a byte or more, and no byte takes 40 characters.
  if (text) return Math.max(text.length / 40, valuesIn(text, MAX_ITEM_BYTES + 1));
  const nameBytes = (name: string) => (Array.isArray(value) ? 0 : leastBytes(name));
  return Object.entries(value).reduce((sum, [name, item]) => sum + nameBytes(name) + leastBytes(item), 0);
}

export function checkSize(item: Item): void {
  let bytes = 0;
  for (const [name, value] of item) {
    bytes += leastBytes(name) + leastBytes(value);
    if (bytes > MAX_ITEM_BYTES) throw new Error("the item is larger than DynamoDB's limit of 400 KiB");
  }
}
