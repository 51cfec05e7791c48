// Events as the entities of NGSI-v2 and NGSI-LD.

import { isStorable } from "../../base/storable.ts";
import type { Attribute, Event, Metadata, Value } from "../../event/event.ts";
import { isValueObject, stringifyJson } from "../../event/json.ts";
import { OdditySearch } from "../heavy-values.ts";
import { defaultType } from "../sql/cygnus/values.ts";

const EVENT_ID = "cygnetEventId";
/** Marks a value that is sent as its JSON text, since a broker would round, cut or refuse it. */
const AS_JSON: Metadata = { name: "cygnetEncoding", value: "json" };

/** Orion refuses these everywhere, but in the value of a `TextUnrestricted`. */
const FORBIDDEN = /[<>"'=;()]/;
const NOT_IN_V2_NAMES = /[^!-~]|[<>"'=;()&?/#]/u;
const NOT_IN_LD_NAMES = /[^!-~]|[<>"'=;()\\^`{|}]|^@/u;
const URI = /^[a-z][a-z0-9+.-]*:./i;
const V2_RESERVED = /^(attr_)*(id|type|geo:distance|\*|cygnetEventId)$/;
const LD_RESERVED = /^(attr_)*(id|type|scope|createdAt|modifiedAt|deletedAt|observedAt|cygnetEventId)$/;
const LD_ITEM_RESERVED = /^(attr_)*(type|value|object|languageMap|createdAt|modifiedAt|deletedAt|observedAt)$/;
const LATITUDE_FIRST = /^\s*(-?\d+(?:\.\d+)?)\s*,\s*(-?\d+(?:\.\d+)?)\s*$/;

const percentEncoded = (character: string) =>
  Buffer.from(character).toString("hex").toUpperCase().replace(/../g, "%$&");

/** A name that the broker takes is kept as it is. */
function mended(name: string, forbidden: RegExp, reserved?: RegExp): string {
  if (!forbidden.test(name)) return reserved?.test(name) ? `attr_${name}` : name;
  return name.replace(new RegExp(`%|${forbidden.source}`, "gu"), percentEncoded);
}

/** Brokers keep numbers as doubles, and text as C strings in UTF-8. */
const isInexact = (leaf: Value) => typeof leaf === "bigint" || (typeof leaf === "string" && !isStorable(leaf));
const hasForbidden = (leaf: Value) => typeof leaf === "string" && FORBIDDEN.test(leaf);
export const oddInV2 = new OdditySearch({
  isOddLeaf: (leaf) => isInexact(leaf) || hasForbidden(leaf),
  // Orion would run a value such as `{"$inc": 1}` as an operator on the stored one.
  isOddName: (name) => !isStorable(name) || FORBIDDEN.test(name) || name.startsWith("$"),
});
/** NGSI-LD allows no null within a value. */
export const oddInLd = new OdditySearch({
  isOddLeaf: (leaf) => leaf === null || isInexact(leaf),
  isOddName: (name) => !isStorable(name),
});

function v2Type({ type, value }: Metadata): string {
  if (type === "GeoProperty") return "geo:json";
  return type === undefined || type === "Property" ? defaultType(value) : mended(type, NOT_IN_V2_NAMES);
}

/** Metadata has no unrestricted type, so there the forbidden characters are percent-encoded. */
function v2Item(item: Metadata) {
  if (!oddInV2.finds(item.value)) return { type: v2Type(item), value: item.value };
  const text = typeof item.value === "string" && isStorable(item.value) ? item.value : stringifyJson(item.value);
  return { type: "Text", value: mended(text, FORBIDDEN) };
}

function v2Attribute(attribute: Attribute, items: Metadata[]) {
  const { value } = attribute;
  const isPlain = typeof value === "string" ? isStorable(value) : !oddInV2.finds(value);
  const metadata = (isPlain ? items : [...items, AS_JSON]).map((item) => [
    mended(item.name, NOT_IN_V2_NAMES),
    v2Item(item),
  ]);
  return {
    type: !isPlain || hasForbidden(value) ? "TextUnrestricted" : v2Type(attribute),
    value: isPlain ? value : stringifyJson(value),
    metadata: metadata.length > 0 ? Object.fromEntries(metadata) : undefined,
  };
}

export function v2Entity(event: Event, withMetadata: boolean) {
  const attrs = event.attrs.map((attribute) => {
    const stamp = { name: "TimeInstant", type: "DateTime", value: attribute.time ?? event.time };
    const items = withMetadata ? [stamp, ...(attribute.metadata ?? [])] : [];
    return [mended(attribute.name, NOT_IN_V2_NAMES, V2_RESERVED), v2Attribute(attribute, items)] as const;
  });
  return {
    id: mended(event.entityId, NOT_IN_V2_NAMES),
    type: mended(event.entityType || "Thing", NOT_IN_V2_NAMES),
    ...Object.fromEntries(attrs),
    ...(withMetadata && { [EVENT_ID]: { type: "Text", value: mended(event.eventId, FORBIDDEN) } }),
  };
}

function ldProperty({ name, type, value }: Metadata): object {
  if (value === null) return { type: "Property", value: { "@type": "@json", "@value": null } };
  if (oddInLd.finds(value))
    return { type: "Property", value: stringifyJson(value), [AS_JSON.name]: ldProperty(AS_JSON) };
  if (type === "Relationship") return { type, object: value };
  if (type === "LanguageProperty") return { type, languageMap: value };
  // NGSI-LD takes a `location` only as a GeoProperty.
  const isLocation = name === "location" && isValueObject(value) && value.coordinates !== undefined;
  if (isLocation || type === "GeoProperty" || type === "geo:json") return { type: "GeoProperty", value };
  if (type === "DateTime") return { type: "Property", value: { "@type": type, "@value": value } };
  const [, latitude, longitude] = (type === "geo:point" && LATITUDE_FIRST.exec(String(value))) || [];
  if (latitude === undefined) return { type: "Property", value };
  return { type: "GeoProperty", value: { type: "Point", coordinates: [Number(longitude), Number(latitude)] } };
}

function ldItem(item: Metadata): [string, unknown] {
  const isCoreMember = (item.name === "unitCode" || item.name === "datasetId") && typeof item.value === "string";
  return [mended(item.name, NOT_IN_LD_NAMES, LD_ITEM_RESERVED), isCoreMember ? item.value : ldProperty(item)];
}

export function ldEntity(event: Event, withMetadata: boolean) {
  const attrs = event.attrs.map((attribute) => {
    // The specification allows six decimals.
    const observedAt = `${(attribute.time ?? event.time).slice(0, -1).slice(0, 26)}Z`;
    const items = withMetadata ? { ...Object.fromEntries((attribute.metadata ?? []).map(ldItem)), observedAt } : {};
    return [mended(attribute.name, NOT_IN_LD_NAMES, LD_RESERVED), { ...items, ...ldProperty(attribute) }] as const;
  });
  const [id, type] = [mended(event.entityId, NOT_IN_LD_NAMES), mended(event.entityType || "Thing", NOT_IN_LD_NAMES)];
  return {
    id: URI.test(id) ? id : `urn:ngsi-ld:${type}:${id}`,
    type,
    ...Object.fromEntries(attrs),
    ...(withMetadata && { [EVENT_ID]: { type: "Property", value: event.eventId } }),
  };
}
