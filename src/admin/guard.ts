import type { Context, MiddlewareHandler } from "hono";
import type { AdminOptions } from "../config/admin-options.ts";
import { type Admitted, admit, comesFromForeignPage, httpCredentials } from "../protocols/listening/access.ts";
import { matchesAtOnce, TooManyLogins } from "../protocols/listening/passwords.ts";
import type { Caller } from "../protocols/listening/web-server.ts";

/** Who made a request that the guard let through, for the log. */
export function callerOf(context: Context): string {
  const address = (context.env as Caller)?.address;
  return `${context.get("caller")}${address ? ` at ${address}` : ""}`;
}

function nameOf({ user, isProven }: Admitted, hasSecret: boolean): string {
  if (isProven) return `the user "${user}"`;
  return hasSecret ? "a holder of the admin token" : "an anonymous caller";
}

/** `ownToken` is the one that the gateway leaves for the commands. */
export function guard(options: AdminOptions, ownToken: string): MiddlewareHandler {
  return async (context, next) => {
    const shown = httpCredentials(context.req.header("authorization"), (context.env as Caller)?.certificate);
    context.set("caller", "the command line");
    if (shown.secret !== undefined && matchesAtOnce(shown.secret, ownToken)) return await next();
    if (comesFromForeignPage(options, URL.parse(context.req.url), context.req.header("origin"))) {
      const error =
        "refused a request from another origin, or under another host name: use 127.0.0.1 or set credentials";
      return context.json({ error }, 403);
    }
    try {
      const admitted = await admit(options, shown);
      if (admitted) context.set("caller", nameOf(admitted, shown.secret !== undefined && options.token !== undefined));
      if (admitted) return await next();
    } catch (error) {
      if (!(error instanceof TooManyLogins)) throw error;
      return context.json({ error: error.message }, 503, { "retry-after": "5" });
    }
    const needs = `${options.tls?.clientCa ? "a client certificate, " : ""}"admin.token" or one of "admin.users"`;
    const error = shown.certificate?.flaw ?? `the admin API needs ${needs}`;
    const challenge = { "www-authenticate": 'Basic realm="cygnet"' };
    if (!context.req.header("accept")?.includes("text/html")) return context.json({ error }, 401, challenge);
    return context.text(
      `The name or password is wrong or has changed: ${error}.\nReload to sign in.\n`,
      401,
      challenge,
    );
  };
}
