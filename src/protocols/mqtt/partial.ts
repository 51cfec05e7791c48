// Draws the memory of a packet that is still arriving from the intake's budget.
import { collectCopies } from "../../base/collector.ts";
import { type Allowance, intakeBudget, MemoryBudget } from "../../base/memory-budget.ts";

/** So that a reading never waits behind large packets. */
const FREE_BYTES = 4096;
/** A sender that holds memory, and is silent for this long while others wait for it, is given up. */
const STALL_MS = 10_000;
/** A socket is paused only after a read, so those that wait hold memory too. Past this, the next is given up. */
const MOST_UNBUDGETED_BYTES = 128e6;
/** While others wait, memory is short, and the reads of finished packets are collected each time they reach this. */
const COLLECT_AFTER_BYTES = 12e6;

/** How much of the intake's budget packets may take. It is small because those that wait come on top. */
const packetsPart = new MemoryBudget(16e6);
const waiting = { count: 0, bytes: 0 };
let garbageBytes = 0;

export interface PartialOwner {
  /** There is room again: go on reading. */
  resume(): void;
  giveUp(problem: string): void;
}

export class PartialPacket {
  #allowances: Allowance[] | undefined;
  #grantedBytes = 0;
  #isWaiting = false;
  #stallTimer: ReturnType<typeof setTimeout> | undefined;

  constructor(private readonly owner: PartialOwner) {}

  /**
   * Call it after each read. False means: stop reading until the owner is resumed. It asks for the whole packet at once,
   * since hundreds that each grew a read at a time would all end up paused, each with a read beyond the budget.
   */
  holds(bytes: number, finalBytes: number): boolean {
    if (bytes <= FREE_BYTES) {
      if (this.#allowances) this.release();
      return true;
    }
    if (this.#isWaiting) return false;
    clearTimeout(this.#stallTimer);
    const wantedBytes = Math.max(bytes, finalBytes);
    this.#allowances ??= [packetsPart, intakeBudget].map((budget) => budget.open("receiving"));
    if (!this.#allowances.every((allowance) => allowance.tryResize(wantedBytes))) {
      void this.#wait(this.#allowances, bytes, wantedBytes);
      return false;
    }
    this.#grantedBytes = wantedBytes;
    this.#watchForStall();
    return true;
  }

  /** The owner has stopped reading for a reason of its own. */
  excuseSilence(): void {
    clearTimeout(this.#stallTimer);
  }

  release(): void {
    clearTimeout(this.#stallTimer);
    for (const allowance of this.#allowances ?? []) allowance.release();
    this.#allowances = undefined;
    if (waiting.count > 0) garbageBytes += this.#grantedBytes;
    this.#grantedBytes = 0;
    if (garbageBytes < COLLECT_AFTER_BYTES) return;
    collectCopies(garbageBytes);
    garbageBytes = 0;
  }

  #watchForStall(): void {
    this.#stallTimer = setTimeout(() => {
      if (waiting.count === 0) this.#watchForStall();
      else this.owner.giveUp(`it stalled for ${STALL_MS / 1000} s within a large packet, while others wait for memory`);
    }, STALL_MS).unref();
  }

  async #wait(allowances: Allowance[], bytes: number, wantedBytes: number): Promise<void> {
    if (waiting.bytes + bytes > MOST_UNBUDGETED_BYTES) {
      return this.owner.giveUp("too many large packets are arriving at once");
    }
    this.#isWaiting = true;
    waiting.count++;
    waiting.bytes += bytes;
    // A release ends the wait too.
    for (const allowance of allowances) if (this.#allowances === allowances) await allowance.resize(wantedBytes);
    waiting.count--;
    waiting.bytes -= bytes;
    this.#isWaiting = false;
    if (this.#allowances === allowances) this.#watchForStall();
    this.owner.resume();
  }
}
