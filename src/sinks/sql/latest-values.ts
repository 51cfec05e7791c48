// Merges an entity's events into its latest values, attribute by attribute. No I/O.
import { createHash } from "node:crypto";
import type { Attribute, Event } from "../../event/event.ts";
import { parseJson, stringifyReversibly } from "../../event/json.ts";
import type { Instant } from "../../event/time.ts";

/** An entity whose attributes' names never settle must not grow its row for ever. The oldest go first. */
const MOST_ATTRIBUTES = 1000;
const MOST_CHARACTERS = 1_000_000;

type Timed = Attribute & { time: Instant };

/** What a row remembers of its newest event, and each attribute with the time of its value. */
type State = Pick<Event, "time" | "receivedAt" | "eventId"> & { attrs: Timed[] };

/** Instants differ in their number of decimals. */
function isOlder(a: Instant, b: Instant): boolean {
  if (a.length === b.length) return a < b;
  const [left, right] = [a.slice(0, -1), b.slice(0, -1)];
  return left.padEnd(right.length, "0") < right.padEnd(left.length, "0");
}

/** The events of each gateway and entity, under a short key that every store can index. */
export function byEntity(events: readonly Event[]): Map<string, Event[]> {
  const groups = Map.groupBy(events, ({ gateway, service, servicePath, entityType, entityId }) =>
    JSON.stringify([gateway, service, servicePath, entityType, entityId]),
  );
  const hashed = (name: string) => createHash("sha256").update(name).digest("hex").slice(0, 32);
  return new Map([...groups].map(([name, list]) => [hashed(name), list]));
}

/**
 * Gives the entity's row as one event, and the state to store beside it. Of two values with the same time, the one
 * that is written later wins.
 */
export function mergeLatest(stored: string | undefined, events: readonly Event[]): { event: Event; state: string } {
  const before = stored === undefined ? undefined : (parseJson(stored) as unknown as State);
  const attributes = new Map<string, { attribute: Attribute; time: Instant }>();
  for (const attribute of before?.attrs ?? []) attributes.set(attribute.name, { attribute, time: attribute.time });
  let newest: Omit<State, "attrs"> = before ?? (events[0] as Event);
  for (const event of events) {
    if (!isOlder(event.time, newest.time)) newest = event;
    for (const attribute of event.attrs) {
      const time = attribute.time ?? event.time;
      const held = attributes.get(attribute.name);
      if (!held || !isOlder(time, held.time)) attributes.set(attribute.name, { attribute, time });
    }
  }

  const { time, receivedAt, eventId } = newest;
  // Newest first also decides which of two names that differ only in case gets their column.
  const attrs = [...attributes.values()]
    .map(({ attribute: { original: _original, wantedName: _wantedName, ...rest }, time }): Timed => ({ ...rest, time }))
    .sort((a, b) => Number(isOlder(a.time, b.time)) - Number(isOlder(b.time, a.time)));
  const texts: string[] = [];
  let characters = 0;
  for (const attribute of attrs) {
    const text = stringifyReversibly(attribute);
    characters += text.length;
    const isOver = texts.length >= MOST_ATTRIBUTES || characters > MOST_CHARACTERS;
    if (isOver && attribute.time !== attrs[0]?.time) break;
    texts.push(text);
  }

  const shown = attrs
    .slice(0, texts.length)
    .map(({ time: own, ...rest }) => (own === time ? rest : { ...rest, time: own }));
  return {
    event: { ...(events[0] as Event), time, receivedAt, eventId, attrs: shown },
    state: `${JSON.stringify({ time, receivedAt, eventId }).slice(0, -1)},"attrs":[${texts}]}`,
  };
}
