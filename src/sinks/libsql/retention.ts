// Deletes the oldest rows of a local file. Each write notes how far its tables reach, so no row's own time is trusted.
import type Database from "libsql";
import { BoundedCache } from "../../base/cache.ts";
import type { RetentionOptions } from "../options.ts";
import { runningTime, SAVE_INTERVAL_MS } from "../running-time.ts";
import { STATE_COLUMN } from "../sql/latest.ts";
import { quoted } from "../sql/statements.ts";
import { libsqlDialect } from "./dialect.ts";

/** Writes close together share a slice, which has one note for each table. Slices are deleted in order. */
const SLICES_KEPT = 50;
/** The rest of `maxBytes` is for the WAL and the next write. */
const FULLEST = 0.8;
const MOST_DELETES_A_TURN = 500;

const SCHEMA = `
  CREATE TABLE cygnet_uptime (running_ms INTEGER NOT NULL);
  INSERT INTO cygnet_uptime VALUES (0);
  CREATE TABLE cygnet_retention (
    name TEXT NOT NULL, slice INTEGER NOT NULL, last_rowid INTEGER NOT NULL, written_ms INTEGER NOT NULL,
    PRIMARY KEY (name, slice)) WITHOUT ROWID;
  CREATE INDEX cygnet_retention_order ON cygnet_retention (slice, written_ms)`;

const OUR_TABLES = `SELECT name FROM sqlite_schema AS t WHERE type = 'table' AND 4 = (
  SELECT count(*) FROM pragma_table_info(t.name) WHERE name IN ('gateway', 'received_at', 'event_id', 'extra'))
  AND NOT EXISTS (SELECT 1 FROM pragma_table_info(t.name) WHERE name = '${STATE_COLUMN}')`;

export class Retention {
  private readonly statements = new BoundedCache<Database.Statement>(4_000_000, 3500);
  private readonly nowMs: () => number;
  private readonly maxBytes: number;
  private readonly maxAgeMs: number;
  private savedAtMs: number;
  private slice: { number: number; startMs: number; bytes: number };

  constructor(
    private readonly database: Database.Database,
    { maxBytes = Infinity, maxAge = Infinity }: RetentionOptions,
    private readonly transaction: (work: () => void) => void,
  ) {
    [this.maxBytes, this.maxAgeMs] = [maxBytes, maxAge];
    const walBytes = Math.ceil(Math.min(4e6, maxBytes / 20));
    database.exec(`PRAGMA journal_size_limit = ${walBytes}; PRAGMA wal_autocheckpoint = ${Math.ceil(walBytes / 4096)}`);
    if (!this.number("SELECT count(*) FROM sqlite_schema WHERE name = 'cygnet_uptime'")) {
      transaction(() => {
        database.exec(SCHEMA);
        for (const [name] of this.rows(OUR_TABLES)) this.note(String(name), 0, 0);
      });
    }
    this.savedAtMs = this.number(
      "SELECT max(running_ms, coalesce((SELECT max(written_ms) FROM cygnet_retention), 0)) FROM cygnet_uptime",
    );
    this.nowMs = runningTime(this.savedAtMs);
    const number = this.number("SELECT max(slice) FROM cygnet_retention") + 1;
    this.slice = { number, startMs: this.savedAtMs, bytes: 0 };
  }

  private prepared(sql: string): Database.Statement {
    return this.statements.get(sql) ?? this.statements.set(sql, this.database.prepare(sql));
  }

  private rows(sql: string, ...args: unknown[]): unknown[][] {
    return this.prepared(sql).raw(true).all(args) as unknown[][];
  }

  private number(sql: string, ...args: unknown[]): number {
    return Number(this.rows(sql, ...args)[0]?.[0] ?? 0);
  }

  private bytes(pragma: "page_count" | "freelist_count"): number {
    return this.number(`SELECT ${pragma} * page_size FROM pragma_${pragma}, pragma_page_size`);
  }

  private get usedBytes(): number {
    return this.bytes("page_count") - this.bytes("freelist_count");
  }

  /** Undefined for a table that is gone, a view, and a table without rowids, none of which can be trimmed. */
  private lastRowid(name: string): number | undefined {
    if (!this.number("SELECT count(*) FROM pragma_table_list(?) WHERE type = 'table' AND NOT wr", name))
      return undefined;
    return this.number(`SELECT max(_rowid_) FROM ${quoted(libsqlDialect, name)}`);
  }

  private note(name: string, slice: number, writtenMs: number): void {
    const last = this.lastRowid(name);
    if (last) this.prepared("REPLACE INTO cygnet_retention VALUES (?, ?, ?, ?)").run([name, slice, last, writtenMs]);
  }

  /** Runs `write`, which adds rows to the tables, inside the caller's transaction. */
  recording<T>(tables: ReadonlySet<string>, write: () => T): T {
    const nowMs = this.nowMs();
    const { number, startMs, bytes } = this.slice;
    if (nowMs - startMs > this.maxAgeMs / SLICES_KEPT || bytes > this.maxBytes / SLICES_KEPT) {
      this.slice = { number: number + 1, startMs: nowMs, bytes: 0 };
    }
    // After someone empties a table its rowids start again, and the old notes must not cover the new rows.
    const lower = this.prepared("UPDATE cygnet_retention SET last_rowid = ?2 WHERE name = ?1 AND last_rowid > ?2");
    for (const name of tables) lower.run([name, this.lastRowid(name) ?? 0]);
    const bytesBefore = this.usedBytes;
    const result = write();
    for (const name of tables) this.note(name, this.slice.number, nowMs);
    this.slice.bytes += this.usedBytes - bytesBefore;
    return result;
  }

  /** The note whose rows must go next, if any must. */
  private due(): { name: string; slice: number; lastRowid: number } | undefined {
    const oldest =
      "SELECT name, slice, last_rowid, written_ms FROM cygnet_retention ORDER BY slice, written_ms LIMIT 1";
    const [name, slice, lastRowid, writtenMs] = this.rows(oldest)[0] ?? [];
    if (name === undefined) return undefined;
    const isDue = this.nowMs() - Number(writtenMs) >= this.maxAgeMs || this.usedBytes > this.maxBytes * FULLEST;
    return isDue ? { name: String(name), slice: Number(slice), lastRowid: Number(lastRowid) } : undefined;
  }

  private deleteSome(): boolean {
    const due = this.due();
    if (!due) return false;
    const table = quoted(libsqlDialect, due.name);
    const limit = Math.ceil(Math.min(2000, this.maxBytes / 20_000));
    const oldest = `SELECT _rowid_ FROM ${table} WHERE _rowid_ <= ? ORDER BY _rowid_ LIMIT ${limit}`;
    const sql = `DELETE FROM ${table} WHERE _rowid_ IN (${oldest})`;
    const deleted = this.lastRowid(due.name) ? this.prepared(sql).run([due.lastRowid]).changes : 0;
    if (deleted < limit) {
      this.prepared("DELETE FROM cygnet_retention WHERE name = ? AND slice = ?").run([due.name, due.slice]);
    }
    return true;
  }

  trim(): void {
    if (this.nowMs() - this.savedAtMs >= SAVE_INTERVAL_MS) this.saveTime();
    if (!this.due()) return;
    this.transaction(() => {
      for (let count = 0; count < MOST_DELETES_A_TURN && this.deleteSome(); ) count++;
    });
    if (this.bytes("page_count") <= this.maxBytes * ((1 + FULLEST) / 2)) return;
    this.prepared("PRAGMA incremental_vacuum").all();
    this.database.exec("PRAGMA wal_checkpoint(TRUNCATE)");
  }

  saveTime(): void {
    this.savedAtMs = this.nowMs();
    this.prepared("UPDATE cygnet_uptime SET running_ms = ?").run([this.savedAtMs]);
  }
}
