// Serves subscribers, through Aedes. Nothing here is waited for, so a slow subscriber never holds up the intake.
import { Readable } from "node:stream";
import type { Aedes, AedesOptions, Client } from "aedes";
import type { SourceContext } from "../../contracts/source.ts";
import type { Publication, Qos } from "../../protocols/mqtt/publish.ts";
import { isFilter, overlap } from "../../protocols/mqtt/topics.ts";
import type { MqttListenerOptions } from "./options.ts";
import type { Outgoing } from "./outbox.ts";
import { Retained } from "./retained.ts";
import { Sessions } from "./sessions.ts";

/** Aedes's matcher throws on a deeper topic. */
const MOST_LEVELS = 100;
const MOST_SUBSCRIPTIONS = 1000;
const SUBSCRIPTION_REFUSED = 128;

// What Aedes has, and its declarations leave out.
type Deliver = (message: Outgoing, done: () => void) => void;
interface Matcher {
  emit(message: Outgoing): void;
  on(filter: string, deliver: Deliver): void;
  removeListener(filter: string, deliver: Deliver): void;
}
type Subscriber = Client & { connackSent: boolean };

export class FanOut {
  readonly sessions: Sessions;
  readonly #firstSubscriber = Promise.withResolvers<void>();
  readonly firstSubscriber = this.#firstSubscriber.promise;
  readonly #retained: Retained;
  readonly #granted = new WeakMap<Client, Map<string, Qos>>();
  #matcher: Matcher | undefined;
  #hasHadSubscribers = false;
  #counter = 0;

  constructor(options: MqttListenerOptions, context: SourceContext) {
    this.#retained = new Retained(options, context.log);
    this.sessions = new Sessions(options, context, (filter, deliver) => this.#listen(filter, deliver));
  }

  /** For the broker that `attach` will get. */
  brokerOptions(mayRead: (client: Client, topic: string) => boolean): AedesOptions {
    return {
      concurrency: 0,
      persistence: this.#persistence(),
      // Aedes picks a message's QoS by whichever of a client's filters matches first. So it is told that none is at
      // QoS 0, and each message gets the highest QoS that was really asked for.
      authorizeSubscribe: (client, subscription, done) => {
        const { topic, qos } = subscription;
        const granted = this.#grantedTo(client);
        const hasRoom = granted.has(topic) || granted.size < MOST_SUBSCRIPTIONS;
        // Shared subscriptions are not served, and a refusal says so better than silence.
        if (!hasRoom || !isFilter(topic) || topic.startsWith("$share/")) return done(null, null);
        if (!mayRead(client, topic)) return done(null, null);
        granted.set(topic, qos);
        this.#noteSubscriber();
        done(null, { ...subscription, qos: 2 });
      },
      authorizeForward: (client, packet) => {
        if (!(client as Subscriber).connackSent) return null;
        // A permission may have been taken away, and a session may have been another user's.
        if (!mayRead(client, packet.topic)) return null;
        if (packet.qos > 0) packet.qos = Math.min(packet.qos, highestQos(this.#grantedTo(client), packet.topic)) as Qos;
        return packet;
      },
    };
  }

  attach(broker: Aedes): void {
    this.#matcher = (broker as Aedes & { mq: Matcher }).mq;
    broker.on("subscribe", (subscriptions, client) => {
      for (const { topic, qos } of subscriptions) {
        if (Number(qos) !== SUBSCRIPTION_REFUSED) this.sessions.subscribe(client.id, topic, qos);
      }
    });
    broker.on("unsubscribe", (filters, client) => {
      for (const filter of filters) this.#grantedTo(client).delete(filter);
    });
    this.sessions.restore();
  }

  /**
   * Call it for stored messages, in order. `broker.publish` won't do: it lets a QoS 0 message overtake the others,
   * which it then drops as repeats.
   */
  forward({ topic, payload, qos, retain }: Publication): void {
    if (!retain && !this.#hasHadSubscribers) return;
    // Aedes obeys messages under $SYS.
    if (topic.startsWith("$SYS/") || (topic.length >= MOST_LEVELS && topic.split("/").length > MOST_LEVELS)) return;
    const message: Outgoing = {
      cmd: "publish",
      topic,
      // The original is a view that would keep all the bytes that came with it alive.
      payload: Buffer.from(new Uint8Array(payload).buffer),
      qos,
      retain,
      brokerId: "intake",
      brokerCounter: ++this.#counter,
    };
    if (retain) this.#retained.keep(message);
    this.#matcher?.emit(message);
  }

  #noteSubscriber(): void {
    this.#hasHadSubscribers = true;
    this.#firstSubscriber.resolve();
  }

  #grantedTo(client: Client): Map<string, Qos> {
    const granted = this.#granted.get(client) ?? new Map();
    this.#granted.set(client, granted);
    return granted;
  }

  #listen(filter: string, deliver: (message: Outgoing) => void): () => void {
    let isActive = true;
    const listener: Deliver = (message, done) => {
      if (isActive && message.topic.startsWith("$") === filter.startsWith("$")) deliver(message);
      done();
    };
    this.#noteSubscriber();
    this.#matcher?.on(filter, listener);
    return () => {
      isActive = false;
      this.#matcher?.removeListener(filter, listener);
    };
  }

  /** The part of Aedes's storage interface that it uses when it sees no incoming message and no will. */
  #persistence() {
    const { sessions } = this;
    const nothing = async () => {};
    return {
      setup: nothing,
      addSubscriptions: nothing,
      cleanSubscriptions: nothing,
      delWill: nothing,
      streamWill: () => Readable.from([]),
      createRetainedStreamCombi: (filters: string[]) =>
        Readable.from(this.#retained.matching(filters), { highWaterMark: 1 }),
      subscriptionsByClient: async ({ id }: Client) =>
        [...(sessions.get(id)?.subscriptions ?? [])].map(([topic, { qos }]) => ({ topic, qos })),
      async removeSubscriptions({ id }: Client, filters: string[]) {
        for (const filter of filters) sessions.unsubscribe(id, filter);
      },
      outgoingStream: ({ id }: Client) => Readable.from(sessions.get(id)?.outbox.list() ?? []),
      outgoingUpdate: async ({ id }: Client, message: Outgoing) => sessions.get(id)?.outbox.markSent(message),
      outgoingClearMessageId: async ({ id }: Client, { messageId }: Outgoing) =>
        sessions.get(id)?.outbox.remove(messageId),
    };
  }
}

/** A message queued before its subscription ended still goes out at QoS 1, so that it is acknowledged. */
function highestQos(granted: ReadonlyMap<string, Qos>, topic: string): number {
  let highest = -1;
  for (const [filter, qos] of granted) if (qos > highest && overlap(filter, topic)) highest = qos;
  return highest < 0 ? 1 : highest;
}
