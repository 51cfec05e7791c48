// What InfluxDB's client libraries and Telegraf expect of a server, besides that it reads line protocol.
import { VERSION } from "../../base/version.ts";
import type { Credentials } from "../../protocols/listening/access.ts";
import { HttpRefusal, type HttpReply } from "./request.ts";

/** Some clients refuse a server that does not say it is InfluxDB 1.8 or later. */
const headers = { "x-influxdb-version": "1.8.10", "x-influxdb-build": `cygnet ${VERSION}` };
const CODES: Record<number, string> = {
  401: "unauthorized",
  403: "forbidden",
  404: "not found",
  405: "method not allowed",
  413: "request too large",
  500: "internal error",
  503: "unavailable",
};

export const WRITTEN: HttpReply = { status: 204, headers };

/** Version 1 reads `error`, and version 2 the other two. */
export const influxErrorBody = ({ status, message }: HttpRefusal) =>
  JSON.stringify({ error: message, code: CODES[status] ?? "invalid", message });

/** The answer to a health check, which needs no credentials. */
export function probeReply(path: string): HttpReply | undefined {
  if (path === "/ping") return WRITTEN;
  const body = { name: "cygnet", message: "ready for writes", status: "pass", checks: [], version: VERSION };
  return path === "/health" ? { status: 200, body: JSON.stringify(body), headers } : undefined;
}

/** Version 1's clients make their database before they write. There is nothing to make. */
export function queryReply(search: string, form: Uint8Array): HttpReply {
  const statement = new URLSearchParams(`${search}&${Buffer.from(form)}`).get("q") ?? "";
  if (/^\s*create\s+database\b/i.test(statement))
    return { status: 200, body: '{"results":[{"statement_id":0}]}', headers };
  throw new HttpRefusal(400, "cygnet takes InfluxDB's writes, and answers none of its queries");
}

/** Version 1 may send a login as `u` and `p`, and version 2's clients send one as the token `USER:PASSWORD`. */
export function influxLogins(search: string, shown: Credentials): Credentials[] {
  const query = new URLSearchParams(search);
  const [, user, secret] = /^([^:]*):(.*)$/s.exec(shown.secret ?? "") ?? [];
  if (shown.secret !== undefined) return shown.user === undefined && secret ? [{ ...shown, user, secret }] : [];
  return query.has("p") ? [{ ...shown, user: query.get("u") ?? undefined, secret: query.get("p") ?? "" }] : [];
}

export const withoutLogin = (address: string) => address.replace(/(?<=[?&])[up]=[^&]*&?/g, "");
