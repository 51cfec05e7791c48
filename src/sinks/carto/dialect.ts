// PostgreSQL behind CARTO's SQL API, which passes on an error's text but not its code.
import { postgresDialect } from "../postgres/dialect.ts";
import type { Dialect, Fault } from "../sql/dialect.ts";

export class ApiError extends Error {
  constructor(
    message: string,
    readonly fault: Fault,
  ) {
    super(message);
  }
}

/** The first that fits decides. Any other text fails the one table. */
const FAULTS: [RegExp, Fault][] = [
  [/^(null value in column "revision"|deadlock detected|could not serialize|canceling statement due to lock)/, "busy"],
  [/^(relation|schema) ".*" does not exist/s, "missing"],
  [/^(row is too big|index row)/, "too-wide"],
  [
    /^(invalid input|value too long|numeric field overflow|date\/time field value|duplicate key value|null value in column)/,
    "rejected",
  ],
  [
    /^(new row for relation .* violates check|insert or update on table|value ".*" is out of range|".*" is out of range)/s,
    "rejected",
  ],
  [
    /^(Geometry (type|SRID|has)|Column has|parse error|Coordinate values|transform:)|GeoJSON|\(at offset \d+\)/i,
    "rejected",
  ],
  [
    /read-only transaction|could not (connect|extend)|connection|too many clients|database system is|out of memory|timeout|ECONN/i,
    "unavailable",
  ],
];

export const faultOfText = (text: string): Fault => FAULTS.find(([words]) => words.test(text))?.[1] ?? "failed";

export const GEOMETRY_COLUMN = "the_geom";

const { schemaWord: _schemaWord, names, ...postgres } = postgresDialect;

/** An account has one schema, so a service is a prefix of its tables' names. */
export const cartoDialect: Dialect = {
  ...postgres,
  names: { table: names.table, column: names.column },
  systemColumns: [...postgres.systemColumns, "cartodb_id", GEOMETRY_COLUMN, "the_geom_webmercator"],
  progressColumns: `revision bigint NOT NULL, ${postgres.progressColumns}`,
  fault: (error) => (error instanceof ApiError ? error.fault : "unavailable"),
};
