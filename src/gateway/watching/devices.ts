// Each entity's last values. This runs for every event, so it updates in place and seldom allocates.
import { BoundedCache } from "../../base/cache.ts";
import type { RoutedEntry } from "../../channel/group.ts";
import { type Identity, isSameKind, type Value } from "../../event/event.ts";
import { stringifyJson } from "../../event/json.ts";
import type { Instant } from "../../event/time.ts";
import { ownerOf } from "../../processing/entities.ts";

export interface Device extends Identity {
  /** The gateway whose entity it is, where sites are kept apart. */
  origin: string | undefined;
  lastSeen: Instant;
  events: number;
  names: string[];
  /** A long text is cut, and a list or an object is its JSON text. */
  values: Value[];
  /** Rises with each event, since the wall clock may step. */
  order: number;
}

export const MOST_DEVICES = 5000;
const MOST_VALUES = 50_000;
const MOST_VALUES_A_DEVICE = 40;
const LONGEST_TEXT = 120;
const LONGEST_KEY = 600;
/** A flood of new ids pays for a sweep only once in this many events. */
const EVENTS_BETWEEN_SWEEPS = 10_000;

/** A copy, since a piece of a text keeps the whole of it in memory. */
const detached = (text: string): string => JSON.parse(JSON.stringify(text));

export class Devices {
  /** True once a device was left out or forgotten for lack of room. */
  isPartial = false;
  private readonly byKey = new Map<string, Device>();
  /** Spares building a key, since an id seldom has a second type or service. */
  private readonly byId = new Map<string, Device>();
  /** The few words that most names and text values are. One copy of each stays in the processor's cache. */
  private readonly texts = new BoundedCache<string>(100_000, 100);
  private valueCount = 0;
  private order = 0;
  private sweepAtOrder = 0;

  see({ reading, receivedAt }: RoutedEntry): void {
    this.order++;
    const device = this.find(reading, ownerOf(reading));
    if (!device) return;
    device.order = this.order;
    device.events++;
    // A replayed event is older than what is shown.
    if (receivedAt < device.lastSeen && device.lastSeen <= new Date().toISOString()) return;
    device.lastSeen = receivedAt;
    const { names, values } = device;
    let index = -1;
    for (const { name, value } of reading.attrs) {
      if (++index === MOST_VALUES_A_DEVICE) break;
      const slot = names[index] === name ? index : this.slotFor(names, name);
      if (slot >= 0 && values[slot] !== value) values[slot] = typeof value === "number" ? value : this.kept(value);
    }
  }

  /** The most recently seen first. */
  list(): Device[] {
    return [...this.byKey.values()].sort((a, b) => b.order - a.order);
  }

  private find(identity: Identity, origin: string | undefined): Device | undefined {
    const { service, servicePath, entityType, entityId } = identity;
    const likely = this.byId.get(entityId);
    if (isSameKind(likely, identity) && likely?.origin === origin) return likely;
    const key = `${entityId}\0${entityType}\0${servicePath}\0${service}\0${origin ?? ""}`;
    const device = this.byKey.get(key) ?? this.admit(key, identity, origin);
    if (device) this.byId.set(device.entityId, device);
    return device;
  }

  private kept(value: Value): Value {
    if (value === null || typeof value === "boolean") return value;
    const whole = typeof value === "string" ? value : stringifyJson(value);
    return this.shared(whole.length > LONGEST_TEXT ? `${whole.slice(0, LONGEST_TEXT)}…` : whole);
  }

  private shared(text: string): string {
    const known = this.texts.get(text);
    if (known !== undefined) return known;
    const copy = detached(text);
    return this.texts.add(copy, copy);
  }

  private slotFor(names: string[], name: string): number {
    const slot = names.indexOf(name);
    const isFull = names.length >= MOST_VALUES_A_DEVICE || this.valueCount >= MOST_VALUES;
    if (slot >= 0 || isFull || name.length > LONGEST_TEXT) return slot;
    this.valueCount++;
    return names.push(this.shared(name)) - 1;
  }

  private admit(key: string, identity: Identity, origin: string | undefined): Device | undefined {
    const isFull = () => this.byKey.size >= MOST_DEVICES || this.valueCount >= MOST_VALUES;
    if (isFull() && this.order >= this.sweepAtOrder) this.forgetStalest();
    if (isFull() || key.length > LONGEST_KEY) {
      this.isPartial = true;
      return undefined;
    }
    const device: Device = {
      service: this.shared(identity.service),
      servicePath: this.shared(identity.servicePath),
      entityType: this.shared(identity.entityType),
      entityId: detached(identity.entityId),
      origin: origin && this.shared(origin),
      lastSeen: "",
      events: 0,
      names: [],
      values: [],
      order: 0,
    };
    this.byKey.set(detached(key), device);
    return device;
  }

  private forgetStalest(): void {
    const byAge = [...this.byKey].sort(([, a], [, b]) => a.order - b.order);
    for (const [key, { names }] of byAge.slice(0, Math.ceil(byAge.length / 10))) {
      this.byKey.delete(key);
      this.valueCount -= names.length;
    }
    this.byId.clear();
    this.isPartial = true;
    this.sweepAtOrder = this.order + EVENTS_BETWEEN_SWEEPS;
  }
}
