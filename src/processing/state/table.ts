// A map that is kept in the channel, within a size, and whose changes can be taken back until their commit is synced.
import { Buffer } from "node:buffer";
import type { SpacedChange } from "../../channel/state.ts";
import { parseJson, stringifyJson } from "../../event/json.ts";

interface Row<T> {
  value: T;
  /** As last sealed: the row's turn in the order of changes, and its value. */
  text: string | undefined;
  bytes: number;
}

export interface TableHooks<T> {
  /** The running time at which the row wants attention. */
  dueMs?(value: T): number;
  /** Told of a row that was removed for lack of room. */
  evicted?(key: string, value: T): void;
}

/** What the database takes for a row, beyond its key and value. */
const ROW_BYTES = 32;
const MOST_ROWS_AT_ONCE = 2000;
const NEVER = Number.POSITIVE_INFINITY;

const rowBytes = (key: string, text: string) => ROW_BYTES + Buffer.byteLength(JSON.stringify(key) + text);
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
    const rows = [...stored].map(([key, text]) => ({ key, text, row: parseRow<T>(text) }));
    for (const { key, text, row } of rows.sort((a, b) => a.row[0] - b.row[0])) {
      const bytes = rowBytes(key, text);
      this.rows.set(key, { value: row[1], text, bytes });
      this.bytes += bytes;
      this.nextTurn = row[0] + 1;
    }
    this.committedBytes = this.bytes;
  }

  /** Only after its limit was lowered. Each commit then takes a step towards it. */
  get isOverLimit(): boolean {
    return this.committedBytes > this.maxBytes;
  }

  /** To change the value in place, call `set` with it as well. */
  get(key: string): T | undefined {
    return this.rows.get(key)?.value;
  }

  /** A copy of the value without the changes that may yet be taken back. */
  committed(key: string): T | undefined {
    const text = this.journal.has(key) ? this.journal.get(key) : this.rows.get(key)?.text;
    return text === undefined ? undefined : parseRow<T>(text)[1];
  }

  *entries(): Generator<[string, T]> {
    for (const [key, { value }] of this.rows) yield [key, value];
  }

  set(key: string, value: T): void {
    const row = this.rows.get(key) ?? { value, text: undefined, bytes: 0 };
    row.value = value;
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
  some(isWanted: (value: T, key: string) => boolean): [string, T][] {
    const found: [string, T][] = [];
    let bytes = 0;
    for (const [key, row] of this.rows) {
      if (!isWanted(row.value, key)) continue;
      bytes += row.bytes;
      if (found.push([key, row.value]) >= MOST_ROWS_AT_ONCE || bytes > this.maxBytes / 4) break;
    }
    return found;
  }

  due(nowMs: number): [string, T][] {
    return this.nextDueMs(nowMs) > nowMs ? [] : this.some((value) => this.dueMs(value) <= nowMs);
  }

  /** May be too early, but not when it says that something is due now. */
  nextDueMs(nowMs: number): number {
    if (this.earliestDueMs > nowMs) return this.earliestDueMs;
    this.earliestDueMs = NEVER;
    for (const { value } of this.rows.values()) this.earliestDueMs = Math.min(this.earliestDueMs, this.dueMs(value));
    return this.earliestDueMs;
  }

  /** Ends this commit's changes, and evicts what does not fit. */
  seal(): void {
    if (this.isSealed) return;
    this.isSealed = true;
    for (const key of this.journal.keys()) {
      const row = this.rows.get(key);
      if (!row) continue;
      row.text = stringifyJson([this.nextTurn++, row.value]);
      this.bytes -= row.bytes;
      row.bytes = rowBytes(key, row.text);
      this.bytes += row.bytes;
      this.earliestDueMs = Math.min(this.earliestDueMs, this.dueMs(row.value));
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
  addChanges(changes: SpacedChange[]): void {
    this.seal();
    for (const [key, before] of this.journal) {
      const text = this.rows.get(key)?.text;
      if (text !== before) changes.push({ space: this.space, key, value: text ?? null });
    }
  }

  keep(): void {
    this.journal.clear();
    this.isSealed = false;
    this.committedBytes = this.bytes;
  }

  undo(): void {
    for (const [key, text] of this.journal) {
      if (text === undefined) this.rows.delete(key);
      else this.rows.set(key, { value: parseRow<T>(text)[1], text, bytes: rowBytes(key, text) });
      this.earliestDueMs = 0;
    }
    this.bytes = this.committedBytes;
    this.keep();
  }

  private dueMs(value: T): number {
    return this.hooks.dueMs?.(value) ?? NEVER;
  }

  private evict(key: string, { value }: Row<T>): void {
    this.delete(key);
    this.hooks.evicted?.(key, value);
  }
}
