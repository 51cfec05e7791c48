// SQL text that all stores share.

import { randomBytes } from "node:crypto";
import { createQueryId, type RawBuilder, sql } from "kysely";
import type { Stream } from "../../contracts/sink.ts";
import type { Insert, NewColumn, TableDesign, TableDialect, TableName } from "./dialect.ts";

function text(dialect: TableDialect, statement: RawBuilder<unknown>): string {
  return dialect.compiler.compileQuery(statement.toOperationNode(), createQueryId()).sql;
}

// kysely's own table and column arguments split at dots, which users' names may hold.
export const tableId = ({ schema, table }: TableName) => (schema === undefined ? sql.id(table) : sql.id(schema, table));

export const quoted = (dialect: TableDialect, name: string) => text(dialect, sql.id(name));

export const quotedTable = (dialect: TableDialect, table: TableName) => text(dialect, tableId(table));

/** For messages. */
export const tableLabel = ({ schema, table }: TableName) => `"${schema === undefined ? "" : `${schema}.`}${table}"`;

const definition = (dialect: TableDialect, { name, type }: NewColumn) =>
  sql`${sql.id(name)} ${sql.raw(dialect.newTypes[type].sql)}`;

export const createSchema = (dialect: TableDialect, schema: string) =>
  text(dialect, sql`CREATE ${sql.raw(dialect.schemaWord?.toUpperCase() ?? "SCHEMA")} IF NOT EXISTS ${sql.id(schema)}`);

/** `columns` may be the list's SQL text. */
export function createTable(
  dialect: TableDialect,
  table: TableName,
  columns: readonly NewColumn[] | string,
  designs: readonly TableDesign[] = [],
): string[] {
  const list =
    typeof columns === "string" ? [columns] : columns.map((each) => text(dialect, definition(dialect, each)));
  const entries = [...list, ...designs.flatMap(({ clauses = [] }) => clauses)].join(", ");
  const suffix = (dialect.tableOptions ?? "") + designs.map((design) => design.suffix ?? "").join("");
  return [
    `CREATE TABLE ${quotedTable(dialect, table)} (${entries})${suffix}`,
    ...designs.flatMap(({ after = [] }) => after),
  ];
}

/**
 * A name for a table's index or partition. No sender can take it, since their tables never start with `cygnet_`. It
 * ends at random, since a table that was renamed keeps the names of its own.
 */
export const companionName = ({ table }: TableName, what: string) =>
  `cygnet_${table}_${what}_${randomBytes(3).toString("hex")}`;

export function addColumns(dialect: TableDialect, table: TableName, columns: readonly NewColumn[]): string[] {
  const additions = columns.map((column) => sql`ADD COLUMN ${definition(dialect, column)}`);
  const clauses = dialect.addsManyColumns ? [sql.join(additions)] : additions;
  return clauses.map((clause) => text(dialect, sql`ALTER TABLE ${tableId(table)} ${clause}`));
}

/** `"table" ("a", "b")`, as INSERT and COPY name their target. */
export function target(dialect: TableDialect, { table, columns }: Pick<Insert, "table" | "columns">): string {
  return text(dialect, sql`${tableId(table)} (${sql.join(columns.map((name) => sql.id(name)))})`);
}

const STATEMENT_LENGTH = 100_000;

/** Splits tuples of SQL expressions over statements of a size that every server takes. */
export function insertTuples(into: string, tuples: readonly string[]): string[] {
  const statements: string[] = [];
  let values = "";
  for (const tuple of tuples) {
    if (values !== "" && values.length + tuple.length > STATEMENT_LENGTH) {
      statements.push(values);
      values = "";
    }
    values += values === "" ? `(${tuple})` : `,(${tuple})`;
  }
  if (values !== "") statements.push(values);
  return statements.map((list) => `INSERT INTO ${into} VALUES ${list}`);
}

export function insertLiterals(dialect: TableDialect, insert: Insert): string[] {
  const tuples = insert.rows.map((row) => insert.columns.map((_, at) => dialect.literal(row[at] ?? null)).join(","));
  const statements = insertTuples(target(dialect, insert), tuples);
  return insert.onConflict ? statements.map((statement) => `${statement} ${insert.onConflict}`) : statements;
}

/** The key of a mark, as three literals. */
export function streamLiterals(dialect: TableDialect, { epoch, sink, destination }: Stream): string {
  return [epoch, sink, destination].map(dialect.literal).join(", ");
}

/** Puts rows of the progress table in the order of the streams. */
export function marksOf(streams: readonly Stream[], rows: readonly Record<string, unknown>[]): number[] {
  const key = ({ epoch, sink, destination }: Partial<Record<keyof Stream, unknown>>) =>
    `${epoch}\0${sink}\0${destination}`;
  const marks = new Map(rows.map((row) => [key(row), Number(row.sequence)]));
  return streams.map((stream) => marks.get(key(stream)) ?? 0);
}
