// The table that holds each entity's latest row.
import type { Column, Dialect, TableName } from "../dialect.ts";
import { quoted, quotedTable, target } from "../statements.ts";
import type { Server } from "./names.ts";

export interface LastDataTable {
  name: TableName;
  key: readonly Column[];
  timestamp: Column;
  timestampFormat: string | undefined;
}

/** SQL expressions, by column. */
export type Row = ReadonlyMap<Column, string>;

interface Spelling {
  stored(table: string, column: string): string;
  incoming(column: string): string;
  parseTime(text: string, format: string | undefined): string;
  update(key: string[], columns: string[], isNewer: string): string;
}

const SPELLINGS: Record<Server, Spelling> = {
  postgres: {
    stored: (table, column) => `${table}.${column}`,
    incoming: (column) => `excluded.${column}`,
    parseTime: (text, format) => (format ? `to_timestamp(${text}, ${format})` : `${text}::timestamptz`),
    update: (key, columns, isNewer) =>
      `ON CONFLICT (${key}) DO UPDATE SET ${columns.map((column) => `${column} = excluded.${column}`)} WHERE ${isNewer}`,
  },
  mysql: {
    stored: (_table, column) => column,
    incoming: (column) => `VALUES(${column})`,
    parseTime: (text, format) =>
      format
        ? `STR_TO_DATE(${text}, ${format})`
        : `CAST(REPLACE(REPLACE(${text}, 'Z', ''), '+00:00', '') AS DATETIME(6))`,
    update: (_key, columns, isNewer) =>
      `ON DUPLICATE KEY UPDATE ${columns.map((column) => `${column} = IF(${isNewer}, VALUES(${column}), ${column})`)}`,
  },
};

/** Replaces only a row that is strictly older, and only the columns that `row` has. */
export function upsert(server: Server, dialect: Dialect, table: LastDataTable, row: Row): string {
  const { stored, incoming, parseTime, update } = SPELLINGS[server];
  const quote = ({ name }: Column) => quoted(dialect, name);
  const format = table.timestampFormat && dialect.literal(table.timestampFormat);
  const asTime = (cell: string) => (table.timestamp.type.kind === "text" ? parseTime(cell, format) : cell);
  const timestamp = quote(table.timestamp);
  const old = stored(quotedTable(dialect, table.name), timestamp);
  const isNewer = `(${old} IS NULL OR ${asTime(old)} < ${asTime(incoming(timestamp))})`;
  const columns = [...row.keys()];
  const others = columns.filter((column) => column !== table.timestamp && !table.key.includes(column));
  const into = target(dialect, { table: table.name, columns: columns.map(({ name }) => name) });
  // The timestamp comes last, since in MySQL each assignment sees those before it.
  const onConflict = update(table.key.map(quote), [...others.map(quote), timestamp], isNewer);
  return `INSERT INTO ${into} VALUES (${[...row.values()]}) ${onConflict}`;
}

export function deletion(dialect: Dialect, table: LastDataTable, row: Row): string {
  const conditions = table.key.map((column) => `${quoted(dialect, column.name)} = ${row.get(column)}`);
  return `DELETE FROM ${quotedTable(dialect, table.name)} WHERE ${conditions.join(" AND ")}`;
}
