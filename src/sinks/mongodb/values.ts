// Values as BSON.

import { Decimal128, Long } from "mongodb";
import { atOnce, type Pausing } from "../../base/turns.ts";
import type { Event, Value } from "../../event/event.ts";
import { isNested, type Nested } from "../../event/json.ts";
import { nameHash } from "../../event/json-run.ts";
import { packedPieces, packedText } from "../../event/packed.ts";
import { heavyValuesOf, prepare } from "../heavy-values.ts";
import { elementsOf, messageBytes, spliced } from "./spliced.ts";

export type Members = Map<string, unknown>;

/** MongoDB takes 100 levels, our own included. */
const DEEPEST = 90;
export const MOST_DOCUMENT_BYTES = 16 * 2 ** 20;
const DECIMAL_LIMIT = 10n ** 34n;

export const isMemberName = (name: string) => !name.includes("\0") && name.isWellFormed();

/** Readers take an object with $ref for a reference to another document. */
const isOddName = (name: string) => !isMemberName(name) || name === "$ref";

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
  if (packedText(value))
    return converted.has(value) ? converted.get(value) : ifItFits(atOnce(convert(value, newRoom())));
  const entries = Array.isArray(value) ? undefined : Object.entries(value);
  const given = entries?.map(([, item]) => item) ?? (value as Value[]);
  const items = given.map((item) => toBson(item, depth + 1));
  if (items.includes(undefined) || entries?.some(([name]) => isOddName(name))) return undefined;
  if (items.every((item, index) => item === given[index]) && !entries?.some(([name]) => needsMap(name))) return value;
  return entries ? new Map(entries.map(([name], index) => [name, items[index]])) : items;
}

/** What is left of one document. */
const newRoom = () => ({ bytes: MOST_DOCUMENT_BYTES });
type Room = ReturnType<typeof newRoom>;

const TOO_LARGE = Symbol();
const ifItFits = (bson: unknown) => (bson === TOO_LARGE ? undefined : bson);

const converted = new WeakMap<Nested, unknown>();

function packedIn(value: Value): Nested[] {
  if (!isNested(value)) return [];
  return packedText(value) ? [value] : Object.values(value).flatMap(packedIn);
}

/** For each name that may occur more than once, the last piece that has it. A set of all names would be ten times larger. */
function* lastPiecesOf(object: Nested): Pausing<Map<string, number>> {
  const last = new Map<string, number>();
  const seen = new Uint8Array(1 + Math.floor((packedText(object)?.length ?? 0) / 2));
  let index = 0;
  for (const piece of packedPieces(object) ?? []) {
    for (const name in piece) {
      const slot = (nameHash(name) >>> 0) % seen.length;
      if (seen[slot]) last.set(name, index);
      seen[slot] = 1;
    }
    index++;
    yield;
  }
  return last;
}

/** A packed value as BSON, a piece at a time. It may give TOO_LARGE. */
function* convert(value: Nested, room: Room): Pausing<unknown> {
  const isArray = Array.isArray(value);
  const last = isArray ? undefined : yield* lastPiecesOf(value);
  const written: Uint8Array[] = [];
  let [index, count, bytes] = [0, 0, 0];
  for (const piece of packedPieces(value) ?? []) {
    const members: Members = new Map();
    for (const [key, item] of Array.isArray(piece) ? piece.entries() : Object.entries(piece)) {
      const name = isArray ? String(count++) : (key as string);
      if ((last?.get(name) ?? index) !== index) continue;
      const held = packedText(item) ? yield* convert(item as Nested, { bytes: room.bytes - bytes }) : toBson(item);
      if (held === TOO_LARGE) return held;
      if (held === undefined || isOddName(name)) return undefined;
      members.set(name, held);
    }
    // Only a member that is long by itself could overflow the driver's buffer.
    if (members.size === 1 && messageBytes(members) > MOST_DOCUMENT_BYTES) return TOO_LARGE;
    const elements = elementsOf(members);
    bytes += elements.length;
    if (bytes > room.bytes) return TOO_LARGE;
    written.push(elements);
    index++;
    yield;
  }
  room.bytes -= bytes;
  return spliced(isArray, written);
}

/** If they don't fit one document together, none is converted: as JSON they may all have room. */
function* convertTogether(values: readonly Nested[]): Pausing<void> {
  const [room, all] = [newRoom(), [] as unknown[]];
  for (const value of values) if (all.at(-1) !== TOO_LARGE) all.push(yield* convert(value, room));
  for (const [index, value] of values.entries())
    converted.set(value, all.at(-1) === TOO_LARGE ? undefined : all[index]);
}

function* convertAll(events: readonly Event[], isOneDocument: boolean): Pausing<void> {
  for (const event of events) {
    const values = heavyValuesOf(event).map(packedIn);
    for (const together of isOneDocument ? [values.flat()] : values)
      if (together.length > 0) yield* convertTogether(together);
  }
}

/** After this, `toBson` answers at once for the values of these events. Each is one document, or one an attribute. */
export const prepareBson = (events: readonly Event[], isOneDocument = true) =>
  prepare(events, convertAll(events, isOneDocument));
