// Reading in steps, so that a large message holds neither the main thread nor all of its readings at once.
import type { Value, ValueObject } from "../event/event.ts";
import { packedPieces } from "../event/packed.ts";
import { checkAttributeCount } from "./limits.ts";

/** Work that is done as it is iterated. At each pause the caller may take the readings so far, and let others run. */
export type Steps = Iterable<undefined>;

/** For a reader that has already finished. */
export const DONE: Steps = [];

/** A document that is one long array. Its elements are parsed as they are asked for, with undefined for a pause. */
export class LongList {
  constructor(
    readonly first: Value | undefined,
    readonly length: number,
    readonly items: Iterable<Value | undefined>,
  ) {}
}

/** An object around one long array. In `head`, that array is only its `start`. */
export interface Envelope {
  head: ValueObject;
  start: Value[];
  list: LongList;
}

export type Document = Value | LongList;

export function isList(document: Document | undefined): document is Value[] | LongList {
  return Array.isArray(document) || document instanceof LongList;
}

interface Pace {
  isPauseDue(): boolean;
}

type ItemReader = (item: Value, index: number) => Steps;

function* eachOf(items: Iterable<Value | undefined>, pace: Pace, read: ItemReader): Steps {
  let index = 0;
  for (const item of items) {
    const steps = item === undefined ? DONE : read(item, index++);
    if (steps !== DONE) yield* steps;
    if (item === undefined || pace.isPauseDue()) yield;
  }
}

/** Reads each element of a list, or else the document itself. */
export function eachItem(document: Document, pace: Pace, read: ItemReader): Steps {
  if (!isList(document)) return read(document, 0);
  return eachOf(itemsOf(document), pace, read);
}

function* elementsIn(pieces: Iterable<Value>): Generator<Value | undefined> {
  for (const piece of pieces) {
    yield* piece as Value[];
    yield;
  }
}

/** With undefined for a pause. */
export function itemsOf(list: Value[] | LongList): Iterable<Value | undefined> {
  if (list instanceof LongList) return list.items;
  const pieces = packedPieces(list);
  return pieces ? elementsIn(pieces) : list;
}

type NameTest = (name: string) => boolean;

function* readWanted(pieces: Iterable<Value>, isWanted: NameTest, read: (members: ValueObject) => Steps): Steps {
  const wanted: [string, Value][] = [];
  for (const piece of pieces as Iterable<ValueObject>) {
    for (const name in piece) if (isWanted(name)) checkAttributeCount(wanted.push([name, piece[name] as Value]));
    yield;
  }
  yield* read(Object.fromEntries(wanted));
}

/** For a reader that goes through an object in search of a few names. Of a packed one, it is given only those members. */
export function withMembers(object: ValueObject, isWanted: NameTest, read: (members: ValueObject) => Steps): Steps {
  const pieces = packedPieces(object);
  return pieces ? readWanted(pieces, isWanted, read) : read(object);
}
