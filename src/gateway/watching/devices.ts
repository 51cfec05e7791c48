// Each entity's last values. This runs for every event, so it updates in place and seldom allocates.
import { BoundedCache } from "../../base/cache.ts";
import { systemClock } from "../../base/clock.ts";
import type { RoutedEntry } from "../../channel/group.ts";
import { type Identity, identityOf, isSameKind, type Value } from "../../event/event.ts";
import { jsonStart } from "../../event/json-blocks.ts";
import { instantToMs } from "../../event/time.ts";

export interface DeviceIdentity extends Identity {
  /** Set where each site or gateway has entities of its own. */
  origin?: string | undefined;
}

export interface Device extends DeviceIdentity {
  lastSeenMs: number;
  /** The longest of its recent pauses, or 0 before its first. */
  pauseMs: number;
  /** How long the gateway was stopped since it was last seen. */
  unwatchedMs: number;
  events: number;
  names: string[];
  /** A long text is cut, and a list or an object is its JSON text. */
  values: Value[];
  /** When each value was measured. */
  timesMs: number[];
}

export const MOST_DEVICES = 60_000;
/** Past this, devices are still listed, but get no further values. */
const MOST_VALUE_BYTES = 16_000_000;
const VALUE_BYTES = 32;
const MOST_VALUES_A_DEVICE = 40;
const LONGEST_TEXT = 120;
const LONGEST_KEY = 600;
const MOST_KEY_CHARACTERS = 6_000_000;
/** A flood of new ids pays for a sweep only once in this many events. */
const EVENTS_BETWEEN_SWEEPS = 50_000;
const DAY_MS = 86_400_000;
/** Events that come closer together than this are one burst. */
const LEAST_PAUSE_MS = 500;
const SILENCE = { pauses: 3, leastMs: 10_000, withoutPauseMs: 3_600_000 };

/** A copy, since a piece of a text keeps the whole of it in memory. */
const detached = (text: string): string => JSON.parse(JSON.stringify(text));

const keyOf = ({ entityId, entityType, servicePath, service, origin = "" }: DeviceIdentity) =>
  `${entityId}\0${entityType}\0${servicePath}\0${service}\0${origin}`;

const textBytes = (value: Value | undefined) => (typeof value === "string" ? VALUE_BYTES + 2 * value.length : 0);

/** Whether it has said nothing for several of its usual pauses, while the gateway was there to listen. */
export function isSilent({ lastSeenMs, pauseMs, unwatchedMs }: Device, nowMs: number): boolean {
  const patienceMs = pauseMs === 0 ? SILENCE.withoutPauseMs : Math.max(SILENCE.leastMs, SILENCE.pauses * pauseMs);
  return nowMs - lastSeenMs - unwatchedMs > patienceMs;
}

export class Devices {
  /** True once a device was left out or forgotten for lack of room. */
  isPartial = false;
  /** These two only rise, so that a copy can tell what it lacks. */
  seen = 0;
  admitted = 0;
  /** The first device with each id. It spares building a key, since an id seldom has a second type or service. */
  private readonly byId = new Map<string, Device>();
  private readonly byKey = new Map<string, Device>();
  /** The few words that most names and text values are. One copy of each stays in the processor's cache. */
  private readonly texts = new BoundedCache<string>(100_000, 100);
  private valueBytes = 0;
  private keyCharacters = 0;
  private sweepAtSeen = 0;

  see(entry: RoutedEntry): void {
    this.seen++;
    const origin = entry.reading.origin?.site === undefined ? undefined : entry.gateway;
    const device = this.find(entry.reading, origin) ?? this.admit({ ...identityOf(entry.reading), origin });
    if (!device) return;
    const arrivedMs = instantToMs(entry.receivedAt);
    const pauseMs = arrivedMs - device.lastSeenMs - device.unwatchedMs;
    // One long pause, such as an outage, must not make a device's later silences look usual.
    if (device.events++ > 0 && pauseMs >= LEAST_PAUSE_MS) {
      device.pauseMs = Math.max(0.9 * device.pauseMs, Math.min(pauseMs, 4 * device.pauseMs || pauseMs));
    }
    // An earlier arrival is a replay or a backlog, unless the clock has been set back.
    if (arrivedMs >= device.lastSeenMs || device.lastSeenMs > systemClock.wallMs()) {
      device.lastSeenMs = arrivedMs;
      device.unwatchedMs = 0;
    }
    this.takeValues(device, entry);
  }

  /** For what processing has added to an event that was seen. */
  addValues(entry: RoutedEntry): void {
    const device = this.find(entry.reading, entry.reading.origin?.site === undefined ? undefined : entry.gateway);
    if (device) this.takeValues(device, entry);
  }

  find(identity: Identity, origin: string | undefined): Device | undefined {
    const likely = this.byId.get(identity.entityId);
    if (isSameKind(likely, identity) && likely?.origin === origin) return likely;
    return this.byKey.size === 0 ? undefined : this.byKey.get(keyOf({ ...identity, origin }));
  }

  list(): Device[] {
    return [...this.byId.values(), ...this.byKey.values()];
  }

  /** Takes back a device of an earlier run. */
  restore({ names, values, timesMs, lastSeenMs, pauseMs, unwatchedMs, events, ...identity }: Device): void {
    const device = this.find(identity, identity.origin) ? undefined : this.admit(identity);
    if (!device) return;
    Object.assign(device, { lastSeenMs, pauseMs, unwatchedMs, events });
    for (const [index, name] of names.entries())
      this.put(device, this.slotFor(device, name), values[index] ?? null, timesMs[index] ?? 0);
  }

  private takeValues(device: Device, { reading, receivedAt }: RoutedEntry): void {
    const { names, timesMs } = device;
    const eventMs = instantToMs(reading.time ?? receivedAt);
    let index = -1;
    for (const { name, value, time } of reading.attrs) {
      if (++index === MOST_VALUES_A_DEVICE) break;
      const slot = names[index] === name ? index : this.slotFor(device, name);
      const timeMs = time === undefined ? eventMs : instantToMs(time);
      const heldMs = timesMs[slot] as number;
      // A backfilled value is older than the one shown. One from the future must not stand for ever.
      if (timeMs >= heldMs || heldMs > device.lastSeenMs + DAY_MS) this.put(device, slot, value, timeMs);
    }
  }

  private put({ values, timesMs }: Device, slot: number, value: Value, timeMs: number): void {
    if (slot < 0) return;
    timesMs[slot] = timeMs;
    const old = values[slot];
    if (old === value) return;
    const kept = typeof value === "number" ? value : this.kept(value, textBytes(old));
    this.valueBytes += textBytes(kept) - textBytes(old);
    values[slot] = kept;
  }

  private kept(value: Value, freedBytes: number): Value {
    if (value === null || typeof value === "boolean") return value;
    const whole = typeof value === "string" ? value : jsonStart(value, LONGEST_TEXT + 1);
    const longest = this.valueBytes < MOST_VALUE_BYTES ? LONGEST_TEXT : Math.max(0, (freedBytes - VALUE_BYTES) / 2 - 1);
    return this.shared(whole.length > longest ? `${whole.slice(0, longest)}…` : whole);
  }

  private shared(text: string): string {
    const known = this.texts.get(text);
    if (known !== undefined) return known;
    const copy = detached(text);
    return this.texts.add(copy, copy);
  }

  private slotFor({ names, values, timesMs }: Device, name: string): number {
    const slot = names.indexOf(name);
    const isFull = names.length >= MOST_VALUES_A_DEVICE || this.valueBytes >= MOST_VALUE_BYTES;
    if (slot >= 0 || isFull || name.length > LONGEST_TEXT) return slot;
    this.valueBytes += VALUE_BYTES + (this.texts.get(name) === undefined ? textBytes(name) : 0);
    values.push(null);
    timesMs.push(Number.NEGATIVE_INFINITY);
    return names.push(this.shared(name)) - 1;
  }

  private admit(identity: DeviceIdentity): Device | undefined {
    const isFull = () => this.byId.size + this.byKey.size >= MOST_DEVICES || this.keyCharacters >= MOST_KEY_CHARACTERS;
    if (isFull() && this.seen >= this.sweepAtSeen) this.forgetStalest();
    if (isFull() || keyOf(identity).length > LONGEST_KEY) {
      this.isPartial = true;
      return undefined;
    }
    const device: Device = {
      service: this.shared(identity.service),
      servicePath: this.shared(identity.servicePath),
      entityType: this.shared(identity.entityType),
      entityId: detached(identity.entityId),
      origin: identity.origin && this.shared(identity.origin),
      lastSeenMs: Number.NEGATIVE_INFINITY,
      pauseMs: 0,
      unwatchedMs: 0,
      events: 0,
      names: [],
      values: [],
      timesMs: [],
    };
    this.admitted++;
    this.index(device);
    return device;
  }

  private index(device: Device): void {
    const key = keyOf(device);
    this.keyCharacters += key.length;
    if (this.byId.has(device.entityId)) this.byKey.set(detached(key), device);
    else this.byId.set(device.entityId, device);
  }

  /** Those that sent only once go first, since a flood of ids is made of them. */
  private forgetStalest(): void {
    const all = this.list().sort(
      (a, b) => Math.min(a.events, 2) - Math.min(b.events, 2) || a.lastSeenMs - b.lastSeenMs,
    );
    this.byId.clear();
    this.byKey.clear();
    [this.keyCharacters, this.valueBytes] = [0, 0];
    for (const device of all.slice(Math.ceil(all.length / 10))) {
      this.index(device);
      for (const value of device.values) this.valueBytes += VALUE_BYTES + textBytes(value);
    }
    this.isPartial = true;
    this.sweepAtSeen = this.seen + EVENTS_BETWEEN_SWEEPS;
  }
}
