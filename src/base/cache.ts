const ADMIT_ONE_IN = 8;

/** A map that holds about `maxBytes`. Keys come from devices, so their length counts too. */
export class BoundedCache<T> {
  private readonly entries = new Map<string, T>();
  private bytes = 0;
  private hasFilled = false;
  private missesWhileFull = 0;

  constructor(
    private readonly maxBytes: number,
    private readonly bytesPerEntry: number,
  ) {}

  get(key: string): T | undefined {
    return this.entries.get(key);
  }

  /** For a key that `get` did not find. Gives the value back. */
  add(key: string, value: T): T {
    if (this.cost(key) > this.maxBytes / 100) return value;
    // A fleet reports in turn. If it is larger than the cache, admitting every newcomer would evict each device just
    // before it came round again.
    if (this.hasFilled && ++this.missesWhileFull % ADMIT_ONE_IN !== 0) return value;
    return this.set(key, value);
  }

  /** Adds or replaces an entry, even where `add` would pass it over. For values that are costly to get again. */
  set(key: string, value: T): T {
    this.delete(key);
    this.entries.set(key, value);
    this.bytes += this.cost(key);
    if (this.bytes > this.maxBytes) this.evictOldest();
    return value;
  }

  delete(key: string): void {
    if (this.entries.delete(key)) this.bytes -= this.cost(key);
  }

  get size(): number {
    return this.entries.size;
  }

  private cost(key: string): number {
    return this.bytesPerEntry + 4 * key.length;
  }

  /** Several at a time, since finding a Map's first entry walks past the deleted ones. */
  private evictOldest(): void {
    this.hasFilled = true;
    for (const key of this.entries.keys()) {
      if (this.bytes <= this.maxBytes * 0.99) return;
      this.delete(key);
    }
  }
}
