import type { Attribute, Reading } from "../event/event.ts";
import type { Instant } from "../event/time.ts";
import { attributeBytes, type DecodeContext } from "./context.ts";
import { checkAttributeCount, MAX_ATTRIBUTES } from "./limits.ts";
import type { Steps } from "./steps.ts";

/** Past this the oldest events are handed over, and can take no more attributes. */
const MAX_OPEN_ATTRIBUTES = 4 * MAX_ATTRIBUTES;
const CLOSED_AT_ONCE = 1000;
/** Up to here, searching an event's names costs less than a set of them does. */
const MOST_SEARCHED = 16;

interface OpenEvent {
  key: string;
  reading: Reading;
  names?: Set<string>;
}

/** Gathers single readings into events: one for each entity and time, and a new one when a name comes again. */
export class EventList {
  private readonly latest = new Map<string, OpenEvent>();
  private readonly open: OpenEvent[] = [];
  private attributes = 0;

  constructor(private readonly context: DecodeContext) {}

  /** Gives the reading that took the attribute. */
  add(entityId: string, entityType: string, time: Instant | undefined, attribute: Attribute): Reading {
    const { context } = this;
    const { name } = attribute;
    if (++this.attributes > MAX_OPEN_ATTRIBUTES) this.closeOldest();
    context.applyDecimalMark(attribute);
    const key = `${time} ${entityType.length} ${entityType}${entityId}`;
    const event = this.latest.get(key);
    if (!event || (event.names?.has(name) ?? event.reading.attrs.some((other) => other.name === name))) {
      const fresh = { key, reading: context.make(entityId, entityType, time, [attribute]) };
      this.latest.set(key, fresh);
      this.open.push(fresh);
      return fresh.reading;
    }
    const { attrs } = event.reading;
    context.charge(key.length + attributeBytes(attribute));
    checkAttributeCount(attrs.push(attribute));
    if (attrs.length > MOST_SEARCHED) event.names = event.names?.add(name) ?? new Set(attrs.map((one) => one.name));
    return event.reading;
  }

  /** Hands the remaining events to the context. */
  *close(): Steps {
    for (this.closeOldest(); this.open.length > 0; this.closeOldest()) yield;
  }

  private closeOldest(): void {
    const kept = this.attributes - CLOSED_AT_ONCE;
    let closed = 0;
    for (const event of this.open) {
      if (this.attributes <= kept) break;
      closed++;
      this.attributes -= event.reading.attrs.length;
      if (this.latest.get(event.key) === event) this.latest.delete(event.key);
      this.context.readings.push(event.reading);
    }
    this.open.splice(0, closed);
  }
}
