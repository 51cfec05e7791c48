import { RE2JS, RE2Set } from "re2js";
import { errorText } from "../base/errors.ts";

/** Item 0 is the whole match. A group that took no part is undefined. */
export type Groups = readonly (string | undefined)[];

export interface Pattern {
  readonly groupCount: number;
  readonly groupNumbers: ReadonlyMap<string, number>;
  /** Whether the whole text matches. */
  test(text: string): boolean;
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

function groupsOf(compiled: RE2JS) {
  return { groupCount: compiled.groupCount(), groupNumbers: new Map(Object.entries(compiled.namedGroups())) };
}

/** For a text that is known to match. */
function groupsIn(text: string, compiled: RE2JS): Groups {
  const matcher = compiled.matcher(text);
  matcher.matches();
  return Array.from({ length: compiled.groupCount() + 1 }, (_, group) => matcher.group(group) ?? undefined);
}

/** RE2's syntax, matched in linear time. Throws the reason if it is not valid. */
export function compilePattern(source: string, testInSet?: (text: string) => boolean): Pattern {
  const { groupCount, groupNumbers } = groupsOf(compile(source));
  // A program takes kilobytes. Of the thousands in a set, only those that match need their own, for the groups.
  let compiled: RE2JS | undefined;
  const program = () => (compiled ??= compile(source));
  const test = testInSet ?? ((text: string) => program().testExact(text));
  const match = (text: string) => (test(text) ? (groupCount > 0 ? groupsIn(text, program()) : [text]) : undefined);
  return { groupCount, groupNumbers, test, match };
}

/** Like `compilePattern`, but for a match anywhere in the text. */
export function compileSearch(source: string): (text: string) => boolean {
  const compiled = compile(source);
  return (text) => compiled.test(text);
}

/** Patterns that are tried on the same text. One automaton, of bounded size, tells in one pass which of them match. */
export class PatternSet {
  private readonly all = new RE2Set(RE2Set.ANCHOR_BOTH, RE2JS.DOTALL);
  private last: { text: string; matching: Set<number> } | undefined;

  /** Like `compilePattern`. All are added before any is used. */
  readonly add = (source: string): Pattern => {
    if (LOOKS_BEHIND.test(source)) return compilePattern(source);
    const pattern = compilePattern(source, (text) => this.matching(text).has(id));
    const id = this.all.add(source);
    return pattern;
  };

  private matching(text: string): ReadonlySet<number> {
    if (!this.last) this.all.compile();
    if (this.last?.text !== text) this.last = { text, matching: new Set(this.all.match(text)) };
    return this.last.matching;
  }
}
