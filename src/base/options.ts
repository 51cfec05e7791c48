// The kinds of value that components build their options from.
import * as v from "valibot";

const MS_IN = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };
const BYTES_IN = { b: 1, kb: 1e3, mb: 1e6, gb: 1e9, tb: 1e12, kib: 2 ** 10, mib: 2 ** 20, gib: 2 ** 30, tib: 2 ** 40 };

function quantity(units: Record<string, number>, wanted: string) {
  const factors = new Map(Object.entries({ ...units, "": 1 }));
  function toNumber(input: string | number): number {
    const [, amount, unit = ""] = /^(\d+(?:\.\d+)?) ?([a-z]*)$/.exec(String(input).toLowerCase()) ?? [];
    return Math.round(Number(amount) * (factors.get(unit) ?? Number.NaN));
  }
  return v.pipe(
    v.union([v.string(), v.number()], wanted),
    v.check((input) => Number.isSafeInteger(toNumber(input)), wanted),
    v.transform(toNumber),
  );
}

// A message in a schema says what would be right, and reads well after "expected".

/** Gives milliseconds. */
export const duration = quantity(MS_IN, 'a duration such as "250ms", "30s", "5m", "12h" or "7d"');

/** Gives bytes. */
export const byteSize = quantity(BYTES_IN, 'a size such as "500KB", "64MiB" or "1GB"');

/** The upper end is that of an MQTT packet. */
export const messageLimit = v.pipe(
  byteSize,
  v.check((bytes) => bytes >= 100 && bytes <= 2 ** 28, "a size from 100B to 256MiB"),
);

export function wholeNumber(least: number, most = Number.MAX_SAFE_INTEGER) {
  const wanted = `a whole number from ${least}${most === Number.MAX_SAFE_INTEGER ? " up" : ` to ${most}`}`;
  return v.pipe(v.number(wanted), v.integer(wanted), v.minValue(least, wanted), v.maxValue(most, wanted));
}

export const port = wholeNumber(0, 65535);

export const text = v.pipe(v.string(), v.nonEmpty("some text"));

export function urlWith(schemes: readonly string[], example: string) {
  const isRight = (url: string) => URL.canParse(url) && schemes.includes(new URL(url).protocol.slice(0, -1));
  return v.pipe(v.string(), v.check(isRight, `a URL such as "${example}"`));
}

export const secondOrLonger = v.pipe(duration, v.minValue(1000, "a duration of at least 1s"));

/** Of a command. */
export const lifetime = v.pipe(
  duration,
  v.check((ms) => ms > 0 && ms <= 366 * MS_IN.d, 'a duration such as "5m", of at most "366d"'),
);

/** Attaches an option's documentation. */
export function described<S extends v.GenericSchema>(description: string, schema: S) {
  return v.pipe(schema, v.description<v.InferOutput<S>, string>(description));
}

export const flag = (description: string, fallback = false) =>
  described(description, v.optional(v.boolean(), fallback));

/** Names end up in URLs, metrics, progress marks and commands. */
export const componentName = v.pipe(
  v.string(),
  v.regex(/^[\p{L}\p{N}_][\p{L}\p{N}_.-]{0,63}$/u, "up to 64 letters, digits, dots, hyphens and underscores"),
);
