/** UTC in ISO 8601 with a four-digit year and three to nine decimals, such as `2026-03-14T09:26:53.589Z`. */
export type Instant = string;

let lastMs = Number.NaN;
let lastInstant = "";

/** Remembers its last answer, since a burst of messages shares a millisecond. */
export function instantFromMs(epochMs: number): Instant {
  if (epochMs !== lastMs) {
    lastInstant = new Date(epochMs).toISOString();
    lastMs = epochMs;
  }
  return lastInstant;
}

/** Cuts off what is finer than a millisecond. */
export function instantToMs(instant: Instant): number {
  return Date.parse(instant.length === 24 ? instant : `${instant.slice(0, 23)}Z`);
}

export function compareInstants(a: Instant, b: Instant): number {
  const left = a.slice(0, -1).padEnd(29, "0");
  const right = b.slice(0, -1).padEnd(29, "0");
  return left < right ? -1 : Number(left > right);
}
