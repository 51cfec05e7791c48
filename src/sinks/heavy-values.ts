// Going through an event of millions of values takes seconds. A sink that has to does it beforehand, in steps.

import { restAfterCopies } from "../base/collector.ts";
import { atOnce, inTurns, type Pausing } from "../base/turns.ts";
import { attributesBytesOf } from "../event/column-event.ts";
import type { Event, Value } from "../event/event.ts";
import { isNested, type Nested } from "../event/json.ts";
import { packedPieces, packedText } from "../event/packed.ts";

const HEAVY_BYTES = 2 ** 16;
/** In a store's own form, small values take a few times the room that they do as JSON. */
const COPY_FACTOR = 3;

/** The event's arrays and objects, those of its metadata too. None if they are small enough to go through at once. */
export function heavyValuesOf(event: Event): Nested[] {
  if (attributesBytesOf(event) < HEAVY_BYTES) return [];
  return event.attrs.flatMap((attribute) =>
    [attribute, ...(attribute.metadata ?? [])].map(({ value }) => value).filter(isNested),
  );
}

/** Does the work on the events in turns, and clears its garbage away before they are written. */
export async function prepare([first]: readonly Event[], work: Pausing<void>): Promise<void> {
  await inTurns(work);
  if (first) await restAfterCopies(COPY_FACTOR * attributesBytesOf(first));
}

interface Oddities {
  isOddLeaf(leaf: Value): boolean;
  isOddName(name: string): boolean;
  /** How many levels of arrays and objects the store takes. */
  deepest?: number;
}

/** Looks through values for what a store can't hold. */
export class OdditySearch {
  private readonly known = new WeakMap<Nested, boolean>();

  constructor(private readonly oddities: Oddities) {}

  finds(value: Value): boolean {
    return isNested(value) ? (this.known.get(value) ?? atOnce(this.search(value))) : this.oddities.isOddLeaf(value);
  }

  /** After this, `finds` answers at once for the values of these events. */
  prepare(events: readonly Event[]): Promise<void> {
    return prepare(events, this.searchAll(events));
  }

  private *searchAll(events: readonly Event[]): Pausing<void> {
    for (const event of events)
      for (const value of heavyValuesOf(event)) this.known.set(value, yield* this.search(value));
  }

  private *search(top: Nested): Pausing<boolean> {
    const { isOddLeaf, isOddName, deepest = Number.POSITIVE_INFINITY } = this.oddities;
    const pending: [Nested, depth: number][] = [[top, 0]];
    const isOdd = (value: Value, depth: number): boolean => {
      if (!isNested(value)) return isOddLeaf(value);
      // As when a sink asks about a record that it has made of the values.
      const known = this.known.get(value);
      if (known !== undefined && deepest === Number.POSITIVE_INFINITY) return known;
      if (packedText(value)) {
        pending.push([value, depth]);
        return false;
      }
      if (depth >= deepest) return true;
      if (Array.isArray(value)) return value.some((item) => isOdd(item, depth + 1));
      return Object.entries(value).some(([name, item]) => isOddName(name) || isOdd(item, depth + 1));
    };
    for (let next = pending.pop(); next; next = pending.pop()) {
      const [value, depth] = next;
      for (const piece of packedPieces(value) ?? [value]) {
        if (isOdd(piece, depth)) return true;
        yield;
      }
    }
    return false;
  }
}
