// How `dedupe` and `enrich` name the parts of an event.
import type { Reading, Value } from "../event/event.ts";
import { IDENTITY_FIELDS } from "./rule-set.ts";

/** Undefined when the event lacks the field. */
export type FieldReader = (reading: Reading) => Value | undefined;

export function attributeValue({ attrs }: Pick<Reading, "attrs">, name: string): Value | undefined {
  return attrs.find((attribute) => attribute.name === name)?.value;
}

/** `attrs.time` is the attribute that is called "time". */
export function compileField(field: string): FieldReader {
  const own = [...IDENTITY_FIELDS, "time" as const].find((name) => name === field);
  if (own) return (reading) => reading[own];
  if (field === "attrs") {
    return ({ attrs }) => attrs.toSorted((a, b) => (a.name < b.name ? -1 : 1)).map(({ name, value }) => [name, value]);
  }
  const name = field.replace(/^attrs\./, "");
  return (reading) => attributeValue(reading, name);
}
