import { createClient } from "@libsql/client/web";
import { HttpClient } from "../../protocols/http/client.ts";
import { bytesOf, cellJson, isHugeCell, joined, type Text } from "../text.ts";
import type { LibsqlSinkOptions } from "./options.ts";
import type { Link } from "./session.ts";

const MAX_REPLY_BYTES = 64_000_000;

/** Speaks Hrana over HTTP. */
export function openRemote({ url, token, tls }: LibsqlSinkOptions, baseFolder: string): Link {
  const closing = new AbortController();
  const http = new HttpClient({ headers: {}, tls }, baseFolder);

  /** The client would copy a huge text twice as a string. So it is given a name instead, which `bodyOf` replaces. */
  const hugeTexts = new Map<string, string>();

  async function bodyOf(request: Request): Promise<Uint8Array> {
    if (hugeTexts.size === 0) return await request.bytes();
    const parts = (await request.text()).split(new RegExp(`"(${[...hugeTexts.keys()].join("|")})"`));
    return bytesOf(
      joined(parts.flatMap<Text>((part, index) => (index % 2 ? cellJson(hugeTexts.get(part) ?? "") : part))),
    );
  }

  async function send(request: Request): Promise<Response> {
    const body = request.method === "GET" ? {} : { body: await bodyOf(request) };
    const asked = { method: request.method, url: request.url, headers: Object.fromEntries(request.headers), ...body };
    const { status, headers, text } = await http.send({ ...asked, maxReplyBytes: MAX_REPLY_BYTES }, closing.signal);
    return new Response(text || null, { status, headers: { "content-type": headers["content-type"] ?? "" } });
  }

  const client = createClient({ url, authToken: token, fetch: send });
  const exact = createClient({ url, authToken: token, fetch: send, intMode: "bigint" });
  return {
    async batch(statements, mode) {
      const names: string[] = [];
      const named = (text: string) => {
        const name = crypto.randomUUID();
        names.push(name);
        hugeTexts.set(name, text);
        return name;
      };
      const light = statements.map(({ sql, args }) => ({
        sql,
        args: args.map((arg) => (isHugeCell(arg) ? named(arg) : arg)),
      }));
      try {
        const results = await client.batch(light, mode === "read" ? "deferred" : mode);
        return results.map(({ rows }) => rows.map((row) => Array.from(row)));
      } finally {
        for (const name of names) hugeTexts.delete(name);
      }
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
