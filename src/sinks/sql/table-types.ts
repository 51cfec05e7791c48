export interface TableName {
  /** Undefined is the connection's own. */
  readonly schema?: string | undefined;
  readonly table: string;
}

export type ColumnType =
  | { kind: "double" | "float" | "text" | "bool" }
  | { kind: "integer"; below: bigint }
  | { kind: "decimal"; scale?: number | undefined }
  /** A `parsed` one refuses a NUL or a lone surrogate. One that `rounds` also makes doubles of large integers. */
  | { kind: "json"; parsed?: boolean; rounds?: boolean }
  | { kind: "time"; decimals: number }
  /** `other` parses text, as a UUID does. `any` is untyped, and `computed` takes nothing. */
  | { kind: "other" | "any" | "computed" };
