// Matches as Java does, by backtracking, within a fixed number of steps. No library does both, and a JavaScript RegExp
// can't be interrupted. Steps, unlike a timer, give every machine the same answer.
import { type CharSet, contains, fold, scan } from "./char-set.ts";
import { escapeSet } from "./properties.ts";
import { lineEnds, type Node, type Syntax } from "./syntax.ts";

/** A few milliseconds. */
export const MOST_STEPS = 200_000;

/** The rest of the pattern, tried from a position. */
type Then = (position: number) => boolean;
type Span = readonly [start: number, end: number];
type NodeOf<Kind> = Node & { kind: Kind };

/** Item 0 is the whole match. */
export type Spans = readonly (Span | undefined)[];

/** For one text. Throws a RangeError when it runs out of steps, or of stack. */
export class Backtracker {
  private spans: (Span | undefined)[] = [];
  private steps = 0;

  constructor(
    private readonly syntax: Syntax,
    private readonly text: string,
  ) {}

  matchesWhole(): boolean {
    return this.match(this.syntax.root, 0, (end) => end === this.text.length);
  }

  /** The first match that starts at `from` or later. */
  find(from: number): Spans | undefined {
    this.spans = [];
    const whole: Node = { kind: "group", number: 0, body: this.syntax.root };
    for (let start = from; start <= this.text.length; start++) {
      if (this.match(whole, start, () => true)) return this.spans;
    }
    return undefined;
  }

  private match(node: Node, at: number, then: Then): boolean {
    this.spendStep();
    switch (node.kind) {
      case "set": {
        const next = this.past(node.set, at);
        return next !== undefined && then(next);
      }
      case "sequence":
        return this.sequence(node.items, 0, at, then);
      case "choice":
        return node.items.some((item) => this.match(item, at, then));
      case "group":
        return this.match(node.body, at, (end) => {
          const before = this.spans[node.number];
          this.spans[node.number] = [at, end];
          if (then(end)) return true;
          this.spans[node.number] = before;
          return false;
        });
      case "atomic": {
        let end = at;
        const stop = (position: number) => {
          end = position;
          return true;
        };
        return this.match(node.body, at, stop) && then(end);
      }
      case "look":
        return this.looks(node, at) !== node.isNegated && then(at);
      case "repeat":
        return this.repeat(node, 0, at, then);
      case "backreference":
        return this.backreference(node, at, then);
      case "anchor":
        return this.isAt(node, at) && then(at);
    }
  }

  private spendStep(): void {
    if (++this.steps > MOST_STEPS) throw new RangeError("too many steps");
  }

  /** The position after the character at `at`, if that is in the set. */
  private past(set: CharSet, at: number): number | undefined {
    const codePoint = this.text.codePointAt(at);
    return codePoint !== undefined && contains(set, codePoint) ? at + (codePoint > 0xffff ? 2 : 1) : undefined;
  }

  private sequence(items: readonly Node[], index: number, at: number, then: Then): boolean {
    const item = items[index];
    return item ? this.match(item, at, (next) => this.sequence(items, index + 1, next, then)) : then(at);
  }

  private looks({ isBehind, body }: NodeOf<"look">, at: number): boolean {
    if (!isBehind) return this.match(body, at, () => true);
    for (let start = at; start >= 0; start--) if (this.match(body, start, (end) => end === at)) return true;
    return false;
  }

  private repeat(node: NodeOf<"repeat">, count: number, at: number, then: Then): boolean {
    if (node.body.kind === "set") return this.repeatSet(node, node.body.set, at, then);
    // A round that consumed nothing ends the loop.
    const again = () =>
      count < node.most &&
      this.match(node.body, at, (next) => (next === at ? then(at) : this.repeat(node, count + 1, next, then)));
    if (count < node.least) return again();
    return node.isLazy ? then(at) || again() : again() || then(at);
  }

  /** The common case, without recursion, so that a long name needs no deep stack. */
  private repeatSet({ least, most, isLazy }: NodeOf<"repeat">, set: CharSet, at: number, then: Then): boolean {
    const ends: number[] = [];
    for (let end: number | undefined = at, count = 0; end !== undefined && count <= most; count++) {
      this.spendStep();
      if (count >= least && isLazy && then(end)) return true;
      if (count >= least && !isLazy) ends.push(end);
      end = this.past(set, end);
    }
    return ends.reverse().some((end) => then(end));
  }

  private backreference({ number, folding }: NodeOf<"backreference">, at: number, then: Then): boolean {
    const span = this.spans[number];
    if (!span) return false;
    const [start, end] = span;
    if (at + end - start > this.text.length) return false;
    const folded = (index: number) => fold(this.text.charCodeAt(index), folding);
    for (let offset = 0; offset < end - start; offset++) {
      this.spendStep();
      if (folded(start + offset) !== folded(at + offset)) return false;
    }
    return then(at + end - start);
  }

  private isAt({ anchor, flags }: NodeOf<"anchor">, at: number): boolean {
    const { text } = this;
    const startsCrLf = (index: number) => !flags.includes("d") && index >= 0 && text.startsWith("\r\n", index);
    const endsLine = (index: number) => this.past(lineEnds(flags), index) !== undefined && !startsCrLf(at - 1);
    switch (anchor) {
      case "start":
        return at === 0;
      case "end":
        return at === text.length;
      case "lineStart":
        return at < text.length && (at === 0 || endsLine(at - 1));
      case "lineEnd":
        return at === text.length || endsLine(at);
      case "finalLineEnd":
        return at === text.length || (endsLine(at) && at + (startsCrLf(at) ? 2 : 1) === text.length);
      default:
        return (this.isWord(at - 1, flags) !== this.isWord(at, flags)) === (anchor === "wordEdge");
    }
  }

  /** For \b, Java 17 counts every letter and digit, and the marks on them, although its \w does not. */
  private isWord(index: number, flags: string): boolean {
    const start = (this.text.codePointAt(index - 1) ?? 0) > 0xffff ? index - 1 : index;
    const has = (set: CharSet, at: number) => this.past(set, at) !== undefined;
    if (flags.includes("U")) return has(escapeSet("w", flags) ?? [], start);
    if (this.text.charCodeAt(start) < 128) return has(scan("A-Za-z0-9_"), start);
    let base = start;
    for (; has(scan("\\p{Mn}"), base); base--) this.spendStep();
    return has(scan("\\p{L}\\p{Nd}"), base);
  }
}
