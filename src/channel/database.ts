import Database from "libsql";
import { errorCode } from "../base/errors.ts";

export type Cell = string | number | Uint8Array | null;

/** For what the database can't see is wrong, such as a row that contradicts another. */
export function corruption(text: string): Error {
  return Object.assign(new Error(text), { code: "SQLITE_CORRUPT" });
}

/** No statement of ours breaks a constraint in a sound file. */
export function isCorruption(error: unknown): boolean {
  return /^SQLITE_(CORRUPT|NOTADB|CONSTRAINT)/.test(errorCode(error) ?? "");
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

/** SQLite's `synchronous = NORMAL`. */
const SYNC_AT_CHECKPOINTS = 1;

type Query = { statement: Database.Statement; textColumns: Set<string> };

/** One libSQL connection, which prepares each statement once. */
export class Connection {
  /** How long the latest COMMIT took, with its sync. */
  commitMs = 0;
  private readonly database: Database.Database;
  private readonly statements = new Map<string, Database.Statement>();
  private readonly queries = new Map<string, Query>();

  constructor(path: string) {
    this.database = new Database(path);
  }

  exec(sql: string): void {
    this.database.exec(sql);
  }

  run(sql: string, ...values: Cell[]): void {
    this.statement(sql).run(values);
  }

  /** For a SELECT. Text is fetched as bytes, because the driver aborts the process on text that damage left invalid. */
  all<Row>(sql: string, ...values: Cell[]): Row[] {
    const { statement, textColumns } = this.queries.get(sql) ?? this.prepareQuery(sql);
    const rows = statement.all(values) as Record<string, unknown>[];
    for (const row of rows) {
      for (const [name, cell] of Object.entries(row)) {
        if (cell instanceof ArrayBuffer)
          row[name] = textColumns.has(name) ? Buffer.from(cell).toString() : new Uint8Array(cell);
      }
    }
    return rows as Row[];
  }

  first<Row>(sql: string, ...values: Cell[]): Row | undefined {
    return this.all<Row>(sql, ...values)[0];
  }

  pragma(name: string): number {
    return Number((this.statement(`PRAGMA ${name}`).get([]) as Record<string, unknown>)[name]);
  }

  /** Runs a pragma that does work to its end, and gives the first column of what it reports. */
  runPragma(call: string): unknown[] {
    return this.statement(`PRAGMA ${call}`)
      .all([])
      .map((row) => Object.values(row as object)[0]);
  }

  transaction<T>(work: () => T): T {
    this.run("BEGIN IMMEDIATE");
    try {
      const result = work();
      const startedMs = performance.now();
      this.run("COMMIT");
      this.commitMs = performance.now() - startedMs;
      return result;
    } catch (error) {
      if (this.database.inTransaction) this.exec("ROLLBACK");
      throw error;
    }
  }

  /** Its commits are atomic and in order like any others, but are only synced along with a later one. */
  withoutSync<T>(work: () => T): T {
    const level = this.pragma("synchronous");
    this.exec(`PRAGMA synchronous = ${Math.min(level, SYNC_AT_CHECKPOINTS)}`);
    try {
      return work();
    } finally {
      this.exec(`PRAGMA synchronous = ${level}`);
    }
  }

  /** Folds the WAL into the main file. On a full or failing disk it stays, which loses nothing. */
  tryCheckpoint(mode: "RESTART" | "TRUNCATE"): void {
    try {
      this.runPragma(`wal_checkpoint(${mode})`);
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
    this.queries.clear();
    this.database.close();
  }

  private statement(sql: string): Database.Statement {
    const statement = this.statements.get(sql) ?? this.database.prepare(sql);
    this.statements.set(sql, statement);
    return statement;
  }

  private prepareQuery(sql: string): Query {
    const columns = this.database.prepare(sql).columns();
    const cells = columns.map(
      ({ name }) => `iif(typeof("${name}") = 'text', CAST("${name}" AS BLOB), "${name}") AS "${name}"`,
    );
    const textColumns = new Set(columns.filter(({ type }) => type?.toUpperCase() === "TEXT").map(({ name }) => name));
    const query = { statement: this.database.prepare(`SELECT ${cells} FROM (${sql})`), textColumns };
    this.queries.set(sql, query);
    return query;
  }
}
