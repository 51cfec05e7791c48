import type { Attribute, Reading, Value } from "./event.ts";
import { packedText } from "./packed.ts";
import { digitsOf } from "./values.ts";

/** A large message is stored in slices of about this many readings, or this many of `readingBytes`. */
export const SLICE_EVENTS = 2500;
export const SLICE_BYTES = 1_000_000;

/** The punctuation and member names around an attribute. */
export const ATTRIBUTE_BYTES = 14;

/** What an array or object counts for beside its members. */
export const AS_JSON = 2;
/** Parsed, `{}` takes far more than its two characters. This keeps millions of them out of one segment or batch. */
const AS_HELD = 12;

export function valueBytes(value: Value, nestedBytes = AS_HELD): number {
  if (typeof value === "string") return value.length + 2;
  if (typeof value === "bigint") {
    const digits = digitsOf(value);
    // The time to write or read one grows with the square of its length, and slices and batches are cut by this size.
    return nestedBytes === AS_JSON ? digits : digits + digits ** 2 / 500;
  }
  if (typeof value !== "object" || value === null) return 6;
  const text = packedText(value);
  if (text) return text.length;
  let bytes = nestedBytes;
  if (Array.isArray(value)) for (const item of value) bytes += 1 + valueBytes(item, nestedBytes);
  else for (const [name, member] of Object.entries(value)) bytes += name.length + 4 + valueBytes(member, nestedBytes);
  return bytes;
}

/** Roughly their size as JSON. */
export function attributesBytes(attrs: readonly Attribute[], nestedBytes = AS_HELD): number {
  let bytes = 0;
  for (const { name, value, metadata } of attrs) {
    bytes += ATTRIBUTE_BYTES + name.length + valueBytes(value, nestedBytes);
    if (!metadata) continue;
    for (const item of metadata) bytes += 2 * ATTRIBUTE_BYTES + item.name.length + valueBytes(item.value, nestedBytes);
  }
  return bytes;
}

/** Roughly its size as JSON, with its names. */
export function readingBytes({ service, servicePath, entityId, entityType, attrs }: Reading): number {
  return 100 + service.length + servicePath.length + entityId.length + entityType.length + attributesBytes(attrs);
}
