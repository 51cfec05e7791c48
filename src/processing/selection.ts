import { BoundedCache } from "../base/cache.ts";
import type { Identity } from "../event/event.ts";
import { compilePattern } from "../rules/pattern.ts";
import { IDENTITY_FIELDS } from "../rules/rule-set.ts";
import type { Selection } from "./options.ts";

const CACHE_BYTES = 2_000_000;

/** Whether any of the patterns matches. It remembers its answers, since matching costs far more than an event does. */
export function matcherOf(sources: readonly string[]): (text: string) => boolean {
  const patterns = sources.map(compilePattern);
  const answers = new BoundedCache<boolean>(CACHE_BYTES, 50);
  const isMatch = (text: string) => patterns.some((pattern) => pattern.match(text));
  return (text) => answers.get(text) ?? answers.add(text, isMatch(text));
}

export function compileSelection(when: Selection): (identity: Identity) => boolean {
  const tests = IDENTITY_FIELDS.flatMap((field) => {
    const source = when[field];
    return source === undefined ? [] : [{ field, matches: matcherOf([source]) }];
  });
  return (identity) => tests.every(({ field, matches }) => matches(identity[field]));
}
