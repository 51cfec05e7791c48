// What the broker knows of one client id, and its three records in the channel.
import type { Expiry } from "../../base/expiry.ts";
import type { Properties } from "../../protocols/mqtt/fields.ts";
import type { Publication, Qos } from "../../protocols/mqtt/publish.ts";
import type { HeldIds } from "../mqtt/held-ids.ts";
import type { Outbox } from "./outbox.ts";
import type { Subscription, SubscriptionOptions } from "./subscriptions.ts";

/** A session's connection, as the rest of the broker sees it. */
export interface Attachment {
  /** The proven user name. */
  readonly user: string | undefined;
  /** There may be something new in the outbox. */
  wake(): void;
  fail(problem: string, reason: number): void;
}

export interface Will extends Publication {
  user: string | undefined;
}

export const NEVER_EXPIRES = 0xffff_ffff;

export class Session {
  connection: Attachment | undefined;
  readonly subscriptions = new Map<string, Subscription<Session>>();
  /** How long it outlives a connection. */
  expirySeconds = NEVER_EXPIRES;
  /** Both only while it is away. */
  endsAt: Expiry | undefined;
  delayedWill: { will: Will; dueAt: Expiry } | undefined;
  /** Since when it is away, as far as this run knows. */
  leftAtMs = performance.now();
  timer: ReturnType<typeof setTimeout> | undefined;
  /** What its records take in the channel. */
  readonly storedBytes = { state: 0, subscriptions: 0, progress: 0 };
  /** The length of its list of subscriptions, as stored. */
  listBytes = 0;
  isEnded = false;

  /** Stored messages name a session by its `number`. That is 0 for one that ends with its connection. */
  constructor(
    readonly clientId: string,
    readonly number: number,
    readonly heldIds: HeldIds,
    readonly outbox: Outbox,
  ) {}

  get isConnected(): boolean {
    return this.connection !== undefined;
  }

  get isPersistent(): boolean {
    return this.number > 0;
  }
}

/** Each is followed by the client id. A channel from before MQTT 5 has only the first. */
export const KEYS = { subscriptions: "mqtt/session/", state: "mqtt/client/", progress: "mqtt/progress/" };

export type StoredSubscription = [filter: string, qos: Qos, noLocal?: number, retainAsPublished?: number, id?: number];

export function storedSubscription(filter: string, options: SubscriptionOptions): StoredSubscription {
  const { qos, noLocal, retainAsPublished, id = 0 } = options;
  return noLocal || retainAsPublished || id
    ? [filter, qos, Number(noLocal), Number(retainAsPublished), id]
    : [filter, qos];
}

export function optionsOf([, qos, noLocal, retainAsPublished, id]: StoredSubscription): SubscriptionOptions {
  return { qos, noLocal: Boolean(noLocal), retainAsPublished: Boolean(retainAsPublished), id: id || undefined };
}

const BYTES = new Set(["payload", "correlationData"]);

export type SessionState = Pick<Session, "number" | "expirySeconds" | "endsAt" | "delayedWill">;

export function writeState({ number, expirySeconds, endsAt, delayedWill }: SessionState): string {
  return JSON.stringify({ number, expirySeconds, endsAt, delayedWill }, function (this: Properties, name, value) {
    if (name === "passedOn") return Buffer.concat(this.passedOn).toString("base64");
    return BYTES.has(name) ? (Reflect.get(this, name) as Buffer).toString("base64") : value;
  });
}

export function readState(text: string): SessionState {
  return JSON.parse(text, (name, value) => {
    if (name === "passedOn") return [Buffer.from(value, "base64")];
    return BYTES.has(name) ? Buffer.from(value, "base64") : value;
  });
}
