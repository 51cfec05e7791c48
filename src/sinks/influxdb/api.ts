// The v1 and v2 write APIs, and what their refusals mean.
import type { Verdict } from "../../contracts/sink.ts";
import { below } from "../../protocols/http/auth.ts";
import { HttpClient, type HttpReply, type HttpRequest, objectOr, replyObject } from "../../protocols/http/client.ts";
import { packed } from "../../protocols/http/packing.ts";
import { basicAuthorization } from "../../protocols/http/proxy.ts";
import { unreachable, verdictOf } from "../http-verdict.ts";
import type { InfluxdbSinkOptions } from "./options.ts";

/** The server has the field with another type, and dropped the points that disagree. */
export interface Conflict {
  readonly kind: "conflict";
  readonly field: string;
  readonly type: string;
  readonly reason: string;
}

/** As versions 1 and 2 word it, then version 3, and then Cloud Serverless. */
const CONFLICTS = [
  /input field "([^"]*)" on measurement "[^"]*" is type \w+, already exists as type (\w+)/,
  /invalid column type for column '(.*?)', expected iox::column_type::(?:field::)?(\w+)/,
  /column (.*?) is type (\w+) but write has type/,
];
const TYPE_NAMES: Record<string, string> = {
  uinteger: "unsigned",
  u64: "unsigned",
  i64: "integer",
  f64: "float",
  bool: "boolean",
};
const OVER_A_LIMIT =
  /max-values-per-tag|max-series-per-database|cardinality|would exceed (number|limit|the field)|service limit reached/;
/** Any other 400 or 422 is about the request, such as its organization, and would make dead letters of everything. */
const BLAMES_POINTS =
  /partial write|unable to parse|failed to parse|parsing failed|line protocol|type conflict|retention(?! policy not found)|outside range/i;

/** Version 3 answers for each line that it refuses. */
const MOST_REPLY_BYTES = 16_000_000;

function messageOf(reply: HttpReply): string {
  const { error, message, data } = replyObject(reply);
  // Version 3 gives the causes apart, for one line or for each.
  const causes = new Set([data].flat().flatMap((line) => objectOr(line).error_message ?? []));
  return [message ?? error ?? reply.text, ...causes].join(": ");
}

export function influxVerdict(reply: HttpReply): Verdict | Conflict {
  const message = messageOf(reply);
  const verdict = verdictOf({ ...reply, text: message });
  if (verdict.kind === "written") {
    const reason = `the server answered ${reply.status}, not 204: check that "url" is InfluxDB's`;
    return reply.status === 204 ? verdict : { kind: "unavailable", reason };
  }
  const { reason } = verdict;
  const [, field, type] = CONFLICTS.map((wording) => wording.exec(message)).find(Boolean) ?? [];
  if (field && type) return { kind: "conflict", field, type: TYPE_NAMES[type] ?? type, reason };
  if (OVER_A_LIMIT.test(message) && reply.status !== 429) return { kind: "failed", reason };
  if (verdict.kind !== "rejected" || verdict.tooLarge) return verdict;
  return BLAMES_POINTS.test(message) ? verdict : { kind: "unavailable", reason };
}

export class InfluxApi {
  private readonly client: HttpClient;
  private readonly writePath: string;

  constructor(
    private readonly options: InfluxdbSinkOptions,
    baseFolder: string,
  ) {
    const { database, retentionPolicy, bucket, org, token, user, password } = options;
    const authorization = token ? `Token ${token}` : user && basicAuthorization(user, password ?? "");
    const headers = { ...(authorization && { authorization }), ...options.headers };
    this.client = new HttpClient({ headers, tls: options.tls }, baseFolder);
    this.writePath = bucket
      ? `/api/v2/write?${new URLSearchParams({ ...(org && { org }), bucket, precision: "ns" })}`
      : `/write?${new URLSearchParams({ db: database ?? "", ...(retentionPolicy && { rp: retentionPolicy }) })}`;
  }

  async write(lines: string, signal: AbortSignal): Promise<HttpReply> {
    const content = await packed(lines, "text/plain; charset=utf-8", this.options.gzip && lines !== "");
    return await this.post(this.writePath, content, signal);
  }

  lacksDatabase(reply: HttpReply): boolean {
    return !this.options.bucket && reply.status === 404 && messageOf(reply).startsWith("database not found");
  }

  /** If the account may not, the next write says that the database is missing. */
  async createDatabase(signal: AbortSignal): Promise<void> {
    const name = (this.options.database ?? "").replace(/[\\"]/g, "\\$&");
    await this.post(`/query?${new URLSearchParams({ q: `CREATE DATABASE "${name}"` })}`, { body: "" }, signal);
  }

  private post(path: string, content: Pick<HttpRequest, "headers" | "body">, signal: AbortSignal) {
    const { url } = this.options;
    return this.client
      .send({ method: "POST", url: below(url, path), maxReplyBytes: MOST_REPLY_BYTES, ...content }, signal)
      .catch(unreachable(url));
  }

  close(): void {
    this.client.close();
  }
}
