// Draws the memory of a packet that is still arriving from the intake's budget.
import { type Allowance, intakeBudget } from "../../base/memory-budget.ts";

/** So that a reading never waits behind large packets. */
const FREE_BYTES = 4096;
/** A sender that holds memory, and is silent for this long while others wait for it, is given up. */
const STALL_MS = 10_000;
/** A socket is paused only after a read, so those that wait hold memory too. Past this, the next is given up. */
const MOST_UNBUDGETED_BYTES = 96e6;

const waiting = { count: 0, bytes: 0 };

export interface PartialOwner {
  /** There is room again: go on reading. */
  resume(): void;
  giveUp(problem: string): void;
}

export class PartialPacket {
  #allowance: Allowance | undefined;
  #grantedBytes = 0;
  #isWaiting = false;
  #stallTimer: ReturnType<typeof setTimeout> | undefined;

  constructor(private readonly owner: PartialOwner) {}

  /** Call it after each read. False means: stop reading until the owner is resumed. */
  holds(bytes: number, finalBytes: number): boolean {
    if (bytes <= FREE_BYTES) {
      if (this.#allowance) this.release();
      return true;
    }
    if (this.#isWaiting) return false;
    clearTimeout(this.#stallTimer);
    this.#allowance ??= intakeBudget.open("receiving");
    if (!this.#allowance.tryResize(bytes, finalBytes)) {
      void this.#wait(this.#allowance, bytes, finalBytes);
      return false;
    }
    this.#grantedBytes = bytes;
    this.#watchForStall();
    return true;
  }

  /** The owner has stopped reading for a reason of its own. */
  excuseSilence(): void {
    clearTimeout(this.#stallTimer);
  }

  release(): void {
    clearTimeout(this.#stallTimer);
    this.#allowance?.release();
    this.#allowance = undefined;
    this.#grantedBytes = 0;
  }

  #watchForStall(): void {
    this.#stallTimer = setTimeout(() => {
      if (waiting.count === 0) this.#watchForStall();
      else this.owner.giveUp(`it stalled for ${STALL_MS / 1000} s within a large packet, while others wait for memory`);
    }, STALL_MS).unref();
  }

  async #wait(allowance: Allowance, bytes: number, finalBytes: number): Promise<void> {
    const unbudgeted = bytes - this.#grantedBytes;
    if (waiting.bytes + unbudgeted > MOST_UNBUDGETED_BYTES) {
      return this.owner.giveUp("too many large packets are arriving at once");
    }
    this.#isWaiting = true;
    waiting.count++;
    waiting.bytes += unbudgeted;
    await allowance.resize(bytes, finalBytes);
    waiting.count--;
    waiting.bytes -= unbudgeted;
    this.#isWaiting = false;
    this.owner.resume();
  }
}
