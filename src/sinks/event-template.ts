// Other systems' shapes: JSON, URLs and headers with parts of an event in braces. A value is put in as data, and is
// never read as a template or as JSON text.
import * as v from "valibot";
import { described } from "../base/options.ts";
import type { Event, Value } from "../event/event.ts";
import { publicEvent, stringifyJson } from "../event/json.ts";
import { instantToMs } from "../event/time.ts";

type Reader = (event: Event) => unknown;

export const IDENTITY_FIELDS = ["gateway", "service", "servicePath", "entityType", "entityId"] as const;

const READERS = new Map<string, Reader>([
  ...[...IDENTITY_FIELDS, "eventId", "time", "receivedAt"].map((field): [string, Reader] => [
    field,
    (event) => event[field as keyof Event],
  ]),
  ["timeMs", ({ time }) => instantToMs(time)],
  ["receivedAtMs", ({ receivedAt }) => instantToMs(receivedAt)],
  ["values", ({ attrs }) => Object.fromEntries(attrs.map(({ name, value }) => [name, value]))],
  ["attrs", (event) => publicEvent(event).attrs],
]);

/** Braces around anything but a word, as in JSON, are no placeholder. */
const PLACEHOLDER = /\{(values\.[^{}]+|[A-Za-z][\w.]*)\}/;

function readerOf(name: string): Reader | undefined {
  if (!name.startsWith("values.")) return READERS.get(name);
  const wanted = name.slice("values.".length);
  return ({ attrs }): Value | undefined => attrs.find((attribute) => attribute.name === wanted)?.value;
}

export const placeholdersIn = (text: string) => text.split(PLACEHOLDER).filter((_part, at) => at % 2 === 1);

export const isPlaceholder = (name: string) => readerOf(name) !== undefined;

export const ONLY_PLACEHOLDERS = `only the placeholders ${[...READERS.keys(), "values.NAME"].map((name) => `{${name}}`).join(", ")}`;

/** `encode` gets each value's text, or undefined for an attribute that the event lacks. Unknown names stay as they are. */
export function compileText(template: string, encode: (text: string | undefined, name: string) => string) {
  const parts = template.split(PLACEHOLDER).map((part, at): ((event: Event) => string) => {
    const read = at % 2 === 1 ? readerOf(part) : undefined;
    if (!read) return () => (at % 2 === 1 ? `{${part}}` : part);
    return (event) => {
      const value = read(event);
      return encode(typeof value === "string" || value === undefined ? value : stringifyJson(value), part);
    };
  });
  return (event: Event) => parts.map((part) => part(event)).join("");
}

const plainText = (template: string) => compileText(template, (text = "") => text);

function compileValue(template: unknown): Reader {
  if (typeof template === "string") {
    const [name = ""] = placeholdersIn(template);
    return (template === `{${name}}` && readerOf(name)) || plainText(template);
  }
  if (typeof template !== "object" || template === null) return () => template;
  if (Array.isArray(template)) {
    const items = template.map(compileValue);
    return (event) => items.map((item) => item(event));
  }
  const members = Object.entries(template).map(([name, value]) => [plainText(name), compileValue(value)] as const);
  return (event) => Object.fromEntries(members.map(([name, value]) => [name(event), value(event)]));
}

/** Gives the function that makes an event's JSON text, if there is a template. */
export function compileBody(template: unknown): ((event: Event) => string) | undefined {
  if (template === undefined) return undefined;
  const read = compileValue(template);
  return (event) => stringifyJson(read(event) ?? null);
}

function textsIn(template: unknown): string[] {
  if (typeof template === "string") return [template];
  return typeof template === "object" && template !== null ? Object.entries(template).flat().flatMap(textsIn) : [];
}

export const bodyOption = described(
  "Each event's JSON, with placeholders such as `{entityId}`, `{timeMs}`, `{values}` and `{values.NAME}`.",
  v.optional(
    v.pipe(
      v.unknown(),
      v.rawCheck(({ dataset: { value }, addIssue }) => {
        const unknown = textsIn(value)
          .flatMap(placeholdersIn)
          .find((name) => !isPlaceholder(name));
        if (unknown !== undefined) addIssue({ message: ONLY_PLACEHOLDERS, input: `{${unknown}}` });
      }),
    ),
  ),
);
