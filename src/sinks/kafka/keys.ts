import { murmur2 } from "@platformatic/kafka";

export interface Key {
  readonly bytes: Buffer;
  /** Java's producer takes the same, modulo the number of partitions, so other producers agree on the partition. */
  readonly hash: number;
}

const MOST_REMEMBERED = 20_000;
const LONGEST_REMEMBERED = 256;

/** Remembers entities' keys, since the library's hash is slow. */
export class Keys {
  private readonly known = new Map<string, Key>();

  of(entityId: string): Key {
    const known = this.known.get(entityId);
    if (known) return known;
    // Not a slice of the shared pool, all of which it would keep alive.
    const bytes = Buffer.alloc(Buffer.byteLength(entityId), entityId);
    const key = { bytes, hash: murmur2(bytes) & 0x7fffffff };
    if (this.known.size >= MOST_REMEMBERED) this.known.clear();
    if (entityId.length <= LONGEST_REMEMBERED) this.known.set(entityId, key);
    return key;
  }
}
