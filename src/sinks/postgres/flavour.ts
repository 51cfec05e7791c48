import { sql } from "kysely";
import type { Flavour } from "../sql/query/flavour.ts";
import { quotedTable } from "../sql/statements.ts";
import { columnType, postgresDialect } from "./dialect.ts";

const NUMBER_TYPES = { double: sql`float8`, exact: sql`numeric`, int64: sql`bigint` };

export const postgresFlavour: Flavour = {
  describe: (table) => sql`
    SELECT attname, attnotnull,
      CASE typtype WHEN 'd' THEN format_type(typbasetype, typtypmod) ELSE format_type(atttypid, atttypmod) END
    FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid
    WHERE attrelid = to_regclass(${quotedTable(postgresDialect, table)}) AND attnum > 0 AND NOT attisdropped
    ORDER BY attnum`,
  column: ([name, notNull, type]) => ({
    name: String(name),
    type: columnType(String(type)),
    isNullable: notNull !== "t",
  }),
  value(reference, { type: { kind } }) {
    if (kind === "bool") return sql`${reference}::int`;
    // Through text, a real's 0.1 stays 0.1.
    if (kind === "float") return sql`${reference}::text::float8`;
    return kind === "other" ? sql`${reference}::text` : reference;
  },
  exact: (text) => sql`${text}::text collate "C"`,
  number: (place, type) => sql`${place}::${NUMBER_TYPES[type]}`,
  exactNumber: String,
  timeText: (iso) => iso,
  average: (value) => sql`sum(${value})::float8 / count(${value})`,
  sortsNullsHigh: true,
};
