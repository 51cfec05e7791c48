import { PostgresQueryCompiler } from "kysely";
import pg from "pg";
import { withinBytes } from "../names.ts";
import { type ColumnType, type Dialect, type Fault, ON_CONFLICT } from "../sql/dialect.ts";
import { quotedTable } from "../sql/statements.ts";

const names = { fits: withinBytes(63), forbidden: /\0/gu };

/** By SQLSTATE, or by its class. Any other answer fails the one destination. */
const FAULTS: [RegExp, Fault][] = [
  [/^(08|25006|25P03|28|53|57|58|F0)/, "unavailable"],
  [/^(40|55P03)/, "busy"],
  [/^(3F000|42P01)/, "missing"],
  // A sequence has run out.
  [/^2200H/, "failed"],
  [/^(22|23|27|44|P0|42804|54000)/, "rejected"],
];

/** "Program limit exceeded" is told apart by the server's function that raised it, which no locale changes. */
const LIMITS: [RegExp, Fault][] = [
  [/^(RelationGetBufferForTuple|raw_heap_insert|_bt_check_third_page|index_form_tuple)/, "too-wide"],
  // The server stops to avoid a wraparound, or the table is as large as one can be.
  [/^GetNew(Transaction|MultiXact)Id$/, "unavailable"],
  [/extend/i, "failed"],
];

function fault(error: unknown): Fault {
  if (!(error instanceof pg.DatabaseError)) return "unavailable";
  const ofLimit = error.code === "54000" && LIMITS.find(([routines]) => routines.test(error.routine ?? ""));
  if (ofLimit) return ofLimit[1];
  // The one check that has no name is that some partition takes the row.
  if (error.code === "23514" && !error.constraint) return "failed";
  // The next number of a `bigint` sequence does not fit its column. Our own values fail while their text is read.
  if (error.code === "22003" && /^int8[24]$/.test(error.routine ?? "")) return "failed";
  // PostGIS reports a bad geometry as an internal error.
  if (error.code === "XX000" && error.file?.startsWith("lwgeom")) return "rejected";
  return FAULTS.find(([codes]) => codes.test(error.code ?? ""))?.[1] ?? "failed";
}

/** Reads a type as `format_type` spells it. */
export function columnType(spelled: string): ColumnType {
  const [, first, second] = /\((\d+)(?:,(-?\d+))?\)/.exec(spelled) ?? [];
  const name = spelled.replace(/\(.*\)/, "");
  if (/^(text|citext|character( varying)?)$/.test(name)) return { kind: "text" };
  if (/^(smallint|integer|bigint)$/.test(name)) return { kind: "integer", below: 2n ** 63n };
  if (/^timestamp with(out)? time zone$/.test(name)) return { kind: "time", decimals: Number(first ?? 6) };
  if (name === "numeric" && first && Number(second) <= 0) return { kind: "integer", below: 10n ** BigInt(first) };
  if (name === "numeric") return { kind: "decimal", scale: second === undefined ? undefined : Number(second) };
  if (name === "json" || name === "jsonb") return { kind: "json", parsed: name === "jsonb" };
  if (name === "double precision") return { kind: "double" };
  if (name === "real") return { kind: "float" };
  return { kind: name === "boolean" ? "bool" : "other" };
}

const newType = (sql: string) => ({ sql, type: columnType(sql) });

export const postgresDialect: Dialect = {
  compiler: new PostgresQueryCompiler(),
  schemaWord: "schema",
  names: {
    schema: { ...names, reserved: /^(pg_|information_schema$)/ },
    table: { ...names, reserved: /^(cygnet_|pg_)/ },
    column: names,
  },
  systemColumns: ["tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"],
  newTypes: {
    number: newType("double precision"),
    integer: newType("numeric"),
    text: newType("text"),
    bool: newType("boolean"),
    json: newType("jsonb"),
    time: newType("timestamp with time zone"),
    label: newType("text"),
    extra: newType("json"),
  },
  longestInlineBytes: 24,
  entityIndex: (table) => ({ after: [`CREATE INDEX ON ${quotedTable(postgresDialect, table)} (entity_id, time)`] }),
  upsert: ON_CONFLICT,
  addsManyColumns: true,
  progressColumns:
    "epoch text, sink text, destination text, sequence bigint NOT NULL, updated_at timestamptz NOT NULL, " +
    "PRIMARY KEY (epoch, sink, destination)",
  secondsAgo: (seconds) => `now() - interval '1 second' * ${seconds}`,
  timeText: (instant) => instant,
  literal: (cell) => (typeof cell === "string" ? pg.escapeLiteral(cell) : String(cell)),
  fault,
};
