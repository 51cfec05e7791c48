import { RE2JS } from "re2js";
import { errorText } from "../errors.ts";

/** Item 0 is the whole match. A group that took no part is undefined. */
export type Groups = readonly (string | undefined)[];

export interface Pattern {
  readonly groupCount: number;
  readonly groupNumbers: ReadonlyMap<string, number>;
  /** The groups, if the whole text matches. */
  match(text: string): Groups | undefined;
}

const SPECIAL = /[\\^$.*+?()[\]{}|]/;
const NEEDS_BACKTRACKING = /\(\?[=!>]|\\[1-9k]|[*+?}]\+/;

function linearPattern(compiled: RE2JS): Pattern {
  const groupCount = compiled.groupCount();
  return {
    groupCount,
    groupNumbers: new Map(Object.entries(compiled.namedGroups())),
    match(text) {
      if (!compiled.testExact(text)) return undefined;
      if (groupCount === 0) return [text];
      const matcher = compiled.matcher(text);
      matcher.matches();
      return Array.from({ length: groupCount + 1 }, (_, group) => matcher.group(group) ?? undefined);
    },
  };
}

/** RE2 syntax, matched in linear time. Throws the reason if it is not valid. */
export function compilePattern(source: string): Pattern {
  if (!SPECIAL.test(source)) {
    return { groupCount: 0, groupNumbers: new Map(), match: (text) => (text === source ? [text] : undefined) };
  }
  try {
    // With DOTALL, `.*` also covers a name that holds a line break.
    return linearPattern(RE2JS.compile(source, RE2JS.DOTALL | (/\(\?<[=!]/.test(source) ? RE2JS.LOOKBEHINDS : 0)));
  } catch (error) {
    const cause = errorText(error).replace("error parsing regexp: ", "");
    const hint = NEEDS_BACKTRACKING.test(source)
      ? "; look-ahead, back-references and possessive forms are not supported, so put the exception in an earlier rule"
      : source.startsWith("*")
        ? '; any text is ".*"'
        : "";
    throw new Error(`expected a regular expression: ${cause}${hint}`);
  }
}
