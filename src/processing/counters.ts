// Differences between readings, for `delta`, `rate` and their kin.
import { withoutNoise } from "../rules/decimals.ts";

export type Exact = number | bigint;

const isWhole = (number: Exact) => typeof number === "bigint" || Number.isInteger(number);

/** Exact also between two 64-bit counts. */
export function difference(from: Exact, to: Exact): number {
  const needsBigInt = (typeof from === "bigint" || typeof to === "bigint") && isWhole(from) && isWhole(to);
  if (needsBigInt) return Number(BigInt(to) - BigInt(from));
  return withoutNoise(Number(to) - Number(from), Math.max(Math.abs(Number(from)), Math.abs(Number(to))));
}

/**
 * How far a counter has advanced. One that fell to less than half was reset, and has counted from zero since. A smaller
 * fall has no answer: taking a meter's jitter for a reset would count its whole reading again.
 */
export function increase(from: Exact, to: Exact): number | undefined {
  if (to >= from) return difference(from, to);
  return to >= 0 && Number(to) < Number(from) / 2 ? Number(to) : undefined;
}
