// Events as another cygnet writes them. They keep their names, ids and times, whatever the input says.

import type { Attribute, Metadata, Value, ValueObject, Via } from "../event/event.ts";
import { isValueObject } from "../event/json.ts";
import { Refusal } from "../event/message.ts";
import { memberCount } from "../event/packed.ts";
import type { Instant } from "../event/time.ts";
import { withLeadingSlash } from "../event/values.ts";
import type { DecodeContext } from "./context.ts";
import type { Format } from "./format.ts";
import { checkWidth, quoted } from "./limits.ts";
import { asOneItem, MetadataRoom } from "./metadata.ts";
import { DONE, type Document, eachItem, type Steps } from "./steps.ts";

const INSTANT = /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3,9}Z$/;
/** Ids and streams become keys, here and in stores. */
const ID = /^[!-~]{1,200}$/;

function isForwardedEvent({ eventId, gateway, receivedAt, attrs }: ValueObject): boolean {
  return typeof eventId === "string" && typeof gateway === "string" && receivedAt !== undefined && isValueObject(attrs);
}

const wrong = (member: string, wanted: string) => new Refusal(`a forwarded event's ${quoted(member)} is not ${wanted}`);

function objectIn(value: Value | undefined, member: string): ValueObject {
  if (isValueObject(value)) return value;
  throw wrong(member, "an object");
}

function textIn(value: Value | undefined, member: string): string {
  if (typeof value === "string") return value;
  throw wrong(member, "text");
}

function idIn(value: Value | undefined, member: string): string {
  if (typeof value === "string" && ID.test(value)) return value;
  throw wrong(member, "a word of 1 to 200 ASCII characters");
}

function instantIn(value: Value | undefined, member: string): Instant {
  if (typeof value === "string" && INSTANT.test(value)) {
    // Date would roll 30 February over into March.
    const day = new Date(`${value.slice(0, 23)}Z`).getUTCDate();
    if (day === Number(value.slice(8, 10))) return value;
  }
  throw wrong(member, 'a time such as "2026-03-14T09:26:53.589Z"');
}

function itemOf(name: string, { value, type }: ValueObject): Metadata {
  if (value === undefined) throw wrong(name, 'an object with a "value"');
  return type === undefined ? { name, value } : { name, value, type: textIn(type, `${name}.type`) };
}

function attributeOf(name: string, member: Value, room: MetadataRoom): Attribute {
  const wrapper = objectIn(member, name);
  const attribute: Attribute = itemOf(name, wrapper);
  if (wrapper.time !== undefined) attribute.time = instantIn(wrapper.time, `${name}.time`);
  if (wrapper.metadata === undefined) return attribute;
  const sent = objectIn(wrapper.metadata, `${name}.metadata`);
  if (!room.take(memberCount(sent))) return { ...attribute, metadata: asOneItem(sent) };
  const items = Object.entries(sent);
  if (items.length > 0) attribute.metadata = items.map(([key, item]) => itemOf(key, objectIn(item, key)));
  return attribute;
}

function viaOf(value: Value | undefined): Via | undefined {
  if (value === undefined) return undefined;
  const { stream, position } = objectIn(value, "via");
  if (typeof position !== "number" || !Number.isSafeInteger(position) || position < 0) {
    throw wrong("via.position", "a whole number");
  }
  return { stream: idIn(stream, "via.stream"), position };
}

function readForwarded(document: Document, context: DecodeContext): Steps {
  return eachItem(document, context, (event) => {
    if (!isValueObject(event)) throw new Refusal('the format "cygnet" needs an event, or an array of events');
    const origin = {
      eventId: idIn(event.eventId, "eventId"),
      gateway: textIn(event.gateway, "gateway"),
      receivedAt: instantIn(event.receivedAt, "receivedAt"),
      via: viaOf(event.via),
    };
    const service = textIn(event.service, "service");
    const servicePath = withLeadingSlash(textIn(event.servicePath, "servicePath"));
    const members = objectIn(event.attrs, "attrs");
    checkWidth(members);
    const room = new MetadataRoom();
    const attrs = Object.entries(members).map(([name, member]) => attributeOf(name, member, room));
    const [id, type] = [textIn(event.entityId, "entityId"), textIn(event.entityType, "entityType")];
    const reading = context.make(id, type, instantIn(event.time, "time"), attrs);
    context.charge(service.length + servicePath.length);
    context.readings.push(Object.assign(reading, { service, servicePath, origin }));
    return DONE;
  });
}

export const cygnet: Format = {
  name: "cygnet",
  uses: ["encoding"],
  fitsDocument: isForwardedEvent,
  readDocument: readForwarded,
};
