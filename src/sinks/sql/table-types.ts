export interface TableName {
  /** Undefined is the connection's own. */
  readonly schema?: string | undefined;
  readonly table: string;
}

export type ColumnType =
  | { kind: "double" | "float" | "text" | "bool" }
  /** `range` is for a store that would wrap a value around rather than refuse it. */
  | { kind: "integer"; below: bigint; range?: [least: number, most: number] }
  | { kind: "decimal"; scale?: number | undefined }
  /** A `parsed` one refuses a NUL or a lone surrogate. One that `rounds` also makes doubles of large integers. */
  | { kind: "json"; parsed?: boolean; rounds?: boolean }
  /** `range` is for a store that would change a time rather than refuse it. */
  | { kind: "time"; decimals: number; range?: [first: string, last: string] }
  /** `other` parses text, as a UUID does. `any` is untyped, and `computed` takes nothing. */
  | { kind: "other" | "any" | "computed" };
