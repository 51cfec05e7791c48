// The mistakes that lie between options, each of which is right alone.
import { resolve } from "node:path";
import { type KeyPath, keyText, type Mistake } from "../base/document/document.ts";
import { hasCredentials, isLoopback, type ListenerOptions } from "../protocols/listening/options.ts";
import type { ConfigOptions } from "./schema.ts";

interface Listener {
  path: KeyPath;
  options: ListenerOptions;
}

export function listenersOf({ admin, sources }: Pick<ConfigOptions, "admin" | "sources">): Listener[] {
  const listening = Object.entries(sources).flatMap(([name, options]) =>
    "allowAnonymous" in options ? [{ path: ["sources", name], options }] : [],
  );
  return [{ path: ["admin"], options: admin }, ...listening];
}

function openListener({ path, options }: Listener): Mistake[] {
  if (isLoopback(options.host) || options.allowAnonymous || hasCredentials(options)) return [];
  const text = 'other machines can reach this address: add "users" or "token", or say "allowAnonymous": true';
  return [{ path: [...path, "host"], text }];
}

function shareAddress(a: ListenerOptions, b: ListenerOptions): boolean {
  const hosts = [a.host, b.host].map((host) => (host === "localhost" ? "127.0.0.1" : host.replace(/[[\]]/g, "")));
  const coversBoth = hosts.includes("::") || (hosts.includes("0.0.0.0") && !hosts.some((host) => host.includes(":")));
  return a.port !== 0 && a.port === b.port && (coversBoth || hosts[0] === hosts[1]);
}

export function listenerMistakes(config: ConfigOptions): Mistake[] {
  const listeners = listenersOf(config);
  const clashes = listeners.flatMap(({ path, options }, index) => {
    const other = listeners.slice(0, index).find((earlier) => shareAddress(earlier.options, options));
    if (!other) return [];
    const text = `"${keyText(other.path)}" listens on port ${options.port} too: give each its own port`;
    return [{ path: [...path, "port"], text }];
  });
  return [...listeners.flatMap(openListener), ...clashes];
}

/** What only one component may use, each with the key that names it. */
function exclusiveUses({ channel, sources, sinks }: ConfigOptions, baseFolder: string) {
  const at = (path: KeyPath, file: string) => ({ path, resource: resolve(baseFolder, file), what: "path" });
  const ofSources = Object.entries(sources).flatMap(([name, options]) => {
    if (options.type === "spool") return [at(["sources", name, "path"], options.path)];
    if (options.type !== "mqtt-client" || options.clientId === undefined) return [];
    const resource = `${new URL(options.url).host} ${options.clientId}`;
    return [{ path: ["sources", name, "clientId"], resource, what: "client id at one broker" }];
  });
  const ofSinks = Object.entries(sinks).flatMap(([name, options]) => {
    if (options.type === "file") return [at(["sinks", name, "path"], options.path)];
    const isLocal = options.type === "libsql" && options.url.startsWith("file:");
    return isLocal ? [at(["sinks", name, "url"], options.url.slice("file:".length))] : [];
  });
  return [at(["channel", "path"], channel.path), ...ofSources, ...ofSinks];
}

export function sharingMistakes(config: ConfigOptions, baseFolder: string): Mistake[] {
  const uses = exclusiveUses(config, baseFolder);
  return uses.flatMap(({ path, resource, what }, index) => {
    const other = uses.slice(0, index).find((earlier) => earlier.resource === resource);
    return other ? [{ path, text: `"${keyText(other.path)}" has the same ${what}: give each its own` }] : [];
  });
}

/** The sinks that can never get an event, and that no query asks. */
export function unreachableSinks({ sinks, queries }: ConfigOptions, routesTo: readonly string[]): Mistake[] {
  const used = [...routesTo, ...Object.values(queries).map(({ sink }) => sink)];
  return Object.entries(sinks)
    .filter(([name, { routedOnly }]) => routedOnly && !used.includes(name))
    .map(([name]) => ({
      path: ["sinks", name, "routedOnly"],
      text: `no rule has "to": ["${name}"], so this sink gets nothing: add such a rule, or remove "routedOnly"`,
    }));
}

export function missingSink({ sources, sinks }: ConfigOptions): Mistake[] {
  if (Object.keys(sources).length === 0 || Object.keys(sinks).length > 0) return [];
  const example = '"sinks": { "local": { "type": "libsql", "url": "file:data/history.db" } }';
  return [{ path: ["sinks"], text: `with no sink, messages would be acknowledged and kept nowhere: add ${example}` }];
}
