// Readings as `name=value&…`, in the body or, when there is none, in the query string.

import type { Value } from "../event/event.ts";
import type { DecodeContext } from "./context.ts";
import type { Format } from "./format.ts";
import { isTimeName, readJson } from "./json.ts";
import { checkAttributeCount } from "./limits.ts";
import { contentType, isBlank } from "./text.ts";
import { bareValue, withUniqueNames } from "./values.ts";

function looksLikeForm(text: string): boolean {
  return text.split("&").every((field) => /^[^=\s]+=[^=\s]*$/.test(field));
}

/** Leaves `i` and `t` their usual meaning only where they can have it, since `t=21.5` is a temperature. */
function takeQueryFields(context: DecodeContext): [string, string][] {
  const { query, input } = context;
  if (!query) return [];
  const isTime = context.times.readIfValid(context.queryTimeText(), "") !== undefined;
  const isId = !input.fields.entityId && !context.template("entityId");
  const fields = [...query].filter(([name]) => !(name === "t" && isTime) && !(name === "i" && isId));
  if (!isTime) query.delete("t");
  return fields;
}

function readForm(text: string, context: DecodeContext): void {
  const fields = isBlank(text) ? takeQueryFields(context) : [...new URLSearchParams(text.trim())];
  checkAttributeCount(fields.length);
  const named = withUniqueNames(fields.map(([name, content]) => ({ name, content })));
  const members = named.map(({ name, content }): [string, Value] => {
    const staysText = context.input.usedPaths.includes(name) || (!context.input.fields.time && isTimeName(name));
    return [name, staysText ? content.trim() || null : bareValue(content)];
  });
  readJson(Object.fromEntries(members), context, String);
}

export const form: Format = {
  name: "form",
  fitsText: ([line = "", next], message) =>
    !next && contentType(message) === "application/x-www-form-urlencoded" && looksLikeForm(line.trim()),
  readText: readForm,
};
