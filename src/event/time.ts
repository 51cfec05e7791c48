/** UTC in ISO 8601 with a four-digit year and three to nine decimals, such as `2026-03-14T09:26:53.589Z`. */
export type Instant = string;

/** The length of `2026-03-14T09:26:53.`. */
export const BEFORE_DECIMALS = 20;

// `Date` is slow at text, and the events of a burst or a batch share their second, and often their millisecond.
let lastMs = Number.NaN;
let lastInstant = "";
let lastSecondMs = Number.NaN;
let lastSecondText = "";
let parsedInstant = "";
let parsedMs = Number.NaN;
let parsedSecondText = "never";
let parsedSecondMs = 0;

export function instantFromMs(epochMs: number): Instant {
  if (epochMs === lastMs) return lastInstant;
  const wholeMs = Math.trunc(epochMs);
  const secondMs = Math.floor(wholeMs / 1000) * 1000;
  if (secondMs !== lastSecondMs) {
    lastSecondText = new Date(secondMs).toISOString().slice(0, -"000Z".length);
    lastSecondMs = secondMs;
  }
  lastInstant = `${lastSecondText}${String(wholeMs - secondMs).padStart(3, "0")}Z`;
  lastMs = epochMs;
  return lastInstant;
}

/** Cuts off what is finer than a millisecond. */
export function instantToMs(instant: Instant): number {
  if (instant === parsedInstant) return parsedMs;
  if (!instant.startsWith(parsedSecondText)) {
    parsedSecondText = instant.slice(0, BEFORE_DECIMALS);
    parsedSecondMs = Date.parse(`${parsedSecondText}000Z`);
  }
  parsedInstant = instant;
  parsedMs = parsedSecondMs + Number(instant.slice(BEFORE_DECIMALS, BEFORE_DECIMALS + 3));
  return parsedMs;
}

export function compareInstants(a: Instant, b: Instant): number {
  const left = a.slice(0, -1).padEnd(29, "0");
  const right = b.slice(0, -1).padEnd(29, "0");
  return left < right ? -1 : Number(left > right);
}

const INSTANT = /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3,9}Z$/;

export function isInstant(text: string): boolean {
  // Date would roll 30 February over into March.
  return INSTANT.test(text) && new Date(`${text.slice(0, 23)}Z`).getUTCDate() === Number(text.slice(8, 10));
}
