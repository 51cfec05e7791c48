import type { MiddlewareHandler } from "hono";
import { admits, hasCredentials, httpCredentials, isLoopback } from "../config/listener.ts";
import type { AdminOptions } from "./options.ts";

/** Any web page can make its visitor's browser call loopback, and by DNS tricks even under the page's own name. */
function comesFromForeignPage(request: Request, options: AdminOptions): boolean {
  const own = URL.parse(request.url);
  const origin = request.headers.get("origin");
  if (origin !== null && URL.parse(origin)?.host !== own?.host) return true;
  const reliesOnLoopback = isLoopback(options.host) && !hasCredentials(options) && !options.allowAnonymous;
  return reliesOnLoopback && !isLoopback(own?.hostname ?? "");
}

export function guard(options: AdminOptions): MiddlewareHandler {
  return async (context, next) => {
    if (comesFromForeignPage(context.req.raw, options)) {
      const error =
        "refused a request from another origin, or under another host name: use 127.0.0.1 or set credentials";
      return context.json({ error }, 403);
    }
    const { user, secret } = httpCredentials(context.req.header("authorization"));
    if (admits(options, user, secret)) return await next();
    const challenge = { "www-authenticate": 'Basic realm="cygnet"' };
    return context.json({ error: 'the admin API needs "admin.token" or one of "admin.users"' }, 401, challenge);
  };
}
