// What every listener shares: where it binds, and who may use it.
import { isIPv4 } from "node:net";
import { resolve } from "node:path";
import * as v from "valibot";
import { errorCode, errorText } from "../../base/errors.ts";
import { described, duration, port, text, wholeNumber } from "../../base/options.ts";
import { isHashed, parseHash } from "./passwords.ts";

const secret = v.pipe(
  text,
  v.check((value) => !isHashed(value) || parseHash(value) !== undefined, 'a whole hash from "cygnet hash-password"'),
);

const listenerTls = v.strictObject({
  cert: described("A PEM file with the listener's certificate, followed by its chain.", text),
  key: described("A PEM file with that certificate's key.", text),
  clientCa: described(
    "A PEM file with the authorities whose certificates let a client in. The common name is its user name.",
    v.optional(text),
  ),
});
export type ListenerTls = v.InferOutput<typeof listenerTls>;

export function listenerEntries(defaultPort: number) {
  return {
    host: described("The address to listen on.", v.optional(text, "127.0.0.1")),
    port: described("The port to listen on.", v.optional(port, defaultPort)),
    tls: described("Takes only TLS connections. Renewed files need no restart.", v.optional(listenerTls)),
    users: described("Who may connect, as `{name: password or its hash}`.", v.optional(v.record(text, secret))),
    token: described("A bearer token for HTTP, or the password of any MQTT user name.", v.optional(secret)),
    allowAnonymous: described("Lets in those who show no credentials.", v.optional(v.boolean(), false)),
  };
}

export type ListenerOptions = v.InferOutput<v.ObjectSchema<ReturnType<typeof listenerEntries>, undefined>>;

export const WEB_LIMITS = {
  connections: 1000,
  /** For an `http` source that sets no limits. */
  plainConnections: 10_000,
  requestTimeoutMs: 60_000,
  sweepMs: 500,
  /** For the requests in progress, at a stop. */
  closingMs: 5000,
};

export function webListenerEntries(defaultPort: number) {
  const plain = "an `http` source with no TLS and neither limit";
  return {
    ...listenerEntries(defaultPort),
    maxConnections: described(
      `The most connections at once. Unset, it is 1000, or 10000 for ${plain}.`,
      v.optional(wholeNumber(1)),
    ),
    requestTimeout: described(
      `How long a request may take to arrive, and a connection may be idle. Unset, it is 60s, but ${plain} lets a body take longer while it moves.`,
      v.optional(v.pipe(duration, v.minValue(1000, "a duration of at least 1s"))),
    ),
  };
}

export type WebListenerOptions = v.InferOutput<v.ObjectSchema<ReturnType<typeof webListenerEntries>, undefined>>;

/** Changes the options in place. */
export function resolveTlsFiles({ tls }: ListenerOptions, baseFolder: string): void {
  for (const name of ["cert", "key", "clientCa"] as const) if (tls?.[name]) tls[name] = resolve(baseFolder, tls[name]);
}

export const isSameAddress = (a: ListenerOptions, b: ListenerOptions) => a.host === b.host && a.port === b.port;

export function isLoopback(host: string): boolean {
  return host === "localhost" || host === "::1" || host === "[::1]" || (isIPv4(host) && host.startsWith("127."));
}

export function hasCredentials(options: ListenerOptions): boolean {
  return options.users !== undefined || options.token !== undefined || options.tls?.clientCa !== undefined;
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
