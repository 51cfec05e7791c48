import type { Attribute, Reading, Value } from "./event.ts";

/** A large message is stored in slices of about this many readings, or this many of `readingBytes`. */
export const SLICE_EVENTS = 2500;
export const SLICE_BYTES = 1_000_000;

/** The punctuation and member names around an attribute. */
export const ATTRIBUTE_BYTES = 14;

export function valueBytes(value: Value): number {
  if (typeof value === "string") return value.length + 2;
  if (typeof value !== "object" || value === null) return 6;
  let bytes = 2;
  if (Array.isArray(value)) for (const item of value) bytes += 1 + valueBytes(item);
  else for (const [name, member] of Object.entries(value)) bytes += name.length + 4 + valueBytes(member);
  return bytes;
}

/** Roughly their size as JSON. */
export function attributesBytes(attrs: readonly Attribute[]): number {
  let bytes = 0;
  for (const { name, value, metadata } of attrs) {
    bytes += ATTRIBUTE_BYTES + name.length + valueBytes(value);
    if (metadata) for (const item of metadata) bytes += 2 * ATTRIBUTE_BYTES + item.name.length + valueBytes(item.value);
  }
  return bytes;
}

/** Roughly its size as JSON, with its names. */
export function readingBytes({ service, servicePath, entityId, entityType, attrs }: Reading): number {
  return 100 + service.length + servicePath.length + entityId.length + entityType.length + attributesBytes(attrs);
}
