// Sets of code points, as sorted ranges that neither overlap nor touch.

export type CharSet = readonly (readonly [first: number, last: number])[];

const LAST_CODE_POINT = 0x10ffff;

export const ANY: CharSet = [[0, LAST_CODE_POINT]];

export function union(...sets: CharSet[]): CharSet {
  const merged: [number, number][] = [];
  for (const [first, last] of sets.flat().sort((a, b) => a[0] - b[0])) {
    const previous = merged.at(-1);
    if (previous && first <= previous[1] + 1) previous[1] = Math.max(previous[1], last);
    else merged.push([first, last]);
  }
  return merged;
}

export function complement(set: CharSet): CharSet {
  const starts = [0, ...set.map(([, last]) => last + 1)];
  return starts
    .map((first, index) => [first, (set[index]?.[0] ?? LAST_CODE_POINT + 1) - 1] as const)
    .filter(([first, last]) => first <= last);
}

export function intersection(a: CharSet, b: CharSet): CharSet {
  return complement(union(complement(a), complement(b)));
}

export function contains(set: CharSet, codePoint: number): boolean {
  let [low, high] = [0, set.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    const range = set[middle];
    if (!range || codePoint < range[0]) high = middle;
    else if (codePoint > range[1]) low = middle + 1;
    else return true;
  }
  return false;
}

const scanned = new Map<string, CharSet>();

/** The set that JavaScript writes as `[members]`. Throws a SyntaxError for a property that it does not know. */
export function scan(members: string): CharSet {
  const known = scanned.get(members);
  if (known) return known;
  const test = new RegExp(`[${members}]`, "u");
  const ranges: [number, number][] = [];
  const end = /\\[pP]|^\^/.test(members) ? LAST_CODE_POINT : 0x3000;
  for (let codePoint = 0; codePoint <= end; codePoint++) {
    if (!test.test(String.fromCodePoint(codePoint))) continue;
    const previous = ranges.at(-1);
    if (previous?.[1] === codePoint - 1) previous[1] = codePoint;
    else ranges.push([codePoint, codePoint]);
  }
  scanned.set(members, ranges);
  return ranges;
}

export type Folding = "none" | "ascii" | "unicode";

/** Gives the same code point for the upper and the lower case of a letter. */
export function fold(codePoint: number, folding: Folding): number {
  if (folding === "none" || (folding === "ascii" && codePoint > 127)) return codePoint;
  const character = String.fromCodePoint(codePoint);
  const upper = character.toUpperCase();
  return (upper.length === character.length ? upper : character).toLowerCase().codePointAt(0) ?? codePoint;
}

export function withOtherCases(set: CharSet, folding: Folding): CharSet {
  if (folding === "none") return set;
  const letters = scan(folding === "ascii" ? "A-Za-z" : "\\p{Changes_When_Casemapped}").flatMap(([first, last]) =>
    Array.from({ length: last - first + 1 }, (_, index) => first + index),
  );
  const folded = new Set(letters.filter((letter) => contains(set, letter)).map((letter) => fold(letter, folding)));
  const others = letters.filter((letter) => folded.has(fold(letter, folding)));
  return union(
    set,
    others.map((letter) => [letter, letter]),
  );
}
