// Readings as `name=value&…`, in the body or, when there is none, in the query string.
import type { Value } from "../event/event.ts";
import { isTimeName, readJson } from "./json.ts";
import { checkAttributeCount } from "./limits.ts";
import type { Scope } from "./scope.ts";
import { isBlank } from "./text.ts";
import { bareValue, withUniqueNames } from "./values.ts";

export function looksLikeForm(text: string): boolean {
  return text.split("&").every((field) => /^[^=\s]+=[^=\s]*$/.test(field));
}

/** Leaves `i` and `t` their usual meaning only where they can have it, since `t=21.5` is a temperature. */
function takeQueryFields(scope: Scope): [string, string][] {
  const { query, input } = scope;
  if (!query) return [];
  const isTime = scope.times.readIfValid(scope.queryTimeText(), "") !== undefined;
  const isId = !input.fields.entityId && !scope.template("entityId");
  const fields = [...query].filter(([name]) => !(name === "t" && isTime) && !(name === "i" && isId));
  if (!isTime) query.delete("t");
  return fields;
}

export function readForm(text: string, scope: Scope): void {
  const fields = isBlank(text) ? takeQueryFields(scope) : [...new URLSearchParams(text.trim())];
  checkAttributeCount(fields.length);
  const named = withUniqueNames(fields.map(([name, content]) => ({ name, content })));
  const members = named.map(({ name, content }): [string, Value] => {
    const staysText = scope.input.usedPaths.includes(name) || (!scope.input.fields.time && isTimeName(name));
    return [name, staysText ? content.trim() || null : bareValue(content)];
  });
  readJson(Object.fromEntries(members), scope, String);
}
