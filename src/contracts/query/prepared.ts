// What a store offers for one query.
import type { ValueObject } from "../../event/event.ts";
import type { Arguments } from "./arguments.ts";

/** The statement as it is sent, and the values that are bound to it. */
export type Explanation =
  { sql: string; values: unknown[] } | { database: string; collection: string; pipeline: unknown };

export interface PreparedQuery {
  /** The store is told to stop at the plan's time limit. When `signal` fires, drop the connection. */
  run(args: Arguments, signal: AbortSignal): Promise<ValueObject[]>;
  explain(args: Arguments, signal: AbortSignal): Promise<Explanation>;
}

/** `store` is any refusal by the store, and also a store that can't be reached. */
export type QueryFault = "timeout" | "rows" | "busy" | "store";

export class QueryError extends Error {
  constructor(
    readonly fault: QueryFault,
    message: string,
  ) {
    super(message);
  }
}
