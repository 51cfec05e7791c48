import { createHash } from "node:crypto";
import type pg from "pg";
import { errorCode } from "../../base/errors.ts";
import type { Stream } from "../../contracts/sink.ts";
import {
  type Advance,
  type Column,
  lockWaitMs,
  type Mark,
  type Session,
  type Step,
  type TableName,
} from "../sql/dialect.ts";
import type { Question } from "../sql/query/flavour.ts";
import { insertLiterals, marksOf, quotedTable, streamLiterals, target } from "../sql/statements.ts";
import { copyMessages } from "./copy-data.ts";
import { columnType, postgresDialect as dialect } from "./dialect.ts";
import { Pipeline, PreparedStatements, type Statement } from "./pipeline.ts";

const DESCRIBE = `
  SELECT wanted.place::int, attname AS name, attgenerated <> '' OR attidentity = 'a' AS computed,
    CASE typtype WHEN 'd' THEN format_type(typbasetype, typtypmod) ELSE format_type(atttypid, atttypmod) END AS type,
    relkind = 'v' OR relrowsecurity OR relhasrules AS refuses_copy
  FROM unnest($1::name[], $2::name[]) WITH ORDINALITY AS wanted (schema, name, place)
  JOIN pg_class ON relname = wanted.name AND relkind IN ('r', 'p', 'v', 'f')
  JOIN pg_namespace ON pg_namespace.oid = relnamespace
  JOIN pg_attribute ON attrelid = pg_class.oid AND attnum > 0 AND NOT attisdropped
  JOIN pg_type ON pg_type.oid = atttypid
  WHERE CASE WHEN wanted.schema IS NULL THEN pg_table_is_visible(pg_class.oid) ELSE nspname = wanted.schema END`;

interface DescribedColumn {
  place: number;
  name: string;
  type: string;
  computed: boolean;
  refuses_copy: boolean;
}

export interface SessionSettings {
  /** Connects. Each client is given to `watch` first, so that it can be dropped meanwhile. */
  connect(watch: (client: pg.Client) => void): Promise<void>;
  readonly progressTable: TableName | undefined;
  readonly timeoutMs: number;
  /** What all the sessions of a sink have learnt. */
  readonly shared: {
    /** Views, and tables with rules or row security, which only INSERT can write. */
    readonly insertOnly: Set<string>;
    /** False behind a pooler that gives each transaction another connection, without its prepared statements. */
    keepsStatements: boolean;
  };
}

const IMPATIENT_MS = 20;
/** A prepared statement is missing, or is there already. */
const POOLED = ["26000", "42P05"];

/** The channel lets go of the events on a commit's word, so the word must mean that they are on disk. */
const DURABLY =
  "SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off'";

const AS_TEXT = { getTypeParser: () => (text: string) => text };

function lockKey({ epoch, sink, destination }: Stream): bigint {
  return createHash("sha256").update(`${epoch}\0${sink}\0${destination}`).digest().readBigUInt64BE() >> 1n;
}

export class PostgresSession implements Session {
  isOpen = true;
  isImpatient = false;
  private client: pg.Client | undefined;
  private readonly prepared = new PreparedStatements();
  private isDestroyed = false;

  constructor(private readonly settings: SessionSettings) {}

  /** Settings last for one transaction, so that they also hold behind a connection pooler. */
  private limits(isImpatient = this.isImpatient): string[] {
    const timeoutMs = Math.min(this.settings.timeoutMs, 2 ** 31 - 1);
    return Object.entries({
      lock_timeout: isImpatient ? IMPATIENT_MS : lockWaitMs(timeoutMs),
      statement_timeout: timeoutMs,
      idle_in_transaction_session_timeout: timeoutMs,
      TimeZone: "UTC",
      DateStyle: "ISO",
    }).map(([name, value]) => `set_config('${name}', '${value}', true)`);
  }

  connect(): Promise<void> {
    return this.settings.connect((client) => {
      if (this.isDestroyed) throw new Error("the connection was given up");
      const lose = () => {
        if (this.client === client) this.isOpen = false;
      };
      this.client = client.on("error", lose).on("end", lose);
      this.isOpen = true;
    });
  }

  private get connected(): pg.Client {
    if (!this.client || !this.isOpen) throw new Error("the connection was lost");
    return this.client;
  }

  async describe(tables: readonly TableName[]): Promise<(Column[] | undefined)[]> {
    const wanted = [tables.map(({ schema }) => schema ?? null), tables.map(({ table }) => table)];
    const { rows } = await this.connected.query<DescribedColumn>(DESCRIBE, wanted);
    const byPlace = Map.groupBy(rows, (row) => row.place);
    return tables.map((table, index) => {
      const columns = byPlace.get(index + 1);
      if (columns?.[0]?.refuses_copy) this.settings.shared.insertOnly.add(quotedTable(dialect, table));
      return columns?.map(({ name, type, computed }) => ({
        name,
        type: computed ? { kind: "computed" } : columnType(type),
      }));
    });
  }

  async execute(statements: readonly string[]): Promise<void> {
    // A DO block may commit only if it comes alone. It sets its own limits.
    const limits = statements[0]?.startsWith("DO ") ? [] : [`SELECT ${this.limits()}`];
    await this.connected.query([...limits, ...statements].join(";"));
  }

  async select(statements: readonly string[]): Promise<unknown[][][]> {
    const text = [`SELECT ${this.limits()}`, ...statements].join(";");
    const results = [await this.connected.query({ text, rowMode: "array", types: AS_TEXT })].flat();
    return results.slice(1).map(({ rows }) => rows);
  }

  async begin(streams: readonly Stream[]): Promise<number[]> {
    try {
      return await this.lockMarks(streams);
    } catch (error) {
      if (dialect.fault(error) !== "busy") throw error;
      await this.rollback();
      await this.endAbandoned(streams);
      return await this.lockMarks(streams);
    }
  }

  private async lockMarks(streams: readonly Stream[]): Promise<number[]> {
    const statements = [
      "BEGIN ISOLATION LEVEL READ COMMITTED",
      `SELECT ${this.limits(false)}`,
      DURABLY,
      `SELECT pg_advisory_xact_lock(key) FROM unnest('{${streams.map(lockKey)}}'::bigint[]) AS key`,
    ];
    const marks = streams.map((stream) => ({ stream, sequence: 0 }));
    if (marks.length > 0) statements.push(`${this.raise(marks)} RETURNING epoch, sink, destination, sequence`);
    const results = [await this.connected.query(statements.join(";"))].flat();
    return marksOf(streams, results.at(-1)?.rows ?? []);
  }

  /**
   * Only we write our streams, so whoever holds one's lock is a connection that we gave up on. If it waits for its
   * client, it would wait until TCP notices the dead link: no time-out of the server's covers the middle of a COPY.
   * One that is still committing is left to finish.
   */
  private async endAbandoned(streams: readonly Stream[]): Promise<void> {
    await this.connected.query(
      `SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid)
       WHERE locktype = 'advisory' AND granted AND datname = current_database() AND wait_event = 'ClientRead'
         AND (classid::bigint << 32 | objid::bigint) = ANY ($1::bigint[])`,
      [streams.map((stream) => String(lockKey(stream)))],
    );
  }

  private get marksTable(): string {
    const { progressTable } = this.settings;
    if (!progressTable) throw new Error("a sink without a progress table has no marks");
    return quotedTable(dialect, progressTable);
  }

  private raise(marks: readonly Mark[]): string {
    const rows = marks.map(({ stream, sequence }) => `(${streamLiterals(dialect, stream)}, ${sequence}, now())`);
    return `INSERT INTO ${this.marksTable} AS mark (epoch, sink, destination, sequence, updated_at)
      VALUES ${rows} ON CONFLICT (epoch, sink, destination)
      DO UPDATE SET sequence = greatest(mark.sequence, excluded.sequence), updated_at = now()`;
  }

  private statementsOf(steps: readonly Step[], repeats: boolean): Statement[] {
    return steps.flatMap((step): Statement | Statement[] => {
      if (typeof step === "string") return { sql: step };
      const mustInsert = step.onConflict || this.settings.shared.insertOnly.has(quotedTable(dialect, step.table));
      if (mustInsert) return insertLiterals(dialect, step).map((sql) => ({ sql }));
      return { sql: `COPY ${target(dialect, step)} FROM STDIN`, data: () => copyMessages(step), repeats };
    });
  }

  private async send(statements: readonly Statement[]): Promise<void> {
    try {
      await this.connected.query(new Pipeline(statements, this.prepared)).done;
    } catch (error) {
      this.prepared.doubtAll();
      if (POOLED.includes(errorCode(error) ?? "")) this.settings.shared.keepsStatements = false;
      throw error;
    }
  }

  async commit(steps: readonly Step[], marks: readonly Mark[]): Promise<void> {
    const hurry = this.isImpatient ? [`SET LOCAL lock_timeout = ${IMPATIENT_MS}`] : [];
    const raise = marks.length > 0 ? [this.raise(marks)] : [];
    await this.send(this.statementsOf([...hurry, ...steps, ...raise, "COMMIT"], false));
  }

  /** This is the usual write, so it is all prepared and has no reply to spare: on a metered link, bytes count. */
  async commitUnseen(steps: readonly Step[], advances: readonly Advance[]): Promise<void> {
    const repeats = this.settings.shared.keepsStatements;
    const opening = `SELECT WHERE concat(${this.limits()}, (${DURABLY})) IS NULL`;
    const marks = advances.map(({ stream, first, sequence }) => ({
      // Plain SQL has no way to raise an error but a cast that fails. The server's log shows the text.
      sql:
        `INSERT INTO ${this.marksTable} AS mark (epoch, sink, destination, sequence, updated_at) ` +
        "SELECT $1, $2, $3, $4, now() FROM pg_advisory_xact_lock($6::bigint) ON CONFLICT (epoch, sink, destination) " +
        "DO UPDATE SET updated_at = now(), sequence = CASE WHEN mark.sequence < $5 THEN excluded.sequence " +
        "ELSE ('cygnet will skip the events that it has sent before, up to ' || mark.sequence)::int END",
      values: [stream.epoch, stream.sink, stream.destination, sequence, first, lockKey(stream)].map(String),
      repeats,
    }));
    await this.send([{ sql: opening, repeats }, ...marks, ...this.statementsOf(steps, repeats)]);
  }

  async rollback(): Promise<void> {
    await this.connected.query("ROLLBACK");
  }

  async settledMark(stream: Stream): Promise<number> {
    const [mark = 0] = await this.begin([stream]);
    await this.rollback();
    return mark;
  }

  async read({ sql, values, timeoutMs }: Question): Promise<unknown[][]> {
    await this.connected.query(
      `BEGIN READ ONLY; SET LOCAL statement_timeout = ${timeoutMs}; SET LOCAL TimeZone = 'UTC'; SET LOCAL DateStyle = ISO; ` +
        `SET LOCAL idle_in_transaction_session_timeout = ${timeoutMs}; SET LOCAL extra_float_digits = 3`,
    );
    const { rows } = await this.connected.query({ text: sql, values: [...values], rowMode: "array", types: AS_TEXT });
    await this.rollback();
    return rows;
  }

  destroy(): void {
    // The farewell spares the server's log a complaint. Nothing waits for it to arrive.
    if (this.isOpen) this.client?.end().catch(() => {});
    this.isOpen = false;
    this.isDestroyed = true;
    this.client?.connection.stream.destroy();
  }
}
