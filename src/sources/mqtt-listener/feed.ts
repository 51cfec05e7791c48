// Sends a session's outbox down one connection: in order, within the client's window, and no faster than it reads.
import { certainLeftMs, hasExpired, longestLeftMs } from "../../base/expiry.ts";
import { PUBACK, PUBCOMP, PUBREC, PUBREL } from "../../protocols/mqtt/framer.ts";
import type { Link } from "../../protocols/mqtt/link.ts";
import { type OutgoingProperties, writePublishHead } from "../../protocols/mqtt/publish.ts";
import { Reason } from "../../protocols/mqtt/reasons.ts";
import type { Connect } from "../../protocols/mqtt/requests.ts";
import type { Broker } from "./broker.ts";
import type { Delivery } from "./published.ts";
import type { Session } from "./session.ts";

/** How much is taken from the outbox at a time. */
const STEP = { messages: 256, bytes: 64 * 1024 };
/** Packet ids in flight are stored, so the window narrows when there is no room for them. */
const NARROW_WINDOW = 4;
const MOST_ALIASES = 64;
const LONGEST_ALIASED_TOPIC = 512;
const CLOCK_POLL_MS = 500;

/** A PUBLISH to write, or with no delivery a PUBREL. */
interface Due {
  packetId: number;
  delivery: Delivery | undefined;
  isRepeat: boolean;
}

export interface FeedSettings {
  link: Link;
  session: Session;
  connect: Connect;
  mayRead(topic: string): boolean;
  /** Answers a PUBREC whose packet id is not in flight. */
  releaseUnknown(packetId: number): void;
}

export class Feed {
  #due: Due[];
  /** Written on this connection, and not yet acknowledged in full. */
  readonly #unanswered = new Set<number>();
  /** QoS 0 messages count against the bounds until the link has passed them on. */
  #leaving: Delivery[] = [];
  readonly #aliases = new Map<string, number>();
  #pauses = 0;
  #isWoken = false;
  #clockPoll: ReturnType<typeof setTimeout> | undefined;

  constructor(
    private readonly broker: Broker,
    private readonly settings: FeedSettings,
  ) {
    const { inFlight } = settings.session.outbox;
    this.#due = [...inFlight].map(([packetId, delivery]) => ({ packetId, delivery, isRepeat: true }));
    if (this.#due.some(({ delivery }) => delivery?.qos !== 1)) this.#pauseUntilSaved();
  }

  /** Once for all the messages of a commit. */
  readonly wake = (): void => {
    if (this.#isWoken) return;
    this.#isWoken = true;
    queueMicrotask(this.#pump);
  };

  pauseUntil(done: Promise<unknown>): void {
    this.#pauses++;
    const resume = () => {
      this.#pauses--;
      this.#pump();
    };
    done.then(resume, () => this.settings.link.end());
  }

  acknowledged(type: number, packetId: number, reason: number): void {
    const { link, session, releaseUnknown } = this.settings;
    const { outbox } = session;
    const delivery = outbox.inFlight.get(packetId);
    const isRefusal = reason >= Reason.unspecified;
    if (type === PUBREC && !outbox.inFlight.has(packetId)) {
      if (!isRefusal) releaseUnknown(packetId);
      return;
    }
    const awaited = delivery ? (delivery.qos === 1 ? PUBACK : PUBREC) : PUBCOMP;
    const isRepeatedReceipt = type === PUBREC && !delivery;
    if (type !== awaited && !isRepeatedReceipt) return;
    if (delivery) this.broker.commands.answered(delivery.message, session, isRefusal ? reason : undefined);
    const mustRelease = type === PUBREC && !isRefusal;
    outbox.finish(packetId, mustRelease);
    this.broker.records.saveProgress(session);
    if (!mustRelease) {
      this.#unanswered.delete(packetId);
      this.wake();
    } else if (session.isPersistent) {
      // Released any sooner, the message could be sent again after a crash, and would be new to the client.
      this.broker.store.saved().then(
        () => link.acknowledge(PUBREL, packetId),
        () => link.end(),
      );
    } else {
      link.acknowledge(PUBREL, packetId);
    }
  }

  /** The connection has ended. What is in flight stays in the outbox. */
  close(): void {
    clearTimeout(this.#clockPoll);
    for (const { delivery } of this.#due.splice(0)) if (delivery?.qos === 0) this.#leaving.push(delivery);
    this.#letGo();
  }

  readonly #pump = (): void => {
    this.#isWoken = false;
    const { link } = this.settings;
    if (!link.isCongested) this.#letGo();
    while (this.#pauses === 0 && !link.isEnded && !link.isCongested) {
      if (!(this.#due.length > 0 ? this.#writeDue() : this.#takeStep())) return;
    }
  };

  #letGo(): void {
    for (const delivery of this.#leaving) this.settings.session.outbox.release(delivery);
    this.#leaving.length = 0;
  }

  get #window(): number {
    const { session, connect } = this.settings;
    const { options, records } = this.broker;
    const own = session.isPersistent && !records.hasRoom() ? NARROW_WINDOW : options.maxInFlight;
    return Math.min(own, options.maxInFlight, connect.properties?.receiveMaximum ?? own);
  }

  /** Moves the next messages from the outbox's queue into flight. Tells whether there were any. */
  #takeStep(): boolean {
    const { session } = this.settings;
    const { outbox } = session;
    const window = this.#window;
    let [count, bytes, hasDurable, hasQos2] = [0, 0, false, false];
    for (; count < STEP.messages && bytes < STEP.bytes; count++) {
      const delivery = outbox.peek();
      if (!delivery || delivery.message.phase === "pending") break;
      const { message, qos, position } = delivery;
      const isVoid = message.phase === "refused" || (message.expiry !== undefined && hasExpired(message.expiry));
      if (!isVoid && qos > 0 && outbox.inFlight.size >= window) break;
      outbox.shift(delivery);
      hasDurable ||= position > 0;
      if (isVoid) {
        outbox.release(delivery);
        continue;
      }
      this.#due.push({ packetId: qos > 0 ? outbox.start(delivery) : 0, delivery, isRepeat: false });
      hasQos2 ||= qos === 2;
      bytes += message.payload.length;
    }
    // After a crash a QoS 2 message must come under the same packet id, for the client to know it again.
    if (hasQos2) this.#pauseUntilSaved();
    else if (hasDurable) this.broker.records.saveProgress(session);
    return count > 0;
  }

  #pauseUntilSaved(): void {
    const { session } = this.settings;
    if (!session.isPersistent) return;
    this.broker.records.saveProgress(session);
    this.pauseUntil(this.broker.store.saved());
  }

  /** Tells whether it got anywhere. */
  #writeDue(): boolean {
    const { link, session } = this.settings;
    const { inFlight } = session.outbox;
    const window = this.#window;
    let count = 0;
    for (const { packetId, delivery, isRepeat } of this.#due) {
      if (link.isCongested) break;
      // An acknowledgement from before the reconnection may have settled it.
      const isSettled = packetId > 0 && (!inFlight.has(packetId) || inFlight.get(packetId) !== delivery);
      if (!isSettled && delivery) {
        if ((packetId > 0 && this.#unanswered.size >= window) || this.#awaitsClock(delivery)) break;
        this.#publish(delivery, packetId, isRepeat);
      } else if (!isSettled) {
        link.acknowledge(PUBREL, packetId);
      }
      count++;
    }
    this.#due.splice(0, count);
    return count > 0;
  }

  /** After a reboot nobody knows how old a command is until the clock is set. */
  #awaitsClock({ message: { commandId, expiry } }: Delivery): boolean {
    if (commandId === undefined || !expiry || certainLeftMs(expiry) !== undefined) return false;
    clearTimeout(this.#clockPoll);
    this.#clockPoll = setTimeout(this.wake, CLOCK_POLL_MS);
    return true;
  }

  #publish(delivery: Delivery, packetId: number, isRepeat: boolean): void {
    const { link, session, connect, mayRead } = this.settings;
    const { message, qos, retain } = delivery;
    const { topic, payload, expiry } = message;
    const properties = connect.protocolVersion === 5 ? this.#propertiesOf(delivery) : undefined;
    const isKnown = this.#aliases.has(topic);
    const head = writePublishHead({
      topic: isKnown ? "" : topic,
      qos,
      retain,
      isRepeat,
      packetId,
      payloadBytes: payload.length,
      properties,
    });
    const fits = head.length + payload.length <= (connect.properties?.maximumPacketSize ?? Number.POSITIVE_INFINITY);
    // The standard has a QoS 2 message go on once it is started.
    const isLate = qos < 2 && expiry !== undefined && hasExpired(expiry);
    // A permission may have been taken away, and the session may have been another user's.
    if (!fits || isLate || this.broker.commands.isVoid(message) || !mayRead(topic)) {
      if (!fits) this.broker.countTooLarge(message, session);
      if (qos === 0) session.outbox.release(delivery);
      else session.outbox.finish(packetId, qos === 2 && isRepeat);
      if (qos === 2 && isRepeat) link.acknowledge(PUBREL, packetId);
      this.broker.records.saveProgress(session);
      this.broker.commands.dropped(message, session);
      return;
    }
    if (properties?.topicAlias) this.#aliases.set(topic, properties.topicAlias);
    link.send(head);
    if (payload.length > 0) link.send(payload);
    if (qos > 0) {
      this.#unanswered.add(packetId);
    } else {
      this.#leaving.push(delivery);
      this.broker.commands.answered(message, session, undefined);
    }
  }

  #propertiesOf({ message: { topic, properties, expiry }, subscriptionIds }: Delivery): OutgoingProperties {
    const aliases = this.#aliases;
    const most = Math.min(this.settings.connect.properties?.topicAliasMaximum ?? 0, MOST_ALIASES);
    const isWorthAnAlias = aliases.size < most && topic.length <= LONGEST_ALIASED_TOPIC;
    return {
      passedOn: properties,
      expirySeconds: expiry && Math.max(0, Math.ceil(longestLeftMs(expiry) / 1000)),
      subscriptionIds,
      topicAlias: aliases.get(topic) ?? (isWorthAnAlias ? aliases.size + 1 : undefined),
    };
  }
}
