// The embedded broker without its connections: routes a message to outboxes and to the retained messages.
import type { Command } from "../../contracts/commands.ts";
import type { BrokerStatus, SourceContext } from "../../contracts/source.ts";
import type { Reply, StateChange } from "../../event/message.ts";
import type { Publication } from "../../protocols/mqtt/publish.ts";
import { messageOf, type Routed } from "../mqtt/receiver.ts";
import type { MqttListenerOptions } from "./options.ts";
import { bytesInMemory, contentOf, type Published, published } from "./published.ts";
import { Queues } from "./queues.ts";
import { Replay } from "./replay.ts";
import { Retained } from "./retained.ts";
import type { Session, Will } from "./session.ts";
import { SessionRecords } from "./session-records.ts";
import { Sessions } from "./sessions.ts";
import { Store } from "./store.ts";
import type { Recipient, Subscription } from "./subscriptions.ts";
import { WaitingCommands } from "./waiting-commands.ts";

/** Messages that wait for their commit may fill this part of the queues. More would push out a prompt reader's. */
const PENDING_PART = 1 / 8;

export class Broker {
  readonly store: Store;
  readonly records: SessionRecords;
  readonly sessions: Sessions;
  readonly commands: WaitingCommands;
  readonly #retained: Retained;
  readonly #queues: Queues;
  /** Those whose replay may have stopped at a message that waits for its commit. */
  readonly #replaying = new Set<Session>();
  readonly #detachCommands: () => void;
  #lastSequence: number;
  #pendingBytes = 0;
  #pendingStoredBytes = 0;
  #room: PromiseWithResolvers<void> | undefined;

  /** `options` is shared by all parts, so that a reload reaches them. */
  constructor(
    readonly options: MqttListenerOptions,
    readonly context: Omit<SourceContext, "state">,
    state: ReadonlyMap<string, string>,
  ) {
    const { log, name, commands } = context;
    const store = new Store(context);
    const records = new SessionRecords(store, log);
    this.store = store;
    this.records = records;
    this.#retained = new Retained(options, store, log);
    this.#queues = new Queues({
      ...{ options, store, log },
      sessions: () => this.sessions.all(),
      onTrimmed: (session) => records.saveProgress(session),
      isPinned: (message) => this.commands.isWaiting(message),
    });
    // Later, since a connection may end in the middle of another message.
    const publishWill = (will: Will, session: Session) => queueMicrotask(() => this.#storeWill(will, session));
    this.sessions = new Sessions({ options, records, tally: this.#queues, log, publishWill });
    const { subscriptions } = this.sessions;
    const send = this.#sendCommand.bind(this);
    this.commands = new WaitingCommands({ source: name, commands, subscriptions, send });

    this.sessions.restore(state);
    const last = this.#queues.restore(
      state,
      ({ commandId }, session) => commandId && this.commands.heldBy(commandId, session),
    );
    this.#lastSequence = Math.max(last.position, this.#retained.restore(state));
    this.sessions.resume(last.number);
    this.#detachCommands = this.commands.start();
  }

  /** Undefined if another message may be taken now. */
  roomForMessage(): Promise<void> | undefined {
    const { intake } = this.context;
    if (!intake.hasRoom) return intake.room();
    if (this.#pendingBytes === 0) return undefined;
    const fitsMemory = this.#pendingBytes < PENDING_PART * this.options.maxQueuedBytes;
    if (fitsMemory && this.#pendingStoredBytes < PENDING_PART * this.store.messageRoomBytes) return undefined;
    this.#room ??= Promise.withResolvers();
    return this.#room.promise;
  }

  /** Submit the message in the same turn. Gives undefined, at next to no cost, for one that concerns no subscriber. */
  route(publication: Publication, publisher?: Session): Routed | undefined {
    const { topic, qos, retain } = publication;
    if (!retain && this.sessions.subscriptions.isEmpty) return undefined;
    // Subscribers take what is under $SYS for the broker's own word.
    if (topic.startsWith("$SYS/")) return undefined;
    const recipients = this.sessions.subscriptions
      .recipients(topic, publisher)
      .filter((recipient) => recipient.session.isConnected || (qos > 0 && recipient.qos > 0));
    if (!retain && recipients.length === 0) return undefined;
    const message = published(this.#takeSequence(recipients), contentOf(publication), "pending");
    const state = this.#enqueue(message, retain, recipients);
    if (retain) state.push(this.#retained.keep(message));
    if (state.length > 0) this.store.writeDue();
    const bytes = bytesInMemory(message);
    this.#pendingBytes += bytes;
    this.#pendingStoredBytes += message.storedBytes;
    const settle = (phase: Published["phase"]) => {
      message.phase = phase;
      if (retain) this.#retained.settle(message);
      this.#pendingBytes -= bytes;
      this.#pendingStoredBytes -= message.storedBytes;
      this.#room?.resolve();
      this.#room = undefined;
      for (const { session } of recipients) session.connection?.wake();
      if (retain) for (const session of this.#replaying) session.connection?.wake();
      if (this.#pendingBytes === 0) this.#replaying.clear();
    };
    return { state, stored: () => settle("stored"), refused: () => settle("refused") };
  }

  replayRetained(session: Session, subscriptions: readonly Subscription[]): void {
    if (subscriptions.length === 0 || this.#retained.size === 0) return;
    const replay = new Replay(this.#retained, subscriptions, this.#lastSequence);
    if (replay.left === 0) return;
    this.#queues.makeRoom(replay.bytes);
    if (!session.isEnded) session.outbox.add(replay);
    if (this.#pendingBytes > 0) this.#replaying.add(session);
  }

  readonly publishReplies = (replies: readonly Reply[]): void => {
    for (const { topic, body } of replies)
      this.route({ topic, payload: Buffer.from(body), qos: 0, retain: false })?.stored();
  };

  countTooLarge({ topic }: Published, { clientId }: Session): void {
    this.#queues.discarded++;
    const what = `a message on "${topic.slice(0, 200)}" for "${clientId.slice(0, 200)}"`;
    this.context.log.warnRarely("too large", `discarded ${what}: it exceeds that client's Maximum Packet Size`);
  }

  status(clients: number): BrokerStatus {
    const { sessions, retained, messages } = this.store.used;
    return {
      clients,
      sessions: this.sessions.persistent,
      retained: this.#retained.size,
      waiting: this.#queues.waiting,
      discarded: this.#queues.discarded + this.#retained.discarded,
      storedBytes: sessions + retained + messages,
    };
  }

  /** Call it once the connections have ended. */
  async stop(): Promise<void> {
    this.#detachCommands();
    this.sessions.stop();
    void this.store.writeAll();
    await this.store.savedIfPossible();
  }

  #takeSequence(recipients: readonly unknown[]): number {
    const sequence = this.#lastSequence + 1;
    this.#lastSequence += Math.max(1, recipients.length);
    return sequence;
  }

  #enqueue(message: Published, retain: boolean, recipients: readonly Recipient<Session>[]): StateChange[] {
    const record = recipients.length > 0 && this.#queues.add(message, retain, recipients);
    return record ? [record] : [];
  }

  /** The command itself is synced already. Its copy for the sessions is waited for only while the channel takes it. */
  #sendCommand({ id: commandId, topic, payload, expiry }: Command, recipients: Recipient<Session>[]): void {
    const content = { topic, payload: Buffer.from(payload), qos: 1, expiry, commandId } as const;
    const message = published(this.#takeSequence(recipients), content, "pending");
    const [record] = this.#enqueue(message, false, recipients);
    if (record) this.store.change(record.key, () => [record]);
    void (record ? this.store.savedIfPossible() : Promise.resolve()).then(() => {
      message.phase = "stored";
      for (const { session } of recipients) session.connection?.wake();
    });
  }

  #storeWill(will: Will, session: Session): void {
    const { intake } = this.context;
    if (intake.blockedBy !== undefined && this.roomForMessage()) {
      intake.countShed();
      return;
    }
    const routed = this.route(will, session);
    intake.submit(messageOf(will, { clientId: session.clientId, user: will.user }), routed?.state).then(
      ({ replies = [] }) => {
        routed?.stored();
        this.publishReplies(replies);
      },
      () => {
        routed?.refused();
        intake.countShed();
      },
    );
  }
}
