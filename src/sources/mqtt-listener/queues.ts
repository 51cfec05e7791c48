// The messages that wait for subscribers: each kept once, in memory and in the channel, and all within their bounds.
import { hasExpired } from "../../base/expiry.ts";
import type { Log } from "../../base/log.ts";
import { storedBytes } from "../../channel/state-size.ts";
import type { StateChange } from "../../event/message.ts";
import { packSequences, unpackSequences } from "../../event/sequences.ts";
import type { Qos } from "../../protocols/mqtt/publish.ts";
import { Reason } from "../../protocols/mqtt/reasons.ts";
import type { Progress, Tally } from "./outbox.ts";
import { bytesInMemory, type Delivery, fromRecord, type MessageRecord, type Published, toRecord } from "./published.ts";
import { Replay } from "./replay.ts";
import { KEYS, type Session } from "./session.ts";
import type { Store } from "./store.ts";
import type { Recipient } from "./subscriptions.ts";

const PREFIX = "mqtt/message/";
/** A place in an outbox, with the slack of a growing array. */
const PLACE_BYTES = 16;
const IDENTIFIED_PLACE_BYTES = 150;
/** Discarding goes on until this part of a bound is in use, so that it is seldom needed. */
const AFTER_DISCARDING = 0.9;

type Terms = Omit<Delivery, "message">;

interface QueuedRecord extends MessageRecord {
  /** The sessions by their numbers, packed, in base64. */
  to: (Terms & { sessions: string })[];
}

export interface QueuesParts {
  options: { maxQueuedBytes: number };
  store: Store;
  log: Log;
  sessions(): Iterable<Session>;
  onTrimmed(session: Session): void;
  /** A command that no subscriber has yet is never discarded. */
  isPinned(message: Published): boolean;
}

const placeBytes = ({ subscriptionIds }: Delivery) =>
  subscriptionIds ? IDENTIFIED_PLACE_BYTES + 8 * subscriptionIds.length : PLACE_BYTES;

export class Queues implements Tally {
  /** Both count a message once for each session. */
  waiting = 0;
  discarded = 0;
  #bytes = 0;

  constructor(private readonly parts: QueuesParts) {}

  hold(item: Delivery | Replay): void {
    if (item instanceof Replay) {
      this.#bytes += item.bytes;
      return;
    }
    const { message, position } = item;
    this.waiting++;
    this.#bytes += placeBytes(item) + (message.holders++ === 0 ? bytesInMemory(message) : 0);
    if (position > 0 && message.durableHolders++ === 0) this.parts.store.used.messages += message.storedBytes;
  }

  release(item: Delivery | Replay): void {
    if (item instanceof Replay) {
      this.#bytes -= item.bytes;
      return;
    }
    const { message, position } = item;
    this.waiting--;
    this.#bytes -= placeBytes(item) + (--message.holders === 0 ? bytesInMemory(message) : 0);
    if (position === 0 || --message.durableHolders > 0) return;
    this.parts.store.used.messages -= message.storedBytes;
    this.parts.store.remove(PREFIX + message.sequence);
  }

  /**
   * Puts a message into its recipients' outboxes. Gives the record to commit if any of them is to get it after a
   * restart too. It uses up to as many positions, from its sequence on, as it has recipients.
   */
  add(message: Published, retain: boolean, recipients: readonly Recipient<Session>[]): StateChange | undefined {
    const groups = new Map<string | number, { terms: Terms; sessions: Session[] }>();
    for (const { session, qos: granted, retainAsPublished, subscriptionIds, share } of recipients) {
      const qos = Math.min(message.qos, granted) as Qos;
      const isDurable = qos > 0 && session.isPersistent;
      const flags = 4 * qos + 2 * Number(isDurable) + Number(retain && retainAsPublished);
      const key = subscriptionIds || share ? `${flags} ${subscriptionIds} ${share}` : flags;
      let group = groups.get(key);
      if (!group) {
        const position = isDurable ? message.sequence + groups.size : 0;
        group = { terms: { qos, retain: retain && retainAsPublished, subscriptionIds, position }, sessions: [] };
        groups.set(key, group);
      }
      group.sessions.push(session);
    }
    const record = this.#record(message, [...groups.values()]);
    this.makeRoom(bytesInMemory(message) + PLACE_BYTES * recipients.length, message.storedBytes);
    for (const { terms, sessions } of groups.values()) {
      const { qos, retain, subscriptionIds } = terms;
      const delivery = { message, qos, retain, subscriptionIds, position: record ? terms.position : 0 };
      for (const session of sessions)
        if (session.isConnected || (qos > 0 && !session.isEnded)) session.outbox.add(delivery);
    }
    return message.durableHolders > 0 ? record : undefined;
  }

  /** Fills the restored sessions' outboxes. Gives the highest position and session number that the channel names. */
  restore(state: ReadonlyMap<string, string>, onRestored: (message: Published, session: Session) => void) {
    const last = { position: 0, number: 0 };
    const takers = new Map<number, { session: Session; take(delivery: Delivery): void }>();
    for (const session of this.parts.sessions()) {
      const stored = state.get(KEYS.progress + session.clientId);
      const [number, ...progress]: [number, ...Progress] = stored ? JSON.parse(stored) : [0, 0, []];
      last.position = Math.max(last.position, progress[0]);
      // It may be that of an earlier session under this client id.
      takers.set(session.number, {
        session,
        take: session.outbox.restore(number === session.number ? progress : [0, []]),
      });
    }
    const keys = [...state.keys()].filter((key) => key.startsWith(PREFIX));
    const sequenceOf = (key: string) => Number(key.slice(PREFIX.length));
    for (const key of keys.sort((a, b) => sequenceOf(a) - sequenceOf(b))) {
      const value = state.get(key) as string;
      const record: QueuedRecord = JSON.parse(value);
      const message = Object.assign(fromRecord(record), { storedBytes: storedBytes({ key, value }) });
      for (const { sessions, qos, retain, subscriptionIds, position } of record.to) {
        const delivery = { message, qos, retain, subscriptionIds, position };
        last.position = Math.max(last.position, position);
        for (const number of unpackSequences(Buffer.from(sessions, "base64"))) {
          last.number = Math.max(last.number, number);
          const [taker, before] = [takers.get(number), message.holders];
          taker?.take(delivery);
          if (taker && message.holders > before) onRestored(message, taker.session);
        }
      }
      if (message.durableHolders === 0) this.parts.store.remove(key);
    }
    return last;
  }

  /** First what has expired goes. Then those who are furthest behind lose their oldest messages. */
  makeRoom(bytes: number, bytesToStore = 0): void {
    const { options, store } = this.parts;
    // One message that is larger than the bound must not empty every outbox.
    const wantedBytes = Math.min(bytes, options.maxQueuedBytes / 2);
    const fitsMemory = (part: number) => this.#bytes + wantedBytes <= part * options.maxQueuedBytes;
    const fitsChannel = (part: number) => store.used.messages + bytesToStore <= part * store.messageRoomBytes;
    if (fitsMemory(1) && (bytesToStore === 0 || fitsChannel(1))) return;
    const sessions = [...this.parts.sessions()].filter(({ outbox }) => outbox.size > 0);
    const isExpired = (delivery?: Delivery) =>
      delivery?.message.expiry !== undefined && hasExpired(delivery.message.expiry);
    for (const { outbox } of sessions) outbox.discard(isExpired, { inFlightToo: false });
    if (!fitsMemory(1)) this.#trim(sessions, () => fitsMemory(AFTER_DISCARDING), '"maxQueuedBytes"');
    if (bytesToStore === 0 || fitsChannel(1)) return;
    const persistent = sessions.filter(({ isPersistent }) => isPersistent);
    this.#trim(persistent, () => fitsChannel(AFTER_DISCARDING), 'their share of "channel.maxBytes"');
  }

  /** Lowers the longest outboxes together, since a message frees nothing until all that hold it let go. */
  #trim(sessions: readonly Session[], fits: () => boolean, bound: string): void {
    const { log, isPinned, onTrimmed } = this.parts;
    const counts = new Map<Session, number>();
    let level = sessions.reduce((most, { outbox }) => Math.max(most, outbox.bytes), 0);
    while (!fits() && level > 0) {
      level = Math.floor(level * 0.75);
      for (const session of sessions) {
        const { outbox, connection } = session;
        if (outbox.bytes <= level) continue;
        const before = outbox.size;
        connection?.fail(`it reads too slowly, and what waits for subscribers exceeds ${bound}`, Reason.quotaExceeded);
        const isUnwanted = (delivery?: Delivery) => outbox.bytes > level && !(delivery && isPinned(delivery.message));
        const count = session.isEnded ? before : outbox.discard(isUnwanted, { inFlightToo: true });
        this.discarded += count;
        if (count > 0 && !session.isEnded) counts.set(session, (counts.get(session) ?? 0) + count);
      }
    }
    for (const [session, count] of counts) {
      onTrimmed(session);
      const what = `${count} messages that waited for the subscriber "${session.clientId.slice(0, 200)}"`;
      log.warnRarely("outbox", `discarded ${what}: the queues exceed ${bound}`);
    }
  }

  #record(message: Published, groups: readonly { terms: Terms; sessions: Session[] }[]): StateChange | undefined {
    const { store, log } = this.parts;
    const durable = groups.filter(({ terms }) => terms.position > 0);
    if (durable.length === 0) return undefined;
    const to = durable.map(({ terms, sessions }) => {
      const numbers = sessions.map(({ number }) => number).sort((a, b) => a - b);
      return { ...terms, sessions: Buffer.from(packSequences(numbers)).toString("base64") };
    });
    const record = { key: PREFIX + message.sequence, value: JSON.stringify({ ...toRecord(message), to }) };
    const bytes = storedBytes(record);
    if (bytes <= store.largestRecordBytes) {
      message.storedBytes = bytes;
      return record;
    }
    const why = `it takes ${bytes} bytes, over a quarter of the broker's share of "channel.maxBytes"`;
    log.warnRarely(
      "large",
      `a message on "${message.topic.slice(0, 200)}" waits for its subscribers in memory alone: ${why}`,
    );
    return undefined;
  }
}
