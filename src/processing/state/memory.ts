// All that processing remembers: a table for each step, its counters, and the time that the gateway has run.

import type { Clock } from "../../base/clock.ts";
import { collectIfCrowded } from "../../base/collector.ts";
import type { Log } from "../../base/log.ts";
import type { Channel } from "../../channel/channel.ts";
import type { SpacedChange } from "../../channel/state.ts";
import { StateTable } from "./table.ts";

/** Each table's eighths of the whole. They are apart so that a flood of one kind pushes out no other. */
type Shares = Readonly<Record<string, number>>;

/**
 * Replacing every row at once then still fits a transaction (3/40 of the channel, see space.ts), and the pages that
 * it touches fit the WAL.
 */
const CHANNEL_SHARE = 1 / 32;
const MOST_BYTES = 64e6;

/** The running time is read every second, so a longer gap means that the process was frozen. */
const AWAY_MS = 5000;

const NOTES = "notes";
const spaceOf = (name: string) => `processing:${name}`;

interface Notes {
  runningMs: number;
  counts: Record<string, number>;
}

export interface MemoryParts {
  channel: Channel;
  channelBytes: number;
  clock: Clock;
  log: Log;
}

export class Memory {
  /** The running time when the commit in the making began. */
  nowMs: number;
  /** The wall clock at that moment. No timer goes by it. */
  wallMs = 0;
  /** The running time at which the gateway started, or came back from being away. */
  backSinceMs: number;
  /** Small rows that are never evicted. */
  readonly notes: StateTable<unknown>;
  private readonly tables = new Map<string, StateTable<unknown>>();
  private readonly counted = new Map<string, number>();
  private runningMs: number;
  private readAtMs: number;
  private awayMs = 0;

  private constructor(
    private readonly parts: MemoryParts,
    shares: Shares,
    stored: ReadonlyMap<string, ReadonlyMap<string, string>>,
  ) {
    const allBytes = Math.min(parts.channelBytes * CHANNEL_SHARE, MOST_BYTES);
    const table = (name: string, bytes: number) => new StateTable(spaceOf(name), bytes, stored.get(name) ?? new Map());
    for (const [name, share] of Object.entries(shares))
      this.tables.set(name, table(name, Math.floor((allBytes * share) / 8)));
    this.notes = table(NOTES, Number.POSITIVE_INFINITY);
    this.runningMs = this.committed().runningMs;
    this.nowMs = this.runningMs;
    this.backSinceMs = this.runningMs;
    this.readAtMs = parts.clock.monotonicMs();
  }

  static async load(parts: MemoryParts, shares: Shares): Promise<Memory> {
    const names = [...Object.keys(shares), NOTES];
    const stored = names.map(async (name) => [name, await parts.channel.store.state(spaceOf(name))] as const);
    return new Memory(parts, shares, new Map(await Promise.all(stored)));
  }

  /** `loss` ends a warning that says what an eviction means. `evicted` tells whether the row still mattered. */
  table<T>(name: string, loss: string, evicted?: (key: string, value: T) => boolean): StateTable<T> {
    const table = this.tables.get(name) as StateTable<T>;
    table.hooks.evicted = (key, value) => {
      if (evicted && !evicted(key, value)) return;
      this.count(`evicted:${name}`);
      const text = `the memory for "${name}" is full, so ${loss}: it grows with "channel.maxBytes"`;
      this.parts.log.warnRarely(`evicted:${name}`, text);
    };
    return table;
  }

  /**
   * Goes on from run to run. It stands still while the gateway is stopped, frozen or blocked, because senders are then held
   * back through no fault of theirs.
   */
  readRunningMs(): number {
    const monotonicMs = this.parts.clock.monotonicMs();
    const elapsedMs = monotonicMs - this.readAtMs;
    const isAway = this.parts.channel.blockedBy !== undefined || elapsedMs > AWAY_MS;
    this.awayMs = isAway ? this.awayMs + elapsedMs : 0;
    if (!isAway) this.runningMs += elapsedMs;
    if (this.awayMs > AWAY_MS) this.backSinceMs = Math.floor(this.runningMs);
    this.readAtMs = monotonicMs;
    return Math.floor(this.runningMs);
  }

  get isOverLimit(): boolean {
    return this.tables.values().some((table) => table.isOverLimit);
  }

  nextDueMs(nowMs: number): number {
    return Math.min(...this.tables.values().map((table) => table.nextDueMs(nowMs)));
  }

  count(name: string, amount = 1): void {
    this.counted.set(name, (this.counted.get(name) ?? 0) + amount);
  }

  committed(): Notes {
    return (this.notes.committed(NOTES) as Notes | undefined) ?? { runningMs: 0, counts: {} };
  }

  usage(count: (name: string) => number) {
    const usages = [...this.tables].map(
      ([name, { bytes, maxBytes }]) => [name, { bytes, maxBytes, evicted: count(`evicted:${name}`) }] as const,
    );
    return Object.fromEntries(usages);
  }

  begin(): void {
    this.nowMs = this.readRunningMs();
    this.wallMs = this.parts.clock.wallMs();
  }

  /** Ends the changes to the tables, and evicts what does not fit. */
  evict(): void {
    for (const table of this.tables.values()) table.seal(this.nowMs);
  }

  seal(): SpacedChange[] {
    const changes: SpacedChange[] = [];
    for (const table of this.tables.values()) table.addChanges(changes, this.nowMs);
    const { counts } = this.committed();
    for (const [name, amount] of this.counted) counts[name] = (counts[name] ?? 0) + amount;
    this.notes.set(NOTES, { runningMs: this.nowMs, counts } satisfies Notes);
    this.notes.addChanges(changes, this.nowMs);
    return changes;
  }

  end(isStored: boolean): void {
    this.counted.clear();
    if (this.tables.values().some((table) => table.isChurning)) setImmediate(collectIfCrowded);
    for (const table of [...this.tables.values(), this.notes]) {
      if (isStored) table.keep();
      else table.undo();
    }
  }
}
