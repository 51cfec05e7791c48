// Checks a value against its schema, and words each issue as a mistake.
import * as v from "valibot";
import { isRecord, type KeyPath, type Mistake } from "./document.ts";
import { nearest } from "./nearest.ts";
import { isSecretKey } from "./secrets.ts";
import { type SchemaNode, shapeMistakes } from "./shape.ts";

type Issue = v.BaseIssue<unknown>;

export type Validated<T> = { output: T; mistakes?: undefined } | { output?: undefined; mistakes: Mistake[] };

/** Says where a value came from, if it must not be shown. */
export type OriginOf = (path: KeyPath) => string | undefined;

const KINDS: Record<string, string> = {
  string: "text in double quotes",
  number: "a number",
  boolean: "true or false",
  Object: "an object in { }",
  Array: "a list in [ ]",
};

const CHECKS: Record<string, string> = {
  url: "a URL",
  integer: "a whole number",
  non_empty: "something that is not empty",
};

/** For schemas that bring no message. Valibot's own would quote the value, which may be a secret. */
function wanted({ type, expected }: Issue): string {
  if (CHECKS[type]) return CHECKS[type];
  if (!expected) return "another value";
  if (type.endsWith("_length")) return `a length ${expected}`;
  if (type.endsWith("_value")) return `a value ${expected}`;
  if (type === "regex") return `text that matches ${expected}`;
  const alternatives = expected.replace(/^\((.*)\)$/, "$1").split(" | ");
  return alternatives.map((alternative) => KINDS[alternative] ?? alternative).join(" or ");
}

export function isWithin(path: KeyPath, ancestor: KeyPath): boolean {
  return ancestor.length <= path.length && ancestor.every((key, index) => key === path[index]);
}

export function isSamePath(a: KeyPath, b: KeyPath): boolean {
  return a.length === b.length && isWithin(a, b);
}

/** A union's issue hides those of its alternatives. The ones that got past the type say more. */
function flatten(issues: readonly Issue[], base: KeyPath): { issue: Issue; path: KeyPath }[] {
  return issues.flatMap((issue) => {
    const path = [...base, ...(issue.path ?? []).map(({ key }) => key as string | number)];
    const deeper = issue.issues?.filter((inner) => inner.path || inner.kind !== "schema") ?? [];
    return deeper.length ? flatten(deeper, path) : [{ issue, path }];
  });
}

function found({ input, kind, path: items }: Issue, path: KeyPath, origin: string | undefined): string {
  if (origin) return `, which ${origin} does not give`;
  if (items?.at(-1)?.origin === "key") return " as the name";
  if (Array.isArray(input) || isRecord(input)) {
    return kind === "schema" ? `, found ${Array.isArray(input) ? "a list" : "an object"}` : "";
  }
  // Text with these characters may be a URL or a connection string that holds a password.
  const isShown = !path.some(isSecretKey) && path.at(-1) !== "url" && !/[@=?]|^.{80}|\w:\w.*:/s.test(String(input));
  return isShown && input !== undefined ? `, found ${JSON.stringify(input)}` : "";
}

function word(issue: Issue, path: KeyPath, origin: string | undefined): string {
  if (issue.input === undefined && issue.kind === "schema") {
    return issue.type === "variant" ? `this key is missing: expected ${issue.message}` : "this key is missing: add it";
  }
  const choices = [...(issue.expected ?? "").matchAll(/"([^"]+)"/g)].map(([, choice = ""]) => choice);
  const best = typeof issue.input === "string" ? nearest(issue.input, choices) : undefined;
  const hint = best?.isClose ? `; did you mean "${best.word}"?` : "";
  return `expected ${issue.message}${found(issue, path, origin)}${hint}`;
}

export function validate<S extends v.GenericSchema>(
  schema: S,
  value: unknown,
  originOf: OriginOf = () => undefined,
): Validated<v.InferOutput<S>> {
  const misshapen = shapeMistakes(schema as SchemaNode, value);
  const result = v.safeParse(schema, value, { message: wanted, abortPipeEarly: true });
  if (result.success && misshapen.length === 0) return { output: result.output };
  const mistakes: Mistake[] = [...misshapen];
  for (const { issue, path } of flatten(result.issues ?? [], [])) {
    const isMissing = issue.input === undefined;
    const isTold = misshapen.some(
      (told) => isWithin(path, told.path) || (isMissing && told.meant && isSamePath(path, told.meant)),
    );
    if (isTold) continue;
    mistakes.push({ path, text: issue.expected === "never" ? "unknown key" : word(issue, path, originOf(path)) });
  }
  return { mistakes };
}
