// The attributes of an NGSI entity. One set of rules covers v1, v2 and NGSI-LD, since a body does not say which it is.

import type { Attribute, Metadata, Value, ValueObject } from "../../event/event.ts";
import { isValueObject } from "../../event/json.ts";
import { Refusal } from "../../event/message.ts";
import { memberCount, packedRuns, packedText } from "../../event/packed.ts";
import { packed, withMember } from "../../event/packing.ts";
import type { Instant } from "../../event/time.ts";
import { checkAttributeCount, checkWidth, MAX_ATTRIBUTES } from "../limits.ts";
import { asOneItem, MetadataRoom } from "../metadata.ts";
import { member } from "../paths.ts";
import { itemsOf } from "../steps.ts";
import { withUniqueNames } from "../values.ts";

export type TimeOf = (value: Value | undefined) => Instant | undefined;

function valueMember(wrapper: ValueObject): string | undefined {
  if (wrapper.value !== undefined) return "value";
  if (wrapper.object !== undefined) return "object";
  return wrapper.languageMap === undefined ? undefined : "languageMap";
}

export function isWrapped(value: Value | undefined): value is ValueObject {
  return isValueObject(value) && valueMember(value) !== undefined;
}

function unwrap(name: string, item: Value): Metadata {
  if (!isWrapped(item)) return { name, value: item };
  // The usual member is read by its name, which spares a look-up by a computed key.
  const value = item.value ?? item[valueMember(item) ?? ""] ?? null;
  if (isValueObject(value) && typeof value["@type"] === "string" && value["@value"] !== undefined) {
    return { name, value: value["@value"], type: value["@type"] };
  }
  return typeof item.type === "string" ? { name, value, type: item.type } : { name, value };
}

/** The `{name, type, value}` lists of v1, as the members that v2 would have. */
export function v1Members(list: Value | undefined, subject: string): [string, ValueObject][] {
  if (list === undefined || list === null) return [];
  if (!Array.isArray(list)) throw new Refusal(`the NGSI v1 member "${subject}" is not an array`);
  if (subject === "attributes") checkAttributeCount(list.length);
  return list.map((item) => {
    if (!isValueObject(item) || typeof item.name !== "string") throw new Refusal(`an item of "${subject}" has no name`);
    const wrapper = withMember(item, "name", undefined);
    return [item.name, wrapper.value === undefined ? withMember(wrapper, "value", null) : wrapper];
  });
}

function metadataMembers(key: string, content: Value): [string, Value][] {
  if (key === "metadatas" && Array.isArray(content)) return v1Members(content, key);
  if (key !== "metadata") return [[key, content]];
  if (content === null) return [];
  const isSubProperty = isWrapped(content) && typeof content.type === "string";
  return isValueObject(content) && !isSubProperty ? Object.entries(content) : [[key, content]];
}

const isTimeInstant = ({ name }: Metadata) => name === "TimeInstant";

/** As Orion sends nearly every attribute: a value, a type, and `metadata` that is empty. */
function hasNoMetadata(wrapper: ValueObject): boolean {
  if (packedText(wrapper) || packedText(wrapper.metadata)) return false;
  for (const key in wrapper) {
    if (key === "value" || (key === "type" && typeof wrapper.type === "string")) continue;
    if (key !== "metadata" || !isValueObject(wrapper.metadata)) return false;
    for (const _name in wrapper.metadata) return false;
  }
  return true;
}

function metadataCount(wrapper: ValueObject): number {
  const lists = [wrapper.metadata, wrapper.metadatas].filter((list) => list !== undefined);
  const others = memberCount(wrapper) - lists.length - 1;
  const notItems = Number(wrapper.type !== undefined) + Number(wrapper.observedAt !== undefined);
  return lists.reduce((count: number, list) => count + memberCount(list), others - notItems);
}

/** Of a packed list it parses only the runs that may hold it. */
function v1TimeInstant(list: Value | undefined): Value | undefined {
  if (!Array.isArray(list)) return undefined;
  const runs = packedRuns(list)?.filter(({ text }) => text.includes('"name":"TimeInstant"'));
  const items = itemsOf(runs ? (packed(true, runs) as Value[]) : list);
  return Iterator.from(items).find((item) => member(item, "name") === "TimeInstant");
}

/** For an attribute whose metadata is too much to go through. */
function withOneItem(attribute: Attribute, wrapper: ValueObject, timeOf: TimeOf): Attribute {
  const stamp = member(wrapper.metadata, "TimeInstant") ?? wrapper.TimeInstant ?? v1TimeInstant(wrapper.metadatas);
  const time = timeOf(stamp && unwrap("", stamp).value) ?? timeOf(wrapper.observedAt);
  const rest = withMember(wrapper, valueMember(wrapper) ?? "", undefined);
  const metadata = asOneItem(typeof rest.type === "string" ? withMember(rest, "type", undefined) : rest);
  return { ...attribute, ...(time && { time }), metadata };
}

function wrappedAttribute(name: string, wrapper: ValueObject, timeOf: TimeOf, room: MetadataRoom): Attribute {
  const attribute: Attribute = unwrap(name, wrapper);
  if (hasNoMetadata(wrapper)) return attribute;
  if (!room.take(metadataCount(wrapper))) return withOneItem(attribute, wrapper, timeOf);
  const valueKey = valueMember(wrapper);
  const observedAt = timeOf(wrapper.observedAt);
  const metadata: Metadata[] = [];
  for (const key in wrapper) {
    const content = wrapper[key] ?? null;
    if (key === valueKey || (key === "type" && typeof content === "string")) continue;
    if (key === "observedAt" && observedAt) continue;
    for (const [itemName, item] of metadataMembers(key, content)) metadata.push(unwrap(itemName, item));
  }
  const time = timeOf(metadata.find(isTimeInstant)?.value) ?? observedAt;
  if (time) attribute.time = time;
  if (metadata.length > 0) attribute.metadata = withUniqueNames(metadata);
  return attribute;
}

/** A list of more instances than an event may have attributes is one value. */
export function isInstanceList(value: Value): value is ValueObject[] {
  if (!Array.isArray(value) || value.length > MAX_ATTRIBUTES || packedText(value)?.includes('"datasetId":') === false)
    return false;
  return value.every(isWrapped) && value.some((item) => item.datasetId !== undefined);
}

function instanceName(name: string, { datasetId }: ValueObject): string {
  return typeof datasetId === "string" ? `${name}_${datasetId.slice(datasetId.lastIndexOf(":") + 1)}` : name;
}

export function entityMembers(entity: ValueObject): [string, Value][] {
  const members: [string, Value][] = [];
  checkWidth(entity);
  for (const key in entity) {
    if (key !== "id" && key !== "type" && key !== "@context") members.push([key, entity[key] ?? null]);
  }
  return members;
}

/** Gathers one entity's attributes. */
export class AttributeList {
  private readonly attrs: Attribute[] = [];
  private readonly room = new MetadataRoom();

  constructor(
    private readonly isSimplified: boolean,
    private readonly timeOf: TimeOf,
  ) {}

  add(name: string, value: Value): void {
    const { attrs, timeOf, room } = this;
    if (this.isSimplified) attrs.push({ name, value });
    else if (isInstanceList(value)) {
      for (const item of value) attrs.push(wrappedAttribute(instanceName(name, item), item, timeOf, room));
      checkAttributeCount(attrs.length);
    } else attrs.push(isWrapped(value) ? wrappedAttribute(name, value, timeOf, room) : { name, value });
  }

  finish(): Attribute[] {
    return withUniqueNames(this.attrs);
  }
}
