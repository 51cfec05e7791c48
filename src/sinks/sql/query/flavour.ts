// What differs between SQL stores when they are asked.
import type { RawBuilder } from "kysely";
import type { ColumnType, TableName } from "../table-types.ts";

export type Sql = RawBuilder<unknown>;
export type Bound = string | number | bigint | null;

export interface Question {
  readonly sql: string;
  readonly values: readonly Bound[];
  readonly timeoutMs: number;
}

export interface QueryColumn {
  readonly name: string;
  readonly type: ColumnType;
  readonly isNullable: boolean;
  /** A time that is not kept in the form that the flavour's `timeText` gives. */
  readonly needsConversion?: boolean;
}

export interface Flavour {
  /** Asks the catalogue. `column` reads each row. */
  describe(table: TableName): Sql;
  column(row: readonly unknown[], all: readonly (readonly unknown[])[]): QueryColumn;
  /** The column as a value that can be compared and summed. A boolean becomes 0 or 1, and an unknown type text. */
  value(reference: Sql, column: QueryColumn): Sql;
  /** Text that compares by code points, whatever its collation. */
  exact(text: Sql): Sql;
  /** `place` stands for a bound value. */
  number(place: Sql, type: "double" | "exact" | "int64"): Sql;
  /** How a number is bound for a comparison that must not round it. */
  exactNumber(number: number | bigint): Bound;
  timeText(iso: string): string;
  average(value: Sql): Sql;
  /** The store sorts nulls above all values, unless told otherwise. */
  readonly sortsNullsHigh?: boolean;
  /** Goes around the whole statement. */
  wrap?(select: Sql): Sql;
}

export function int64Of(number: number | bigint): bigint | undefined {
  if (typeof number === "number" && !Number.isInteger(number)) return undefined;
  return BigInt.asIntN(64, BigInt(number)) === BigInt(number) ? BigInt(number) : undefined;
}
