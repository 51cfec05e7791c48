// What differs between SQL stores. Shared code asks what a store can do, never what it is called.

import type { QueryCompiler } from "kysely";
import type { Stream } from "../../contracts/sink.ts";
import type { Instant } from "../../event/time.ts";
import type { NameRules } from "../names.ts";
import type { Flavour, Question } from "./query/flavour.ts";
import type { ColumnType, TableName } from "./table-types.ts";

export type { ColumnType, TableName };

export interface Column {
  readonly name: string;
  readonly type: ColumnType;
  /** The type in the store's own words, where a write has to repeat them. */
  readonly spelled?: string;
}

/** The types of the columns that cygnet makes. `label` is short text, and `extra` is JSON kept as it is written. */
export type NewType = "number" | "integer" | "text" | "bool" | "json" | "time" | "label" | "extra";

export interface NewColumn {
  readonly name: string;
  readonly type: NewType;
}

/** What a new table gets besides its columns, as SQL. */
export interface TableDesign {
  /** More entries for the column list. */
  readonly clauses?: readonly string[];
  /** Follows the column list. */
  readonly suffix?: string;
  /** Statements that commit with CREATE TABLE. */
  readonly after?: readonly string[];
}

/** Splits tables by time, on a store that can. */
export interface Partitioning {
  design(table: TableName): TableDesign;
  /** Makes the partitions that the rows should go to. */
  cover(session: Session, insert: Insert): Promise<void>;
  /** Deletes what retention no longer keeps. `use` lends a session. */
  expire(use: (work: (session: Session) => Promise<void>) => Promise<void>): Promise<void>;
}

export type Cell = string | number | bigint | boolean | null;

export interface Insert {
  readonly table: TableName;
  readonly columns: readonly string[];
  /** A cell that a row lacks is NULL. */
  readonly rows: readonly (readonly (Cell | undefined)[])[];
  /** Follows the values, and makes the statement an upsert. */
  readonly onConflict?: string;
}

/** A string is one whole statement, in which all of the users' text is already quoted. */
export type Step = Insert | string;

export interface Mark {
  readonly stream: Stream;
  readonly sequence: number;
}

/** A mark that is to pass the events from `first` on. */
export interface Advance extends Mark {
  readonly first: number;
}

/** One connection. */
export interface Session {
  connect(): Promise<void>;
  readonly isOpen: boolean;
  /** While set, it hardly waits for a locked table. Only on stores that lock tables one by one. */
  isImpatient?: boolean;
  /** The columns of each table, or undefined where there is no such table. */
  describe(tables: readonly TableName[]): Promise<(Column[] | undefined)[]>;
  /** Runs statements that change definitions or prune marks. */
  execute(statements: readonly string[]): Promise<void>;
  /** Runs SELECTs of our own, outside any transaction, and gives the rows of each as lists. */
  select(statements: readonly string[]): Promise<unknown[][][]>;
  /** Starts a transaction, and gives the marks, or 0. No other transaction can raise them unnoticed until it ends. */
  begin(streams: readonly Stream[]): Promise<number[]>;
  commit(steps: readonly Step[], marks: readonly Mark[]): Promise<void>;
  /** `begin` and `commit` in one round trip. It fails, having written nothing, if a mark has reached its `first`. */
  commitUnseen?(steps: readonly Step[], advances: readonly Advance[]): Promise<void>;
  rollback(): Promise<void>;
  /** Gives a mark that no earlier transaction can raise any more. */
  settledMark(stream: Stream): Promise<number>;
  /** Runs a SELECT read-only, and gives its rows as lists. A session that reads is never used to write. */
  read?(question: Question): Promise<unknown[][]>;
  /** Drops the connection without waiting for the server. */
  destroy(): void;
}

/**
 * `missing` is a table or a schema, and `busy` is a lock that was not had in time. `too-wide` is a row or an index entry
 * that fits no page, and `needs-key` a new table without a primary key.
 */
export type Fault = "unavailable" | "busy" | "missing" | "failed" | "rejected" | "too-large" | "too-wide" | "needs-key";

/** All that it takes to make tables and fill their rows, also in a store without transactions. */
export interface TableDialect {
  readonly compiler: QueryCompiler;
  /** What the store calls the container of a service's tables. Without one, the service is a prefix. */
  readonly schemaWord?: "schema" | "database";
  readonly names: { schema?: NameRules; table: NameRules; column: NameRules };
  /** Column names that the store keeps for itself. */
  readonly systemColumns: readonly string[];
  readonly newTypes: Record<NewType, { sql: string; type: ColumnType }>;
  /** Follows the column list of CREATE TABLE. */
  readonly tableOptions?: string;
  /** The column that a new table gets on a server that demands a primary key. */
  readonly rowKey?: string;
  /** The longest text that may stay in its row's page, where a row has to fit one. Longer text leaves a pointer. */
  readonly longestInlineBytes?: number;
  /** Whether one ALTER TABLE can add several columns. */
  readonly addsManyColumns: boolean;
  timeText(instant: Instant): string;
  literal(cell: Cell): string;
  fault(error: unknown): Fault;
}

export interface Dialect extends TableDialect {
  /** The index for one entity over a range of time. A renamed table keeps its own, whose name is then taken. */
  entityIndex(table: TableName): TableDesign;
  /** The start of an upsert's last clause, and how that names a new value. Columns are quoted. */
  readonly upsert: { onConflict(key: string): string; incoming(column: string): string };
  /** The column list of the progress table. */
  readonly progressColumns: string;
  /** The store's own time, so many seconds ago, as the progress table's `updated_at` has it. */
  secondsAgo(seconds: number): string;
}

export interface Store {
  readonly dialect: Dialect;
  /** Unset, it answers no named queries. */
  readonly flavour?: Flavour;
  /** Names the store in messages. Holds no secret. */
  readonly address: string;
  /** The database and schema that the URL names, where it does. */
  readonly database?: string | undefined;
  readonly schema?: string | undefined;
  /** The account to name in GRANT, quoted. */
  readonly grantee?: string | undefined;
  readonly partitioning?: Partitioning | undefined;
  /** Does no I/O. An undefined database is the URL's. */
  session(database: string | undefined, progressTable: TableName | undefined): Session;
}

/** As PostgreSQL and SQLite both spell it. */
export const ON_CONFLICT: Dialect["upsert"] = {
  onConflict: (key) => `ON CONFLICT (${key}) DO UPDATE SET`,
  incoming: (column) => `excluded.${column}`,
};

/** Long enough for other gateways' transactions, and short enough not to hold up the tables that are not locked. */
export const lockWaitMs = (timeoutMs: number) => Math.ceil(Math.min(1000, timeoutMs / 10));
