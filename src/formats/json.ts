// Plain JSON or CBOR: an object is an event, and its members are the attributes.

import type { Attribute, Value, ValueObject } from "../event/event.ts";
import { isValueObject, stringifyJson } from "../event/json.ts";
import { Refusal } from "../event/message.ts";
import { type DecodeContext, fieldValue, type Lookup, NO_FIELDS } from "./context.ts";
import type { Format } from "./format.ts";
import type { Spelling } from "./json-text.ts";
import { checkAttributeCount, quoted } from "./limits.ts";
import { valueAt, withoutPath } from "./paths.ts";
import { withUniqueNames } from "./values.ts";

const TIME_NAME = /^(?:time|timestamp|ts|timeinstant)$/i;
const LONGEST_FLAT_NAME = 4096;

export function isTimeName(name: string): boolean {
  return (name.charCodeAt(0) | 0x20) === 0x74 && TIME_NAME.test(name);
}

function flattenInto(attrs: Attribute[], name: string, value: Value): void {
  const members = isValueObject(value) ? Object.entries(value) : [];
  if (members.length === 0) checkAttributeCount(attrs.push({ name, value }));
  else if (name.length > LONGEST_FLAT_NAME) {
    throw new Refusal(`the name ${quoted(name)} is too long to flatten: the limit is ${LONGEST_FLAT_NAME} characters`);
  }
  for (const [key, child] of members) flattenInto(attrs, `${name}_${key}`, child);
}

export function attributesOf(record: ValueObject, flatten: boolean, except?: string): Attribute[] {
  const names = Object.keys(record);
  if (!flatten && except === undefined) return names.map((name) => ({ name, value: record[name] ?? null }));
  const attrs: Attribute[] = [];
  for (const name of names) {
    if (name === except) continue;
    const value = record[name] ?? null;
    if (flatten) flattenInto(attrs, name, value);
    else attrs.push({ name, value });
  }
  return flatten ? withUniqueNames(attrs) : attrs;
}

function timeNameIn(record: ValueObject): string | undefined {
  for (const name in record) if (isTimeName(name)) return name;
  return undefined;
}

/** The whole message, when a record is the part of it that `fields.readings` names. */
interface Outer {
  message: ValueObject;
  timeName: string | undefined;
}

/** A path may name a member of the record by its whole way from the message. */
function pathInRecord(path: string, prefix: string | undefined): string {
  return prefix && path.startsWith(prefix) ? path.slice(prefix.length) : path;
}

function lookUpIn(record: ValueObject, prefix: string | undefined, outer: Outer | undefined): Lookup {
  return (path) => valueAt(record, pathInRecord(path, prefix)) ?? valueAt(outer?.message, path);
}

function readRecord(record: ValueObject, context: DecodeContext, spell: Spelling, outer?: Outer): void {
  const { fields, usedPaths, options } = context.input;
  const prefix = outer && `${options.fields.readings}.`;
  let rest = record;
  for (const path of usedPaths) rest = withoutPath(rest, pathInRecord(path, prefix));
  const ownTimeName = fields.time ? undefined : timeNameIn(rest);
  let attrs: Attribute[];
  if (isValueObject(rest.values) && Object.hasOwn(record, "ts")) {
    // ThingsBoard's form.
    const { values, ...beside } = rest;
    const { flatten } = options;
    attrs = withUniqueNames([...attributesOf(values, flatten), ...attributesOf(beside, flatten, ownTimeName)]);
  } else attrs = attributesOf(rest, options.flatten, ownTimeName);
  if (attrs.length === 0) return;

  const timeName = fields.time?.text ?? ownTimeName ?? outer?.timeName;
  const lookUp = usedPaths.length > 0 || timeName ? lookUpIn(record, prefix, outer) : NO_FIELDS;
  const entityId = context.entityId(lookUp);
  const stated = fields.time ? fieldValue(fields.time, lookUp) : timeName && lookUp(timeName);
  const time = context.time(typeof stated === "number" ? spell(stated) : stated, timeName ?? "", entityId);
  context.add(entityId, context.entityType(lookUp), time, attrs);
}

export function objectsIn(value: Value, subject = "the message"): ValueObject[] {
  const items = Array.isArray(value) ? value : [value];
  if (items.every(isValueObject)) return items;
  const advice = subject === "the message" ? ': for a bare value, set "format" to "value"' : "";
  throw new Refusal(`${subject} is neither an object nor an array of objects${advice}`);
}

function readEnvelope(envelope: ValueObject, path: string, context: DecodeContext, spell: Spelling): void {
  const records = valueAt(envelope, path);
  if (!Array.isArray(records)) throw new Refusal(`${quoted(path)}, which "fields.records" names, is not an array`);
  const shared = withoutPath(envelope, path);
  context.charge(stringifyJson(shared).length * records.length);
  for (const record of objectsIn(records, quoted(path))) readRecord({ ...shared, ...record }, context, spell);
}

function readPart(message: ValueObject, path: string, context: DecodeContext, spell: Spelling): void {
  const part = valueAt(message, path);
  if (part === undefined) throw new Refusal(`the message lacks ${quoted(path)}, which "fields.readings" names`);
  const outer = { message, timeName: timeNameIn(message) };
  for (const record of objectsIn(part, quoted(path))) readRecord(record, context, spell, outer);
}

export function readJson(document: Value, context: DecodeContext, spell: Spelling): void {
  const { records, readings } = context.input.options.fields;
  for (const object of objectsIn(document)) {
    if (records) readEnvelope(object, records, context, spell);
    else if (readings) readPart(object, readings, context, spell);
    else readRecord(object, context, spell);
  }
}

export const json: Format = { name: "json", contentTypes: ["application/cbor"], readDocument: readJson };
