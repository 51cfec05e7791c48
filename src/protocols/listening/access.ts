// Who a client is, and whether it may come in.
import { hasCredentials, isLoopback, type ListenerOptions } from "./options.ts";
import { matchesAtOnce, matchesHash } from "./passwords.ts";

/** A client's certificate: the common name of one that passed, or what is wrong with it. */
export type ClientCertificate = { user: string; flaw?: undefined } | { user?: undefined; flaw: string };

export interface Credentials {
  user?: string | undefined;
  /** A password or a token. */
  secret?: string | undefined;
  certificate?: ClientCertificate | undefined;
}

export interface Admitted {
  user: string | undefined;
  /** False where the name is only the client's own word, as with the token. */
  isProven: boolean;
}

type Decision = Admitted | undefined;

/** Gives undefined for a refusal, and a promise only where a hash must be computed. That may throw TooManyLogins. */
export function admit(
  options: ListenerOptions,
  { user, secret, certificate }: Credentials,
): Decision | Promise<Decision> {
  if (!hasCredentials(options)) return { user, isProven: false };
  if (certificate?.user !== undefined) return { user: certificate.user, isProven: true };
  if (secret === undefined) return options.allowAnonymous && !certificate ? { user, isProven: false } : undefined;
  const { users = {}, token } = options;
  const password = user !== undefined && Object.hasOwn(users, user) ? users[user] : undefined;
  if (matchesAtOnce(secret, password)) return { user, isProven: true };
  if (matchesAtOnce(secret, token)) return { user, isProven: false };
  return (async () => {
    if (await matchesHash(secret, password)) return { user, isProven: true };
    return (await matchesHash(secret, token)) ? { user, isProven: false } : undefined;
  })();
}

/** Reads an Authorization header, Basic or Bearer. */
export function httpCredentials(header: string | undefined, certificate?: ClientCertificate): Credentials {
  const [, scheme = "", value = ""] = /^(\S+) +(.+)$/.exec(header ?? "") ?? [];
  if (/^(bearer|token)$/i.test(scheme)) return { secret: value, certificate };
  if (!/^basic$/i.test(scheme)) return { certificate };
  const [user = "", ...password] = Buffer.from(value, "base64").toString().split(":");
  return { user, secret: password.join(":"), certificate };
}

/** A page can have its own name resolve to 127.0.0.1, and then looks like the listener's own. */
export function isUnderForeignName(options: ListenerOptions, url: URL | null): boolean {
  const reliesOnLoopback = isLoopback(options.host) && !hasCredentials(options) && !options.allowAnonymous;
  return reliesOnLoopback && !isLoopback(url?.hostname ?? "");
}

/** Any web page can make its visitor's browser call loopback. `url` is what the request asked for. */
export function comesFromForeignPage(options: ListenerOptions, url: URL | null, origin: string | undefined): boolean {
  if (origin !== undefined && (!url || URL.parse(origin)?.host !== url.host)) return true;
  return isUnderForeignName(options, url);
}
