import { PostgresQueryCompiler } from "kysely";
import { withinBytes } from "../names.ts";
import type { Fault, TableDialect } from "../sql/dialect.ts";
import type { ColumnType } from "../sql/table-types.ts";

/** An error that the server itself gave, with its number. */
export class ServerError extends Error {
  constructor(
    message: string,
    readonly number: number,
  ) {
    super(message);
  }
}

/** By the numbers in ClickHouse's ErrorCodes.cpp. Any other fails the one table. */
const FAULTS: [Fault, number[]][] = [
  ["missing", [60, 81]],
  // A value that can't be read or converted, `throwIf`, and a constraint.
  ["rejected", [6, 26, 27, 38, 41, 69, 70, 72, 131, 376, 395, 407, 469, 675, 676, 691]],
  // A setting that it lacks, time-outs, read-only modes, logins, quotas, overload, the network, memory, the disk, Keeper.
  [
    "unavailable",
    [115, 159, 164, 192, 193, 194, 201, 202, 203, 209, 210, 236, 241, 242, 243, 285, 319, 394, 425, 516, 999],
  ],
];

export const isOfView = (error: unknown) =>
  error instanceof ServerError && error.message.includes("while pushing to view");

function fault(error: unknown): Fault {
  if (!(error instanceof ServerError)) return "unavailable";
  const known = FAULTS.find(([, numbers]) => numbers.includes(error.number))?.[0] ?? "failed";
  // The table may have the rows by the time that a materialized view fails on them.
  return known === "rejected" && isOfView(error) ? "failed" : known;
}

/** JSON is kept as text, which leaves large integers exact. The comment tells such a column from one for text. */
const JSON_COMMENT = "JSON";

/** Reads a type as `system.columns` spells it. ClickHouse stores some other value in place of one that is out of range. */
export function columnType(spelled: string, comment = ""): ColumnType {
  const inner = spelled.replace(/^(LowCardinality\()?(Nullable\()?/, "");
  const [, name = "", first, second] = /^(\w+)(?:\((\d+)?(?:, (\d+))?)?/.exec(inner) ?? [];
  const [, unsigned, bits] = /^(U?)Int(\d+)$/.exec(name) ?? [];
  if (bits) {
    const below = 2n ** BigInt(Number(bits) - (unsigned ? 0 : 1));
    return { kind: "integer", below, range: [unsigned ? 0 : -Number(below), Number(below - 1n)] };
  }
  if (name === "String") return { kind: comment === JSON_COMMENT ? "json" : "text" };
  if (name === "DateTime")
    return { kind: "time", decimals: 0, range: ["1970-01-01T00:00:00.000Z", "2105-12-31T00:00:00.000Z"] };
  if (name === "DateTime64")
    return { kind: "time", decimals: Number(first), range: ["1900-01-01T00:00:00.000Z", "2261-12-31T00:00:00.000Z"] };
  if (name === "Decimal") return { kind: "decimal", scale: Number(second) };
  if (name === "Float64") return { kind: "double" };
  if (name === "Float32") return { kind: "float" };
  if (name === "Bool") return { kind: "bool" };
  return { kind: /^(UUID|Enum|IPv|FixedString)/.test(name) ? "other" : "computed" };
}

/** A backslash escapes in names too. */
class Compiler extends PostgresQueryCompiler {
  protected override sanitizeIdentifier(name: string): string {
    return name.replace(/["\\]/g, "\\$&");
  }
}

/** A name is also a file's, in which most other characters take three bytes. */
const fitsFile = (name: string) =>
  withinBytes(180)(name.replace(/\W/gu, (character) => "%00".repeat(Buffer.byteLength(character))));
const names = { fits: fitsFile, forbidden: /\0/gu };

const newType = (sql: string) => ({ sql, type: columnType(sql) });
const jsonType = { sql: `Nullable(String) COMMENT '${JSON_COMMENT}'`, type: columnType("String", JSON_COMMENT) };

export const clickhouseDialect: TableDialect = {
  compiler: new Compiler(),
  schemaWord: "database",
  names: {
    schema: { ...names, reserved: /^(system|information_schema)$/ },
    table: { ...names, reserved: /^(cygnet_|\.)/ },
    // `a.null` would name the part of `a` that marks its NULLs.
    column: { fits: fitsFile, forbidden: /[\0.]/gu },
  },
  systemColumns: ["_row_exists", "_block_number", "_block_offset", "_part", "_part_offset", "_partition_id"],
  newTypes: {
    number: newType("Nullable(Float64)"),
    integer: newType("Nullable(Int128)"),
    text: newType("Nullable(String)"),
    bool: newType("Nullable(Bool)"),
    json: jsonType,
    time: newType("DateTime64(6, 'UTC')"),
    label: newType("String"),
    extra: jsonType,
  },
  // By arrival, since devices with wild clocks would scatter one insert over many partitions.
  tableOptions:
    " ENGINE = MergeTree PARTITION BY toYYYYMM(received_at) ORDER BY (entity_id, time)" +
    " SETTINGS non_replicated_deduplication_window = 1000",
  addsManyColumns: true,
  timeText: (instant) => instant,
  literal: (cell) => (typeof cell === "string" ? `'${cell.replace(/['\\]/g, "\\$&")}'` : String(cell)),
  fault,
};
