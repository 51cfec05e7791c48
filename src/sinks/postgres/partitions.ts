// `partitionBy` and `retention`. A row whose partition is not there goes to the table's default one, and so never waits.
import { BoundedCache } from "../../base/cache.ts";
import { systemClock } from "../../base/clock.ts";
import { errorCode, errorText } from "../../base/errors.ts";
import type { SinkContext } from "../../contracts/sink.ts";
import { storeName } from "../names.ts";
import {
  type Insert,
  lockWaitMs,
  type Partitioning,
  type Session,
  type TableDesign,
  type TableName,
} from "../sql/dialect.ts";
import { companionName, quotedTable, tableLabel } from "../sql/statements.ts";
import { postgresDialect as dialect } from "./dialect.ts";
import type { PERIODS, PostgresSinkOptions } from "./options.ts";

type Period = (typeof PERIODS)[number];

const DAY_MS = 86_400_000;
/** A period's length at most, and how far back it gets a partition. Devices with wild clocks must not make thousands. */
const DAYS = {
  day: { long: 1, back: 400 },
  week: { long: 7, back: 1830 },
  month: { long: 31, back: 3660 },
  year: { long: 366, back: 3660 },
};
const DAYS_AHEAD = 31;
const FRESH_MS = 300_000;
const EXPIRY_INTERVAL_MS = 3_600_000;
/** An arrival before this was noted by a clock that was not set, and says nothing of a row's age. */
const CLOCK_UNSET = "2001-01-01Z";
/** Another writer has just made the same partition. */
const OVERLAP = "42P17";
const NOTE = /^Partitioned by (day|week|month|year) for the cygnet sink /;

interface PartitionedTable {
  /** Undefined if it is not one that cygnet partitioned. */
  readonly period: Period | undefined;
  /** The first days of the partitions that exist, or that could not be made. */
  readonly starts: Set<string | undefined>;
  /** The default partition's name, quoted. */
  readonly fallback: string | undefined;
  readonly serverMs: number;
  readonly readAtMs: number;
}

/** The first day of the period that has `day`, and of the next. Weeks start on Monday. */
function boundsOf(day: string, period: Period): [string, string] {
  const date = Temporal.PlainDate.from(day);
  const daysIn = { day: 1, week: date.dayOfWeek, month: date.day, year: date.dayOfYear }[period];
  const start = date.subtract({ days: daysIn - 1 });
  return [start.toString(), start.add({ [`${period}s`]: 1 }).toString()];
}

const partitionOf = (table: TableName, what: string) =>
  quotedTable(dialect, { ...table, table: storeName(companionName(table, what), dialect.names.column) });

export class Partitions implements Partitioning {
  private readonly tables = new BoundedCache<PartitionedTable>(20_000_000, 10_000);
  private expireAtMs = 0;
  private expiredAtMs = 0;

  constructor(
    private readonly period: Period,
    private readonly options: PostgresSinkOptions,
    private readonly context: SinkContext,
  ) {}

  /** The table's comment. It keeps the table's first period, and keeps another gateway's retention away from it. */
  private noteOf(period: string): string {
    const maxAge = this.options.retention?.maxAge;
    const kept = maxAge === undefined ? "" : `, which keeps rows for ${maxAge / 1000} s`;
    return `Partitioned by ${period} for the cygnet sink ${this.context.name}${kept}`;
  }

  private comment(table: TableName, period: Period): string {
    return `COMMENT ON TABLE ${quotedTable(dialect, table)} IS ${dialect.literal(this.noteOf(period))}`;
  }

  design(table: TableName): TableDesign {
    const parent = quotedTable(dialect, table);
    this.tables.delete(parent);
    return {
      suffix: " PARTITION BY RANGE (time)",
      after: [
        `CREATE TABLE ${partitionOf(table, "default")} PARTITION OF ${parent} DEFAULT`,
        `CREATE INDEX ON ${parent} USING brin (received_at)`,
        this.comment(table, this.period),
      ],
    };
  }

  private async describe(session: Session, table: TableName): Promise<PartitionedTable> {
    const key = quotedTable(dialect, table);
    const known = this.tables.get(key);
    const readAtMs = systemClock.monotonicMs();
    if (known && readAtMs - known.readAtMs < FRESH_MS && known.readAtMs > this.expiredAtMs) return known;
    const oid = `to_regclass(${dialect.literal(key)})`;
    const [[[note, seconds] = []] = [], parts = []] = await session.select([
      `SELECT obj_description(${oid}, 'pg_class'), extract(epoch FROM now())`,
      `SELECT pg_get_expr(relpartbound, oid), oid::regclass FROM pg_inherits JOIN pg_class ON oid = inhrelid WHERE inhparent = ${oid}`,
    ]);
    const period = NOTE.exec(String(note))?.[1] as Period | undefined;
    if (!period) {
      const advice = '"partitionBy" and "retention" apply only to tables that cygnet creates with them';
      this.context.log.warnRarely("unpartitioned", `the table ${tableLabel(table)} is left as it is: ${advice}`);
    } else if (note !== this.noteOf(period)) {
      await this.attempt(session, `take over ${tableLabel(table)}`, [this.comment(table, period)]);
    }
    const starts = new Set(parts.map(([bounds]) => /\d{4}-\d\d-\d\d/.exec(String(bounds))?.[0]));
    const fallback = parts.find(([bounds]) => bounds === "DEFAULT")?.[1] as string | undefined;
    return this.tables.set(key, { period, starts, fallback, serverMs: Number(seconds) * 1000, readAtMs });
  }

  async cover(session: Session, { table, columns, rows }: Insert): Promise<void> {
    const { period, starts, fallback, serverMs } = await this.describe(session, table);
    if (!period) return;
    const at = columns.indexOf("time");
    for (const day of new Set(rows.map((row) => String(row[at]).slice(0, 10)))) {
      const daysAgo = (serverMs - Date.parse(day)) / DAY_MS;
      if (!(daysAgo <= DAYS[period].back && daysAgo >= -DAYS_AHEAD)) continue;
      const [start, end] = boundsOf(day, period);
      if (starts.has(start)) continue;
      const [parent, part] = [quotedTable(dialect, table), partitionOf(table, start.replaceAll("-", "_"))];
      const moved = `DELETE FROM ${fallback} WHERE time >= '${start}' AND time < '${end}' RETURNING *`;
      // Unlike PARTITION OF, attaching does not wait for readers of the other partitions.
      await this.attempt(session, `make a partition of ${tableLabel(table)}, so its rows go to the default one`, [
        `LOCK ONLY ${parent} IN SHARE UPDATE EXCLUSIVE MODE`,
        `CREATE TABLE ${part} (LIKE ${parent} INCLUDING DEFAULTS INCLUDING CONSTRAINTS INCLUDING GENERATED)`,
        ...(fallback ? [`LOCK ${fallback}`, `WITH moved AS (${moved}) INSERT INTO ${part} SELECT * FROM moved`] : []),
        `ALTER TABLE ${parent} ATTACH PARTITION ${part} FOR VALUES FROM ('${start}') TO ('${end}')`,
      ]);
      starts.add(start);
    }
  }

  private async attempt(session: Session, action: string, statements: string[]): Promise<void> {
    try {
      await session.execute(statements);
    } catch (error) {
      if (dialect.fault(error) === "unavailable") throw error;
      if (errorCode(error) !== OVERLAP)
        this.context.log.warnRarely("partition", `cannot ${action}: ${errorText(error)}`);
    }
  }

  async expire(use: (work: (session: Session) => Promise<void>) => Promise<void>): Promise<void> {
    const maxAgeMs = this.options.retention?.maxAge;
    if (maxAgeMs === undefined || systemClock.monotonicMs() < this.expireAtMs) return;
    this.expireAtMs = systemClock.monotonicMs() + Math.min(EXPIRY_INTERVAL_MS, maxAgeMs / 10);
    try {
      await use((session) => session.execute([`DO ${dialect.literal(this.expiry(maxAgeMs))}`]));
    } finally {
      this.expiredAtMs = systemClock.monotonicMs();
    }
  }

  /**
   * Runs on the server, so its bytes don't grow with the partitions. One whose rows have all expired is dropped. From
   * any other, rows are deleted only after a grace period, within which the cheap drop usually comes first.
   */
  private expiry(maxAgeMs: number): string {
    const ago = (ms: number) => dialect.secondsAgo(Math.ceil(ms / 1000));
    const graceMs = Math.min(maxAgeMs / 10, DAYS[this.period].long * DAY_MS);
    const notes = Object.keys(DAYS).map((period) => dialect.literal(this.noteOf(period)));
    const isWanted = `'SELECT EXISTS (SELECT FROM ' || part.name || ' WHERE received_at >= $1 OR received_at < $2 OR received_at IS NULL)'`;
    const look = `EXECUTE ${isWanted} INTO is_wanted USING ${ago(maxAgeMs)}, timestamptz '${CLOCK_UNSET}'`;
    return `DECLARE part record; is_wanted boolean; BEGIN
      FOR part IN SELECT inhrelid::regclass AS name, inhparent::regclass AS parent, inhrelid = partdefid AS is_default
        FROM pg_inherits JOIN pg_partitioned_table ON partrelid = inhparent JOIN pg_class ON oid = inhrelid
        WHERE obj_description(inhparent, 'pg_class') IN (${notes}) AND pg_has_role(relowner, 'USAGE') LOOP
        COMMIT;
        SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
        BEGIN
          SET LOCAL lock_timeout = ${lockWaitMs(this.options.timeout)};
          ${look};
          IF NOT (is_wanted OR part.is_default) THEN
            EXECUTE format('LOCK ONLY %s, %s', part.parent, part.name);
            ${look};
          END IF;
          IF is_wanted OR part.is_default THEN
            EXECUTE 'DELETE FROM ' || part.name || ' WHERE received_at < $1 AND received_at >= $2'
              USING ${ago(maxAgeMs + graceMs)}, timestamptz '${CLOCK_UNSET}';
          ELSE EXECUTE 'DROP TABLE ' || part.name;
          END IF;
        EXCEPTION WHEN lock_not_available OR undefined_table THEN NULL;
        END;
      END LOOP; END`.replace(/\n +/g, " ");
  }
}
