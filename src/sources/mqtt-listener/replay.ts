// The retained messages that one SUBSCRIBE asked for. Each is looked up when its turn comes, so this holds only topics.
import type { Qos } from "../../protocols/mqtt/publish.ts";
import { TopicTree } from "../../protocols/mqtt/topic-tree.ts";
import type { Delivery } from "./published.ts";
import type { Retained } from "./retained.ts";
import { recipientOf, type Subscription, widen } from "./subscriptions.ts";

export class Replay {
  readonly bytes: number;
  readonly #topics: string[];
  readonly #subscriptions = new TopicTree<Subscription>();
  #index = 0;

  /** Messages after `lastSequence` reach the session as live ones. */
  constructor(
    private readonly retained: Retained,
    subscriptions: readonly Subscription[],
    private readonly lastSequence: number,
  ) {
    this.#topics = retained.topicsMatching(subscriptions.map(({ filter }) => filter));
    for (const subscription of subscriptions) this.#subscriptions.set(subscription.filter, subscription);
    this.bytes = 8 * this.#topics.length + 200 * subscriptions.length;
  }

  get left(): number {
    return this.#topics.length - this.#index;
  }

  peek(): Delivery | undefined {
    for (; this.left > 0; this.#index++) {
      const message = this.retained.get(this.#topics[this.#index] as string);
      if (!message || message.sequence > this.lastSequence) continue;
      const [first, ...others] = this.#subscriptions.matching(message.topic);
      const recipient = recipientOf(first as Subscription);
      for (const other of others) widen(recipient, other);
      const qos = Math.min(message.qos, recipient.qos) as Qos;
      return { message, qos, retain: true, subscriptionIds: recipient.subscriptionIds, position: 0 };
    }
    return undefined;
  }

  shift(): void {
    this.#index++;
  }
}
