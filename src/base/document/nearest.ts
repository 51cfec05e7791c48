import leven from "leven";

/** Letters that are only in the wrong order, as in "prot", count as one edit. */
function distance(a: string, b: string): number {
  const sorted = (word: string) => [...word].sort().join("");
  return a !== b && sorted(a) === sorted(b) ? 1 : leven(a, b);
}

/** The known word that was most likely meant, and whether it is close enough to be a slip. */
export function nearest(word: string, known: readonly string[]): { word: string; isClose: boolean } | undefined {
  const plain = (text: string) => text.slice(0, 100).toLowerCase().replace(/[-_ ]/g, "");
  const given = plain(word);
  const scored = known.map((candidate) => {
    const wanted = plain(candidate);
    const overlaps = Math.min(given.length, wanted.length) > 2 && (given.includes(wanted) || wanted.includes(given));
    const edits = distance(given, wanted) / Math.max(given.length, wanted.length, 1);
    return { word: candidate, score: overlaps ? Math.min(edits, 0.3 + edits / 10) : edits };
  });
  const [best] = scored.sort((a, b) => a.score - b.score);
  return best && { word: best.word, isClose: best.score <= 0.4 };
}

export function quotedList(words: readonly string[]): string {
  return words.map((word) => JSON.stringify(word)).join(", ");
}

/** Ends a message about a name that is not one of the `known`, which are called `kinds`. */
export function suggestion(word: string, known: readonly string[], kinds: string): string {
  const best = nearest(word, known);
  if (!best) return `there are no ${kinds}`;
  if (best.isClose) return `did you mean "${best.word}"?`;
  return `the ${kinds} are ${quotedList(known)}`;
}
