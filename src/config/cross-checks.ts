// The mistakes that lie between options, each of which is right alone.

import { resolve } from "node:path";
import { type KeyPath, keyText, type Mistake } from "../base/document/document.ts";
import { hasCredentials, isLoopback, type ListenerOptions } from "../protocols/listening/options.ts";
import type { ConfigOptions } from "./schema.ts";
import { isLocalSink, sinkDescriptor } from "./sinks.ts";
import { sourceDescriptor } from "./sources.ts";

interface Listener {
  path: KeyPath;
  options: ListenerOptions;
}

/** What each source and sink takes for itself, with its place in the configuration. */
export function claimsOf({ sources, sinks }: Pick<ConfigOptions, "sources" | "sinks">) {
  return [
    ...Object.entries(sources).map(([name, each]) => ({
      at: ["sources", name],
      ...sourceDescriptor(each).claims?.(each),
    })),
    ...Object.entries(sinks).map(([name, each]) => ({ at: ["sinks", name], ...sinkDescriptor(each).claims?.(each) })),
  ];
}

export function listenersOf(config: Pick<ConfigOptions, "admin" | "sources" | "sinks">): Listener[] {
  const listening = claimsOf(config).flatMap(({ at, listener }) => (listener ? [{ path: at, options: listener }] : []));
  return [{ path: ["admin"], options: config.admin }, ...listening];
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
function exclusiveUses(config: ConfigOptions, baseFolder: string) {
  const channel = { at: ["channel"], path: { key: "path", path: config.channel.path }, unique: undefined };
  return [channel, ...claimsOf(config)].flatMap(({ at, path, unique }) => [
    ...(path ? [{ path: [...at, path.key], resource: resolve(baseFolder, path.path), what: "path" }] : []),
    ...(unique ? [{ path: [...at, unique.key], resource: unique.value, what: unique.what }] : []),
  ]);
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

export function deliveryMistakes({ sinks }: ConfigOptions): Mistake[] {
  return Object.entries(sinks).flatMap(([name, options]) => {
    const mistakes: Mistake[] = [];
    if (options.order === "live-first" && sinkDescriptor(options).lastWriteWins?.(options)) {
      const text = 'in this sink the last write wins, so with "live-first" its backlog would overwrite newer values';
      mistakes.push({ path: ["sinks", name, "order"], text: `${text}: remove "order"` });
    }
    if (options.budget && isLocalSink(options)) {
      mistakes.push({ path: ["sinks", name, "budget"], text: 'this sink uses no network: remove "budget"' });
    }
    return mistakes;
  });
}

export function missingSink({ sources, sinks }: ConfigOptions): Mistake[] {
  if (Object.keys(sources).length === 0 || Object.keys(sinks).length > 0) return [];
  const example = '"sinks": { "local": { "type": "libsql", "url": "file:data/history.db" } }';
  return [{ path: ["sinks"], text: `with no sink, messages would be acknowledged and kept nowhere: add ${example}` }];
}
