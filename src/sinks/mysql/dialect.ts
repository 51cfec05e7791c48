import { MysqlQueryCompiler } from "kysely";
import mysql from "mysql2/promise";
import { errorText } from "../../base/errors.ts";
import type { ColumnType, Dialect, Fault } from "../sql/dialect.ts";
import { inQuotes } from "../text.ts";

/** Names hold no character beyond U+FFFF, and do not end with a space. */
const forbidden = /[\0\u{10000}-\u{10ffff}]|\s$/gu;

/** A table is also a file, in whose name most other characters take five bytes. */
const fitsFile = (name: string) => name.length <= 64 && name.replace(/\W/g, "@0000").length <= 240;

export const PACKET_TOO_LARGE = 1153;

const DUPLICATE_ENTRY = 1062;
/** When AUTO_INCREMENT has run out, MySQL gives the type's largest value again. */
const LAST_ID = new RegExp(
  `'(${[7, 8, 15, 16, 23, 24, 31, 32, 63].map((bits) => 2n ** BigInt(bits) - 1n).join("|")})'.*PRIMARY'`,
);

export const ROW_KEY = "cygnet_row";

/** By error number. */
const FAULTS: [Fault, number[]][] = [
  ["too-large", [PACKET_TOO_LARGE, 1197]],
  ["busy", [1205, 1213]],
  ["missing", [1049, 1146]],
  ["too-wide", [1118]],
  // MariaDB's `innodb_force_primary_key`, and MySQL's `sql_require_primary_key`.
  ["needs-key", [1173, 3750]],
  // AUTO_INCREMENT has run out, or no partition is made yet. Both would refuse any event.
  ["failed", [167, 1526]],
  // Bad values whose SQLSTATE does not say so, a trigger's SIGNAL, and a CHECK in MySQL.
  ["rejected", [1265, 1366, 1411, 1644, 3819]],
  // A full disk, no memory, too many connections, a read-only server, a killed query, an expired password.
  ["unavailable", [3, 1021, 1030, 1037, 1041, 1114, 1180, 1203, 1226, 1290, 1317, 1792, 1820, 1836, 1927, 3024]],
];

function fault(error: unknown): Fault {
  const { errno = 0, sqlState, fatal } = error as { errno?: number; sqlState?: string; fatal?: boolean };
  const known = FAULTS.find(([, numbers]) => numbers.includes(errno));
  if (known) return known[0];
  if (errno === DUPLICATE_ENTRY && LAST_ID.test(errorText(error))) return "failed";
  if (!sqlState || fatal || /^(08|28|70)/.test(sqlState)) return "unavailable";
  return /^2[23]/.test(sqlState) ? "rejected" : "failed";
}

/** MariaDB's JSON is this type. MySQL's own would round large integers, so both get this one. */
const JSON_TEXT = "longtext COLLATE utf8mb4_bin";

/** Reads a `COLUMN_TYPE` of the information schema. */
export function columnType(spelled: string, collation = ""): ColumnType {
  const [, name = "", first, second] = /^(\w+)(?:\((\d+)(?:,(\d+))?\))?/.exec(spelled) ?? [];
  if (`${name} COLLATE ${collation}` === JSON_TEXT) return { kind: "json" };
  if (name === "json") return { kind: "json", parsed: true, rounds: true };
  if (/text$|char$/.test(name)) return { kind: "text" };
  if (spelled === "tinyint(1)" || spelled === "bit(1)") return { kind: "bool" };
  if (/^(tiny|small|medium|big)?int$/.test(name)) return { kind: "integer", below: 2n ** 63n };
  if (name === "decimal" && second === "0") return { kind: "integer", below: 10n ** BigInt(first ?? 10) };
  if (name === "decimal") return { kind: "decimal", scale: Number(second) };
  if (name === "datetime" || name === "timestamp") return { kind: "time", decimals: Number(first ?? 0) };
  if (name === "float" || name === "double") return { kind: second === undefined ? name : "float" };
  return { kind: "other" };
}

const newType = (sql: string) => ({ sql, type: columnType(sql) });
const jsonType = { sql: JSON_TEXT, type: columnType("longtext", "utf8mb4_bin") };

export const mysqlDialect: Dialect = {
  compiler: new MysqlQueryCompiler(),
  schemaWord: "database",
  names: {
    schema: { fits: fitsFile, forbidden, reserved: /^(mysql|sys|(information|performance)_schema)$|^#mysql50#/ },
    table: { fits: fitsFile, forbidden, reserved: /^(cygnet_|#mysql50#|#sql)/ },
    column: { fits: (name) => name.length <= 64, forbidden },
  },
  systemColumns: ["db_row_id", "db_trx_id", "db_roll_ptr", "fts_doc_id"],
  newTypes: {
    number: newType("double"),
    integer: newType("decimal(65,0)"),
    text: newType("mediumtext"),
    bool: newType("tinyint(1)"),
    json: jsonType,
    time: newType("datetime(6)"),
    label: newType("text"),
    extra: jsonType,
  },
  tableOptions: " ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARACTER SET utf8mb4",
  rowKey: `${ROW_KEY} bigint unsigned AUTO_INCREMENT /*!80023 INVISIBLE */ /*M!100303 INVISIBLE */ PRIMARY KEY`,
  longestInlineBytes: 40,
  // Only a prefix of a text can be indexed, which also keeps any id from being too long.
  entityIndex: () => ({ clauses: ["KEY cygnet_entity_time (entity_id(190), time)"] }),
  upsert: { onConflict: () => "ON DUPLICATE KEY UPDATE", incoming: (column) => `VALUES(${column})` },
  addsManyColumns: true,
  progressColumns:
    "epoch varbinary(64), sink varbinary(1000), destination varbinary(1000), sequence bigint NOT NULL, " +
    "updated_at datetime NOT NULL, PRIMARY KEY (epoch, sink, destination)",
  secondsAgo: (seconds) => `utc_timestamp() - INTERVAL ${seconds} SECOND`,
  timeText: (instant) => instant.replace("T", " ").replace(/Z$/, ""),
  literal(cell) {
    if (typeof cell !== "string") return String(cell);
    // The driver's function takes fifty bytes of memory for each character that it escapes.
    return cell.length < 1000 ? mysql.escape(cell) : inQuotes(cell, "'");
  },
  fault,
};
