// The fields of Cygnus's row and column layouts, for the stores that are not SQL.
import type { Attribute, Event, Value } from "../../event/event.ts";
import { stringifyJson } from "../../event/json.ts";
import { instantToMs } from "../../event/time.ts";
import { mappedName } from "../mongodb/cygnus/names.ts";
import { defaultType } from "../sql/cygnus/values.ts";
import { inJavaOrder, metadataItems } from "./metadata.ts";

export type Fields = [name: string, value: Value][];

/** How one store spells the fields. Where `metadata` gives undefined, its field is left out. */
export interface Spelling {
  recvTimeTs(epochMs: number): Value;
  recvTime(instant: string): string;
  value(value: Value): Value;
  metadata(items: Value[], attribute: Attribute): Value | undefined;
}

export const typeOf = ({ type, value }: Attribute) => type ?? defaultType(value);

/** The data keeps the notified names, while the destination is named after the mapped ones. */
function eventFields(event: Event, spelling: Spelling): Fields {
  const { servicePath, entityId, entityType } = event.original ?? event;
  const recvTime = spelling.recvTime(`${event.receivedAt.slice(0, 23)}Z`);
  return Object.entries({ recvTime, fiwareServicePath: servicePath, entityId, entityType });
}

function metadataField(name: string, attribute: Attribute, spelling: Spelling): Fields {
  const metadata = spelling.metadata(metadataItems(attribute), attribute);
  return metadata === undefined ? [] : [[name, metadata]];
}

function rowRecords(event: Event, spelling: Spelling): Fields[] {
  return inJavaOrder(event.attrs).map((attribute) => [
    ["recvTimeTs", spelling.recvTimeTs(instantToMs(event.receivedAt))],
    ...eventFields(event, spelling),
    ["attrName", mappedName(attribute)],
    ["attrType", typeOf(attribute)],
    ["attrValue", spelling.value(attribute.value)],
    ...metadataField("attrMd", attribute, spelling),
  ]);
}

function columnRecord(event: Event, spelling: Spelling): Fields {
  const fields = inJavaOrder(event.attrs).flatMap(
    (attribute): Fields => [
      [attribute.name, spelling.value(attribute.value)],
      ...metadataField(`${attribute.name}_md`, attribute, spelling),
    ],
  );
  return [...eventFields(event, spelling), ...fields];
}

/** An event without attributes gives no record. */
export function cygnusRecords(event: Event, layout: string, spelling: Spelling): Fields[] {
  if (layout === "cygnus-row") return rowRecords(event, spelling);
  return event.attrs.length > 0 ? [columnRecord(event, spelling)] : [];
}

/** An attribute named like an earlier field gets `attr_` in front, so that it replaces nothing. */
export function byName(fields: Fields): Map<string, Value> {
  const record = new Map<string, Value>();
  for (let [name, value] of fields) {
    while (record.has(name)) name = `attr_${name}`;
    record.set(name, value);
  }
  return record;
}

export const asText = (value: Value) => (typeof value === "string" ? value : stringifyJson(value));
