import * as v from "valibot";
import { isStorable } from "../../base/storable.ts";
import type { Destination } from "../../contracts/sink.ts";
import type { Event, Value } from "../../event/event.ts";
import { flatEvent, SHARED_FIELDS } from "../flat-event.ts";
import { OdditySearch } from "../heavy-values.ts";
import { destinationKey, destinationsBy, type NameRules, storeName, withinBytes } from "../names.ts";
import { DATA_MODELS } from "../options.ts";
import { newTypeOf } from "../sql/cells.ts";
import type { CkanSinkOptions } from "./options.ts";

/** Each field's PostgreSQL type, in the table's order. */
export type Fields = Map<string, string>;

export interface CkanLayout {
  /** Of a new table. Undefined where the user makes the tables. */
  fields: Fields | undefined;
  /** With one, records are upserted, so a repeat adds no copy. */
  primaryKey?: string;
  /** Names `organization`, `package` and `resource`. */
  destination(event: Event): Destination;
  /** Adds the fields that it needs to `fields`. If it throws, the event becomes a dead letter. */
  recordsOf(event: Event, fields: Fields): Map<string, Value>[];
}

const SLUG: NameRules = {
  fits: ({ length }) => length >= 2 && length <= 100,
  forbidden: /[^a-z0-9_-]/gu,
  reserved: /^(new|edit|search)$/,
};
const RESOURCE: NameRules = { fits: withinBytes(200), forbidden: /\p{C}|^\s|\s$/gu };
// The DataStore puts a field's name into SQL that has placeholders of its own, and keeps a leading "_" for itself.
const FIELD: NameRules = { fits: withinBytes(62), forbidden: /[^\p{L}\p{N}_-]/gu };
const SYSTEM_COLUMN = /^(tableoid|xmin|xmax|cmin|cmax|ctid|rank)$/;
const MOST_FIELDS = 500;

const NEW_TYPES = { number: "float8", text: "text", bool: "bool", integer: "numeric", json: "json", extra: "text" };

export function fieldName(name: string): string {
  const isTaken = name.startsWith("_") || SYSTEM_COLUMN.test(name.toLowerCase());
  return storeName(isTaken ? `attr_${name}` : name, FIELD).replace(/^_/, "x_");
}

/** CKAN reads a large integer within JSON exactly, but PostgreSQL cannot index every text. */
export const unstorable = new OdditySearch({
  isOddLeaf: (leaf) => typeof leaf === "string" && !isStorable(leaf),
  isOddName: (name) => !isStorable(name),
});

function takes(fieldType: string, value: Exclude<Value, null>): boolean {
  if (fieldType === NEW_TYPES[newTypeOf(value)]) return true;
  return (
    typeof value === "number" &&
    (fieldType === "numeric" || (fieldType.startsWith("int") && Number.isSafeInteger(value)))
  );
}

function fieldFor(name: string, value: Value, fields: Fields): string | undefined {
  if (value === null) return fields.has(fieldName(name)) ? fieldName(name) : undefined;
  if (unstorable.finds(value)) return undefined;
  for (const candidate of [name, `${name}_${newTypeOf(value)}`]) {
    const field = fieldName(candidate);
    if (!fields.has(field) && fields.size < MOST_FIELDS) fields.set(field, NEW_TYPES[newTypeOf(value)]);
    if (takes(fields.get(field) ?? "", value)) return field;
  }
  return undefined;
}

export function columnsLayout(options: CkanSinkOptions): CkanLayout {
  const model = v.parse(v.optional(v.picklist(DATA_MODELS), "by-entity-type"), options.dataModel);
  return {
    fields: new Map(SHARED_FIELDS.map((field) => [field, /^(time|received_at)$/.test(field) ? "timestamp" : "text"])),
    primaryKey: "event_id",
    destination: destinationsBy(model, (service, name) => {
      const slug = storeName(service, SLUG);
      const isAlone = !options.package || service.toLowerCase() === "default" || model === "by-service";
      const resource = storeName(isAlone ? name : `${service}_${name}`, RESOURCE);
      const names = { organization: options.organization ?? slug, package: options.package ?? slug, resource };
      return { key: destinationKey(model, names.package, resource), names };
    }),
    recordsOf: (event, fields) => [flatEvent(event, (name, value) => fieldFor(name, value, fields))],
  };
}
