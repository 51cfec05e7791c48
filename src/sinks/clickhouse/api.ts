// ClickHouse's HTTP interface.

import { unescape as unescapeUrl } from "node:querystring";
import type { Value } from "../../event/event.ts";
import { below } from "../../protocols/http/auth.ts";
import { HttpClient, type HttpReply, listOr, objectOr, replyObject } from "../../protocols/http/client.ts";
import { packed } from "../../protocols/http/packing.ts";
import { basicAuthorization } from "../../protocols/http/proxy.ts";
import { Halt } from "../chunks.ts";
import { unreachable, verdictOf } from "../http-verdict.ts";
import type { Definer } from "../sql/catalog.ts";
import type { Insert } from "../sql/dialect.ts";
import type { KnownTable } from "../sql/layout.ts";
import { quotedTable, target } from "../sql/statements.ts";
import { cellJson, joined, type Text } from "../text.ts";
import { columnType, clickhouseDialect as dialect, ServerError } from "./dialect.ts";
import type { ClickhouseSinkOptions } from "./options.ts";

/** Versions as `100 * year + month`. */
const OLDEST_VERSION = 2308;
/** Before this, a number in an input format may be read as a neighbouring double. Only `toFloat64` was exact. */
const READS_EXACTLY_FROM = 2607;
const WRONG_LOGIN = [192, 193, 194, 516];
const FOREIGN_REPLY = 'the reply is not ClickHouse\'s: check "url"';

/** An insert is to be one block, stored before it is answered, with every field in its column. */
const INSERT_SETTINGS = {
  async_insert: "0",
  insert_deduplicate: "1",
  date_time_input_format: "best_effort",
  input_format_skip_unknown_fields: "0",
  precise_float_parsing: "1",
};

const isSigned = ({ headers }: HttpReply) => Object.keys(headers).some((name) => name.startsWith("x-clickhouse-"));

export class ClickhouseApi {
  private readonly client: HttpClient;
  /** A proxy may strip the server's headers. */
  private server: { version: number; signsReplies: boolean } | undefined;

  constructor(
    private readonly options: ClickhouseSinkOptions,
    baseFolder: string,
  ) {
    const { user, password, headers, tls } = options;
    const hasLogin = user !== undefined || password !== undefined;
    const name = user ?? (unescapeUrl(new URL(options.url).username) || "default");
    const login = hasLogin && { authorization: basicAuthorization(name, password ?? "") };
    this.client = new HttpClient({ headers: { ...login, ...headers }, tls }, baseFolder);
  }

  private async send(sql: Text, signal: AbortSignal, settings: Record<string, string> = {}): Promise<HttpReply> {
    const { url, gzip } = this.options;
    // Otherwise an error may come after a 200 has been sent.
    const query = new URLSearchParams({ wait_end_of_query: "1", ...settings });
    const content = await packed(sql, "text/plain; charset=utf-8", gzip && sql.length > 300);
    const request = { method: "POST", url: below(url, `/?${query}`), ...content, maxReplyBytes: 16_000_000 };
    const reply = await this.client.send(request, signal).catch(unreachable(url));
    const cause = String(replyObject(reply).exception ?? reply.text);
    const number = Number(reply.headers["x-clickhouse-exception-code"] ?? /^Code: (\d+)/.exec(cause)?.[1]);
    if (WRONG_LOGIN.includes(number))
      throw new ServerError('ClickHouse refuses the login: check "user" and "password"', number);
    if (number) throw new ServerError(`ClickHouse answered: ${cause.replace(/\s+/g, " ").slice(0, 600)}`, number);
    const verdict = verdictOf(reply);
    if (verdict.kind !== "written")
      throw new Halt(verdict.kind === "rejected" && !verdict.tooLarge ? { ...verdict, kind: "unavailable" } : verdict);
    if (this.server?.signsReplies && !isSigned(reply)) throw new Error(FOREIGN_REPLY);
    return reply;
  }

  private rowsOf(reply: HttpReply): Value[][] {
    const { meta, data } = replyObject(reply);
    if (!Array.isArray(meta) || !Array.isArray(data)) throw new Error(FOREIGN_REPLY);
    return data.map((row) => Object.values(objectOr(row)));
  }

  async select(sql: string, signal: AbortSignal): Promise<Value[][]> {
    return this.rowsOf(await this.send(`${sql} FORMAT JSON`, signal));
  }

  private async run(sql: Text, signal: AbortSignal, settings?: Record<string, string>): Promise<void> {
    const { status, text } = await this.send(sql, signal, settings);
    if (status !== 200 || text.trim() !== "") throw new Error(FOREIGN_REPLY);
  }

  async version(signal: AbortSignal): Promise<number> {
    return this.server?.version ?? (await this.greet(signal));
  }

  /** Throws unless a ClickHouse answers that is new enough. After an outage, that may be another than before. */
  async greet(signal: AbortSignal): Promise<number> {
    this.server = undefined;
    const reply = await this.send("SELECT version() FORMAT JSON", signal);
    const text = String(listOr(this.rowsOf(reply)[0])[0]);
    const [year = 0, month = 0] = text.split(".").map(Number);
    const version = 100 * year + month;
    if (!(version >= OLDEST_VERSION))
      throw new Error(`the server is ClickHouse ${text}, and the sink needs 23.8 or later`);
    this.server = { version, signsReplies: isSigned(reply) };
    return version;
  }

  definer(signal: AbortSignal): Definer {
    return {
      describe: async (tables) => {
        const names = tables.map(({ schema = "", table }) => `(${dialect.literal(schema)}, ${dialect.literal(table)})`);
        const columns = "database, table, name, type, comment, default_kind";
        const rows = await this.select(
          `SELECT ${columns} FROM system.columns WHERE (database, table) IN (${names})`,
          signal,
        );
        return tables.map(({ schema, table }) => {
          const own = rows.filter((row) => row[0] === schema && row[1] === table).map((row) => row.map(String));
          const described = own.map(([, , name = "", type = "", comment, origin]) => ({
            name,
            spelled: type,
            type:
              origin === "MATERIALIZED" || origin === "ALIAS"
                ? ({ kind: "computed" } as const)
                : columnType(type, comment),
          }));
          return own.length > 0 ? described : undefined;
        });
      },
      execute: async (statements) => {
        for (const sql of statements) await this.run(sql, signal);
      },
    };
  }

  /** The server ignores an insert whose token it has seen lately. */
  async insert(insert: Insert, known: KnownTable, token: string, signal: AbortSignal): Promise<void> {
    const { table, columns, rows } = insert;
    const readsExactly = (await this.version(signal)) >= READS_EXACTLY_FROM;
    const spellings = columns.map((name) => known.columns.get(name.toLowerCase())?.spelled ?? "");
    const isText = spellings.map((spelled) => !readsExactly && columnType(spelled).kind === "double");
    const keys = columns.map((name, at) => JSON.stringify(readsExactly ? name : `c${at}`));
    const lines: Text[] = [];
    for (const row of rows) {
      let line = "{";
      for (const [at, cell] of row.entries()) {
        if (cell === undefined || cell === null) continue;
        line += `${line === "{" ? "" : ","}${keys[at]}:`;
        const json = cellJson(isText[at] || typeof cell === "bigint" ? String(cell) : cell);
        if (typeof json === "string") line += json;
        else {
          lines.push(line, ...json);
          line = "";
        }
      }
      lines.push(`${line}}\n`);
    }
    const sql = readsExactly
      ? joined([`INSERT INTO ${quotedTable(dialect, table)} FORMAT JSONEachRow\n`, ...lines])
      : `INSERT INTO ${target(dialect, insert)} ${fromText(spellings, lines.join(""))}`;
    const room = !readsExactly && { max_query_size: String(Buffer.byteLength(sql) + 1000) };
    await this.run(sql, signal, { ...INSERT_SETTINGS, ...room, insert_deduplication_token: token });
  }

  close(): void {
    this.client.close();
  }
}

/** Reads the cells of each `Float64` column as text, and the others as their columns' types. */
function fromText(spellings: readonly string[], lines: string): string {
  const isDouble = (spelled: string) => columnType(spelled).kind === "double";
  const values = spellings.map((spelled, at) => (isDouble(spelled) ? `toFloat64(c${at})` : `c${at}`));
  const structure = spellings.map((spelled, at) => `c${at} ${isDouble(spelled) ? "Nullable(String)" : spelled}`);
  return `SELECT ${values} FROM format(JSONEachRow, ${dialect.literal(structure.join())}, ${dialect.literal(lines)})`;
}
