// A JSON file with comments, which knows the line of each of its values.

import { readFileSync } from "node:fs";
import { resolve } from "node:path";
import { findNodeAtLocation, type Node, type ParseError, parseTree, printParseErrorCode } from "jsonc-parser";
import { decodeText } from "../encoding.ts";
import { errorCode, errorText, UsageError } from "../errors.ts";

export type KeyPath = readonly (string | number)[];

export interface Mistake {
  path: KeyPath;
  /** What is wrong, and what would be right. */
  text: string;
}

/** What a user wrote, and how to point at a part of it. */
export interface Document {
  readonly file: string;
  readonly value: unknown;
  /** The line of the deepest part of the path that exists. */
  lineOf(path: KeyPath): number;
}

const MOST_MISTAKES_SHOWN = 20;

const FILE_PROBLEMS: Record<string, string> = {
  ENOENT: "there is no such file",
  EISDIR: "it is a folder",
  EACCES: "permission denied",
};

const SYNTAX_PROBLEMS: Record<string, string> = {
  InvalidSymbol: 'unexpected text; keys and strings go in straight double quotes ("), and comments start with //',
  InvalidNumberFormat: "a malformed number",
  PropertyNameExpected: "expected a key in double quotes",
  ValueExpected: "expected a value",
  ColonExpected: "expected a colon after the key",
  CommaExpected: "expected a comma before this",
  CloseBraceExpected: "expected a closing }",
  CloseBracketExpected: "expected a closing ]",
  EndOfFileExpected: "expected the file to end here; is there a closing bracket too many above?",
  UnexpectedEndOfComment: "a comment lacks its closing */",
  UnexpectedEndOfString: "a string lacks its closing quote",
  UnexpectedEndOfNumber: "a malformed number",
  InvalidUnicode: "expected four hexadecimal digits after \\u",
  InvalidEscapeCharacter: "a backslash in a string must be doubled, as in \\\\d",
  InvalidCharacter: "a string holds a control character; write a tab as \\t",
};

export function fileProblem(error: unknown): string {
  return FILE_PROBLEMS[errorCode(error) ?? ""] ?? errorText(error);
}

/** By absolute path: what each of the configuration's files held when it was last read. */
export const textsRead = new Map<string, string>();
/** By absolute path: texts that are read in place of the files, for a start on the last ones that were good. */
export const standIns = new Map<string, string>();

/** Reads text as editors save it: UTF-8, UTF-16 or Windows-1252, with any line ending. */
export function readText(file: string): string {
  const path = resolve(file);
  const text = standIns.get(path) ?? decodeText(readFileSync(file)).replace(/\r\n?/g, "\n");
  textsRead.set(path, text);
  return text;
}

/** For a file that the command line names. */
export function readNamedFile(file: string): string {
  try {
    return readText(file);
  } catch (error) {
    throw new UsageError(`cannot read ${file}: ${fileProblem(error)}`);
  }
}

export function lineAt(text: string, offset: number): number {
  return text.slice(0, offset).split("\n").length;
}

export function keyText(path: KeyPath): string {
  return path.map((key, index) => (typeof key === "number" ? `[${key}]` : index ? `.${key}` : key)).join("");
}

export function describeMistake(document: Document, { path, text }: Mistake): string {
  return `${document.file}:${document.lineOf(path)}: ${path.length ? `"${keyText(path)}": ` : ""}${text}`;
}

/** Throws them all at once, in the order of their lines, if there are any. */
export function refuseMistakes(document: Document, mistakes: readonly Mistake[]): void {
  if (mistakes.length === 0) return;
  const sorted = mistakes.slice(0, 1000).sort((a, b) => document.lineOf(a.path) - document.lineOf(b.path));
  const lines = sorted.slice(0, MOST_MISTAKES_SHOWN).map((mistake) => describeMistake(document, mistake));
  if (mistakes.length > lines.length) lines.push(`and ${mistakes.length - lines.length} more`);
  throw new UsageError(lines.join("\n"));
}

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

function parseWithinStack(file: string, text: string, errors: ParseError[]): Node | undefined {
  try {
    return parseTree(text, errors, { allowTrailingComma: true, allowEmptyContent: true });
  } catch {
    throw new UsageError(`${file}:1: not valid JSON: it is nested too deeply`);
  }
}

export function parseDocument(file: string, text: string): Document {
  const errors: ParseError[] = [];
  const tree = parseWithinStack(file, text, errors);
  const [error] = errors;
  if (error) {
    const problem = SYNTAX_PROBLEMS[printParseErrorCode(error.error)] ?? "a malformed comment";
    const column = error.offset - text.slice(0, error.offset).lastIndexOf("\n");
    throw new UsageError(`${file}:${lineAt(text, error.offset)}: not valid JSON at column ${column}: ${problem}`);
  }
  if (!tree) throw new UsageError(`${file}:1: the file is empty: expected a JSON object`);

  function toValue(node: Node, path: KeyPath): unknown {
    if (node.type === "array") return node.children?.map((child, index) => toValue(child, [...path, index]));
    if (node.type !== "object") return node.value;
    const offsets = new Map<string, number>();
    const members = (node.children ?? []).map(({ children: [key, value] = [], offset }) => {
      const earlier = offsets.get(key?.value);
      if (earlier !== undefined) {
        const place = `${file}:${lineAt(text, offset)}: "${keyText([...path, key?.value])}"`;
        throw new UsageError(`${place}: this key is already on line ${lineAt(text, earlier)}; keep one of the two`);
      }
      offsets.set(key?.value, offset);
      return [key?.value, value && toValue(value, [...path, key?.value])];
    });
    return Object.fromEntries(members);
  }

  // The tree is many times the size of the text, so it is made again for the first mistake, and not kept until then.
  let searched: Node | undefined;
  function lineOf(path: KeyPath): number {
    searched ??= parseWithinStack(file, text, []);
    const node = searched && findNodeAtLocation(searched, [...path]);
    if (!node) return path.length ? lineOf(path.slice(0, -1)) : 1;
    return lineAt(text, node.parent?.type === "property" ? node.parent.offset : node.offset);
  }

  return { file, value: toValue(tree, []), lineOf };
}
