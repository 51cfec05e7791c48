// Our documents. Values are grouped by type, so that no value can conflict with the mapping that another gave its name.

import type { Destination } from "../../contracts/sink.ts";
import type { Attribute, Event } from "../../event/event.ts";
import { fitsInt64, percentEscaper, placeAttributes } from "../flat.ts";
import { destinationsByTemplate } from "../name-template.ts";
import { newTypeOf } from "../sql/cells.ts";
import { jsonText, type Text } from "../text.ts";
import { LONGEST_INDEX } from "./options.ts";

export interface SearchDocument {
  readonly index: string;
  readonly id: string;
  readonly source: Text;
}

export interface SearchLayout {
  /** The body of the request that creates an index. Without it, the server creates them its own way. */
  readonly newIndex?: string;
  destination(event: Event): Destination;
  documentsOf(event: Event, destination: Destination): SearchDocument[];
  /** The event's source in a form that adds no field to the mapping. */
  unmappedSource?(event: Event): Text;
}

/** A longer text could pass Lucene's limit for a term, 32,766 bytes. It is stored, and not indexed. */
const KEYWORD = { type: "keyword", ignore_above: 8191 };
const GROUPS = { number: { type: "double" }, integer: { type: "long" }, text: KEYWORD, bool: { type: "boolean" } };
const NAMES = ["eventId", "gateway", "service", "servicePath", "entityId", "entityType"];

const MAPPINGS = {
  date_detection: false,
  dynamic_templates: Object.entries(GROUPS).map(([group, mapping]) => ({
    [group]: { path_match: `${group}.*`, mapping },
  })),
  properties: {
    "@timestamp": { type: "date" },
    receivedAt: { type: "date" },
    ...Object.fromEntries(NAMES.map((name) => [name, KEYWORD])),
    extra: { type: "text", index: false },
  },
};

/** A dot would make an object of the name's first part. */
const fieldName = percentEscaper(".");
const USABLE_NAME = /^\s*\S.{0,254}$/s;

function sourceOf(event: Event, isMapped: boolean): Text {
  const groups: Partial<Record<keyof typeof GROUPS, Record<string, unknown>>> = {};
  function put({ name, value }: Attribute): boolean {
    if (!isMapped || value === null || !USABLE_NAME.test(name)) return false;
    const group = newTypeOf(value);
    if (group === "json" || (typeof value === "bigint" && !fitsInt64(value))) return false;
    if (typeof value === "string" && !value.isWellFormed()) return false;
    const fields: Record<string, unknown> = groups[group] ?? Object.create(null);
    fields[fieldName(name)] = value;
    groups[group] = fields;
    return true;
  }
  const extra = placeAttributes(event, put);
  const { time, receivedAt, eventId, gateway, service, servicePath, entityId, entityType } = event;
  const source = {
    "@timestamp": time,
    receivedAt,
    eventId,
    gateway,
    service,
    servicePath,
    entityId,
    entityType,
    ...groups,
    extra,
  };
  return jsonText(source, event);
}

export function ownLayout(template: string): SearchLayout {
  return {
    newIndex: JSON.stringify({ mappings: MAPPINGS }),
    destination: destinationsByTemplate(template, {
      word: "index",
      mostBytes: LONGEST_INDEX,
      forbidden: /[\\/*?"<>|,#:\s\p{Cc}]/gu,
    }),
    documentsOf: (event, { names }) => [
      { index: String(names.index), id: event.eventId, source: sourceOf(event, true) },
    ],
    unmappedSource: (event) => sourceOf(event, false),
  };
}
