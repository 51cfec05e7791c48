import { murmur2 } from "@platformatic/kafka";
import { BoundedCache } from "../../base/cache.ts";

export interface Key {
  readonly bytes: Buffer;
  /** Java's producer takes the same, modulo the number of partitions, so other producers agree on the partition. */
  readonly hash: number;
}

/** Remembers entities' keys, since the library's hash is slow. */
export class Keys {
  private readonly known = new BoundedCache<Key>(6_000_000, 250);

  of(entityId: string): Key {
    const known = this.known.get(entityId);
    if (known) return known;
    // Not a slice of the shared pool, all of which it would keep alive.
    const bytes = Buffer.alloc(Buffer.byteLength(entityId), entityId);
    return this.known.add(entityId, { bytes, hash: murmur2(bytes) & 0x7fffffff });
  }
}
