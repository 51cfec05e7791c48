import { RE2JS, RE2Set } from "re2js";
import { errorText } from "../errors.ts";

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

type Shape = Pick<Pattern, "groupCount" | "groupNumbers">;

const NO_NAMES: Shape["groupNumbers"] = new Map();

function shapeOf(compiled: RE2JS): Shape {
  const named = Object.entries(compiled.namedGroups());
  return { groupCount: compiled.groupCount(), groupNumbers: named.length > 0 ? new Map(named) : NO_NAMES };
}

/** For a text that is known to match. */
function groupsIn(text: string, compiled: RE2JS): Groups {
  if (compiled.groupCount() === 0) return [text];
  const matcher = compiled.matcher(text);
  matcher.matches();
  return Array.from({ length: compiled.groupCount() + 1 }, (_, group) => matcher.group(group) ?? undefined);
}

/** RE2's syntax, matched in linear time. Throws the reason if it is not valid. */
export function compilePattern(source: string): Pattern {
  const compiled = compile(source);
  const test = (text: string) => compiled.testExact(text);
  return { ...shapeOf(compiled), test, match: (text) => (test(text) ? groupsIn(text, compiled) : undefined) };
}

/** Patterns that are tried on the same text. One automaton, of bounded size, tells in one pass which of them match. */
export class PatternSet {
  private readonly all = new RE2Set(RE2Set.ANCHOR_BOTH, RE2JS.DOTALL);
  private last: { text: string; matching: Set<number> } | undefined;

  /** Like `compilePattern`. All are added before any is used. */
  readonly add = (source: string): Pattern => {
    if (LOOKS_BEHIND.test(source)) return compilePattern(source);
    const shape = shapeOf(compile(source));
    const id = this.all.add(source);
    // A program of its own takes kilobytes, and is needed only for the groups of a match.
    let compiled: RE2JS | undefined;
    const test = (text: string) => this.matching(text).has(id);
    const match = (text: string) => {
      if (!test(text)) return undefined;
      if (shape.groupCount === 0) return [text];
      compiled ??= compile(source);
      return groupsIn(text, compiled);
    };
    return { ...shape, test, match };
  };

  private matching(text: string): Set<number> {
    if (!this.last) {
      this.all.compile();
      // The parsed patterns take as much memory as their automaton.
      this.all.regexps = [];
    }
    if (this.last?.text !== text) this.last = { text, matching: new Set(this.all.match(text)) };
    return this.last.matching;
  }
}
