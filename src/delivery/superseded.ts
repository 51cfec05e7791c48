// Behind a hub, a site's urgent and live events arrive before older ones. Where the last write wins, those older ones
// must not be written after them, so what overtook is remembered until the site's backlog has passed.
import { newestSpace } from "../channel/backlogs.ts";
import type { Event } from "../event/event.ts";
import type { DeliveryParts } from "./attempt.ts";
import { type Part, slotOf } from "./parts.ts";

/** An event's place at its site. */
type Place = [receivedAt: string, sequence: number];
/** By attribute, or under `WHOLE` where a write replaces them all. */
type Places = Map<string, Place>;

const WHOLE = "";
const MOST_SLOTS = 50_000;
const MOST_ATTRIBUTES = 500;

const placeOf = ({ receivedAt, eventId }: Event): Place => [receivedAt, Number(/\d+$/.exec(eventId)?.[0])];

/** Both must agree: a site's clock can step back, and a new channel there counts from 1 again. */
const isBefore = (a: Place, b: Place | undefined) => b !== undefined && a[0] <= b[0] && a[1] < b[1];

export class Superseded {
  /** The slot that changed longest ago comes first. */
  private readonly slots = new Map<string, Places>();
  private readonly changed = new Set<string>();

  constructor(private readonly parts: DeliveryParts) {}

  async load(): Promise<void> {
    const stored = await this.parts.channel.store.state(newestSpace(this.parts.name));
    for (const [key, json] of stored) if (!this.changed.has(key)) this.slots.set(key, new Map(JSON.parse(json)));
  }

  /** Takes the older values out of the parts. Gives the parts that are left, and the events of which nothing is. */
  async sift(parts: Part[]): Promise<{ left: Part[]; skipped: number[] }> {
    const skipped: number[] = [];
    const sifted = parts.map((part) => {
      const events = part.events.flatMap((event) => {
        const newer = part.refusal === undefined ? this.newerPartOf(event) : event;
        if (!newer) skipped.push(event.sequence);
        return newer ?? [];
      });
      return { ...part, events };
    });
    await this.store();
    return { left: sifted.filter(({ events }) => events.length > 0), skipped };
  }

  /** For events that are gone from the channel. One that came in its turn shows that nothing older is still to come. */
  notePassed(events: readonly Event[]): void {
    for (const event of this.slots.size > 0 ? events : []) {
      const key = this.keyOf(event);
      const isNewest = this.slots
        .get(key)
        ?.values()
        .every((place) => place[1] < placeOf(event)[1]);
      if (isNewest && !event.overtook) this.set(key, undefined);
    }
  }

  private keyOf(event: Event): string {
    return JSON.stringify([event.gateway, slotOf(event, this.parts)]);
  }

  private newerPartOf(event: Event): Event | undefined {
    if (!event.overtook && this.slots.size === 0) return event;
    const key = this.keyOf(event);
    const places: Places = this.slots.get(key) ?? new Map();
    const place = placeOf(event);
    const names = this.parts.sink.mergesAttributes ? event.attrs.map(({ name }) => name) : [WHOLE];
    const newer = new Set(names.filter((name) => !isBefore(place, places.get(name))));
    if (newer.size === 0 && names.length > 0) return undefined;
    if (event.overtook) {
      for (const name of newer) if (places.has(name) || places.size < MOST_ATTRIBUTES) places.set(name, place);
      this.set(key, places);
    }
    return newer.size === names.length ? event : { ...event, attrs: event.attrs.filter(({ name }) => newer.has(name)) };
  }

  private set(key: string, places: Places | undefined): void {
    this.changed.add(key);
    this.slots.delete(key);
    if (places) this.slots.set(key, places);
    if (this.slots.size > MOST_SLOTS) this.set(this.slots.keys().next().value as string, undefined);
  }

  private async store(): Promise<void> {
    if (this.changed.size === 0) return;
    const space = newestSpace(this.parts.name);
    const changes = [...this.changed].map((key) => {
      const places = this.slots.get(key);
      return { space, key, value: places ? JSON.stringify([...places]) : null };
    });
    await this.parts.channel.store.note(changes);
    this.changed.clear();
  }
}
