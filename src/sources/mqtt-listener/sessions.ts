// Every session, from its first CONNECT to its expiry, with its subscriptions and a will that is waiting for its delay.
import { collectAfter } from "../../base/collector.ts";
import { type Expiry, expiryIn, longestLeftMs } from "../../base/expiry.ts";
import type { Log } from "../../base/log.ts";
import { HeldIds } from "../mqtt/held-ids.ts";
import type { MqttListenerOptions } from "./options.ts";
import { Outbox, type Tally } from "./outbox.ts";
import {
  type Attachment,
  KEYS,
  NEVER_EXPIRES,
  optionsOf,
  readState,
  Session,
  type StoredSubscription,
  storedSubscription,
  type Will,
} from "./session.ts";
import type { SessionRecords } from "./session-records.ts";
import { type SubscriptionOptions, Subscriptions } from "./subscriptions.ts";

const MOST_SUBSCRIPTIONS = 1000;
/** What a subscription takes in memory, beyond its filter. */
const SUBSCRIPTION_BYTES = 300;
/** What a new session's records take, beyond three times its client id. */
const SESSION_BYTES = 600;
/** A session that has been away for this long gives way to another's subscriptions. */
const STALE_MS = 86_400_000;
/** Timers stand still while the machine is suspended, and expiry does not. */
const LONGEST_TIMER_MS = 60_000;

export interface SessionsParts {
  options: MqttListenerOptions;
  records: SessionRecords;
  tally: Tally;
  log: Log;
  publishWill(will: Will, session: Session): void;
}

/** It is stored as JSON within JSON. */
const listBytesOf = (filter: string, options: SubscriptionOptions) =>
  Buffer.byteLength(JSON.stringify(JSON.stringify(storedSubscription(filter, options))));

export class Sessions {
  readonly subscriptions = new Subscriptions<Session>();
  /** How many persistent sessions there are. */
  persistent = 0;
  readonly #byClientId = new Map<string, Session>();
  /** The one that left longest ago comes first. */
  readonly #absent = new Set<Session>();
  /** The absent ones that have no subscription and no message under way. */
  readonly #empty = new Set<Session>();
  #lastNumber = 0;
  #subscriptionBytes = 0;

  constructor(private readonly parts: SessionsParts) {}

  /** Call `resume` once their outboxes are restored too. */
  restore(state: ReadonlyMap<string, string>): void {
    const { records } = this.parts;
    const heldIds = HeldIds.restore(state);
    const keys = [...state.keys()].filter((key) => key.startsWith(KEYS.subscriptions));
    const clientIds = new Set([...keys.map((key) => key.slice(KEYS.subscriptions.length)), ...heldIds.keys()]);
    // Those that get their number now come last, so that it is one that no other has.
    const isNumbered = (clientId: string) => Number(state.has(KEYS.state + clientId));
    for (const clientId of [...clientIds].sort((a, b) => isNumbered(b) - isNumbered(a))) {
      const text = state.get(KEYS.state + clientId);
      const { number, ...rest } = text === undefined ? { number: this.#lastNumber + 1 } : readState(text);
      const session = Object.assign(this.#create(clientId, number, heldIds.get(clientId)), rest);
      const list: StoredSubscription[] = JSON.parse(state.get(KEYS.subscriptions + clientId) ?? "[]");
      for (const stored of list) this.#add(session, stored[0], optionsOf(stored));
      records.adopt(session, state);
      if (!state.has(KEYS.subscriptions + clientId)) records.saveSubscriptions(session);
      else if (text === undefined) records.saveState(session);
      this.#absent.add(session);
    }
  }

  /** `lastNumber` is the highest that a stored message names, and must not be given out again. */
  resume(lastNumber: number): void {
    this.#lastNumber = Math.max(this.#lastNumber, lastNumber);
    for (const session of this.#absent) {
      // It was connected when the gateway went down, so its time counts from now.
      if (!session.endsAt && session.expirySeconds !== NEVER_EXPIRES) this.#startExpiry(session);
      this.#noteIfEmpty(session);
      this.#tend(session);
    }
  }

  stop(): void {
    for (const { timer } of this.#absent) clearTimeout(timer);
  }

  all(): Iterable<Session> {
    return this.#byClientId.values();
  }

  get(clientId: string): Session | undefined {
    const session = this.#byClientId.get(clientId);
    if (session && !session.isConnected) this.#tend(session);
    return this.#byClientId.get(clientId);
  }

  /** No other connection may hold the client id. A session that can't be kept ends with its connection. */
  attach(
    connection: Attachment,
    clientId: string,
    { isClean, expirySeconds }: { isClean: boolean; expirySeconds: number },
  ) {
    const old = this.get(clientId);
    if (old && isClean) this.#end(old);
    const session = old && !isClean ? old : this.#open(clientId, expirySeconds > 0);
    const hasChanged = session.expirySeconds !== expirySeconds || session.endsAt || session.delayedWill;
    clearTimeout(session.timer);
    this.#absent.delete(session);
    this.#empty.delete(session);
    Object.assign(session, { connection, endsAt: undefined, delayedWill: undefined });
    session.expirySeconds = session.isPersistent ? expirySeconds : 0;
    if (session !== old) this.parts.records.saveSubscriptions(session);
    else if (hasChanged) this.parts.records.saveState(session);
    return { session, isPresent: session === old, hasEndedOne: old !== undefined && isClean };
  }

  detach(session: Session, will: Will | undefined): void {
    const { records, publishWill } = this.parts;
    session.connection = undefined;
    const delaySeconds = Math.min(will?.properties?.willDelay ?? 0, session.expirySeconds);
    const parts = will ? [will.topic, will.payload, ...(will.properties?.passedOn ?? [])] : [];
    const willBytes = parts.reduce((sum, { length }) => sum + length, 0);
    const canWait = delaySeconds > 0 && records.hasRoom(2 * willBytes);
    if (will && canWait) session.delayedWill = { will, dueAt: expiryIn(1000 * delaySeconds) };
    else if (will) publishWill(will, session);
    if (session.expirySeconds === 0) {
      this.#end(session);
      return;
    }
    session.leftAtMs = performance.now();
    session.outbox.discard((delivery) => delivery?.qos === 0, { inFlightToo: false });
    this.#absent.add(session);
    this.#noteIfEmpty(session);
    if (session.expirySeconds !== NEVER_EXPIRES) this.#startExpiry(session);
    else if (session.delayedWill) records.saveState(session);
    this.#tend(session);
  }

  /** Gives the limit that refuses it, if one does. */
  subscribe(session: Session, filter: string, options: SubscriptionOptions): string | undefined {
    const { records } = this.parts;
    const old = session.subscriptions.get(filter);
    if (old && String(storedSubscription("", old)) === String(storedSubscription("", options))) return undefined;
    if (!old && session.subscriptions.size >= MOST_SUBSCRIPTIONS) return `a client may have ${MOST_SUBSCRIPTIONS}`;
    const listBytes = session.listBytes + listBytesOf(filter, options);
    const fitsMemory = () =>
      this.#subscriptionBytes + SUBSCRIPTION_BYTES + filter.length <= this.parts.options.maxSubscriptionBytes;
    const fitsChannel = () => !session.isPersistent || records.hasRoomForList(session, listBytes);
    if (!old && !this.#displace(() => fitsMemory() && fitsChannel(), this.#absent, STALE_MS)) {
      return fitsMemory()
        ? 'sessions have used up their share of "channel.maxBytes"'
        : 'subscriptions exceed "maxSubscriptionBytes"';
    }
    this.#remove(session, filter);
    this.#add(session, filter, options);
    records.saveSubscriptions(session);
    return undefined;
  }

  /** Tells whether there was such a subscription. */
  unsubscribe(session: Session, filter: string): boolean {
    const wasThere = this.#remove(session, filter);
    if (wasThere) this.parts.records.saveSubscriptions(session);
    return wasThere;
  }

  #open(clientId: string, wantsToPersist: boolean): Session {
    const { options, records, log } = this.parts;
    const bytes = SESSION_BYTES + 3 * Buffer.byteLength(clientId);
    const fitsCount = () => this.persistent < options.maxClients;
    const fitsChannel = () => records.hasRoom(bytes);
    const persists =
      wantsToPersist &&
      this.#displace(fitsCount, this.#absent) &&
      (this.#displace(fitsChannel, this.#empty) || this.#displace(fitsChannel, this.#absent, STALE_MS));
    if (wantsToPersist && !persists) {
      log.warnRarely(
        "unkept",
        `the session of "${clientId.slice(0, 200)}" will not be kept: sessions have used up their share of "channel.maxBytes"`,
      );
    }
    return this.#create(clientId, persists ? this.#lastNumber + 1 : 0);
  }

  /** Ends sessions that have been away for `leastAwayMs`, until there is room. A few, so that one client can't end all. */
  #displace(hasRoom: () => boolean, among: Set<Session>, leastAwayMs = 0): boolean {
    let ended = 0;
    for (const session of hasRoom() ? [] : among) {
      if (performance.now() - session.leftAtMs < leastAwayMs || ++ended > 10) break;
      const why = 'sessions exceed "maxClients", "maxSubscriptionBytes" or their share of "channel.maxBytes"';
      this.parts.log.warnRarely("sessions", `forgot the session of "${session.clientId.slice(0, 200)}": ${why}`);
      this.#end(session);
      if (hasRoom()) break;
    }
    return hasRoom();
  }

  #create(clientId: string, number: number, heldIds = new HeldIds(number > 0 ? clientId : undefined)): Session {
    const session = new Session(clientId, number, heldIds, new Outbox(this.parts.tally));
    heldIds.room = this.parts.records;
    this.#lastNumber = Math.max(this.#lastNumber, number);
    this.#byClientId.set(clientId, session);
    if (session.isPersistent) this.persistent++;
    return session;
  }

  #noteIfEmpty(session: Session): void {
    const { subscriptions, outbox, heldIds, delayedWill } = session;
    if (subscriptions.size + outbox.size + heldIds.size === 0 && !delayedWill) this.#empty.add(session);
  }

  #startExpiry(session: Session): void {
    session.endsAt = expiryIn(1000 * session.expirySeconds);
    this.parts.records.saveState(session);
  }

  /** Does what has fallen due for an absent session, and sets a timer for the rest. */
  #tend(session: Session): void {
    clearTimeout(session.timer);
    const leftMs = (expiry: Expiry | undefined) => (expiry ? longestLeftMs(expiry) : Number.POSITIVE_INFINITY);
    if (leftMs(session.endsAt) <= 0) {
      this.#end(session);
      return;
    }
    if (leftMs(session.delayedWill?.dueAt) <= 0) {
      this.#publishDelayedWill(session);
      this.parts.records.saveState(session);
    }
    const nextMs = Math.min(leftMs(session.endsAt), leftMs(session.delayedWill?.dueAt));
    if (Number.isFinite(nextMs))
      session.timer = setTimeout(() => this.#tend(session), Math.min(nextMs, LONGEST_TIMER_MS));
  }

  #publishDelayedWill(session: Session): void {
    if (session.delayedWill) this.parts.publishWill(session.delayedWill.will, session);
    session.delayedWill = undefined;
  }

  #end(session: Session): void {
    clearTimeout(session.timer);
    session.isEnded = true;
    this.#byClientId.delete(session.clientId);
    this.#absent.delete(session);
    this.#empty.delete(session);
    if (session.isPersistent) this.persistent--;
    for (const filter of session.subscriptions.keys()) this.#remove(session, filter);
    session.outbox.discard(() => true, { inFlightToo: true });
    this.#publishDelayedWill(session);
    this.parts.records.remove(session);
  }

  #add(session: Session, filter: string, options: SubscriptionOptions): void {
    session.subscriptions.set(filter, this.subscriptions.add(session, filter, options));
    session.listBytes += listBytesOf(filter, options);
    this.#subscriptionBytes += SUBSCRIPTION_BYTES + filter.length;
    collectAfter(SUBSCRIPTION_BYTES + filter.length);
  }

  #remove(session: Session, filter: string): boolean {
    const subscription = session.subscriptions.get(filter);
    if (!subscription) return false;
    session.subscriptions.delete(filter);
    this.subscriptions.remove(subscription);
    session.listBytes -= listBytesOf(filter, subscription);
    this.#subscriptionBytes -= SUBSCRIPTION_BYTES + filter.length;
    return true;
  }
}
