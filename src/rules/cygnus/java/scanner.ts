// The characters, escapes and classes of a Java pattern.
import { type CharSet, complement, type Folding, intersection, union, withOtherCases } from "./char-set.ts";
import { escapeSet, propertySet } from "./properties.ts";

const CONTROLS = new Map(Object.entries({ a: 7, e: 27, f: 12, n: 10, r: 13, t: 9 }));

const codeOf = (character: string) => character.codePointAt(0) ?? 0;

/** Spells out \Q…\E, so that the rest need not know it. */
function unquoted(source: string): string {
  const spelled = (text: string) => [...text].map((character) => `\\x{${codeOf(character).toString(16)}}`).join("");
  return source.replace(/\\Q(.*?)(?:\\E|$)|\\./gs, (all, quoted?: string) =>
    quoted === undefined ? all : spelled(quoted),
  );
}

export class Scanner {
  /** The letters of the inline flags that are on. */
  flags = "";
  private rest: string;

  constructor(source: string) {
    this.rest = unquoted(source);
  }

  /** Consumes what `token`, which starts with ^, matches. */
  take(token: RegExp): RegExpExecArray | null {
    const match = token.exec(this.next());
    if (match) this.rest = this.rest.slice(match[0].length);
    return match;
  }

  sees(token: RegExp): boolean {
    return token.test(this.next());
  }

  get folding(): Folding {
    return this.flags.includes("i") ? (/[uU]/.test(this.flags) ? "unicode" : "ascii") : "none";
  }

  /** A character, an escape that stands for characters, or a class in brackets. */
  characters(): CharSet {
    if (this.take(/^\[/)) return this.bracketed();
    const item = this.item();
    return typeof item === "number" ? withOtherCases([[item, item]], this.folding) : item;
  }

  private next(): string {
    if (this.flags.includes("x")) this.rest = this.rest.replace(/^(?:[ \t-\r]|#.*)+/, "");
    return this.rest;
  }

  private item(): number | CharSet {
    const escaped = this.numericEscape() ?? this.property();
    if (escaped !== undefined) return escaped;
    const [, backslash, character = ""] = this.take(/^(\\?)(.)/su) ?? [];
    if (character === "") throw new Error("a [ lacks its ]");
    if (!backslash && character === "\\") throw new Error("it ends with a backslash");
    if (!backslash || !/[A-Za-z0-9]/.test(character)) return codeOf(character);
    const set = escapeSet(character.toLowerCase(), this.flags);
    if (set) return /[A-Z]/.test(character) ? complement(set) : set;
    const control = CONTROLS.get(character);
    if (control === undefined) throw new Error(`the escape \\${character} is malformed or not supported`);
    return control;
  }

  private numericEscape(): number | undefined {
    const pair = this.take(/^\\u([dD][89abAB]\p{AHex}{2})\\u([dD][c-fC-F]\p{AHex}{2})/u);
    if (pair) return codeOf(String.fromCharCode(Number(`0x${pair[1]}`), Number(`0x${pair[2]}`)));
    const hex = this.take(/^\\(?:x(\p{AHex}{2})|u(\p{AHex}{4})|x\{0*(\p{AHex}{1,5}|10\p{AHex}{4})\})/u);
    if (hex) return Number(`0x${hex[1] ?? hex[2] ?? hex[3]}`);
    const octal = this.take(/^\\0([0-3][0-7]{2}|[0-7]{1,2})/);
    if (octal) return Number(`0o${octal[1]}`);
    const control = this.take(/^\\c(.)/su)?.[1];
    return control === undefined ? undefined : codeOf(control) ^ 64;
  }

  private property(): CharSet | undefined {
    const match = this.take(/^\\([pP])(?:\{([^}]*)\}|([A-Z]))/);
    if (!match) return undefined;
    const set = propertySet(match[2] ?? match[3] ?? "", this.flags);
    if (!set) throw new Error(`the property ${match[0]} is unknown or not supported`);
    return match[1] === "P" ? complement(set) : set;
  }

  private range(): CharSet {
    const first = this.item();
    if (typeof first !== "number") return first;
    const last = this.take(/^-(?![[\]])/) ? this.item() : first;
    if (typeof last !== "number" || last < first) throw new Error("a range in [ ] must run from low to high");
    return withOtherCases([[first, last]], this.folding);
  }

  private bracketed(): CharSet {
    const isNegated = this.take(/^\^/) !== null;
    const operands: CharSet[][] = [[]];
    for (let isFirst = true; isFirst || !this.take(/^\]/); isFirst = false) {
      if (this.take(/^&&/)) operands.push([]);
      else operands.at(-1)?.push(this.take(/^\[/) ? this.bracketed() : this.range());
    }
    // Java's reading of an empty side changed between its versions.
    if (operands.some((items) => items.length === 0)) throw new Error("&& needs characters on both sides");
    const set = operands.map((items) => union(...items)).reduce(intersection);
    return isNegated ? complement(set) : set;
  }
}
