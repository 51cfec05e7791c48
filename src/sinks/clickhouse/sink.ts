// Exactly once without transactions. Each insert has a token, by which the server drops it if it comes again. The server
// remembers only a table's last thousand, so where an earlier write is in doubt the sink first asks what is there.
import { createHash } from "node:crypto";
import { BoundedCache } from "../../base/cache.ts";
import { errorText } from "../../base/errors.ts";
import { type Outcome, type Sink, type SinkContext, type SubBatch, WRITTEN } from "../../contracts/sink.ts";
import { viaStream } from "../../contracts/via.ts";
import type { Event } from "../../event/event.ts";
import { writeInTurn } from "../chunks.ts";
import { Catalog } from "../sql/catalog.ts";
import { fillColumns } from "../sql/columns-layout.ts";
import { type KnownTable, OutcomeError, outcomeError } from "../sql/layout.ts";
import { RowBuilder, SHARED_COLUMNS } from "../sql/row-builder.ts";
import { fillRows, ROW_COLUMNS } from "../sql/rows-layout.ts";
import { quotedTable, tableLabel } from "../sql/statements.ts";
import { tableNames } from "../sql/table-names.ts";
import type { TableName } from "../sql/table-types.ts";
import { ClickhouseApi } from "./api.ts";
import { clickhouseDialect as dialect, isOfView, ServerError } from "./dialect.ts";
import type { ClickhouseSinkOptions } from "./options.ts";

const MOST_PLANNING_ROUNDS = 10;
/** A statement may have 256 KiB. */
const IDS_A_SELECT = 2000;
const ACCESS_DENIED = 497;

function tokenOf(stream: string, events: readonly Event[]): string {
  return `${stream}.${createHash("sha256")
    .update(events.map(({ sequence }) => sequence).join())
    .digest("base64url")
    .slice(0, 16)}`;
}

export function createClickhouseSink(options: ClickhouseSinkOptions, { baseFolder, log }: SinkContext): Sink {
  const api = new ClickhouseApi(options, baseFolder);
  const catalog = new Catalog(dialect, log);
  const { destination, tableOf } = tableNames(options.dataModel, { dialect, schema: options.database });
  const [fixedColumns, fill] = options.layout === "rows" ? [ROW_COLUMNS, fillRows] : [SHARED_COLUMNS, fillColumns];
  const settings = { dialect, fixedColumns, maxColumns: options.maxColumns, log };
  /** By stream, the last event that the server may have without our knowing. For a stream that is not here, any. */
  const inDoubtUpTo = new BoundedCache<number>(2_000_000, 100);
  let newTables = 0;

  /** Makes the table and the columns that the events need. */
  async function plan(table: TableName, events: readonly Event[], signal: AbortSignal) {
    const definer = api.definer(signal);
    for (let round = 0; round < MOST_PLANNING_ROUNDS; round++) {
      const known = (await catalog.load(definer, [table]))(table);
      const builder = new RowBuilder(settings, table, known);
      fill(builder, events, dialect);
      const {
        steps: [insert],
        changes: [change],
      } = builder.plan();
      if (known && !change) return { insert, known };
      if (known && change) await catalog.extend(definer, change);
      else if (newTables >= options.maxNewTables) {
        throw outcomeError(
          "failed",
          `the table ${tableLabel(table)} is missing, and "maxNewTables" is ${options.maxNewTables}`,
        );
      } else if (await catalog.create(definer, table, change?.columns ?? fixedColumns)) newTables++;
    }
    throw outcomeError("failed", "the table keeps changing while columns are added to it");
  }

  async function notYetStored(table: TableName, known: KnownTable, events: readonly Event[], signal: AbortSignal) {
    if (!known.columns.has("event_id")) return events;
    const stored = new Set<unknown>();
    for (let first = 0; first < events.length; first += IDS_A_SELECT) {
      const some = events.slice(first, first + IDS_A_SELECT);
      const conditions = [`event_id IN (${some.map(({ eventId }) => dialect.literal(eventId))})`];
      // It lets the server pass over older parts unread.
      const [earliest = ""] = some.map(({ receivedAt }) => receivedAt.slice(0, 19)).sort();
      if (known.columns.get("received_at")?.type.kind === "time")
        conditions.push(`received_at >= toDateTime64('${earliest}', 0, 'UTC')`);
      try {
        const sql = `SELECT DISTINCT event_id FROM ${quotedTable(dialect, table)} WHERE ${conditions.join(" AND ")}`;
        for (const [id] of await api.select(sql, signal)) stored.add(id);
      } catch (error) {
        if (!(error instanceof ServerError && error.number === ACCESS_DENIED)) throw error;
        log.warnRarely(
          "select",
          `the account may not read ${tableLabel(table)}, so a retry after a long outage may add a copy`,
        );
      }
    }
    return stored.size > 0 ? events.filter(({ eventId }) => !stored.has(eventId)) : events;
  }

  async function insert(batch: SubBatch, signal: AbortSignal): Promise<void> {
    const table = tableOf(batch);
    const stream = viaStream(batch.stream);
    const [first = 0, last = 0] = [batch.events[0]?.sequence, batch.events.at(-1)?.sequence];
    const doubted = inDoubtUpTo.get(stream) ?? inDoubtUpTo.set(stream, last);
    await api.version(signal);
    let planned = await plan(table, batch.events, signal);
    const events = first <= doubted ? await notYetStored(table, planned.known, batch.events, signal) : batch.events;
    if (events.length === 0) return;
    if (events !== batch.events) planned = await plan(table, events, signal);
    // Set first, since a write that passes its deadline is retried while this one may still be waiting.
    inDoubtUpTo.set(stream, Math.max(doubted, last));
    await api.insert(planned.insert, planned.known, tokenOf(stream, events), signal);
  }

  async function write(batch: SubBatch, signal: AbortSignal, isReplanned = false): Promise<Outcome> {
    try {
      await insert(batch, signal);
      return WRITTEN;
    } catch (error) {
      if (error instanceof OutcomeError) return error.outcome;
      const fault = dialect.fault(error);
      if (fault === "unavailable") throw error;
      // The table itself may have the rows, and then the next try finds them and adds nothing to the view.
      if (isOfView(error)) log.warnRarely("view", `a materialized view misses some rows: ${errorText(error)}`);
      // The table may have been dropped or altered.
      catalog.forget([tableOf(batch)]);
      if (!isReplanned) return await write(batch, signal, true);
      return { kind: fault === "rejected" ? "rejected" : "failed", reason: errorText(error) };
    }
  }

  return {
    needsFixedBatches: true,
    destination,
    write: (batches, signal) => writeInTurn(batches, options.timeout, (batch) => write(batch, signal)),
    probe: (signal) => api.greet(signal),
    async check(signal) {
      await api.greet(signal);
      return [];
    },
    close: async () => api.close(),
  };
}
