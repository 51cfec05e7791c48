import { SqliteQueryCompiler } from "kysely";
import { errorCode, errorText } from "../../base/errors.ts";
import { withinBytes } from "../names.ts";
import { type ColumnType, type Dialect, type Fault, ON_CONFLICT } from "../sql/dialect.ts";
import { companionName, quoted, quotedTable } from "../sql/statements.ts";

const names = { fits: withinBytes(200), forbidden: /\0/gu };

/** The code of the error for a mark that changed between reading it and committing. */
export const MARK_MOVED = "MARK_MOVED";

/** A replica passes writes on to its primary, and keeps only the text of an error. */
const PROXIED: [RegExp, string][] = [
  [/constraint failed|datatype mismatch|string or blob too big/, "SQLITE_CONSTRAINT"],
  [
    /no such (table|column)|has no column|already exists|duplicate column|too many columns|because it is a view/,
    "SQLITE_ERROR",
  ],
];

function fault(error: unknown): Fault {
  const given = errorCode(error) ?? "";
  const code = (given === "PROXY_ERROR" && PROXIED.find(([words]) => words.test(errorText(error)))?.[1]) || given;
  if (code === MARK_MOVED) return "busy";
  if (code === "SERVER_ERROR" && /status 413\b/.test(errorText(error))) return "too-large";
  if (/^SQLITE_(CONSTRAINT|MISMATCH|TOOBIG)/.test(code)) return "rejected";
  // A server gives the last three for what a local file calls SQLITE_ERROR.
  if (!/^(SQLITE_ERROR|SQLITE_UNKNOWN|SQL_INPUT_ERROR|SQL_PARSE_ERROR)/.test(code)) return "unavailable";
  return errorText(error).includes("no such table") ? "missing" : "failed";
}

/** Reads a declared type, much as SQLite does to find a column's affinity. */
export function columnType(declared: string): ColumnType {
  if (/bool/i.test(declared)) return { kind: "bool" };
  if (/json/i.test(declared)) return { kind: "json", rounds: !/text/i.test(declared) };
  if (/int/i.test(declared)) return { kind: "integer", below: 2n ** 63n };
  if (/char|clob|text/i.test(declared)) return { kind: "text" };
  if (/date|time/i.test(declared)) return { kind: "time", decimals: 9 };
  return { kind: /^$|blob|any/i.test(declared) ? "any" : "double" };
}

const newType = (sql: string) => ({ sql, type: columnType(sql) });

export const libsqlDialect: Dialect = {
  compiler: new SqliteQueryCompiler(),
  names: { table: { ...names, reserved: /^(cygnet|sqlite|libsql)_/ }, column: names },
  systemColumns: ["rowid", "_rowid_"],
  newTypes: {
    number: newType("REAL"),
    integer: newType("INTEGER"),
    text: newType("TEXT"),
    bool: newType("BOOLEAN"),
    // Declared as JSON alone, a column would turn the text of a large integer into a double.
    json: newType("JSON TEXT"),
    time: newType("TEXT"),
    label: newType("TEXT"),
    extra: newType("JSON TEXT"),
  },
  entityIndex(table) {
    const index = quoted(libsqlDialect, companionName(table, "index"));
    return { after: [`CREATE INDEX ${index} ON ${quotedTable(libsqlDialect, table)} (entity_id, time)`] };
  },
  upsert: ON_CONFLICT,
  addsManyColumns: false,
  progressColumns:
    "epoch TEXT NOT NULL, sink TEXT NOT NULL, destination TEXT NOT NULL, sequence INTEGER NOT NULL, " +
    "revision INTEGER NOT NULL, updated_at TEXT NOT NULL, PRIMARY KEY (epoch, sink, destination)",
  secondsAgo: (seconds) => `datetime('now', '-${seconds} seconds')`,
  timeText: (instant) => instant,
  literal: (cell) => (typeof cell === "string" ? `'${cell.replaceAll("'", "''")}'` : String(cell)),
  fault,
};
