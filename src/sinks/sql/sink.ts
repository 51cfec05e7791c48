// The one SQL sink. A store brings a dialect and its connections.

import { BoundedCache } from "../../base/cache.ts";
import { systemClock } from "../../base/clock.ts";
import { errorText } from "../../base/errors.ts";
import { QUERIES_AT_ONCE } from "../../contracts/query/gate.ts";
import type { Outcome, Sink, SinkContext, SubBatch } from "../../contracts/sink.ts";
import { Catalog } from "./catalog.ts";
import type { Session, Store } from "./dialect.ts";
import type { Layout } from "./layout.ts";
import type { SqlOptions } from "./options.ts";
import { ownLayout } from "./own-layouts.ts";
import { Pool } from "./pool.ts";
import { Progress, ProgressError, progressTableName } from "./progress.ts";
import { prepareSql } from "./query/prepare.ts";
import { type Job, Writer } from "./writer.ts";

const PRUNE_INTERVAL_MS = 3_600_000;
const MOST_DATABASES = 1000;

export function createSqlSink(
  options: SqlOptions,
  context: SinkContext,
  store: Store,
  layout: Layout = ownLayout(options, store, context.log),
): Sink {
  const { dialect, flavour } = store;
  const progressTable = progressTableName(options.progressTable, store);
  const progress = progressTable && new Progress(store, progressTable);
  const parts = {
    dialect,
    layout,
    progress,
    partitioning: store.partitioning,
    newTables: { left: options.maxNewTables },
    locks: { likelyUntilMs: 0 },
    steady: new WeakSet<Session>(),
    mayGiveUp: options.retry.maxRetries >= 0,
  };
  const pool = new Pool((database) => store.session(database, progressTable), options.workers + 1);
  const readers = new Pool((database) => store.session(database, undefined), QUERIES_AT_ONCE);
  const catalogs = new BoundedCache<Catalog>(MOST_DATABASES * 1000, 1000);
  /** The databases written to since their marks were last pruned. */
  const unpruned = new Set<string | undefined>();
  let pruneAtMs = 0;

  function use<T>(
    database: string | undefined,
    signal: AbortSignal,
    work: (on: Session, known: Catalog) => Promise<T>,
  ) {
    const catalog = catalogs.get(database ?? "") ?? catalogs.set(database ?? "", new Catalog(dialect, context.log));
    return pool.use(database, signal, (session) => work(session, catalog));
  }

  async function write(batches: readonly SubBatch[], signal: AbortSignal): Promise<Outcome[]> {
    const jobs = batches.map((batch): Job => ({ batch }));
    let reason = "";
    for (const [database, group] of Map.groupBy(jobs, ({ batch }) => layout.database?.(batch.destination.key))) {
      try {
        await use(database, signal, (session, catalog) => new Writer(parts, catalog, session).write(group));
        if (unpruned.size < MOST_DATABASES) unpruned.add(database);
      } catch (error) {
        reason = `cannot write to ${store.address}: ${errorText(error)}`;
        // Where each service has a database of its own, one that is missing or closed to us must not stop the others.
        const isAnswer = error instanceof ProgressError || dialect.fault(error) !== "unavailable";
        if (database === undefined || !isAnswer || group.some((job) => job.isInDoubt && !job.outcome)) break;
        for (const job of group) job.outcome ??= { kind: "failed", reason };
      }
    }
    return jobs.map((job) => job.outcome ?? { kind: "unavailable", reason, uncertain: job.isInDoubt });
  }

  /** Only this gateway knows that it needs a mark no more, so it never touches those of another. */
  async function prune(marks: Progress, signal: AbortSignal): Promise<void> {
    if (unpruned.size === 0 || systemClock.monotonicMs() < pruneAtMs) return;
    pruneAtMs = systemClock.monotonicMs() + Math.min(PRUNE_INTERVAL_MS, options.progressMaxAge);
    const databases = [...unpruned];
    unpruned.clear();
    const epochs = (await context.drainedEpochs?.()) ?? [];
    for (const database of epochs.length > 0 ? databases : []) {
      await use(database, signal, (session) => marks.prune(session, epochs, options.progressMaxAge));
    }
  }

  const sink: Sink = {
    destination: layout.destination,
    readsColumns: layout.readsColumns === true,
    write,
    check: (signal) =>
      use(undefined, signal, async (session) => {
        if (progress) return await progress.check(session, layout);
        await session.describe([{ schema: store.schema, table: "cygnet_progress" }]);
        return [];
      }),
    async maintain(signal) {
      pool.dropStale();
      if (progress) await prune(progress, signal);
      await store.partitioning?.expire((work) => use(undefined, signal, work));
    },
    ...(flavour && { query: (plan) => prepareSql(plan, { ...store, flavour }, readers) }),
    async close() {
      pool.close();
      readers.close();
    },
  };
  if (progress) {
    sink.readMark = (stream, signal) =>
      use(layout.database?.(stream.destination), signal, (session, catalog) =>
        progress.reading(session, catalog, () => session.settledMark(stream)),
      );
  }
  return sink;
}
