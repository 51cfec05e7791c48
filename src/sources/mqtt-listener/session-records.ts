// Writes persistent sessions to the channel, and keeps them within their part of the broker's share.
import type { Log } from "../../base/log.ts";
import { storedBytes } from "../../channel/state-size.ts";
import type { StateChange } from "../../event/message.ts";
import type { Room } from "../mqtt/held-ids.ts";
import { KEYS, type Session, storedSubscription, writeState } from "./session.ts";
import type { Store } from "./store.ts";

/** The rest of the sessions' third is for what can't be refused: new sessions, wills, and packet ids in flight. */
const SUBSCRIPTIONS_PART = 0.75;
/** One session's list is written whole at each change. */
const LONGEST_LIST_BYTES = 1_000_000;

type Part = keyof typeof KEYS;

export class SessionRecords implements Room {
  /** Those whose list of subscriptions has changed since it was written. */
  readonly #changedLists = new WeakSet<Session>();

  constructor(
    private readonly store: Store,
    private readonly log: Log,
  ) {}

  hasRoom(bytes = 0, part = 1): boolean {
    return this.store.used.sessions + bytes <= part * this.store.thirdBytes;
  }

  /** Whether its list of subscriptions may grow to this length. */
  hasRoomForList(session: Session, listBytes: number): boolean {
    if (listBytes > LONGEST_LIST_BYTES) return false;
    return this.hasRoom(listCost(session, listBytes) - session.storedBytes.subscriptions, SUBSCRIPTIONS_PART);
  }

  /** For a QoS 2 id of a message that came in. */
  take(key: string): boolean {
    this.store.used.sessions += idCost(key);
    if (this.hasRoom()) return true;
    this.log.warnRarely(
      "ids",
      'sessions exceed their share of "channel.maxBytes", so a crash could repeat a QoS 2 message',
    );
    return false;
  }

  giveBack(key: string): void {
    this.store.used.sessions -= idCost(key);
  }

  /** Counts what a restored session has in the channel already. */
  adopt(session: Session, state: ReadonlyMap<string, string>): void {
    for (const part of ["state", "progress"] as const) {
      const key = KEYS[part] + session.clientId;
      if (state.has(key)) this.#charge(session, part, storedBytes({ key, value: state.get(key) ?? "" }));
    }
    this.#charge(session, "subscriptions", listCost(session, session.listBytes));
    for (const key of session.heldIds.keys()) this.store.used.sessions += idCost(key);
  }

  saveSubscriptions(session: Session): void {
    if (!session.isPersistent) return;
    this.#changedLists.add(session);
    this.#charge(session, "subscriptions", listCost(session, session.listBytes));
    this.saveState(session);
  }

  saveState(session: Session): void {
    if (!session.isPersistent || session.isEnded) return;
    const { clientId, subscriptions } = session;
    const state = { key: KEYS.state + clientId, value: writeState(session) };
    this.#charge(session, "state", storedBytes(state));
    this.store.change(state.key, () => {
      if (!this.#changedLists.delete(session)) return [state];
      const list = [...subscriptions].map(([filter, options]) => storedSubscription(filter, options));
      return [state, { key: KEYS.subscriptions + clientId, value: JSON.stringify(list) }];
    });
  }

  saveProgress(session: Session): void {
    if (!session.isPersistent || session.isEnded) return;
    const key = KEYS.progress + session.clientId;
    const write = () => {
      const change = { key, value: JSON.stringify([session.number, ...session.outbox.progress()]) };
      this.#charge(session, "progress", storedBytes(change));
      return [change];
    };
    this.store.change(key, write, { isLazy: true });
  }

  remove(session: Session): void {
    if (!session.isPersistent) return;
    const { clientId, heldIds } = session;
    const removal = (part: Part): StateChange => ({ key: KEYS[part] + clientId, value: null });
    for (const part of Object.keys(KEYS) as Part[]) this.#charge(session, part, 0);
    this.store.change(KEYS.state + clientId, () => [removal("state"), removal("subscriptions")]);
    this.store.remove(KEYS.progress + clientId);
    if (heldIds.size === 0) return;
    // At once, so that they go before any that a new session of this client will hold.
    for (const { key } of heldIds.releaseAll()) this.store.remove(key);
    this.store.writeDue();
  }

  #charge(session: Session, part: Part, bytes: number): void {
    this.store.used.sessions += bytes - session.storedBytes[part];
    session.storedBytes[part] = bytes;
  }
}

const idCost = (key: string) => storedBytes({ key, value: "4294967295" });
const listCost = ({ clientId }: Session, listBytes: number) =>
  storedBytes({ key: KEYS.subscriptions + clientId, value: null }, listBytes);
