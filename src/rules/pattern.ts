import { RE2JS, RE2Set } from "re2js";
import { errorText } from "../errors.ts";

/** Item 0 is the whole match. A group that took no part is undefined. */
export type Groups = readonly (string | undefined)[];

export interface Pattern {
  readonly groupCount: number;
  readonly groupNumbers: ReadonlyMap<string, number>;
  /** The groups, if the whole text matches. */
  match(text: string): Groups | undefined;
}

const NEEDS_BACKTRACKING = /\(\?[=!>]|\\[1-9k]|[*+?}]\+/;
const LOOKS_BEHIND = /\(\?<[=!]/;

function compile(source: string): RE2JS {
  try {
    // With DOTALL, `.*` also covers a name that holds a line break.
    return RE2JS.compile(source, RE2JS.DOTALL | (LOOKS_BEHIND.test(source) ? RE2JS.LOOKBEHINDS : 0));
  } catch (error) {
    const cause = errorText(error).replace("error parsing regexp: ", "");
    const backtracking = "; look-ahead, back-references and possessive forms are not supported: use an earlier rule";
    const hint = NEEDS_BACKTRACKING.test(source) ? backtracking : source.startsWith("*") ? '; any text is ".*"' : "";
    throw new Error(`expected a regular expression: ${cause}${hint}`);
  }
}

function patternOf(compiled: RE2JS, matches = (text: string) => compiled.testExact(text)): Pattern {
  const groupCount = compiled.groupCount();
  return {
    groupCount,
    groupNumbers: new Map(Object.entries(compiled.namedGroups())),
    match(text) {
      if (!matches(text)) return undefined;
      if (groupCount === 0) return [text];
      const matcher = compiled.matcher(text);
      matcher.matches();
      return Array.from({ length: groupCount + 1 }, (_, group) => matcher.group(group) ?? undefined);
    },
  };
}

/** RE2's syntax, matched in linear time. Throws the reason if it is not valid. */
export function compilePattern(source: string): Pattern {
  return patternOf(compile(source));
}

/** Patterns that are tried on the same text. One automaton, of bounded size, tells in one pass which of them match. */
export class PatternSet {
  private readonly all = new RE2Set(RE2Set.ANCHOR_BOTH, RE2JS.DOTALL);
  private last: { text: string; matching: Set<number> } | undefined;

  /** Like `compilePattern`. All are added before any is used. */
  readonly add = (source: string): Pattern => {
    const compiled = compile(source);
    if (LOOKS_BEHIND.test(source)) return patternOf(compiled);
    const id = this.all.add(source);
    return patternOf(compiled, (text) => this.matching(text).has(id));
  };

  private matching(text: string): Set<number> {
    if (!this.last) this.all.compile();
    if (this.last?.text !== text) this.last = { text, matching: new Set(this.all.match(text)) };
    return this.last.matching;
  }
}
