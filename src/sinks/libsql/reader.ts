// Queries on a local file. They run on the driver's own threads, where, unlike in a worker, they can be interrupted.
import { statSync } from "node:fs";
import { pathToFileURL } from "node:url";
import type Database from "libsql/promise";
import type { Question } from "../sql/query/flavour.ts";
import type { Rows } from "./session.ts";

const INTERRUPT_INTERVAL_MS = 20;
const LOCK_WAIT_MS = 1000;

/** Answers one question at a time, and opens the file only for the first. */
export class FileReader {
  private database: Database | undefined;
  /** None may be collected while another runs: its finalizer would block this thread until that one ends. */
  private readonly statements = new Map<string, Awaited<ReturnType<Database["prepare"]>>>();
  private inode: number | undefined;
  private isClosed = false;
  private reading: Promise<unknown> = Promise.resolve();

  constructor(private readonly path: string) {}

  read(question: Question): Promise<Rows> {
    const rows = this.answer(question);
    this.reading = rows.catch(() => {});
    return rows;
  }

  private async answer({ sql, values }: Question): Promise<Rows> {
    const { default: Driver } = await import("libsql/promise");
    if (this.isClosed) throw new Error("the connection was closed");
    const inode = statSync(this.path, { throwIfNoEntry: false })?.ino;
    if (inode === undefined) throw new Error("there is no such file: nothing has been written yet");
    if (!this.database || this.inode !== inode) {
      const replaced = this.database;
      this.database = new Driver(`${pathToFileURL(this.path)}?mode=ro`, { timeout: LOCK_WAIT_MS });
      this.inode = inode;
      this.statements.clear();
      replaced?.close();
    }
    const statement = this.statements.get(sql) ?? (await this.database.prepare(sql));
    this.statements.set(sql, statement);
    return await statement.safeIntegers(true).raw(true).all(values);
  }

  close(): void {
    const { database } = this;
    this.database = undefined;
    this.isClosed = true;
    if (!database) return;
    // An interrupt that comes before the statement has started is lost.
    const timer = setInterval(() => database.interrupt(), INTERRUPT_INTERVAL_MS);
    void this.reading.then(() => {
      clearInterval(timer);
      this.statements.clear();
      database.close();
    });
  }
}
