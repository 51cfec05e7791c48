// Leads from a fingerprint to the runs that may hold it. A Map of the fingerprints would take five times the memory.

const LEAST_SLOTS = 1024;

/** Never 0, which marks a free slot. */
function hashOf(print: string): number {
  let hash = 0;
  for (let index = 0; index < print.length; index++) hash = (Math.imul(hash, 131) + print.charCodeAt(index)) | 0;
  return hash >>> 0 || 1;
}

/**
 * A hash table with linear probing. Nothing is ever deleted or taken back: the caller looks into the run anyway, so an
 * entry for a run that is gone does no harm until `prune` leaves it out.
 */
export class RunIndex {
  private hashes = new Uint32Array(LEAST_SLOTS);
  private runs = new Float64Array(LEAST_SLOTS);
  private used = 0;

  get isCrowded(): boolean {
    return this.used > 0.7 * this.hashes.length;
  }

  add(print: string, run: number): void {
    if (this.used > 0.85 * this.hashes.length) this.prune(() => true);
    this.put(hashOf(print), run);
  }

  some(print: string, holds: (run: number) => boolean): boolean {
    const hash = hashOf(print);
    const { hashes, runs } = this;
    for (let slot = hash % hashes.length; hashes[slot] !== 0; slot = (slot + 1) % hashes.length) {
      if (hashes[slot] === hash && holds(runs[slot] as number)) return true;
    }
    return false;
  }

  /** Builds the table anew, half full, of the runs that are still there. */
  prune(isThere: (run: number) => boolean): void {
    const { hashes, runs } = this;
    const isKept = (slot: number) => hashes[slot] !== 0 && isThere(runs[slot] as number);
    let kept = 0;
    for (let slot = 0; slot < hashes.length; slot++) if (isKept(slot)) kept++;
    const slots = Math.max(LEAST_SLOTS, 2 * kept);
    [this.hashes, this.runs, this.used] = [new Uint32Array(slots), new Float64Array(slots), 0];
    for (let slot = 0; slot < hashes.length; slot++)
      if (isKept(slot)) this.put(hashes[slot] as number, runs[slot] as number);
  }

  private put(hash: number, run: number): void {
    let slot = hash % this.hashes.length;
    while (this.hashes[slot] !== 0) slot = (slot + 1) % this.hashes.length;
    this.hashes[slot] = hash;
    this.runs[slot] = run;
    this.used++;
  }
}
