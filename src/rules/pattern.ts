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

/** A class, since a file may have thousands, and closures would each keep their surroundings alive. */
class Member implements Pattern {
  /** A program of its own takes kilobytes, and is needed only for the groups of a match. */
  private compiled: RE2JS | undefined;

  constructor(
    private readonly set: PatternSet,
    private readonly id: number,
    private readonly source: string,
    readonly groupCount: number,
    readonly groupNumbers: Shape["groupNumbers"],
  ) {}

  test(text: string): boolean {
    return this.set.matching(text).has(this.id);
  }

  match(text: string): Groups | undefined {
    if (!this.test(text)) return undefined;
    if (this.groupCount === 0) return [text];
    this.compiled ??= compile(this.source);
    return groupsIn(text, this.compiled);
  }
}

/** Patterns that are tried on the same text. One automaton, of bounded size, tells in one pass which of them match. */
export class PatternSet {
  private readonly all = new RE2Set(RE2Set.ANCHOR_BOTH, RE2JS.DOTALL);
  private last: { text: string; matching: Set<number> } | undefined;

  /** Like `compilePattern`. All are added before any is used. */
  readonly add = (source: string): Pattern => {
    if (LOOKS_BEHIND.test(source)) return compilePattern(source);
    const { groupCount, groupNumbers } = shapeOf(compile(source));
    return new Member(this, this.all.add(source), source, groupCount, groupNumbers);
  };

  matching(text: string): ReadonlySet<number> {
    if (!this.last) this.all.compile();
    if (this.last?.text !== text) this.last = { text, matching: new Set(this.all.match(text)) };
    return this.last.matching;
  }
}
