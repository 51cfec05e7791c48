// The `columns` layout for stores that take records as JSON: the shared fields, a field an attribute, and `extra`.
import type { Event, Value } from "../event/event.ts";
import { publicAttribute, stringifyJson } from "../event/json.ts";
import { isStorable } from "./sql/cells.ts";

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
  const extra = new Map<string, object>();
  const { time, entityId, entityType, servicePath, gateway, receivedAt, eventId } = event;
  for (const [index, text] of [time, entityId, entityType, servicePath, gateway, receivedAt, eventId].entries()) {
    const field = SHARED_FIELDS[index] as string;
    record.set(field, text.toWellFormed().replaceAll("\0", "\ufffd"));
    if (!isStorable(text)) extra.set(`cygnet_${field}`, { value: text });
  }
  for (const attribute of event.attrs) {
    const { name, value } = attribute;
    const field = fieldFor(SHARED_FIELDS.includes(name.toLowerCase()) ? `attr_${name}` : name, value);
    const isHeld = field !== undefined && !record.has(field);
    if (isHeld) record.set(field, value);
    if (isHeld && attribute.type === undefined && !attribute.time && !attribute.metadata) continue;
    extra.set(extra.has(name) ? `cygnet_attr_${name}` : name, {
      ...publicAttribute(attribute),
      ...(isHeld && { value: undefined }),
    });
  }
  return extra.size > 0 ? record.set("extra", stringifyJson(Object.fromEntries(extra))) : record;
}
