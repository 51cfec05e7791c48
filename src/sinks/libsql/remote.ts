import { createClient } from "@libsql/client/web";
import type { Link } from "./session.ts";

/** Speaks Hrana over HTTP. */
export function openRemote(url: string, token: string | undefined): Link {
  const closing = new AbortController();
  const client = createClient({
    url,
    authToken: token,
    // A followed redirect could lose the body, or hand the token to another host.
    fetch: (request: Request) => fetch(request, { signal: closing.signal, redirect: "error" }),
  });
  return {
    async batch(statements, mode) {
      const results = await client.batch(statements, mode === "read" ? "deferred" : mode);
      return results.map(({ rows }) => rows.map((row) => Array.from(row)));
    },
    close() {
      closing.abort();
      client.close();
    },
  };
}
