import { queryOf, type Settings } from "./address.ts";
import type { Child } from "./dom.ts";
import type { StatusView } from "./replies.ts";

export interface View {
  element: HTMLElement;
  /** The tab that it lies under, if it has none of its own. */
  tab?: string;
  /** Called when the address leads to it. */
  enter?(): void;
  /** Called at each refresh while the view is shown. */
  update(status: StatusView): void | Promise<void>;
}

/** What a view may ask of the page. */
export interface Page {
  refresh(): void;
  /** Runs what a button started, shows what it gives or its error, and refreshes. One runs at a time in a view. */
  act(work: () => Promise<Child>): void;
}

export class NoAnswer extends Error {}
export class SignedOut extends Error {}

const READ_TIMEOUT_MS = 10_000;

const { rawJSON } = JSON as { rawJSON?(text: string): unknown };

/** An integer beyond 2^53 keeps its digits, where the browser can do that. */
function exactly(_key: string, value: unknown, context?: { source?: string }): unknown {
  const isLarge = typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER;
  return isLarge && rawJSON && context?.source ? rawJSON(context.source) : value;
}

/** `path` is relative, so that the console also works below a proxy's prefix. */
async function ask<T>(method: "GET" | "POST", path: string, body?: object): Promise<T> {
  // Built from its parts, since fetch refuses the credentials that the page's own address may hold.
  const url = new URL(path, location.origin + location.pathname);
  const signal = method === "GET" ? AbortSignal.timeout(READ_TIMEOUT_MS) : null;
  const init: RequestInit = { method, signal, cache: "no-store", body: body ? JSON.stringify(body) : null };
  const response = await fetch(url, init).catch((error: unknown) => Promise.reject(new NoAnswer(messageOf(error))));
  if (response.status === 401) throw new SignedOut("The gateway no longer accepts this name or password.");
  const text = await response.text();
  if (!text.startsWith("{")) throw new NoAnswer(`the answer was ${response.status} ${response.statusText}`);
  const reply = JSON.parse(text, exactly);
  if (!response.ok) throw new Error(reply.error);
  return reply;
}

export const messageOf = (error: unknown) => (error instanceof Error ? error.message : String(error));

/** A parameter with no value is left out. */
export const get = <T>(path: string, query: Settings = {}) => ask<T>("GET", path + queryOf(query));
export const post = <T>(path: string, query: Settings = {}, body?: object) =>
  ask<T>("POST", path + queryOf(query), body);
