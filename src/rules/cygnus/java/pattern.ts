// Java's patterns and replacement templates, as Cygnus's files use them.
import { RE2JS } from "re2js";
import { errorText } from "../../../base/errors.ts";
import { Refusal } from "../../../event/message.ts";
import { leadingGroup } from "../../template.ts";
import { Backtracker, MOST_STEPS, type Spans } from "./backtracker.ts";
import { type Node, parse, type Syntax } from "./syntax.ts";

/** Text, and the numbers of groups. */
export type Replacement = readonly (string | number)[];

type Find = (from: number) => Spans | undefined;

const RE2_ANCHORS: Record<string, string> = {
  start: "\\A",
  end: "\\z",
  finalLineEnd: "\\z",
  wordEdge: "\\b",
  notWordEdge: "\\B",
};

/** On such text, Java's anchors and RE2's agree. */
const PLAIN_TEXT = /^[ -~]*$/;

/** Throws if the node needs backtracking. */
function toRe2(node: Node): string {
  switch (node.kind) {
    case "set": {
      const ranges = node.set.map((range) => range.map((codePoint) => `\\x{${codePoint.toString(16)}}`).join("-"));
      return ranges.length ? `[${ranges.join("")}]` : "[^\\x00-\\x{10ffff}]";
    }
    case "sequence":
    case "choice":
      return `(?:${node.items.map(toRe2).join(node.kind === "choice" ? "|" : "")})`;
    case "group":
      return `(${toRe2(node.body)})`;
    case "repeat":
      return `(?:${toRe2(node.body)}){${node.least},${Number.isFinite(node.most) ? node.most : ""}}${node.isLazy ? "?" : ""}`;
    default: {
      const anchor = node.kind === "anchor" && RE2_ANCHORS[node.anchor];
      if (!anchor) throw new Error("needs backtracking");
      return anchor;
    }
  }
}

function findLinearly(linear: RE2JS, text: string): Find {
  const matcher = linear.matcher(text);
  return (from) => {
    if (!matcher.find(from)) return undefined;
    return Array.from({ length: linear.groupCount() + 1 }, (_, group) =>
      matcher.start(group) < 0 ? undefined : ([matcher.start(group), matcher.end(group)] as const),
    );
  };
}

function replaceWith(find: Find, text: string, replacement: Replacement): string {
  let [result, copied] = ["", 0];
  for (let from = 0; from <= text.length; ) {
    const spans = find(from);
    if (!spans?.[0]) break;
    const [start, end] = spans[0];
    const parts = replacement.map((part) => (typeof part === "string" ? part : text.slice(...(spans[part] ?? [0, 0]))));
    result += text.slice(copied, start) + parts.join("");
    copied = end;
    from = end === start ? end + 1 : end;
  }
  return result + text.slice(copied);
}

/** The backtracker answers as Java would. Where it runs out of steps, re2js takes over if it can express the pattern. */
export class JavaPattern {
  private readonly syntax: Syntax;
  private linear: RE2JS | "none" | undefined;

  /** Throws the reason if the pattern is not valid. `place` names it in later messages. */
  constructor(
    readonly source: string,
    private readonly place: () => string,
  ) {
    try {
      this.syntax = parse(source);
    } catch (error) {
      throw new Error(`cannot use the Java pattern ${JSON.stringify(source)}: ${errorText(error)}`);
    }
  }

  matches(text: string): boolean {
    return this.run(
      text,
      (backtracker) => backtracker.matchesWhole(),
      (linear) => linear.testExact(text),
    );
  }

  /** A fresh search, as in Java, so `.*` also replaces the empty end of the text. */
  replaceAll(text: string, replacement: Replacement): string {
    return this.run(
      text,
      (backtracker) => replaceWith((from) => backtracker.find(from), text, replacement),
      (linear) => replaceWith(findLinearly(linear, text), text, replacement),
    );
  }

  /** Throws the reason where Java would throw on the first match. */
  compileReplacement(template: string): Replacement {
    const { groupCount, groupNumbers } = this.syntax;
    return [...template.matchAll(/\\(.)|\$(\d+)|\$\{(\w+)\}|[^\\$]+|(.)/gs)].flatMap((token) => {
      const [all, escaped, digits, name, stray] = token;
      if (stray) throw new Error(`a plain ${stray} needs a backslash before it, which JSON writes as \\\\`);
      if (digits === undefined && name === undefined) return [escaped ?? all];
      const { group, rest } = digits
        ? leadingGroup(digits, groupCount)
        : { group: groupNumbers.get(`${name}`), rest: "" };
      if (group !== undefined && group <= groupCount) return [group, rest];
      throw new Error(`the pattern ${JSON.stringify(this.source)} has no group ${all}`);
    });
  }

  private run<T>(text: string, exactly: (backtracker: Backtracker) => T, linearly: (linear: RE2JS) => T): T {
    try {
      return exactly(new Backtracker(this.syntax, text));
    } catch (error) {
      if (!(error instanceof RangeError)) throw error;
    }
    this.linear ??= this.translate();
    const agrees = (linear: RE2JS) => PLAIN_TEXT.test(text) || !/\\[zbB]/.test(linear.pattern());
    if (this.linear !== "none" && agrees(this.linear)) return linearly(this.linear);
    const name = JSON.stringify(text.slice(0, 80));
    const cause = `the pattern ${JSON.stringify(this.source)} needs over ${MOST_STEPS} steps for ${name}`;
    throw new Refusal(`${this.place()}: ${cause}: simplify the pattern`);
  }

  private translate(): RE2JS | "none" {
    try {
      return RE2JS.compile(toRe2(this.syntax.root));
    } catch {
      return "none";
    }
  }
}
