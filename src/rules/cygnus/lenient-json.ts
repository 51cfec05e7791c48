// JSON as Cygnus reads it: with # and // comments, single or no quotes, = for :, and the last duplicate winning.
import { type Document, type KeyPath, lineAt } from "../../base/document/document.ts";
import { UsageError } from "../../base/errors.ts";

const SKIPPED = /(?:\s+|(?:#|\/\/).*|\/\*[\s\S]*?\*\/)*/y;
const QUOTED = /"((?:[^"\\]|\\[\s\S])*)"|'((?:[^'\\]|\\[\s\S])*)'/y;
const BARE = /[^\s"'/\\;#={}[\]:,]+/y;
const ESCAPES = new Map(Object.entries({ b: "\b", f: "\f", n: "\n", r: "\r", t: "\t" }));
const DEEPEST = 64;

export function parseLenientDocument(file: string, text: string): Document {
  const offsets = new Map<string, number>();
  let position = 0;

  function take(token: RegExp): RegExpExecArray | null {
    SKIPPED.lastIndex = position;
    position += SKIPPED.exec(text)?.[0].length ?? 0;
    token.lastIndex = position;
    const match = token.exec(text);
    position += match?.[0].length ?? 0;
    return match;
  }

  function fail(problem: string, offset = position): never {
    throw new UsageError(`${file}:${lineAt(text.trimEnd(), offset)}: not valid JSON: ${problem}`);
  }

  function quoted(): string | undefined {
    const match = take(QUOTED);
    if (!match) return undefined;
    const content = match[1] ?? match[2] ?? "";
    if (content.includes("\n")) fail("a string lacks its closing quote", match.index);
    return content.replace(/\\(?:u([0-9a-fA-F]{4})|(.))/g, (_all, hex?: string, character = "") => {
      if (hex) return String.fromCharCode(Number(`0x${hex}`));
      if (/["'\\/]/.test(character)) return character;
      return ESCAPES.get(character) ?? fail(`a backslash must be doubled, as in \\\\${character}`, match.index);
    });
  }

  function scalar(): unknown {
    const string = quoted();
    if (string !== undefined) return string;
    const word = take(BARE)?.[0] ?? fail(take(/["']/y) ? "a string lacks its closing quote" : "expected a value");
    if (/^(true|false|null)$/i.test(word)) return JSON.parse(word.toLowerCase());
    // A number is read as text later, so one such as 1.50 keeps its spelling.
    return /\d/.test(word) && String(Number(word)) === word ? Number(word) : word;
  }

  function members<T>(closing: RegExp, member: (index: number) => T): T[] {
    const found: T[] = [];
    while (!take(closing)) {
      found.push(member(found.length));
      if (take(/[,;]/y)) continue;
      if (take(closing)) break;
      fail(`expected a comma or a closing ${closing.source.at(-1)}`);
    }
    return found;
  }

  function value(path: KeyPath): unknown {
    if (path.length > DEEPEST) fail("it is nested too deeply");
    take(/(?:)/y);
    offsets.set(JSON.stringify(path), position);
    if (take(/\[/y)) return members(/\]/y, (index) => value([...path, index]));
    if (!take(/\{/y)) return scalar();
    const entries = members(/\}/y, () => {
      const key = quoted() ?? take(BARE)?.[0] ?? fail("expected a key or a closing }");
      if (!take(/:|=>?/y)) fail("expected a colon after the key");
      return [key, value([...path, key])];
    });
    return Object.fromEntries(entries);
  }

  function lineOf(path: KeyPath): number {
    const offset = offsets.get(JSON.stringify(path));
    return offset === undefined ? lineOf(path.slice(0, -1)) : lineAt(text, offset);
  }

  const root = value([]);
  if (!take(/$/y)) fail("expected the file to end here; is there a closing bracket too many above?");
  return { file, value: root, lineOf };
}

/** Whether the text has nothing but comments, as a mappings file that is not in use often has. */
export function isBlank(text: string): boolean {
  SKIPPED.lastIndex = 0;
  return SKIPPED.exec(text)?.[0].length === text.length;
}
