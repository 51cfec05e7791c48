// How events become rows. A layout does no I/O.

import type { Destination, Outcome, SubBatch } from "../../contracts/sink.ts";
import type { Event } from "../../event/event.ts";
import type { Column, NewColumn, Step, TableName } from "./dialect.ts";

export interface KnownTable {
  /** By their names in lower case. */
  readonly columns: ReadonlyMap<string, Column>;
  /** Why no column can be added, once the store has refused one. */
  frozen?: string;
}

/** Columns to add, or to create the table with when it does not exist. */
export interface Change {
  readonly table: TableName;
  readonly columns: readonly NewColumn[];
}

/** The steps count only when there are no changes. Otherwise those are made, and the layout is asked again. */
export interface WritePlan {
  readonly steps: readonly Step[];
  readonly changes: readonly Change[];
}

export type TableLookup = (name: TableName) => KnownTable | undefined;

export interface Layout {
  destination(event: Event): Destination;
  /** The database that a destination's key names, when that is not the URL's. */
  database?(key: string): string | undefined;
  tables(batch: SubBatch): TableName[];
  plan(batch: SubBatch, lookUp: TableLookup): WritePlan;
  /** The columns that a new table starts with, if the layout creates tables. */
  readonly fixedColumns?: readonly NewColumn[];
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
