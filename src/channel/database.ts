import Database from "libsql";
import { errorCode } from "../errors.ts";

export type Cell = string | number | Uint8Array | null;

/** For what the database can't see is wrong, such as a row that contradicts another. */
export function corruption(text: string): Error {
  return Object.assign(new Error(text), { code: "SQLITE_CORRUPT" });
}

export function isCorruption(error: unknown): boolean {
  return /^SQLITE_(CORRUPT|NOTADB)/.test(errorCode(error) ?? "");
}

/** Users' text is stored as JSON, since the driver cuts a string at a NUL and mends lone surrogates. */
export const quote = (text: string): string => JSON.stringify(text);

export function parseStored<T>(json: string): T {
  try {
    return JSON.parse(json);
  } catch {
    throw corruption("a stored text is not the JSON that was written");
  }
}

/** One libSQL connection, which prepares each statement once. */
export class Connection {
  private readonly database: Database.Database;
  private readonly statements = new Map<string, Database.Statement>();

  constructor(path: string) {
    this.database = new Database(path);
  }

  exec(sql: string): void {
    this.database.exec(sql);
  }

  run(sql: string, ...values: Cell[]): void {
    this.using(sql, (statement) => statement.run(values));
  }

  all<Row>(sql: string, ...values: Cell[]): Row[] {
    return this.using(sql, (statement) => statement.all(values) as Record<string, unknown>[]).map((row) => {
      for (const name in row) if (row[name] instanceof ArrayBuffer) row[name] = new Uint8Array(row[name]);
      return row as Row;
    });
  }

  first<Row>(sql: string, ...values: Cell[]): Row | undefined {
    return this.all<Row>(sql, ...values)[0];
  }

  pragma(name: string): number {
    return Number(Object.values(this.first<object>(`PRAGMA ${name}`) ?? {})[0]);
  }

  transaction<T>(work: () => T): T {
    this.run("BEGIN IMMEDIATE");
    try {
      const result = work();
      this.run("COMMIT");
      return result;
    } catch (error) {
      if (this.database.inTransaction) this.exec("ROLLBACK");
      throw error;
    }
  }

  /** Folds the WAL into the main file. On a full or failing disk it stays, which loses nothing. */
  tryCheckpoint(mode: "RESTART" | "TRUNCATE"): void {
    try {
      this.all(`PRAGMA wal_checkpoint(${mode})`);
    } catch (error) {
      if (!/^SQLITE_(FULL|IOERR)/.test(errorCode(error) ?? "")) throw error;
    }
  }

  /** Folds the WAL into the file and gives up its lock, which closing alone leaves to the garbage collector. */
  close(): void {
    try {
      this.exec("PRAGMA journal_mode = DELETE; PRAGMA locking_mode = NORMAL; SELECT count(*) FROM sqlite_schema");
    } catch {
      // A full or failing disk keeps its WAL, and the next start reads it.
    }
    this.abandon();
  }

  /** Closes without tidying up, for a file that is damaged or is not ours. */
  abandon(): void {
    this.statements.clear();
    this.database.close();
  }

  private using<T>(sql: string, use: (statement: Database.Statement) => T): T {
    const statement = this.statements.get(sql) ?? this.database.prepare(sql);
    this.statements.set(sql, statement);
    return use(statement);
  }
}
