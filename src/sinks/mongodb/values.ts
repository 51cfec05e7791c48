// Values as BSON. Documents are Maps: the driver reads an object's `_bsontype` as a type, and here it is data.

import { Decimal128, Long } from "mongodb";
import type { Value } from "../../event/event.ts";
import { entriesOf } from "../../event/packed.ts";

export type Members = Map<string, unknown>;

/** MongoDB takes 100 levels, our own included. */
const DEEPEST = 90;
const DECIMAL_LIMIT = 10n ** 34n;

export const isMemberName = (name: string) => !name.includes("\0") && name.isWellFormed();

function integer(value: bigint): Long | Decimal128 | undefined {
  if (BigInt.asIntN(64, value) === value) return Long.fromBigInt(value);
  return -DECIMAL_LIMIT < value && value < DECIMAL_LIMIT ? Decimal128.fromString(String(value)) : undefined;
}

/** Undefined if BSON can't hold it exactly. */
export function toBson(value: Value, depth = 0): unknown {
  if (typeof value === "string") return value.isWellFormed() ? value : undefined;
  if (typeof value === "bigint") return integer(value);
  if (typeof value !== "object" || value === null) return value;
  if (depth >= DEEPEST) return undefined;
  if (Array.isArray(value)) {
    const items = value.map((item) => toBson(item, depth + 1));
    return items.includes(undefined) ? undefined : items;
  }
  const members: Members = new Map();
  for (const [name, item] of entriesOf(value)) {
    const held = toBson(item, depth + 1);
    // Readers take an object with $ref for a reference to another document.
    if (held === undefined || !isMemberName(name) || name === "$ref") return undefined;
    members.set(name, held);
  }
  return members;
}
