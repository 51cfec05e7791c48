const MOST_SHOWN = 3;

/** One line for status, however many things are wrong. Undefined if none is. */
export function summarise(problems: readonly string[]): string | undefined {
  const more = problems.length > MOST_SHOWN ? `; and ${problems.length - MOST_SHOWN} more` : "";
  return problems.slice(0, MOST_SHOWN).join("; ") + more || undefined;
}
