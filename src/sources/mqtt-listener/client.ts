// A client that has been let in: what each of its packets does, in all three versions.
import type { ISubscription } from "mqtt-packet";
import * as Type from "../../protocols/mqtt/framer.ts";
import type { Link } from "../../protocols/mqtt/link.ts";
import { type Publish, qosOf, readPublish } from "../../protocols/mqtt/publish.ts";
import { ProtocolError, Reason } from "../../protocols/mqtt/reasons.ts";
import {
  type Connect,
  checkFlags,
  readAcknowledgement,
  readDisconnect,
  readSubscribe,
  readUnsubscribe,
} from "../../protocols/mqtt/requests.ts";
import { isTopicName } from "../../protocols/mqtt/topics.ts";
import { roomForBody } from "../mqtt/large-bodies.ts";
import { Receiver } from "../mqtt/receiver.ts";
import type { Admission } from "./admission.ts";
import type { Answers } from "./answers.ts";
import type { Broker } from "./broker.ts";
import { Feed } from "./feed.ts";
import type { Session, Will } from "./session.ts";
import { isShared, isSubscriptionFilter, type Subscription, topicFilterOf } from "./subscriptions.ts";

export const MOST_TOPIC_ALIASES = 100;
const MOST_ALIASED_BYTES = 128 * 1024;
const PINGRESP = Buffer.from([Type.PINGRESP << 4, 0]);

export interface ClientSettings extends Admission {
  link: Link;
  answers: Answers;
  connect: Connect;
  session: Session;
  address: string;
}

function willOf({ will, willProperties: properties }: Connect, user: string | undefined): Will | undefined {
  if (!will) return undefined;
  const { topic, payload, qos = 0, retain = false } = will;
  return { topic, payload: Buffer.from(payload), qos, retain, properties, user };
}

export class Client {
  readonly session: Session;
  readonly feed: Feed;
  readonly #receiver: Receiver;
  readonly #isVersion5: boolean;
  #will: Will | undefined;
  #aliases: string[] = [];
  #aliasedBytes = 0;
  /** A change to its subscriptions that is not yet answered. Its next packets wait. */
  #request: Promise<void> | undefined;

  constructor(
    private readonly broker: Broker,
    private readonly settings: ClientSettings,
  ) {
    const { link, answers, connect, session, user, permissions } = settings;
    this.session = session;
    this.#isVersion5 = connect.protocolVersion === 5;
    this.#will = willOf(connect, user);
    const refuse = this.#isVersion5 ? answers.refuse : undefined;
    this.feed = new Feed(broker, {
      ...{ link, session, connect },
      mayRead: (topic) => permissions.allows("subscribe", topic),
      releaseUnknown: (id) =>
        refuse ? refuse(Type.PUBREL, id, Reason.packetIdNotFound) : link.acknowledge(Type.PUBREL, id),
    });
    this.#receiver = new Receiver({
      ...{ link, user, refuse },
      intake: broker.context.intake,
      heldIds: session.heldIds,
      clientId: session.clientId,
      route: (publish) => broker.route(publish, session),
      onReplies: broker.publishReplies,
    });
  }

  take(frame: Type.Frame, isPeerGone: boolean): Promise<unknown> | undefined {
    if (this.#request) return this.#request;
    if (frame.type === Type.PUBLISH) return this.#publish(frame, isPeerGone);
    const { link, connect } = this.settings;
    const { intake } = this.broker.context;
    const version = connect.protocolVersion;
    checkFlags(frame, version);
    switch (frame.type) {
      case Type.PUBREL:
        if (!intake.hasRoom) return this.#receiver.sheds(frame, isPeerGone) ? undefined : intake.room();
        this.#receiver.release(readAcknowledgement(frame, version).packetId);
        break;
      case Type.PUBACK:
      case Type.PUBREC:
      case Type.PUBCOMP: {
        const { packetId, reason } = readAcknowledgement(frame, version);
        this.feed.acknowledged(frame.type, packetId, reason);
        break;
      }
      case Type.SUBSCRIBE:
        this.#subscribe(readSubscribe(frame, connect));
        break;
      case Type.UNSUBSCRIBE:
        this.#unsubscribe(readUnsubscribe(frame, connect));
        break;
      case Type.PINGREQ:
        if (frame.end > frame.bodyStart) throw new ProtocolError("a PINGREQ has a body");
        link.send(PINGRESP);
        break;
      case Type.DISCONNECT:
        this.#disconnect(readDisconnect(frame, version));
        break;
      default:
        throw new ProtocolError(
          `it sent a packet of type ${frame.type}, which has no place here`,
          Reason.protocolError,
        );
    }
    return undefined;
  }

  /** For the gateway's stop. Resolves once its messages are acknowledged. */
  finish(): Promise<void> {
    this.#will = undefined;
    return this.#receiver.finish();
  }

  /** Its connection has ended. */
  leave(): void {
    const { link, permissions, session } = this.settings;
    const will = this.#will && link.isOpen && permissions.allows("publish", this.#will.topic) ? this.#will : undefined;
    this.feed.close();
    this.broker.sessions.detach(session, will);
    this.broker.commands.left(session);
  }

  #publish(frame: Type.Frame, isPeerGone: boolean): Promise<unknown> | undefined {
    const { options, context } = this.broker;
    const { permissions, session, address } = this.settings;
    const receiver = this.#receiver;
    const canRefuse = this.#isVersion5 && qosOf(frame) > 0;
    const blockedBy = canRefuse ? context.intake.blockedBy : undefined;
    const room = this.broker.roomForMessage() ?? roomForBody(frame.end - frame.start);
    if (room && blockedBy === undefined) {
      if (!receiver.sheds(frame, isPeerGone)) return room;
      // A message that is lost may still set an alias.
      if (this.#isVersion5) this.#resolveAlias(readPublish(frame, true, true));
      return undefined;
    }
    const publish = readPublish(frame, this.#isVersion5, true);
    if (publish.properties) this.#resolveAlias(publish);
    const { topic, qos, packetId, properties } = publish;
    const isValid =
      isTopicName(topic) && (properties?.responseTopic === undefined || isTopicName(properties.responseTopic));
    if (!isValid || (options.permissions !== undefined && !permissions.allows("publish", topic))) {
      const flaw = isValid
        ? `is not among the "permissions" of "${session.clientId.slice(0, 200)}" at ${address}`
        : `${isTopicName(topic) ? "has a response topic that " : ""}is empty or has a wildcard`;
      const problem = `the topic "${topic.slice(0, 200).replaceAll("\0", "")}" ${flaw}`;
      context.intake.countRefused(problem);
      // Before MQTT 5, and at QoS 0, a message has no refusal, and an acknowledgement would promise that it is kept.
      if (!isValid) throw new ProtocolError(problem, topic === "" ? Reason.protocolError : Reason.badTopic);
      if (!canRefuse) throw new ProtocolError(problem, Reason.notAuthorized);
      receiver.reject(publish, Reason.notAuthorized, problem);
    } else if (blockedBy !== undefined && !receiver.isRepeat(publish)) {
      receiver.reject(publish, Reason.quotaExceeded, blockedBy);
    } else if (blockedBy !== undefined && room) {
      return room;
    } else if (
      qos === 2 &&
      canRefuse &&
      session.heldIds.size >= options.receiveMaximum &&
      !session.heldIds.has(packetId)
    ) {
      throw new ProtocolError(
        'it has more QoS 2 messages in flight than "receiveMaximum"',
        Reason.receiveMaximumExceeded,
      );
    } else {
      receiver.store(publish);
    }
    return undefined;
  }

  #resolveAlias(publish: Publish): void {
    const alias = publish.properties?.topicAlias;
    if (alias === undefined) return;
    if (alias === 0 || alias > MOST_TOPIC_ALIASES) {
      throw new ProtocolError(`the topic alias ${alias} is not from 1 to ${MOST_TOPIC_ALIASES}`, Reason.badTopicAlias);
    }
    const known = this.#aliases[alias];
    if (publish.topic === "") {
      if (known === undefined) throw new ProtocolError(`the topic alias ${alias} was never set`, Reason.protocolError);
      publish.topic = known;
      return;
    }
    this.#aliases[alias] = publish.topic;
    this.#aliasedBytes += publish.topic.length - (known?.length ?? 0);
    if (this.#aliasedBytes > MOST_ALIASED_BYTES)
      throw new ProtocolError("its aliased topics are too long", Reason.quotaExceeded);
  }

  #subscribe({ packetId, subscriptionId: id, wishes }: ReturnType<typeof readSubscribe>): void {
    const { broker, session } = this;
    const { answers, permissions } = this.settings;
    if (this.#isVersion5 && wishes.some(({ topic, nl }) => nl && isShared(topic))) {
      throw new ProtocolError("a shared subscription has No Local", Reason.protocolError);
    }
    const granted: string[] = [];
    const replayed: Subscription[] = [];
    let limit: string | undefined;
    const grant = ({ topic: filter, qos, nl = false, rap = false, rh = 0 }: ISubscription): number => {
      if (!isSubscriptionFilter(filter)) return Reason.badFilter;
      if (!permissions.allows("subscribe", topicFilterOf(filter))) return Reason.notAuthorized;
      const isNew = !session.subscriptions.has(filter);
      const refusal = broker.sessions.subscribe(session, filter, { qos, noLocal: nl, retainAsPublished: rap, id });
      limit ??= refusal;
      if (refusal) return Reason.quotaExceeded;
      granted.push(filter);
      // "Retain Handling": 0 asks for the retained messages always, 1 if the subscription is new, and 2 never.
      const wantsRetained = !isShared(filter) && (rh === 0 || (rh === 1 && isNew));
      if (wantsRetained) replayed.push(session.subscriptions.get(filter) as Subscription);
      return qos;
    };
    const reasons = wishes.map(grant);
    if (limit)
      broker.context.log.warnRarely(
        "subscriptions",
        `refused a subscription of "${session.clientId.slice(0, 200)}": ${limit}`,
      );
    this.#answerOnceSaved(() => answers.subscribed(packetId, reasons, limit));
    broker.replayRetained(session, replayed);
    broker.commands.offerTo(session, granted);
  }

  #unsubscribe({ packetId, filters }: ReturnType<typeof readUnsubscribe>): void {
    const remove = (filter: string) => this.broker.sessions.unsubscribe(this.session, filter);
    const reasons = filters.map((filter) => (remove(filter) ? Reason.success : Reason.noSubscriptionExisted));
    this.#answerOnceSaved(() => this.settings.answers.unsubscribed(packetId, reasons));
  }

  /** A device that has its SUBACK does not subscribe again while it is told that its session is present. */
  #answerOnceSaved(answer: () => void): void {
    const saved = this.session.isPersistent ? this.broker.store.savedIfPossible() : Promise.resolve();
    const answered = saved.then(answer);
    this.feed.pauseUntil(answered);
    // A turn of the event loop, so that a client with a thousand requests lets the others in between.
    this.#request = answered
      .then(() => new Promise(setImmediate))
      .then(() => {
        this.#request = undefined;
      });
  }

  #disconnect({ reason, sessionExpiry }: ReturnType<typeof readDisconnect>): void {
    const { session, link, connect } = this.settings;
    if (sessionExpiry && !connect.properties?.sessionExpiry) {
      throw new ProtocolError("it asks for a session expiry only as it leaves", Reason.protocolError);
    }
    if (sessionExpiry !== undefined && session.isPersistent) {
      session.expirySeconds = sessionExpiry;
      this.broker.records.saveState(session);
    }
    if (reason === Reason.success) this.#will = undefined;
    link.end();
  }
}
