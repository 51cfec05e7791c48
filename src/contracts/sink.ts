// What a store's translator offers to the delivery engine. All policy lives in delivery/.

import type { Log } from "../base/log.ts";
import type { Meter } from "../base/meter.ts";
import type { Event } from "../event/event.ts";
import type { Carrier, Site } from "./fleet.ts";
import type { QueryPlan } from "./query/plan.ts";
import type { PreparedQuery } from "./query/prepared.ts";

export interface Destination {
  /**
   * Events with the same key form one ordered sub-batch. It is stored with parked events and progress marks, so it
   * must be the same after a restart, and must differ when the options group events differently.
   */
  readonly key: string;
  /** What `explain` shows: database, schema, table, collection, topic, path, index, … */
  readonly names: Readonly<Record<string, string>>;
}

/** Within one stream, `Event.sequence` only rises. It is the key of a progress mark. */
export interface Stream {
  readonly epoch: string;
  /** May be an earlier name of the sink. */
  readonly sink: string;
  /**
   * The destination's key, with " (urgent)" or " (live)" added for events that overtake others. For parked events, it
   * may be the key that their destination had under earlier options.
   */
  readonly destination: string;
}

/** Why events go ahead of older ones: they are urgent, or new while a backlog drains. */
export type Priority = "urgent" | "live";

export interface SubBatch {
  readonly destination: Destination;
  readonly stream: Stream;
  /** Never empty. A retry may come with other bounds, unless the sink `needsFixedBatches`. */
  readonly events: readonly Event[];
  readonly priority?: Priority | undefined;
  /** How many more of the sink's events were waiting when these were read. Above 0, a backlog is still to come. */
  readonly waiting?: number | undefined;
}

export interface Written {
  readonly kind: "written";
}

/** The whole sink must wait: no link, a time-out, a bad password, 404, 429, 503. */
export interface Unavailable {
  readonly kind: "unavailable";
  readonly reason: string;
  readonly retryAfterMs?: number | undefined;
  /** The store may have committed the events, as when the reply to COMMIT is lost. */
  readonly uncertain?: boolean | undefined;
}

/** The store answers, but this destination fails through no fault of the events. They are parked. */
export interface Failed {
  readonly kind: "failed";
  readonly reason: string;
}

/**
 * Nothing was written, because the store will never take one or more of the events, or (`tooLarge`) so many at once.
 * Delivery halves the sub-batch, and an event that is refused alone becomes a dead letter.
 */
export interface Rejected {
  readonly kind: "rejected";
  readonly reason: string;
  readonly tooLarge?: boolean | undefined;
}

export type Verdict = Written | Unavailable | Failed | Rejected;

/** One verdict for a whole sub-batch, or a list from a store that reports on events singly. */
export type Outcome = Verdict | { readonly kind: "each"; readonly verdicts: readonly Verdict[] };

export const WRITTEN: Written = { kind: "written" };

/** Making a sink does no I/O: it connects when it is first asked to. */
export interface Sink {
  /**
   * For a sink that names objects after a sub-batch's stream and its first and last sequence. Each batch's bounds are
   * then stored before it is written, so that a retry, also after a crash, gets the same sub-batches.
   */
  readonly needsFixedBatches?: boolean;
  /** Its events may be ColumnEvents, which take far less memory. It reads each one's `attrs` once at most, and copies none. */
  readonly readsColumns?: boolean;
  /** Where the last write wins: what writing this event replaces, if that is less than its whole destination. */
  slotOf?(event: Event): string;
  /** Where the last write wins: a write leaves the attributes that its event lacks as they were. */
  readonly mergesAttributes?: boolean;
  /** Pure, and called for every event. If it throws, the event becomes a dead letter with that reason. */
  destination(event: Event): Destination;
  /**
   * Gives one outcome for each sub-batch, and never retries. Up to `workers` calls run at once, never two for one
   * destination. When `signal` fires, the deadline has passed: drop the connection. A throw counts as unavailable.
   */
  write(batches: readonly SubBatch[], signal: AbortSignal): Promise<Outcome[]>;
  /**
   * Only on sinks that keep progress marks. Gives the highest sequence stored for the stream, or 0, after waiting out
   * any transaction that may still raise it.
   */
  readMark?(stream: Stream, signal: AbortSignal): Promise<number>;
  /**
   * After a failed write: a small request that throws only if a write would fail too. Without it delivery tries one
   * event, which it can't do with fixed batches.
   */
  probe?(signal: AbortSignal): Promise<unknown>;
  /** What is wrong with a connection that the sink keeps open, for status to show while no write has failed. */
  problem?(): string | undefined;
  /** Tries the connection, and throws the cause if it fails. Gives lines of advice for the operator. */
  check?(signal: AbortSignal): Promise<string[]>;
  /** Upkeep that needs no events, such as retention. Called at the start and then every few seconds, between writes. */
  maintain?(signal: AbortSignal): Promise<void>;
  /** Compiles a named query, without I/O. It runs read-only, on connections that no write uses. */
  query?(plan: QueryPlan): PreparedQuery;
  /** Only on a sink whose backlog can be exported. */
  readonly carrier?: Carrier<SubBatch>;
  close(): Promise<void>;
}

export interface SinkContext {
  readonly name: string;
  /** Unset where the sink is made only to name destinations or to answer queries. */
  readonly gatewayId?: string;
  /** Only in a running gateway. */
  readonly site?: Site;
  /** Relative paths start here. */
  readonly baseFolder: string;
  readonly log: Log;
  /** The epochs of this gateway's channel of which no event is left, so that their marks may be pruned. */
  drainedEpochs?(): Promise<string[]>;
  /** Counts the bytes on its link. While delivery calls the sink, this is also `currentMeter()`. */
  readonly meter?: Meter | undefined;
  /** Says that the store is back, which ends the wait for the next retry. */
  retryNow?(): void;
}
