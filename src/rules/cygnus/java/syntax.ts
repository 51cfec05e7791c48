// Reads a Java pattern into a tree. What it does not know it refuses, so that nothing is misread.
import { leadingGroup } from "../../template.ts";
import { ANY, type CharSet, complement, type Folding, scan } from "./char-set.ts";
import { Scanner } from "./scanner.ts";

export type Anchor = "start" | "end" | "finalLineEnd" | "lineStart" | "lineEnd" | "wordEdge" | "notWordEdge";

export type Node =
  | { kind: "set"; set: CharSet }
  | { kind: "sequence" | "choice"; items: Node[] }
  | { kind: "group"; number: number; body: Node }
  | { kind: "atomic"; body: Node }
  | { kind: "look"; isBehind: boolean; isNegated: boolean; body: Node }
  | { kind: "repeat"; least: number; most: number; isLazy: boolean; body: Node }
  | { kind: "backreference"; number: number; folding: Folding }
  | { kind: "anchor"; anchor: Anchor; flags: string };

export interface Syntax {
  root: Node;
  groupCount: number;
  groupNumbers: ReadonlyMap<string, number>;
}

export const lineEnds = (flags: string) => scan(flags.includes("d") ? "\\n" : "\\n\\r\\x85\\u2028\\u2029");

const NOTHING: Node = { kind: "sequence", items: [] };
const ESCAPED_ANCHORS = { A: "start", z: "end", Z: "finalLineEnd", b: "wordEdge", B: "notWordEdge" } as const;

function isBounded(node: Node): boolean {
  if (node.kind === "backreference" || (node.kind === "repeat" && !Number.isFinite(node.most))) return false;
  if ("items" in node) return node.items.every(isBounded);
  return node.kind === "look" || !("body" in node) || isBounded(node.body);
}

/** Single characters, of which one may repeat without bound, as in `\d+_`. */
function isOneRun(body: Node): boolean {
  const [only, ...others] = body.kind === "choice" ? body.items : [];
  const rest = only?.kind === "sequence" ? only.items.filter((item) => item.kind !== "set") : [];
  return others.length === 0 && rest.length === 1 && rest[0]?.kind === "repeat" && rest[0].body.kind === "set";
}

function lookAround(isBehind: boolean, isNegated: boolean, body: Node): Node {
  // Java refuses some of these, and for the others its count of the length overflows, with erratic results.
  if (isBehind && !isBounded(body) && !isOneRun(body))
    throw new Error("a look-behind needs a greatest length: use {0,99} for * there");
  return { kind: "look", isBehind, isNegated, body };
}

class Parser extends Scanner {
  groupCount = 0;
  readonly groupNumbers = new Map<string, number>();

  choice(): Node {
    const items = [this.sequence()];
    while (this.take(/^\|/)) items.push(this.sequence());
    return { kind: "choice", items };
  }

  private sequence(): Node {
    const items: Node[] = [];
    while (!this.sees(/^(?:[|)]|$)/)) {
      const flags = this.take(/^\(\?([idmsuxU]*)(?:-([idmsuxU]*))?\)/);
      if (flags) this.setFlags(flags);
      else items.push(this.repeated(this.atom()));
    }
    return { kind: "sequence", items };
  }

  private setFlags([, on = "", off = ""]: RegExpExecArray): void {
    this.flags = [...(this.flags + on)].filter((flag) => !off.includes(flag)).join("");
  }

  private repeated(body: Node): Node {
    const match = this.take(/^(?:([*+?])|\{(\d{1,9})(,?)(\d{0,9})\})/);
    if (!match) {
      if (this.sees(/^\{/)) throw new Error("a { must start a count such as {2} or {2,5}; a plain one is \\{");
      return body;
    }
    const [, sign, from, comma, to] = match;
    const least = sign ? Number(sign === "+") : Number(from);
    const most = sign === "?" ? 1 : to ? Number(to) : sign || comma ? Number.POSITIVE_INFINITY : least;
    if (most < least) throw new Error(`the count ${match[0]} must run from low to high`);
    const manner = this.take(/^[?+]/)?.[0];
    // In Java a possessive repeat gives nothing back within one round either.
    const round: Node = manner === "+" && body.kind !== "set" ? { kind: "atomic", body } : body;
    const repeat: Node = { kind: "repeat", least, most, isLazy: manner === "?", body: round };
    return manner === "+" ? { kind: "atomic", body: repeat } : repeat;
  }

  private atom(): Node {
    const { flags } = this;
    if (this.take(/^\(/)) return this.group();
    if (this.sees(/^\{/)) return NOTHING;
    if (this.sees(/^[*+?]/)) throw new Error('there is nothing to repeat before a *, + or ?; any text is ".*"');
    if (this.take(/^\./)) return { kind: "set", set: flags.includes("s") ? ANY : complement(lineEnds(flags)) };
    if (this.take(/^\^/)) return { kind: "anchor", anchor: flags.includes("m") ? "lineStart" : "start", flags };
    if (this.take(/^\$/)) return { kind: "anchor", anchor: flags.includes("m") ? "lineEnd" : "finalLineEnd", flags };
    if (this.take(/^\\R/)) return parse("\\r\\n|\\v").root;
    const letter = this.take(/^\\([AzZbB])/)?.[1] as keyof typeof ESCAPED_ANCHORS | undefined;
    if (letter) return { kind: "anchor", anchor: ESCAPED_ANCHORS[letter], flags };
    return this.backreference() ?? { kind: "set", set: this.characters() };
  }

  private backreference(): Node | undefined {
    const [, digits, name] = this.take(/^\\(?=([1-9]\d*))|^\\k<(\w+)>/) ?? [];
    const number = digits ? leadingGroup(digits, this.groupCount).group : this.groupNumbers.get(name ?? "");
    if (digits) this.take(new RegExp(`^${number}`));
    if (name && number === undefined) throw new Error(`there is no group named "${name}" before \\k<${name}>`);
    return number === undefined ? undefined : { kind: "backreference", number, folding: this.folding };
  }

  private group(): Node {
    const outerFlags = this.flags;
    const wrap = this.groupOpening();
    const body = this.choice();
    if (!this.take(/^\)/)) throw new Error("a ( lacks its )");
    this.flags = outerFlags;
    return wrap(body);
  }

  private groupOpening(): (body: Node) => Node {
    const look = this.take(/^\?(<?)([=!])/);
    if (look) return (body) => lookAround(look[1] === "<", look[2] === "!", body);
    if (this.take(/^\?>/)) return (body) => ({ kind: "atomic", body });
    const flags = this.take(/^\?([idmsuxU]*)(?:-([idmsuxU]*))?:/);
    if (flags) {
      this.setFlags(flags);
      return (body) => body;
    }
    const name = this.take(/^\?<([A-Za-z][A-Za-z0-9]*)>/)?.[1];
    if (name === undefined && this.sees(/^\?/)) {
      throw new Error("unknown kind of group; a named one is (?<name>…), with only letters and digits in the name");
    }
    const number = ++this.groupCount;
    if (name !== undefined && this.groupNumbers.has(name)) throw new Error(`two groups are named "${name}"`);
    if (name !== undefined) this.groupNumbers.set(name, number);
    return (body) => ({ kind: "group", number, body });
  }
}

/** Throws the reason if the pattern is not valid. */
export function parse(source: string): Syntax {
  const parser = new Parser(source);
  const root = parser.choice();
  if (parser.sees(/^\)/)) throw new Error("a ) lacks its (");
  return { root, groupCount: parser.groupCount, groupNumbers: parser.groupNumbers };
}
