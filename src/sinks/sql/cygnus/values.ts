// The cells that Cygnus writes.

import { isStorable } from "../../../base/storable.ts";
import type { Attribute, Event, Value } from "../../../event/event.ts";
import { stringifyJson } from "../../../event/json.ts";
import { metadataItems } from "../../cygnus/metadata.ts";
import type { Cell, Dialect } from "../dialect.ts";
import { outcomeError } from "../layout.ts";

/** These layouts have no `extra`, so text that no column can hold makes its event a dead letter. */
export function storable(what: string, text: string): string {
  if (isStorable(text)) return text;
  throw outcomeError("rejected", `${stringifyJson(what)} holds a NUL or a lone surrogate, which no column can store`);
}

export function valueCell({ name, value }: Attribute, nativeTypes: boolean): Cell {
  if (typeof value === "string") return storable(name, value);
  return nativeTypes && (value === null || typeof value !== "object") ? value : stringifyJson(value);
}

export const metadataText = (attribute: Attribute) => stringifyJson(metadataItems(attribute));

/** What Orion gives an attribute that was sent without a type. */
export function defaultType(value: Value): string {
  if (value === null) return "None";
  if (typeof value === "object") return "StructuredValue";
  return typeof value === "string" ? "Text" : typeof value === "boolean" ? "Boolean" : "Number";
}

/** The data keeps the notified names, while the table is named after the mapped ones. */
export function eventCells(event: Event) {
  const { servicePath, entityId, entityType } = event.original ?? event;
  return {
    recvTime: event.receivedAt.slice(0, 23).replace("T", " "),
    fiwareServicePath: storable("fiwareServicePath", servicePath),
    entityId: storable("entityId", entityId),
    entityType: storable("entityType", entityType),
  };
}

const COORDINATE = String.raw`\s*([-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?)\s*`;
const POINT = new RegExp(`^${COORDINATE},${COORDINATE}$`);

/** The two numbers of a `geo:point`, as they are written. */
export const coordinatesIn = (text: string) => POINT.exec(text)?.slice(1);

/** The PostGIS expression for a location, or undefined for any other attribute. */
export function geometry(attribute: Attribute, dialect: Dialect): string | undefined {
  const { name, type, value } = attribute;
  if (type !== "geo:point" && type !== "geo:json" && type !== "GeoProperty") return undefined;
  if (value === null) return "NULL";
  const text = String(valueCell(attribute, false));
  if (type !== "geo:point") return `ST_GeomFromGeoJSON(${dialect.literal(text)})`;
  const [x, y] = coordinatesIn(text) ?? [];
  if (x === undefined)
    throw outcomeError("rejected", `the geo:point "${name}" is not two numbers with a comma between`);
  // NGSI puts the latitude first, and Cygnus makes it x all the same. Swapping now would split users' history in two.
  return `ST_SetSRID(ST_MakePoint(${x}, ${y}), 4326)`;
}
