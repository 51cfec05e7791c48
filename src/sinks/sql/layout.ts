// How events become rows. A layout does no I/O.

import type { Destination, Outcome, SubBatch } from "../../contracts/sink.ts";
import type { Event } from "../../event/event.ts";
import type { Column, NewColumn, Step, TableDesign, TableName } from "./dialect.ts";

export interface KnownTable {
  /** By their names in lower case. */
  readonly columns: ReadonlyMap<string, Column>;
  /** Why no column can be added, once the store has refused one. */
  frozen?: string;
  /** Set once the store has found a row of this table too wide. */
  readonly isCrowded?: boolean;
}

/** Columns to add, or to create the table with when it does not exist. */
export interface Change {
  readonly table: TableName;
  readonly columns: readonly NewColumn[];
  /** Those of the columns that a new table can't do without. Unset, all. */
  readonly fixedColumns?: readonly NewColumn[];
  /** For a table that is to be created. */
  readonly designs?: readonly TableDesign[];
  /** It accompanies another table, and so does not count towards `maxNewTables`. */
  readonly isCompanion?: boolean;
}

/** The steps count only when there are no changes. Otherwise those are made, and the layout is asked again. */
export interface WritePlan {
  readonly steps: readonly Step[];
  readonly changes: readonly Change[];
}

export type TableLookup = (name: TableName) => KnownTable | undefined;

/** The steps fail as `busy` if what was selected has changed by the time they run. */
export interface Merge {
  readonly selects: readonly string[];
  steps(selected: readonly unknown[][], events: readonly Event[]): Step[];
}

/** Counts a merged row's writes. A write that does not continue the count sets it to NULL, which it refuses. */
export const REVISION_COLUMN = "cygnet_revision";

export interface Layout {
  /** As on `Sink`. */
  readonly readsColumns?: boolean;
  destination(event: Event): Destination;
  /** The database that a destination's key names, when that is not the URL's. */
  database?(key: string): string | undefined;
  tables(batch: SubBatch): TableName[];
  plan(batch: SubBatch, lookUp: TableLookup): WritePlan;
  /** The SQL that would create this table and its companions, and the rights that each needs. */
  setUp?(table: TableName): { table: TableName; statements: string[]; rights: string }[];
  /** For the steps that depend on what the store holds. */
  merge?(batch: SubBatch, lookUp: TableLookup): Merge;
}

/** Ends the work on one sub-batch with an outcome that needs no word from the store. */
export class OutcomeError extends Error {
  constructor(
    reason: string,
    readonly outcome: Outcome,
  ) {
    super(reason);
  }
}

export const outcomeError = (kind: "failed" | "rejected", reason: string) => new OutcomeError(reason, { kind, reason });
