// Values as BSON.

import { BSON, Decimal128, Long } from "mongodb";
import { atOnce, inTurns, type Pausing } from "../../base/turns.ts";
import type { Event, Value } from "../../event/event.ts";
import { memberCount, packedPieces, packedText } from "../../event/packed.ts";
import { heavyValuesOf, isNested, type Nested } from "../heavy-values.ts";

export type Members = Map<string, unknown>;

/** MongoDB takes 100 levels, our own included. */
const DEEPEST = 90;
export const MOST_DOCUMENT_BYTES = 16 * 2 ** 20;
const EMPTY_BYTES = 5;
const DECIMAL_LIMIT = 10n ** 34n;

export const isMemberName = (name: string) => !name.includes("\0") && name.isWellFormed();

function integer(value: bigint): Long | Decimal128 | undefined {
  if (BigInt.asIntN(64, value) === value) return Long.fromBigInt(value);
  return -DECIMAL_LIMIT < value && value < DECIMAL_LIMIT ? Decimal128.fromString(String(value)) : undefined;
}

/** The driver reads an object's `_bsontype` as a type, and here it is data. A Map is safe, at three times the memory. */
const needsMap = (name: string) => name === "_bsontype" || name === "__proto__";

/** Undefined if BSON can't hold it exactly. */
export function toBson(value: Value, depth = 0): unknown {
  if (typeof value === "string") return value.isWellFormed() ? value : undefined;
  if (typeof value === "bigint") return integer(value);
  if (!isNested(value)) return value;
  if (depth >= DEEPEST) return undefined;
  if (packedText(value)) return converted.has(value) ? converted.get(value) : atOnce(convert(value, newRoom()));
  const entries = Array.isArray(value) ? undefined : Object.entries(value);
  const given = entries?.map(([, item]) => item) ?? (value as Value[]);
  const items = given.map((item) => toBson(item, depth + 1));
  // Readers take an object with $ref for a reference to another document.
  if (items.includes(undefined) || entries?.some(([name]) => !isMemberName(name) || name === "$ref")) return undefined;
  if (items.every((item, index) => item === given[index]) && !entries?.some(([name]) => needsMap(name))) return value;
  return entries ? new Map(entries.map(([name], index) => [name, items[index]])) : items;
}

/** What is left of one document. */
const newRoom = () => ({ bytes: MOST_DOCUMENT_BYTES });
type Room = ReturnType<typeof newRoom>;

const converted = new WeakMap<Nested, unknown>();

function packedIn(value: Value): Nested[] {
  if (!isNested(value)) return [];
  return packedText(value) ? [value] : Object.values(value).flatMap(packedIn);
}

/** The long member that a piece consists of, if it is packed in turn. */
function innerOf(piece: Nested): Nested | undefined {
  const [only] = memberCount(piece) === 1 ? Object.values(piece) : [];
  return only !== undefined && isNested(only) && packedText(only) ? only : undefined;
}

/** BSON names an array's elements by their indexes. This is how many digits the first `count` have together. */
function indexDigits(count: number): number {
  let digits = count;
  for (let power = 10; power < count; power *= 10) digits += count - power;
  return digits;
}

/** Whether BSON holds it exactly, within the room. Nothing is kept, since what does not fit can be very large. */
function* fits(value: Nested, room: Room): Pausing<boolean> {
  if (Array.isArray(value)) room.bytes -= indexDigits(value.length);
  for (const piece of packedPieces(value) ?? []) {
    const inner = innerOf(piece);
    if (inner && !(yield* fits(inner, room))) return false;
    const held = inner ? [] : toBson(piece);
    if (held === undefined) return false;
    const counted = EMPTY_BYTES + (Array.isArray(held) ? indexDigits(held.length) : 0);
    room.bytes -= BSON.calculateObjectSize(held as object) - counted;
    if (room.bytes < 0) return false;
    yield;
  }
  return true;
}

function* gathered(value: Nested): Pausing<unknown> {
  const [items, members]: [unknown[], Members] = [[], new Map()];
  for (const piece of packedPieces(value) ?? []) {
    const inner = innerOf(piece);
    if (inner) converted.set(inner, yield* gathered(inner));
    const held = toBson(piece) as unknown[] | Members | undefined;
    if (held === undefined) return undefined;
    if (Array.isArray(held)) for (const item of held) items.push(item);
    else for (const [name, item] of held instanceof Map ? held : Object.entries(held)) members.set(name, item);
    yield;
  }
  return Array.isArray(value) ? items : members;
}

/** A packed value a piece at a time. One that does not fit leaves the room as it was. */
function* convert(value: Nested, room: Room): Pausing<unknown> {
  const left = { ...room };
  if (!(yield* fits(value, left))) return undefined;
  room.bytes = left.bytes;
  return yield* gathered(value);
}

function* convertAll(events: readonly Event[], isOneDocument: boolean): Pausing<void> {
  for (const event of events) {
    const room = newRoom();
    for (const value of heavyValuesOf(event).flatMap(packedIn))
      converted.set(value, yield* convert(value, isOneDocument ? room : newRoom()));
  }
}

/** After this, `toBson` answers at once for the values of these events. Each is one document, or one an attribute. */
export const prepareBson = (events: readonly Event[], isOneDocument = true) =>
  inTurns(convertAll(events, isOneDocument));
