// One request is one transaction. Marks are read first, and the commit fails if one has changed since.
import type { Stream } from "../../contracts/sink.ts";
import { below } from "../../protocols/http/auth.ts";
import { HttpClient, listOr, objectOr, replyObject } from "../../protocols/http/client.ts";
import { unreachable, verdictOf } from "../http-verdict.ts";
import { columnType } from "../postgres/dialect.ts";
import type { Column, Mark, Session, Step } from "../sql/dialect.ts";
import { insertLiterals, marksOf, quotedTable, streamLiterals } from "../sql/statements.ts";
import type { TableName } from "../sql/table-types.ts";
import type { Accounts } from "./accounts.ts";
import { ApiError, cartoDialect as dialect, faultOfText } from "./dialect.ts";
import type { CartoSinkOptions } from "./options.ts";

/** A field's `pgtype`, or in an older API its `type`, as PostgreSQL's catalogue would spell it. */
const SPELLINGS: Record<string, string> = {
  float8: "double precision",
  number: "double precision",
  float4: "real",
  int2: "smallint",
  int4: "integer",
  int8: "bigint",
  bool: "boolean",
  string: "text",
  varchar: "text",
  date: "timestamp with time zone",
  timestamp: "timestamp with time zone",
  timestamptz: "timestamp with time zone",
};

export interface SessionSettings {
  readonly options: CartoSinkOptions;
  readonly baseFolder: string;
  readonly accounts: Accounts;
  readonly account: string | undefined;
  readonly progressTable: TableName | undefined;
}

export class CartoSession implements Session {
  isOpen = true;
  private readonly client: HttpClient;
  private readonly closing = new AbortController();
  private revisions = new Map<Stream, number>();

  constructor(private readonly settings: SessionSettings) {
    this.client = new HttpClient(settings.options, settings.baseFolder);
  }

  async connect(): Promise<void> {
    await this.settings.accounts.load();
    this.settings.accounts.get(this.settings.account);
  }

  private async query(q: string) {
    const { accounts, account } = this.settings;
    const { url, apiKey } = accounts.get(account);
    const request = {
      method: "POST",
      url: below(url, `/api/v2/sql?${new URLSearchParams({ api_key: apiKey })}`),
      headers: { "content-type": "application/json" },
      body: JSON.stringify({ q }),
      maxReplyBytes: 4_000_000,
    };
    const reply = await this.client.send(request, this.closing.signal).catch(unreachable(url));
    const { rows, fields, error } = replyObject(reply);
    if (reply.status === 200 && Array.isArray(rows)) return { rows: rows.map(objectOr), fields: objectOr(fields) };
    const [cause] = listOr(error);
    const isOfStatement = reply.status === 400 || (reply.status === 403 && /permission denied for/.test(String(cause)));
    if (isOfStatement && typeof cause === "string") throw new ApiError(cause.slice(0, 400), faultOfText(cause));
    const verdict = verdictOf({ ...reply, text: reply.text.replaceAll(apiKey, "***") });
    if (verdict.kind === "written") throw new Error("the reply is not CARTO's: check the account's address");
    // One account's wrong key must not stop the others.
    const isOfAccount = account !== undefined && [401, 403, 404].includes(reply.status);
    throw new ApiError(verdict.reason, reply.status === 413 ? "too-large" : isOfAccount ? "failed" : "unavailable");
  }

  /** By an empty result, since the API keeps PostgreSQL's catalogue closed. */
  async describe(tables: readonly TableName[]): Promise<(Column[] | undefined)[]> {
    const described: (Column[] | undefined)[] = [];
    for (const table of tables) {
      const result = await this.query(`SELECT * FROM ${quotedTable(dialect, table)} LIMIT 0`).catch((error) => {
        if (dialect.fault(error) !== "missing") throw error;
      });
      const columns = Object.entries(result?.fields ?? {}).map(([name, field]) => {
        const { type, pgtype = type } = objectOr(field);
        return { name, type: columnType(SPELLINGS[String(pgtype)] ?? String(pgtype)) };
      });
      described.push(result ? columns : undefined);
    }
    return described;
  }

  async execute(statements: readonly string[]): Promise<void> {
    if (statements.length > 0) await this.query(statements.join(";"));
  }

  async select(statements: readonly string[]): Promise<unknown[][][]> {
    const results: unknown[][][] = [];
    for (const sql of statements) results.push((await this.query(sql)).rows.map(Object.values));
    return results;
  }

  private get marks(): string {
    if (!this.settings.progressTable) throw new Error("a sink without a progress table has no marks");
    return quotedTable(dialect, this.settings.progressTable);
  }

  async begin(streams: readonly Stream[]): Promise<number[]> {
    if (streams.length === 0) return [];
    const keys = streams.map((stream) => `(${streamLiterals(dialect, stream)})`);
    const { rows } = await this.query(`SELECT * FROM ${this.marks} WHERE (epoch, sink, destination) IN (${keys})`);
    const revisions = marksOf(
      streams,
      rows.map((row) => ({ ...row, sequence: row.revision })),
    );
    this.revisions = new Map(streams.map((stream, at) => [stream, revisions[at] ?? 0]));
    return marksOf(streams, rows);
  }

  private raise({ stream, sequence }: Mark, nextRevision: string): string {
    return (
      `INSERT INTO ${this.marks} AS mark (epoch, sink, destination, sequence, revision, updated_at) ` +
      `VALUES (${streamLiterals(dialect, stream)}, ${sequence}, 1, now()) ON CONFLICT (epoch, sink, destination) ` +
      `DO UPDATE SET sequence = greatest(mark.sequence, ${sequence}), revision = ${nextRevision}, updated_at = now()`
    );
  }

  async commit(steps: readonly Step[], marks: readonly Mark[]): Promise<void> {
    // Any other revision than the one that was read gives NULL, which the column refuses.
    const guards = marks.map((mark) =>
      this.raise(mark, `CASE mark.revision WHEN ${this.revisions.get(mark.stream)} THEN mark.revision + 1 END`),
    );
    await this.execute([
      ...guards,
      ...steps.flatMap((step) => (typeof step === "string" ? step : insertLiterals(dialect, step))),
    ]);
  }

  async rollback(): Promise<void> {
    this.revisions.clear();
  }

  /** The new revision stops a commit that is still on its way. */
  async settledMark(stream: Stream): Promise<number> {
    const { rows } = await this.query(`${this.raise({ stream, sequence: 0 }, "mark.revision + 1")} RETURNING sequence`);
    return Number(rows[0]?.sequence);
  }

  destroy(): void {
    this.isOpen = false;
    this.closing.abort();
    this.client.close();
  }
}
