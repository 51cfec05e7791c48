// Values as BSON.

import { BSON, Decimal128, Long } from "mongodb";
import { atOnce, inTurns, type Pausing } from "../../base/turns.ts";
import type { Event, Value } from "../../event/event.ts";
import { memberCount, packedPieces, packedText } from "../../event/packed.ts";
import { valueBytes } from "../../event/size.ts";
import { heavyValuesOf, isNested, type Nested } from "../heavy-values.ts";

export type Members = Map<string, unknown>;

/** MongoDB takes 100 levels, our own included. */
const DEEPEST = 90;
export const MOST_DOCUMENT_BYTES = 16 * 2 ** 20;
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

/** Weighs arrays, objects and names as about half of what they take in memory. */
const heldBytes = (piece: Nested) => valueBytes(piece, 40) + (Array.isArray(piece) ? 0 : 30 * memberCount(piece));

/** A packed value a piece at a time. It gives up on one that no document has the room for. */
function* convert(value: Nested, room: Room): Pausing<unknown> {
  const [items, members]: [unknown[], Members] = [[], new Map()];
  for (const piece of packedPieces(value) ?? []) {
    const [only] = memberCount(piece) === 1 ? Object.values(piece) : [];
    const inner = only !== undefined && isNested(only) && packedText(only) ? only : undefined;
    if (inner) converted.set(inner, yield* convert(inner, room));
    const held = toBson(piece) as unknown[] | Members | undefined;
    if (held && !inner) room.bytes -= Math.max(BSON.calculateObjectSize(held), heldBytes(piece));
    if (held === undefined || room.bytes < 0) return undefined;
    if (Array.isArray(held)) for (const item of held) items.push(item);
    else for (const [name, item] of held instanceof Map ? held : Object.entries(held)) members.set(name, item);
    yield;
  }
  return Array.isArray(value) ? items : members;
}

function* convertAll(events: readonly Event[]): Pausing<void> {
  for (const event of events) {
    const room = newRoom();
    for (const value of heavyValuesOf(event).flatMap(packedIn)) converted.set(value, yield* convert(value, room));
  }
}

/** After this, `toBson` answers at once for the values of these events. */
export const prepareBson = (events: readonly Event[]) => inTurns(convertAll(events));
