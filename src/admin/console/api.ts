import type { StatusView } from "./replies.ts";

export interface View {
  element: HTMLElement;
  /** Called at each refresh while the view is shown. */
  update(status: StatusView): void | Promise<void>;
}

/** What a view may ask of the page. */
export interface Page {
  refresh(): void;
  /** Runs what a button started, shows the text that it gives or its error, and refreshes. */
  act(work: () => Promise<string | undefined>): void;
}

const READ_TIMEOUT_MS = 10_000;

const { rawJSON } = JSON as { rawJSON?(text: string): unknown };

/** An integer beyond 2^53 keeps its digits, where the browser can do that. */
function exactly(_key: string, value: unknown, context?: { source?: string }): unknown {
  const isLarge = typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER;
  return isLarge && rawJSON && context?.source ? rawJSON(context.source) : value;
}

/** `path` is relative, so that the console also works below a proxy's prefix. */
export async function ask<T>(method: "GET" | "POST", path: string, body?: object): Promise<T> {
  // Built from its parts, since fetch refuses the credentials that the page's own address may hold.
  const url = new URL(path, location.origin + location.pathname);
  const signal = method === "GET" ? AbortSignal.timeout(READ_TIMEOUT_MS) : null;
  const response = await fetch(url, { method, signal, cache: "no-store", body: body ? JSON.stringify(body) : null });
  const text = await response.text();
  if (!text.startsWith("{")) throw new Error(`the answer was ${response.status} ${response.statusText}`);
  const reply = JSON.parse(text, exactly);
  if (!response.ok) throw new Error(reply.error);
  return reply;
}

export const messageOf = (error: unknown) => (error instanceof Error ? error.message : String(error));

/** A parameter with no value is left out. */
export function withQuery(path: string, query: Record<string, string>): string {
  return `${path}?${new URLSearchParams(Object.entries(query).filter(([, value]) => value !== ""))}`;
}
