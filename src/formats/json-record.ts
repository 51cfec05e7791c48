// One JSON object as an event: its members are the attributes.
import type { Attribute, Value, ValueObject } from "../event/event.ts";
import { isValueObject } from "../event/json.ts";
import { Refusal } from "../event/message.ts";
import type { Instant } from "../event/time.ts";
import { type DecodeContext, fieldValue, type Lookup, NO_FIELDS } from "./context.ts";
import type { InputOptions } from "./input-options.ts";
import { checkAttributeCount, checkWidth, quoted } from "./limits.ts";
import { valueAt, withoutPath } from "./paths.ts";
import type { Spelling } from "./spellings.ts";
import { NOT_A_TIME } from "./time/reader.ts";
import { withUniqueNames } from "./values.ts";

const TIME_NAME = /^(?:time|timestamp|ts|timeinstant)$/i;
const LONGEST_FLAT_NAME = 4096;

type Flatten = InputOptions["flatten"];

export function isTimeName(name: string): boolean {
  return (name.charCodeAt(0) | 0x20) === 0x74 && TIME_NAME.test(name);
}

function flattenInto(attrs: Attribute[], name: string, value: Value, flatten: Flatten): void {
  const isNested = isValueObject(value) || (flatten === "all" && Array.isArray(value));
  if (isNested) checkWidth(value);
  if (isNested && Array.isArray(value)) checkAttributeCount(value.length);
  const members = isNested ? Object.entries(value) : [];
  if (members.length === 0) checkAttributeCount(attrs.push({ name, value }));
  else if (name.length > LONGEST_FLAT_NAME) {
    throw new Refusal(`the name ${quoted(name)} is too long to flatten: the limit is ${LONGEST_FLAT_NAME} characters`);
  }
  for (const [key, child] of members) flattenInto(attrs, `${name}_${key}`, child, flatten);
}

export function attributesOf(record: ValueObject, flatten: Flatten, except?: string): Attribute[] {
  const attrs: Attribute[] = [];
  let count = 0;
  checkWidth(record);
  for (const name in record) {
    checkAttributeCount(count++);
    if (name === except) continue;
    const value = record[name] ?? null;
    if (flatten) flattenInto(attrs, name, value, flatten);
    else attrs.push({ name, value });
  }
  return flatten ? withUniqueNames(attrs) : attrs;
}

/** Where in its message a record lies. */
export interface Place {
  /** The number of the innermost element, and the name of the innermost member, on the way to it. */
  index?: number | undefined;
  key?: string | undefined;
  /** The record before it inherited from what is around it. */
  own?: ValueObject;
  /** The whole message, when the record is the part that `fields.readings` names. */
  message?: ValueObject;
  /** Has at least those of its members that are named like a time. */
  messageTimes?: ValueObject;
  /** Has the last word on the attributes, and may give them a time if the record has none. */
  complete?(attrs: Attribute[], time: Instant | undefined, entityId: string): Instant | undefined;
}

/** A path may name a member of the record by its whole way from the message. */
function pathInRecord(path: string, readings: string | undefined): string {
  return readings && path.startsWith(`${readings}.`) ? path.slice(readings.length + 1) : path;
}

function lookUpIn(record: ValueObject, readings: string | undefined, place: Place): Lookup {
  return (path) =>
    valueAt(record, pathInRecord(path, readings)) ??
    valueAt(place.message, path) ??
    (path === "index" || path === "key" ? place[path] : undefined);
}

const spelt = (value: Value | undefined, spell: Spelling) => (typeof value === "number" ? spell(value) : value);

export function timeNameIn(record: ValueObject | undefined): string | undefined {
  for (const name in record) if (isTimeName(name)) return name;
  return undefined;
}

/** The first member that is named like a time and holds one. The record's own comes before one that it inherited. */
function guessTime(
  record: ValueObject,
  own: ValueObject | undefined,
  entityId: string,
  context: DecodeContext,
  spell: Spelling,
) {
  const ownName = timeNameIn(own);
  const isOwnUsable = ownName !== undefined && context.times.looksLikeTime(String(own?.[ownName]));
  let unset: { name: string; time: undefined } | undefined;
  for (const holder of isOwnUsable ? [own, record] : [record]) {
    for (const name in holder) {
      if (!isTimeName(name)) continue;
      const value = spelt(holder[name], spell);
      if (unset && !context.times.readIfValid(value, entityId, "guessed")) continue;
      const time = context.time(value, name, entityId, "guessed");
      if (time === undefined) unset ??= { name, time };
      else if (time !== NOT_A_TIME) return { name, time };
    }
    if (unset) return unset;
  }
  return undefined;
}

function attributesBeside(
  timeName: string | undefined,
  rest: ValueObject,
  record: ValueObject,
  flatten: Flatten,
): Attribute[] {
  if (!isValueObject(rest.values) || !Object.hasOwn(record, "ts")) return attributesOf(rest, flatten, timeName);
  // ThingsBoard's form.
  const { values, ...beside } = rest;
  return withUniqueNames([...attributesOf(values, flatten), ...attributesOf(beside, flatten, timeName)]);
}

export function readRecord(record: ValueObject, context: DecodeContext, spell: Spelling, place: Place): void {
  const { fields, usedPaths, options } = context.input;
  const { readings, time: timeOption } = options.fields;
  checkWidth(record);
  let rest = record;
  for (const path of usedPaths) rest = withoutPath(rest, pathInRecord(path, readings));
  const lookUp = usedPaths.length > 0 ? lookUpIn(record, readings, place) : NO_FIELDS;
  const mayGuess = timeOption === undefined;
  let entityId = mayGuess && timeNameIn(rest) ? context.entityId(lookUp) : undefined;
  const guessed = entityId === undefined ? undefined : guessTime(rest, place.own, entityId, context, spell);
  const attrs = attributesBeside(guessed?.name, rest, record, options.flatten);
  if (attrs.length === 0) return;

  entityId ??= context.entityId(lookUp);
  const found =
    guessed ??
    (mayGuess && place.messageTimes ? guessTime(place.messageTimes, undefined, entityId, context, spell) : undefined);
  const stated = fields.time && spelt(fieldValue(fields.time, lookUp), spell);
  const time = found ? found.time : context.time(stated, fields.time?.text ?? "", entityId);
  context.add(entityId, context.entityType(lookUp), place.complete?.(attrs, time, entityId) ?? time, attrs);
}
