// The memory that all intake shares: bodies and packets being received, and messages being decoded.

/**
 * One allowance of each purpose may go beyond the budget. So holders that each need more can't wait for one another for
 * ever, a message larger than the budget still gets its turn, and a stalled sender never holds up decoding.
 */
export type Purpose = "receiving" | "decoding";

/** One holder's part of the budget. It starts at nothing. */
export interface Allowance extends Disposable {
  /**
   * Sets what it holds in all, or gives false and changes nothing. Shrinking always succeeds. `finalBytes` is the size
   * that it will grow to, where that is known.
   */
  tryResize(bytes: number, finalBytes?: number): boolean;
  /** Like `tryResize`, but waits for the room. One call at a time. `release` ends the wait too. */
  resize(bytes: number, finalBytes?: number): Promise<void>;
  /** Gives everything back. The allowance can be used again. */
  release(): void;
}

/** A holder grows only while this many times its size stays free, so large holders leave room for small ones. */
const HEADROOM = 2;

export class MemoryBudget {
  private pooledBytes = 0;
  private readonly beyond = new Map<Purpose, Holder>();
  /** Oldest first. */
  private readonly waiting = new Map<Holder, { bytes: number; finalBytes: number; resolve(): void }>();

  constructor(readonly maxBytes: number) {}

  get usedBytes(): number {
    return this.beyond.values().reduce((sum, { bytes }) => sum + bytes, this.pooledBytes);
  }

  open(purpose: Purpose): Allowance {
    const holder: Holder = { purpose, bytes: 0 };
    const tryResize = (bytes: number, finalBytes = bytes) => {
      const before = this.pooledBytes;
      const wasBeyond = this.beyond.get(purpose) === holder;
      const isDone = this.place(holder, bytes, finalBytes);
      if (this.pooledBytes < before || (wasBeyond && !this.beyond.has(purpose))) this.admitWaiting();
      return isDone;
    };
    const resize = async (bytes: number, finalBytes = bytes) => {
      if (tryResize(bytes, finalBytes)) return;
      await new Promise<void>((resolve) => this.waiting.set(holder, { bytes, finalBytes, resolve }));
    };
    const release = () => {
      this.waiting.get(holder)?.resolve();
      this.waiting.delete(holder);
      tryResize(0);
    };
    return { tryResize, resize, release, [Symbol.dispose]: release };
  }

  private place(holder: Holder, bytes: number, finalBytes: number): boolean {
    const { purpose } = holder;
    const isBeyond = this.beyond.get(purpose) === holder;
    const ownBytes = isBeyond ? 0 : holder.bytes;
    const freeBytes = this.maxBytes - (this.pooledBytes - ownBytes) - bytes;
    const fits = bytes <= ownBytes || freeBytes >= HEADROOM * Math.max(bytes, finalBytes);
    if (!fits && !isBeyond && this.beyond.has(purpose)) return false;
    if (!fits) this.beyond.set(purpose, holder);
    else if (isBeyond) this.beyond.delete(purpose);
    this.pooledBytes += (fits ? bytes : 0) - ownBytes;
    holder.bytes = bytes;
    return true;
  }

  private admitWaiting(): void {
    for (const [holder, { bytes, finalBytes, resolve }] of this.waiting) {
      if (!this.place(holder, bytes, finalBytes)) continue;
      this.waiting.delete(holder);
      resolve();
    }
  }
}

interface Holder {
  purpose: Purpose;
  bytes: number;
}

/** One for the process, as its memory is. */
export const intakeBudget = new MemoryBudget(32e6);
