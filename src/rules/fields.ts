// How `dedupe` and `enrich` name the parts of an event.
import type { Origin, Reading, Value } from "../event/event.ts";
import { isPending } from "./extension.ts";
import { IDENTITY_FIELDS } from "./rule-set.ts";

/** Undefined when the event lacks the field. */
export type FieldReader = (reading: Reading) => Value | undefined;

export function attributeValue({ attrs }: Pick<Reading, "attrs">, name: string): Value | undefined {
  const found = attrs.find((attribute) => attribute.name === name);
  return found && !isPending(found) ? found.value : undefined;
}

/** The site that an event came from, or else the gateway that first accepted it. Undefined if that is this one. */
export const originOf = ({ origin }: { origin?: Pick<Origin, "gateway" | "site"> | undefined }) =>
  origin?.site ?? origin?.gateway;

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
