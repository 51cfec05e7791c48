import { createClient } from "@libsql/client/web";
import { HttpClient } from "../../protocols/http/client.ts";
import type { LibsqlSinkOptions } from "./options.ts";
import type { Link } from "./session.ts";

const MAX_REPLY_BYTES = 64_000_000;

/** Speaks Hrana over HTTP. */
export function openRemote({ url, token, tls }: LibsqlSinkOptions, baseFolder: string): Link {
  const closing = new AbortController();
  const http = new HttpClient({ headers: {}, tls }, baseFolder);

  async function send(request: Request): Promise<Response> {
    const body = request.method === "GET" ? {} : { body: await request.bytes() };
    const asked = { method: request.method, url: request.url, headers: Object.fromEntries(request.headers), ...body };
    const { status, headers, text } = await http.send({ ...asked, maxReplyBytes: MAX_REPLY_BYTES }, closing.signal);
    return new Response(text || null, { status, headers: { "content-type": headers["content-type"] ?? "" } });
  }

  const client = createClient({ url, authToken: token, fetch: send });
  const exact = createClient({ url, authToken: token, fetch: send, intMode: "bigint" });
  return {
    async batch(statements, mode) {
      const results = await client.batch(statements, mode === "read" ? "deferred" : mode);
      return results.map(({ rows }) => rows.map((row) => Array.from(row)));
    },
    async read({ sql, values }) {
      const [result] = await exact.batch([{ sql, args: [...values] }], "read");
      return result?.rows.map((row) => Array.from(row)) ?? [];
    },
    close() {
      closing.abort();
      client.close();
      exact.close();
      http.close();
    },
  };
}
