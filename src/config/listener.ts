// What every listener shares: where it binds, and who may use it.
import { createHash, timingSafeEqual } from "node:crypto";
import { isIPv4 } from "node:net";
import * as v from "valibot";
import { errorCode, errorText } from "../errors.ts";
import { described, port, text } from "./options.ts";

export function listenerEntries(defaultPort: number) {
  return {
    host: described("The address to listen on.", v.optional(text, "127.0.0.1")),
    port: described("The port to listen on.", v.optional(port, defaultPort)),
    users: described("Who may connect, as `{name: password}`.", v.optional(v.record(text, text))),
    token: described("A bearer token for HTTP, or the password of any MQTT user name.", v.optional(text)),
    allowAnonymous: described("Lets in those who show no credentials.", v.optional(v.boolean(), false)),
  };
}

export type ListenerOptions = v.InferOutput<v.ObjectSchema<ReturnType<typeof listenerEntries>, undefined>>;

export function isLoopback(host: string): boolean {
  return host === "localhost" || host === "::1" || host === "[::1]" || (isIPv4(host) && host.startsWith("127."));
}

export function hasCredentials(options: ListenerOptions): boolean {
  return options.users !== undefined || options.token !== undefined;
}

function isSameSecret(given: string, wanted: string | undefined): boolean {
  const digest = (secret: string) => createHash("sha256").update(secret).digest();
  return wanted !== undefined && timingSafeEqual(digest(given), digest(wanted));
}

/** `secret` is a password or a token. Both are undefined for a client that showed nothing. */
export function admits(options: ListenerOptions, user: string | undefined, secret: string | undefined): boolean {
  if (!hasCredentials(options)) return true;
  if (secret === undefined) return options.allowAnonymous;
  const { users = {}, token } = options;
  const password = user !== undefined && Object.hasOwn(users, user) ? users[user] : undefined;
  return isSameSecret(secret, password) || isSameSecret(secret, token);
}

/** Reads an Authorization header, Basic or Bearer. */
export function httpCredentials(header: string | undefined): { user?: string; secret?: string } {
  const [, scheme = "", value = ""] = /^(\S+) +(.+)$/.exec(header ?? "") ?? [];
  if (/^(bearer|token)$/i.test(scheme)) return { secret: value };
  if (!/^basic$/i.test(scheme)) return {};
  const [user = "", ...password] = Buffer.from(value, "base64").toString().split(":");
  return { user, secret: password.join(":") };
}

export function hostAndPort(host: string, port: number): string {
  return `${host.includes(":") ? `[${host}]` : host}:${port}`;
}

/** `key` is the listener's place in the configuration, such as `sources.web`. */
export function cannotListen(key: string, { host, port }: ListenerOptions, error: unknown): Error {
  const causes: Record<string, string> = {
    EADDRINUSE: `the port is in use; stop the program that has it, or change "${key}.port"`,
    EACCES: `permission denied; ports below 1024 need a privilege, so grant it or change "${key}.port"`,
    EADDRNOTAVAIL: `this machine has no such address; change "${key}.host"`,
  };
  return new Error(
    `cannot listen on ${hostAndPort(host, port)}: ${causes[errorCode(error) ?? ""] ?? errorText(error)}`,
  );
}
