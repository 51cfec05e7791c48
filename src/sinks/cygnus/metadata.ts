// An attribute's metadata as Cygnus stores it.
import type { Attribute, ValueObject } from "../../event/event.ts";

function javaHash(text: string): number {
  let hash = 0;
  for (let index = 0; index < text.length; index++) hash = (Math.imul(hash, 31) + text.charCodeAt(index)) | 0;
  return hash ^ (hash >>> 16);
}

/** In the order of the Java HashMap that Cygnus reads them into. */
export function inJavaOrder<T extends { name: string }>(items: readonly T[]): T[] {
  let buckets = 16;
  while (items.length > 0.75 * buckets) buckets *= 2;
  const bucketOf = (name: string) => javaHash(name) & (buckets - 1);
  return items.toSorted((a, b) => bucketOf(a.name) - bucketOf(b.name));
}

/** Scalars become text. */
export function metadataItems({ metadata = [] }: Attribute): ValueObject[] {
  return inJavaOrder(metadata).map(({ name, type = "", value }) => ({
    name,
    type,
    value: typeof value === "object" && value !== null ? value : String(value),
  }));
}
