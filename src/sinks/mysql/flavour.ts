import { sql } from "kysely";
import type { Flavour } from "../sql/query/flavour.ts";
import { columnType, mysqlDialect } from "./dialect.ts";

export const mysqlFlavour: Flavour = {
  describe: ({ schema, table }) => sql`
    SELECT column_name, is_nullable, column_type, collation_name FROM information_schema.columns
    WHERE table_schema = ${schema} AND table_name = ${table} ORDER BY ordinal_position`,
  column: ([name, nullable, type, collation]) => ({
    name: String(name),
    type: columnType(String(type), String(collation)),
    isNullable: String(nullable) === "YES",
  }),
  value(reference, { type: { kind } }) {
    if (kind === "bool") return sql`(${reference} <> 0)`;
    // Through text, a float's 0.1 stays 0.1.
    if (kind === "float") return sql`(cast(${reference} as char) + 0e0)`;
    return kind === "other" ? sql`cast(${reference} as char)` : reference;
  },
  // Even utf8mb4_bin ignores spaces at the end.
  exact: (text) => sql`cast(convert(${text} using utf8mb4) as binary)`,
  number: (place, type) => (type === "double" ? place : sql`cast(${place} as decimal(65,30))`),
  exactNumber: String,
  timeText: mysqlDialect.timeText,
  // The store's own mean of integers has only four decimals.
  average: (value) => sql`sum(${value}) * 1e0 / count(${value})`,
};
