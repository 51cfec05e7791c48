// A local file and a server are both spoken to in whole transactions, so no lock is held across a slow or dead link.
// Marks are read first, and the commit fails if one has changed since.

import { errorText } from "../../base/errors.ts";
import type { Stream } from "../../contracts/sink.ts";
import type { Cell, Column, Insert, Mark, Session, Step, TableName } from "../sql/dialect.ts";
import type { Question } from "../sql/query/flavour.ts";
import { quotedTable, streamLiterals, target } from "../sql/statements.ts";
import { isHugeCell } from "../text.ts";
import { columnType, libsqlDialect as dialect, MARK_MOVED } from "./dialect.ts";
import { PIECES } from "./pieces.ts";

export interface Statement {
  sql: string;
  args: (string | number | bigint | null)[];
  /** The table that it adds rows to. */
  fills?: string;
}

export type Rows = unknown[][];

export interface Link {
  /** Runs the statements as one transaction, and gives the rows of each. */
  batch(statements: Statement[], mode: "read" | "write"): Promise<Rows[]>;
  /** Only a local file has these two. See pieces.ts. */
  addPieces?(cells: ReadonlyMap<string, string>): Promise<void>;
  dropPieces?(cell: string): Promise<void>;
  /** Closing the link gives it up. */
  read(question: Question): Promise<Rows>;
  close(): void;
}

const MOST_ARGUMENTS = 2000;

const plain = (sql: string): Statement => ({ sql, args: [] });

const argumentOf = (cell: Cell | undefined) => (typeof cell === "boolean" ? BigInt(cell) : (cell ?? null));

function ended(sql: string, args: Statement["args"], { onConflict, table }: Insert): Statement {
  return onConflict ? { sql: `${sql} ${onConflict}`, args } : { sql, args, fills: table.table };
}

/** Like `insertStatements`, but takes each huge cell from PIECES. It adds those to `hugeCells`, by their names there. */
function statementsWithPieces(insert: Insert, hugeCells: Map<string, string>): Statement[] {
  const { columns, rows } = insert;
  const at = rows.findIndex((row) => row.some(isHugeCell));
  if (at < 0) return insertStatements(insert);
  const args: Statement["args"] = [];
  const selected = columns.map((_name, index) => {
    const cell = rows[at]?.[index];
    if (!isHugeCell(cell)) return `?${args.push(argumentOf(cell))}`;
    const name = crypto.randomUUID();
    hugeCells.set(name, cell);
    // With the cast SQLite holds the text twice, and without it three times.
    return `CAST(group_concat(text, '') FILTER (WHERE cell = '${name}') AS TEXT)`;
  });
  return [
    ...insertStatements({ ...insert, rows: rows.slice(0, at) }),
    ended(`INSERT INTO ${target(dialect, insert)} SELECT ${selected} FROM ${PIECES} WHERE true`, args, insert),
    ...statementsWithPieces({ ...insert, rows: rows.slice(at + 1) }, hugeCells),
  ];
}

function insertStatements(insert: Insert): Statement[] {
  const { columns, rows } = insert;
  const rowsEach = Math.max(1, Math.floor(MOST_ARGUMENTS / columns.length));
  const start = `INSERT INTO ${target(dialect, insert)} VALUES `;
  const tuple = `(${columns.map(() => "?")})`;
  const statements: Statement[] = [];
  for (let first = 0; first < rows.length; first += rowsEach) {
    const part = rows.slice(first, first + rowsEach);
    const args: Statement["args"] = [];
    for (const row of part) {
      for (let index = 0; index < columns.length; index++) args.push(argumentOf(row[index]));
    }
    statements.push(ended(start + part.map(() => tuple), args, insert));
  }
  return statements;
}

export class LibsqlSession implements Session {
  private link: Link | undefined;
  private revisions = new Map<Stream, number>();
  isOpen = true;

  constructor(
    private readonly openLink: () => Promise<Link>,
    private readonly progressTable: TableName | undefined,
  ) {}

  async connect(): Promise<void> {
    this.link = await this.openLink();
  }

  private async batch(statements: Statement[], mode: "read" | "write"): Promise<Rows[]> {
    const link = this.connected;
    return statements.length > 0 ? await link.batch(statements, mode) : [];
  }

  private get connected(): Link {
    if (!this.link || !this.isOpen) throw new Error("the connection was closed");
    return this.link;
  }

  read(question: Question): Promise<Rows> {
    return this.connected.read(question);
  }

  private get marks(): string {
    if (!this.progressTable) throw new Error("a sink without a progress table has no marks");
    return quotedTable(dialect, this.progressTable);
  }

  async describe(tables: readonly TableName[]): Promise<(Column[] | undefined)[]> {
    const sql = "SELECT name, type, hidden FROM pragma_table_xinfo(?)";
    const results = await this.batch(
      tables.map(({ table }) => ({ sql, args: [table] })),
      "read",
    );
    const columnOf = ([name, type, hidden]: unknown[]): Column => ({
      name: String(name),
      type: hidden ? { kind: "computed" } : columnType(String(type)),
    });
    return results.map((rows) => (rows.length > 0 ? rows.map(columnOf) : undefined));
  }

  async execute(statements: readonly string[]): Promise<void> {
    await this.batch(statements.map(plain), "write");
  }

  select(statements: readonly string[]): Promise<Rows[]> {
    return this.batch(statements.map(plain), "read");
  }

  async begin(streams: readonly Stream[]): Promise<number[]> {
    const select = ({ epoch, sink, destination }: Stream) => ({
      sql: `SELECT sequence, revision FROM ${this.marks} WHERE epoch = ? AND sink = ? AND destination = ?`,
      args: [epoch, sink, destination],
    });
    const results = await this.batch(streams.map(select), "read");
    this.revisions = new Map(streams.map((stream, index) => [stream, Number(results[index]?.[0]?.[1] ?? 0)]));
    return results.map((rows) => Number(rows[0]?.[0] ?? 0));
  }

  private raise({ stream, sequence }: Mark, nextRevision: string): string {
    return `INSERT INTO ${this.marks} (epoch, sink, destination, sequence, revision, updated_at)
      VALUES (${streamLiterals(dialect, stream)}, ${sequence}, 1, datetime('now')) ON CONFLICT (epoch, sink, destination)
      DO UPDATE SET sequence = max(sequence, ${sequence}), revision = ${nextRevision}, updated_at = datetime('now')`;
  }

  async commit(steps: readonly Step[], marks: readonly Mark[]): Promise<void> {
    // Any other revision than the one that was read gives NULL, which the column refuses.
    const guards = marks.map((mark) =>
      plain(this.raise(mark, `CASE revision WHEN ${this.revisions.get(mark.stream)} THEN revision + 1 END`)),
    );
    const link = this.connected;
    const hugeCells = new Map<string, string>();
    const inserts = steps.flatMap((step) => {
      if (typeof step === "string") return plain(step);
      return link.addPieces ? statementsWithPieces(step, hugeCells) : insertStatements(step);
    });
    try {
      if (hugeCells.size > 0) await link.addPieces?.(hugeCells);
      await this.batch([...guards, ...inserts], "write");
    } catch (error) {
      if (!errorText(error).includes(`constraint failed: ${this.progressTable?.table}.revision`)) throw error;
      throw Object.assign(new Error("an earlier write arrived late"), { code: MARK_MOVED });
    } finally {
      for (const name of hugeCells.keys()) await link.dropPieces?.(name);
    }
  }

  async rollback(): Promise<void> {
    this.revisions.clear();
  }

  /** The new revision stops a commit that is still on its way. */
  async settledMark(stream: Stream): Promise<number> {
    const fence = `${this.raise({ stream, sequence: 0 }, "revision + 1")} RETURNING sequence`;
    const [rows] = await this.batch([plain(fence)], "write");
    return Number(rows?.[0]?.[0]);
  }

  destroy(): void {
    this.isOpen = false;
    this.link?.close();
  }
}
