import { createHash } from "node:crypto";
import pg from "pg";
import type { Stream } from "../../contracts/sink.ts";
import {
  type Advance,
  type Column,
  type Insert,
  lockWaitMs,
  type Mark,
  type Session,
  type Step,
  type TableName,
} from "../sql/dialect.ts";
import type { Question } from "../sql/query/flavour.ts";
import { insertLiterals, marksOf, quotedTable, streamLiterals, target } from "../sql/statements.ts";
import { Script } from "./copy.ts";
import { copyMessages } from "./copy-data.ts";
import { columnType, postgresDialect as dialect } from "./dialect.ts";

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
  config(): Promise<pg.ClientConfig>;
  readonly progressTable: TableName | undefined;
  readonly timeoutMs: number;
  /** Views, and tables with rules or row security, which only INSERT can write. Shared by all sessions. */
  readonly insertOnly: Set<string>;
}

const AS_TEXT = { getTypeParser: () => (text: string) => text };

function lockKey({ epoch, sink, destination }: Stream): bigint {
  return createHash("sha256").update(`${epoch}\0${sink}\0${destination}`).digest().readBigUInt64BE() >> 1n;
}

export class PostgresSession implements Session {
  isOpen = true;
  private client: pg.Client | undefined;
  /** Settings last for one transaction, so that they also hold behind a connection pooler. */
  private readonly limits: string;

  constructor(private readonly settings: SessionSettings) {
    const timeoutMs = Math.min(settings.timeoutMs, 2 ** 31 - 1);
    this.limits = `SET LOCAL lock_timeout = ${lockWaitMs(timeoutMs)}; SET LOCAL statement_timeout = ${timeoutMs};
      SET LOCAL idle_in_transaction_session_timeout = ${timeoutMs}; SET LOCAL TimeZone = 'UTC'`;
  }

  async connect(): Promise<void> {
    this.client = new pg.Client(await this.settings.config());
    const lose = () => {
      this.isOpen = false;
    };
    await this.connected.on("error", lose).on("end", lose).connect();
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
      if (columns?.[0]?.refuses_copy) this.settings.insertOnly.add(quotedTable(dialect, table));
      return columns?.map(({ name, type, computed }) => ({
        name,
        type: computed ? { kind: "computed" } : columnType(type),
      }));
    });
  }

  async execute(statements: readonly string[]): Promise<void> {
    await this.connected.query([this.limits, ...statements].join(";"));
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

  private opening(streams: readonly Stream[]): string[] {
    return [
      "BEGIN ISOLATION LEVEL READ COMMITTED",
      this.limits,
      // The channel lets go of the events on this commit's word, so the word must mean that they are on disk.
      "SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off'",
      `SELECT pg_advisory_xact_lock(key) FROM unnest('{${streams.map(lockKey)}}'::bigint[]) AS key`,
    ];
  }

  private async lockMarks(streams: readonly Stream[]): Promise<number[]> {
    const statements = this.opening(streams);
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

  async commit(steps: readonly Step[], marks: readonly Mark[]): Promise<void> {
    const copies: Insert[] = [];
    const statements = steps.flatMap((step) => {
      if (typeof step === "string") return step;
      if (this.settings.insertOnly.has(quotedTable(dialect, step.table))) return insertLiterals(dialect, step);
      copies.push(step);
      return `COPY ${target(dialect, step)} FROM STDIN`;
    });
    if (marks.length > 0) statements.push(this.raise(marks));
    await this.connected.query(new Script([...statements, "COMMIT"].join(";"), copyMessages(copies))).done;
  }

  async commitUnseen(steps: readonly Step[], advances: readonly Advance[]): Promise<void> {
    const opening = this.opening(advances.map(({ stream }) => stream));
    const rows = advances.map(({ stream, first }) => `(${streamLiterals(dialect, stream)}, ${first})`);
    // Plain SQL has no way to raise an error but a cast that fails. The server's log shows the text.
    if (rows.length > 0) {
      opening.push(`SELECT ('cygnet will skip the events that it has sent before, from ' || first)::int
        FROM (VALUES ${rows}) AS sent (epoch, sink, destination, first)
        JOIN ${this.marksTable} USING (epoch, sink, destination) WHERE sequence >= first`);
    }
    await this.commit([...opening, ...steps], advances);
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
    this.client?.connection.stream.destroy();
  }
}
