// The persistent sessions. That one exists, its subscriptions and its QoS 2 ids are kept in the channel, so that
// "session present" is still true after a restart. The messages that wait for it are only in memory.
import { errorText } from "../../base/errors.ts";
import type { SourceContext } from "../../contracts/source.ts";
import type { StateChange } from "../../event/message.ts";
import type { Qos } from "../../protocols/mqtt/publish.ts";
import { HeldIds } from "../mqtt/held-ids.ts";
import type { MqttListenerOptions } from "./options.ts";
import { Outbox, type Outgoing } from "./outbox.ts";

const PREFIX = "mqtt/session/";

/** Has `deliver` called with each message that matches, until the returned function is called. */
export type Listen = (filter: string, deliver: (message: Outgoing) => void) => () => void;

export interface Session {
  readonly heldIds: HeldIds;
  readonly outbox: Outbox;
  readonly subscriptions: Map<string, { qos: Qos; cancel?: (() => void) | undefined }>;
}

export class Sessions {
  /** The one that connected longest ago comes first. */
  readonly #byClientId = new Map<string, Session>();
  readonly #queued = { bytes: 0 };
  readonly #unsaved = new Set<string>();
  /** Those with a record in the channel, or on its way there. */
  readonly #stored = new Set<string>();
  #isSaving = false;

  constructor(
    private readonly options: MqttListenerOptions,
    private readonly context: SourceContext,
    private readonly listen: Listen,
  ) {}

  restore(): void {
    for (const [clientId, heldIds] of HeldIds.restore(this.context.state)) this.#create(clientId, heldIds);
    for (const [key, value] of this.context.state) {
      if (!key.startsWith(PREFIX)) continue;
      const clientId = key.slice(PREFIX.length);
      const session = this.get(clientId) ?? this.#create(clientId);
      this.#stored.add(clientId);
      for (const [filter, qos] of JSON.parse(value) as [string, Qos][]) this.#attach(session, filter, qos);
    }
  }

  get(clientId: string): Session | undefined {
    return this.#byClientId.get(clientId);
  }

  /** Gives the client's session, which is new if it had none. */
  resume(clientId: string, isConnected: (clientId: string) => boolean): Session {
    const known = this.get(clientId);
    if (known) {
      this.#byClientId.delete(clientId);
      this.#byClientId.set(clientId, known);
      return known;
    }
    for (const other of this.#byClientId.keys()) {
      if (this.#byClientId.size < this.options.maxClients) break;
      if (isConnected(other)) continue;
      this.context.log.warnRarely("sessions", `forgot the session of "${other}": there are more than "maxClients"`);
      this.forget(other);
    }
    const session = this.#create(clientId);
    this.#save(clientId);
    return session;
  }

  forget(clientId: string): void {
    const session = this.get(clientId);
    if (!session) return;
    this.#byClientId.delete(clientId);
    for (const { cancel } of session.subscriptions.values()) cancel?.();
    session.outbox.clear();
    // The ids go at once, in order with any that a new session of this client will hold.
    const released = session.heldIds.releaseAll();
    if (released.length > 0) void this.#remember(released);
    if (this.#stored.has(clientId)) this.#save(clientId);
    else this.#unsaved.delete(clientId);
  }

  subscribe(clientId: string, filter: string, qos: Qos): void {
    const session = this.get(clientId);
    if (!session || session.subscriptions.get(filter)?.qos === qos) return;
    this.#attach(session, filter, qos);
    this.#save(clientId);
  }

  unsubscribe(clientId: string, filter: string): void {
    const subscriptions = this.get(clientId)?.subscriptions;
    subscriptions?.get(filter)?.cancel?.();
    if (subscriptions?.delete(filter)) this.#save(clientId);
  }

  #create(clientId: string, heldIds = new HeldIds(clientId)): Session {
    const session = { heldIds, outbox: new Outbox(this.#queued), subscriptions: new Map() };
    this.#byClientId.set(clientId, session);
    return session;
  }

  #attach({ subscriptions, outbox }: Session, filter: string, qos: Qos): void {
    const enqueue = (message: Outgoing) => {
      if (message.qos === 0) return;
      outbox.add(message);
      if (this.#queued.bytes > this.options.maxQueuedBytes) this.#emptyFullestOutbox();
    };
    subscriptions.get(filter)?.cancel?.();
    subscriptions.set(filter, { qos, cancel: qos > 0 ? this.listen(filter, enqueue) : undefined });
  }

  #emptyFullestOutbox(): void {
    const [clientId, { outbox }] = [...this.#byClientId].reduce((a, b) =>
      b[1].outbox.bytes > a[1].outbox.bytes ? b : a,
    );
    const discarded = `discarded ${outbox.clear()} messages that waited for the subscriber "${clientId}"`;
    this.context.log.warnRarely("outbox", `${discarded}: the queues exceed "maxQueuedBytes"`);
  }

  #record(clientId: string): StateChange {
    const subscriptions = this.get(clientId)?.subscriptions;
    if (subscriptions) this.#stored.add(clientId);
    else this.#stored.delete(clientId);
    const value = subscriptions ? JSON.stringify([...subscriptions].map(([filter, { qos }]) => [filter, qos])) : null;
    return { key: PREFIX + clientId, value };
  }

  /** One save at a time, so that clients can't pile up changes while the channel is blocked. */
  #save(clientId: string): void {
    this.#unsaved.add(clientId);
    if (!this.#isSaving) void this.#saveAll();
  }

  async #saveAll(): Promise<void> {
    this.#isSaving = true;
    while (this.#unsaved.size > 0) {
      const records = [...this.#unsaved].map((clientId) => this.#record(clientId));
      this.#unsaved.clear();
      await this.#remember(records);
    }
    this.#isSaving = false;
  }

  #remember(changes: StateChange[]): Promise<void> {
    const { intake, log } = this.context;
    return intake.remember(changes).catch((error) => log.debug(`a session was not saved: ${errorText(error)}`));
  }
}
