/** A double keeps this many decimal digits. */
export const SURE_DIGITS = 15;

/** The powers of ten that a double holds exactly. */
const POWERS = Array.from({ length: 23 }, (_, exponent) => Number(`1e${exponent}`));

/**
 * Rounds off the noise of binary arithmetic, which is ugly and costs bytes on a link: 0.1 + 0.2 is 0.3. `size` is that
 * of the numbers it came from, if it is their difference.
 */
export function withoutNoise(number: number, size = Math.abs(number)): number {
  if (Number.isInteger(number)) return number + 0;
  const scale = POWERS[SURE_DIGITS - 1 - Math.floor(Math.log10(size))];
  return scale === undefined ? number : Math.round(number * scale) / scale + 0;
}
