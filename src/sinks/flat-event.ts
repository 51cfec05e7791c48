// The `columns` layout for stores that take records as JSON: the shared fields, a field an attribute, and `extra`.

import { isStorable } from "../base/storable.ts";
import type { Attribute, Event, Value } from "../event/event.ts";
import { placeAttributes } from "./flat.ts";

export const SHARED_FIELDS = [
  "time",
  "entity_id",
  "entity_type",
  "service_path",
  "gateway",
  "received_at",
  "event_id",
  "extra",
];

/** `fieldFor` gives undefined for a value that no field holds exactly, which then goes to `extra`. */
export function flatEvent(
  event: Event,
  fieldFor: (name: string, value: Value) => string | undefined,
): Map<string, Value> {
  const record = new Map<string, Value>();
  const notes = new Map<string, object>();
  const { time, entityId, entityType, servicePath, gateway, receivedAt, eventId } = event;
  for (const [index, text] of [time, entityId, entityType, servicePath, gateway, receivedAt, eventId].entries()) {
    const field = SHARED_FIELDS[index] as string;
    record.set(field, text.toWellFormed().replaceAll("\0", "\ufffd"));
    if (!isStorable(text)) notes.set(`cygnet_${field}`, { value: text });
  }
  function put({ name, value }: Attribute): boolean {
    const field = fieldFor(SHARED_FIELDS.includes(name.toLowerCase()) ? `attr_${name}` : name, value);
    if (field === undefined || record.has(field)) return false;
    record.set(field, value);
    return true;
  }
  const extra = placeAttributes(event, put, notes);
  return extra ? record.set("extra", extra) : record;
}
