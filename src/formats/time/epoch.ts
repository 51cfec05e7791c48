// Times as numbers, worked on as decimal digits so that nothing is rounded.
import { type Instant, instantFromMs } from "../../event/time.ts";

const DECIMAL = /^([+-]?)(\d{1,40})(?:\.(\d{0,40}))?(?:[eE]([+-]?\d{1,3}))?$/;
const START_OF_1971_MS = Date.UTC(1971, 0);
const START_OF_10000_MS = Date.UTC(10_000, 0);
/** No cygnet ran before this, so an earlier arrival was noted on a clock that is not set. */
const START_OF_2026_MS = Date.UTC(2026, 0);

export const isSetClock = (arrivalMs: number) => arrivalMs >= START_OF_2026_MS;

/** The best guess at the present. */
export const presentMs = (arrivalMs: number) => Math.max(arrivalMs, START_OF_2026_MS);

/** What a device reports before its clock is set. */
export const UNSET = "unset";

/** An instant, UNSET, or undefined for a time that cannot be. `finer` holds the digits after the milliseconds. */
export function instantOf(epochMs: number, finer = ""): Instant | undefined {
  if (epochMs < START_OF_1971_MS) return UNSET;
  if (!(epochMs < START_OF_10000_MS)) return undefined;
  const instant = instantFromMs(epochMs);
  return finer === "" ? instant : `${instant.slice(0, -1)}${finer.slice(0, 6).replace(/0+$/, "")}Z`;
}

export function isDecimal(text: string): boolean {
  return DECIMAL.test(text);
}

/** The decimal number times 10^places, cut to an integer. */
export function scaled(decimal: string, places: number): bigint {
  const [, sign, whole = "0", fraction = "", exponent = 0] = DECIMAL.exec(decimal) ?? [];
  const shift = places + Number(exponent) - fraction.length;
  const digits = BigInt(`${sign === "-" ? "-" : ""}${whole}${fraction}`);
  return shift >= 0 ? digits * 10n ** BigInt(shift) : digits / 10n ** BigInt(-shift);
}

export function instantOfNs(epochNs: bigint): Instant | undefined {
  return instantOf(Number(epochNs / 1_000_000n), (epochNs % 1_000_000n).toString().padStart(6, "0"));
}

/** Seconds, milliseconds, microseconds or nanoseconds, by size. */
export function instantOfEpoch(decimal: string): Instant | undefined {
  const rough = Number(decimal);
  if (Number.isInteger(rough) && rough < 1e14 && !decimal.includes(".")) {
    return instantOf(rough < 1e11 ? rough * 1000 : rough);
  }
  const whole = scaled(decimal, 0);
  const unit = [1e11, 1e14, 1e17].filter((bound) => whole >= bound).length;
  return instantOfNs(scaled(decimal, 9 - 3 * unit));
}
