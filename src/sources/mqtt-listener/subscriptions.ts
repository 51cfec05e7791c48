// Who is subscribed to what, and so who gets a message.
import type { Qos } from "../../protocols/mqtt/publish.ts";
import { TopicTree } from "../../protocols/mqtt/topic-tree.ts";
import { isFilter } from "../../protocols/mqtt/topics.ts";

export interface SubscriptionOptions {
  readonly qos: Qos;
  readonly noLocal: boolean;
  readonly retainAsPublished: boolean;
  readonly id: number | undefined;
}

export interface Subscriber {
  readonly isConnected: boolean;
}

export interface Subscription<S extends Subscriber = Subscriber> extends SubscriptionOptions {
  readonly session: S;
  /** As the client wrote it, with any `$share/GROUP/`. */
  readonly filter: string;
  /** Its place among those with the same topic filter. */
  index: number;
  /** When it last got one of its share group's messages. */
  turn: number;
}

/** The terms on which a session gets one copy of a message. */
export interface Recipient<S> {
  session: S;
  qos: Qos;
  retainAsPublished: boolean;
  subscriptionIds: number[] | undefined;
  /** The filter of a shared subscription. */
  share: string | undefined;
}

const SHARE = /^\$share\/[^/+#]+\//;

export const isShared = (filter: string) => filter.startsWith("$share/");

/** What topics are matched against. */
export const topicFilterOf = (filter: string) => (isShared(filter) ? filter.replace(SHARE, "") : filter);

export function isSubscriptionFilter(filter: string): boolean {
  return (!isShared(filter) || SHARE.test(filter)) && isFilter(topicFilterOf(filter));
}

export function recipientOf<S extends Subscriber>(subscription: Subscription<S>): Recipient<S> {
  const { session, qos, retainAsPublished, id, filter } = subscription;
  const subscriptionIds = id === undefined ? undefined : [id];
  return { session, qos, retainAsPublished, subscriptionIds, share: isShared(filter) ? filter : undefined };
}

/** Overlapping subscriptions give one copy, at the highest QoS and with all their identifiers. */
export function widen(recipient: Recipient<unknown>, { qos, retainAsPublished, id }: SubscriptionOptions): void {
  recipient.qos = Math.max(recipient.qos, qos) as Qos;
  recipient.retainAsPublished ||= retainAsPublished;
  if (id === undefined) return;
  recipient.subscriptionIds ??= [];
  recipient.subscriptionIds.push(id);
}

/** Members that are connected come first, and among equals the one that has waited longest. */
function isNextInTurn(one: Subscription, other: Subscription): boolean {
  return one.session.isConnected === other.session.isConnected ? one.turn < other.turn : one.session.isConnected;
}

export class Subscriptions<S extends Subscriber> {
  readonly #tree = new TopicTree<Subscription<S>[]>();
  #turn = 0;

  get isEmpty(): boolean {
    return this.#tree.isEmpty;
  }

  add(session: S, filter: string, { qos, noLocal, retainAsPublished, id }: SubscriptionOptions): Subscription<S> {
    const alike = this.#tree.get(topicFilterOf(filter));
    const subscription = { session, filter, qos, noLocal, retainAsPublished, id, index: alike?.length ?? 0, turn: 0 };
    if (alike) alike.push(subscription);
    else this.#tree.set(topicFilterOf(filter), [subscription]);
    return subscription;
  }

  remove(subscription: Subscription<S>): void {
    const key = topicFilterOf(subscription.filter);
    const alike = this.#tree.get(key) ?? [];
    const last = alike.pop();
    if (last && last !== subscription) {
      last.index = subscription.index;
      alike[last.index] = last;
    }
    if (alike.length === 0) this.#tree.delete(key);
  }

  recipients(topic: string, publisher: S | undefined): Recipient<S>[] {
    const bySession = new Map<S, Recipient<S>>();
    const byShare = new Map<string, Subscription<S>>();
    for (const alike of this.#tree.matching(topic)) {
      for (const subscription of alike) {
        const { session, filter } = subscription;
        if (isShared(filter)) {
          const chosen = byShare.get(filter);
          if (!chosen || isNextInTurn(subscription, chosen)) byShare.set(filter, subscription);
        } else if (!subscription.noLocal || session !== publisher) {
          const known = bySession.get(session);
          if (known) widen(known, subscription);
          else bySession.set(session, recipientOf(subscription));
        }
      }
    }
    const recipients = [...bySession.values()];
    for (const chosen of byShare.values()) {
      chosen.turn = ++this.#turn;
      recipients.push(recipientOf(chosen));
    }
    return recipients;
  }
}
