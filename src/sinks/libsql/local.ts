// A local file, in a worker thread.

import { statSync } from "node:fs";
import { dirname } from "node:path";
import Database from "libsql";
import { makeFolder } from "../folders.ts";
import type { RetentionOptions } from "../options.ts";
import { Pieces } from "./pieces.ts";
import { Retention } from "./retention.ts";
import type { Rows, Statement } from "./session.ts";

export interface LocalOptions {
  path: string;
  retention: RetentionOptions | undefined;
  lockWaitMs: number;
}

export class LocalFile {
  private readonly database: Database.Database;
  private readonly inode: number;
  private readonly retention: Retention | undefined;
  private readonly pieces: Pieces;

  constructor(private readonly options: LocalOptions) {
    const database = new Database(options.path);
    this.database = database;
    // WAL lets other programs read meanwhile. auto_vacuum takes effect only in a new file, and lets that shrink.
    database.exec(`PRAGMA busy_timeout = ${options.lockWaitMs}; PRAGMA auto_vacuum = INCREMENTAL;
      PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL`);
    this.inode = statSync(options.path).ino;
    this.pieces = new Pieces(database, `${options.path}-pieces`);
    this.retention = options.retention && new Retention(database, options.retention, (work) => this.transaction(work));
  }

  batch(statements: Statement[], mode: "read" | "write"): Rows[] {
    const prepared = new Map<string, Database.Statement>();
    const run = ({ sql, args, fills }: Statement): Rows => {
      const statement = prepared.get(sql) ?? this.database.prepare(sql);
      prepared.set(sql, statement);
      if (!fills && statement.columns().length > 0) return statement.raw(true).all(args) as Rows;
      statement.run(args);
      return [];
    };
    this.checkInPlace();
    if (mode === "read") return statements.map(run);
    const filled = new Set(statements.flatMap(({ fills }) => fills ?? []));
    const work = () => statements.map(run);
    const results = this.transaction(() => (this.retention ? this.retention.recording(filled, work) : work()));
    this.checkInPlace();
    return results;
  }

  addPiece(cell: string, text: string): void {
    this.pieces.add(cell, text);
  }

  dropPieces(cell: string): void {
    this.pieces.drop(cell);
  }

  /** SQLite would go on writing to a file that was deleted, where nobody could ever read the events. */
  private checkInPlace(): void {
    if (statSync(this.options.path, { throwIfNoEntry: false })?.ino === this.inode) return;
    throw Object.assign(new Error("the file was moved or deleted, and will be made anew"), { code: "FILE_GONE" });
  }

  private transaction<T>(work: () => T): T {
    this.database.exec("BEGIN IMMEDIATE");
    try {
      const result = work();
      this.database.exec("COMMIT");
      return result;
    } catch (error) {
      if (this.database.inTransaction) this.database.exec("ROLLBACK");
      throw error;
    }
  }

  trim(): void {
    this.retention?.trim();
  }

  /** Leaves all the rows in the one file, unless a reader is in the way. */
  close(): void {
    this.checkInPlace();
    this.retention?.saveTime();
    this.database.exec("PRAGMA wal_checkpoint(TRUNCATE)");
    this.database.close();
  }
}

export async function openLocalFile(options: LocalOptions): Promise<LocalFile> {
  await makeFolder(dirname(options.path));
  return new LocalFile(options);
}
