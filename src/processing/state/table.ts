// A map that is kept in the channel, within a size, and whose changes can be taken back until their commit is synced.
import { Buffer } from "node:buffer";
import type { SpacedChange } from "../../channel/state.ts";
import { parseJson, stringifyJson } from "../../event/json.ts";

interface Row<T> {
  /** A large table keeps only the text, which takes a fraction of the memory. */
  value: T | undefined;
  /** As last sealed: the row's turn in the order of changes, and its value. */
  text: string | undefined;
  bytes: number;
  /** When the hook is next asked whether the row is due. */
  dueMs: number;
}

export interface TableHooks<T> {
  /** The running time at which the row wants attention. It may be asked again then, and name a later time. */
  dueMs?(value: T, key: string, nowMs: number): number;
  /** Told of a row that was removed for lack of room. */
  evicted?(key: string, value: T): void;
}

/** What the database takes for a row, beyond its key and value. */
const ROW_BYTES = 32;
const MOST_ROWS_AT_ONCE = 2000;
/** Up to this size a table also keeps its values as objects, which spares parsing them for each commit. */
const MOST_PARSED_BYTES = 1_500_000;
const NEVER = Number.POSITIVE_INFINITY;

const rowBytes = (key: string, text: string) =>
  ROW_BYTES + Buffer.byteLength(JSON.stringify(key)) + Buffer.byteLength(text);
const parseRow = <T>(text: string) => parseJson(text) as unknown as [turn: number, value: T];

export class StateTable<T> {
  bytes = 0;
  hooks: TableHooks<T> = {};
  /** The one that was changed longest ago comes first. */
  private readonly rows = new Map<string, Row<T>>();
  /** For each key that the commit in the making has changed, its text before that. */
  private readonly journal = new Map<string, string | undefined>();
  private committedBytes: number;
  private isSealed = false;
  private nextTurn = 0;
  private earliestDueMs = 0;

  constructor(
    private readonly space: string,
    readonly maxBytes: number,
    stored: ReadonlyMap<string, string>,
  ) {
    const rows = [...stored].map(([key, text]) => ({ key, text, turn: Number.parseInt(text.slice(1, 20), 10) }));
    for (const { key, text, turn } of rows.sort((a, b) => a.turn - b.turn)) {
      const bytes = rowBytes(key, text);
      this.rows.set(key, { value: undefined, text, bytes, dueMs: 0 });
      this.bytes += bytes;
      this.nextTurn = turn + 1;
    }
    this.committedBytes = this.bytes;
  }

  /** Whether the commit in the making changes a table that is large. */
  get isChurning(): boolean {
    return this.journal.size > 0 && this.bytes > MOST_PARSED_BYTES;
  }

  /** Only after its limit was lowered. Each commit then takes a step towards it. */
  get isOverLimit(): boolean {
    return this.committedBytes > this.maxBytes;
  }

  /** To change the value in place, call `set` with it as well. */
  get(key: string): T | undefined {
    const row = this.rows.get(key);
    return row && this.valueIn(row);
  }

  /** A copy of the value without the changes that may yet be taken back. */
  committed(key: string): T | undefined {
    const text = this.journal.has(key) ? this.journal.get(key) : this.rows.get(key)?.text;
    return text === undefined ? undefined : parseRow<T>(text)[1];
  }

  *entries(): Generator<[string, T]> {
    for (const [key, row] of this.rows) yield [key, this.valueIn(row)];
  }

  get size(): number {
    return this.rows.size;
  }

  keys(): IteratorObject<string> {
    return this.rows.keys();
  }

  committedKeys(): string[] {
    const changed = [...this.journal].flatMap(([key, before]) => (before === undefined ? [] : [key]));
    return [...this.rows.keys().filter((key) => !this.journal.has(key)), ...changed];
  }

  set(key: string, value: T): void {
    const row = this.rows.get(key) ?? { value, text: undefined, bytes: 0, dueMs: 0 };
    row.value = value;
    row.dueMs = 0;
    if (!this.journal.has(key)) {
      this.journal.set(key, row.text);
      this.rows.delete(key);
    }
    this.rows.set(key, row);
  }

  delete(key: string): void {
    const row = this.rows.get(key);
    if (!row) return;
    if (!this.journal.has(key)) this.journal.set(key, row.text);
    this.rows.delete(key);
    this.bytes -= row.bytes;
  }

  /** As many of the wanted rows as one commit can always change. */
  some(isWanted: (key: string, row: Row<T>) => boolean): [string, T][] {
    const found: [string, T][] = [];
    let bytes = 0;
    for (const [key, row] of this.rows) {
      if (!isWanted(key, row)) continue;
      bytes += row.bytes;
      if (found.push([key, this.valueIn(row)]) >= MOST_ROWS_AT_ONCE || bytes > this.maxBytes / 4) break;
    }
    return found;
  }

  due(nowMs: number): [string, T][] {
    return this.nextDueMs(nowMs) > nowMs ? [] : this.some((key, row) => this.schedule(key, row, nowMs) <= nowMs);
  }

  /** Some of the rows that will be due at any time. */
  waiting(nowMs: number): [string, T][] {
    return this.some((key, row) => this.schedule(key, row, nowMs) < NEVER);
  }

  /** For when rows may be due earlier than the hook had said. */
  reschedule(): void {
    for (const row of this.rows.values()) row.dueMs = 0;
    this.earliestDueMs = 0;
  }

  /** May be too early, but not when it says that something is due now. */
  nextDueMs(nowMs: number): number {
    if (this.earliestDueMs > nowMs) return this.earliestDueMs;
    this.earliestDueMs = NEVER;
    for (const [key, row] of this.rows)
      this.earliestDueMs = Math.min(this.earliestDueMs, this.schedule(key, row, nowMs));
    return this.earliestDueMs;
  }

  /** Ends this commit's changes, and evicts what does not fit. */
  seal(nowMs: number): void {
    if (this.isSealed) return;
    this.isSealed = true;
    for (const key of this.journal.keys()) {
      const row = this.rows.get(key);
      if (!row) continue;
      row.text = stringifyJson([this.nextTurn++, row.value]);
      this.bytes -= row.bytes;
      row.bytes = rowBytes(key, row.text);
      this.bytes += row.bytes;
      this.earliestDueMs = Math.min(this.earliestDueMs, this.schedule(key, row, nowMs));
      // It would push out all the others.
      if (row.bytes > this.maxBytes / 2) this.evict(key, row);
    }
    // A table whose limit was lowered shrinks in steps, since one commit could not hold all the deletions.
    const targetBytes = Math.max(this.maxBytes, this.committedBytes - this.maxBytes / 4);
    for (const [key, row] of this.bytes > targetBytes ? this.rows : []) {
      this.evict(key, row);
      if (this.bytes <= targetBytes) break;
    }
  }

  /** One for each key that differs from what is stored. */
  addChanges(changes: SpacedChange[], nowMs: number): void {
    this.seal(nowMs);
    for (const [key, before] of this.journal) {
      const text = this.rows.get(key)?.text;
      if (text !== before) changes.push({ space: this.space, key, value: text ?? null });
    }
  }

  keep(): void {
    for (const key of this.bytes > MOST_PARSED_BYTES ? this.journal.keys() : []) {
      const row = this.rows.get(key);
      if (row) row.value = undefined;
    }
    this.journal.clear();
    this.isSealed = false;
    this.committedBytes = this.bytes;
  }

  undo(): void {
    for (const [key, text] of this.journal) {
      if (text === undefined) this.rows.delete(key);
      else this.rows.set(key, { value: undefined, text, bytes: rowBytes(key, text), dueMs: 0 });
      this.earliestDueMs = 0;
    }
    this.bytes = this.committedBytes;
    this.keep();
  }

  private valueIn(row: Row<T>): T {
    if (row.value !== undefined) return row.value;
    const [, value] = parseRow<T>(row.text as string);
    if (this.bytes <= MOST_PARSED_BYTES) row.value = value;
    return value;
  }

  private schedule(key: string, row: Row<T>, nowMs: number): number {
    if (row.dueMs <= nowMs) row.dueMs = this.hooks.dueMs?.(this.valueIn(row), key, nowMs) ?? NEVER;
    return row.dueMs;
  }

  private evict(key: string, row: Row<T>): void {
    this.delete(key);
    this.hooks.evicted?.(key, this.valueIn(row));
  }
}
