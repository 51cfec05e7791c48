// Reads from an outside broker, in a persistent session.
import { randomBytes } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import type { IClientOptions, IConnackPacket, MqttClient } from "mqtt";
import { errorText } from "../../base/errors.ts";
import { Mutex } from "../../base/mutex.ts";
import { NotAccepting, type Source, type SourceContext, type SourceStatus } from "../../contracts/source.ts";
import type { Reply } from "../../event/message.ts";
import { brokerAddress, createClient, dial, disconnectionText, loginOf } from "../../protocols/mqtt/dial.ts";
import { DISCONNECT } from "../../protocols/mqtt/framer.ts";
import type { Link } from "../../protocols/mqtt/link.ts";
import { isVersion5 } from "../../protocols/mqtt/options.ts";
import { HeldIds } from "../mqtt/held-ids.ts";
import { Receiver } from "../mqtt/receiver.ts";
import { type CommandReader, commandReader } from "./command-inputs.ts";
import { CommandSender } from "./command-sender.ts";
import { Inbox } from "./inbox.ts";
import { Line } from "./line.ts";
import type { MqttClientOptions } from "./options.ts";
import { subscribeAll } from "./subscribing.ts";
import { planSubscriptions, type SubscriptionPlan } from "./subscriptions.ts";
import { UnreadTime } from "./unread-time.ts";

const CLIENT_ID_KEY = "mqtt/clientId";
const FILTERS_KEY = "mqtt/filters";
const NEVER_EXPIRES = 0xffff_ffff;
/** Many in flight make large commits. An MQTT 3.1.1 broker has this as a setting of its own. */
const RECEIVE_MAXIMUM = 4096;
const RECONNECT_WAITS_MS = { first: 500, longest: 10_000 };
const CONNECT_TIMEOUT_MS = 15_000;
const RESUBSCRIBE_WAIT_MS = 10_000;

/** What is settled when a connection is made. */
function connectionOf(options: MqttClientOptions) {
  const { clientId, protocolVersion, keepalive, sessionExpiry, maxPacketBytes } = options;
  return [brokerAddress(options), clientId, protocolVersion, keepalive, sessionExpiry, maxPacketBytes];
}

class BrokerReader implements Source {
  #plan: SubscriptionPlan;
  /** One round of subscribing at a time, on each link. */
  #rounds = new Mutex();
  readonly #heldIds: HeldIds;
  /** All that the broker may still hold for this session, also from earlier configurations. */
  #subscribed: string[];
  #client: MqttClient | undefined;
  #line: Line | undefined;
  #inbox: Inbox | undefined;
  #commandFor: CommandReader;
  readonly #unansweredCommands = new Map<number, number>();
  readonly #unread = new UnreadTime();
  readonly #sender: CommandSender;
  readonly #detachCommands: () => void;
  #problem: string | undefined = "not connected yet";
  #reconnectWaitMs = RECONNECT_WAITS_MS.first;
  #resubscribeTimer: ReturnType<typeof setTimeout> | undefined;
  #isSuccessNews = true;
  #isStopping = false;

  constructor(
    private options: MqttClientOptions,
    private readonly context: SourceContext,
  ) {
    this.#plan = planSubscriptions(options);
    this.#commandFor = commandReader(options);
    this.#sender = new CommandSender(context.name, context.commands);
    this.#detachCommands = context.commands.attach(context.name, this.#sender);
    this.#heldIds = HeldIds.restore(context.state).get("") ?? new HeldIds("");
    this.#subscribed = JSON.parse(context.state.get(FILTERS_KEY) ?? "[]");
  }

  status(): SourceStatus {
    const address = brokerAddress(this.options);
    return { ready: this.#problem === undefined, address, problem: this.#problem };
  }

  start(): void {
    this.#inBackground(this.#connect());
  }

  /** New credentials are used at the next connection. One that is down loses nothing by starting afresh. */
  update(next: MqttClientOptions): boolean {
    const [client, link, old] = [this.#client, this.#line?.link, this.options];
    if (!client?.connected || !link || link.isEnded) return false;
    if (!isDeepStrictEqual(connectionOf(old), connectionOf(next))) return false;
    const { filters } = this.#plan;
    this.options = next;
    this.#plan = planSubscriptions(next);
    this.#commandFor = commandReader(next);
    Object.assign(client.options, loginOf(next));
    if (next.qos !== old.qos || !isDeepStrictEqual(filters, this.#plan.filters)) this.#subscribeInTurn(client, link);
    return true;
  }

  async stop(): Promise<void> {
    this.#isStopping = true;
    clearTimeout(this.#resubscribeTimer);
    this.#detachCommands();
    const link = this.#line?.link;
    link?.stopReading();
    await this.#inbox?.finish();
    // MQTT.js would first wait for answers that are no longer read.
    if (link?.isOpen) link.send(Buffer.from([DISCONNECT << 4, 0]));
    this.#client?.end(true);
  }

  async #connect(): Promise<void> {
    const { state, intake } = this.context;
    let clientId = this.options.clientId ?? state.get(CLIENT_ID_KEY);
    if (clientId === undefined) {
      // Every broker takes 23 letters and digits. It is stored first, or a crash would orphan the session.
      clientId = `cygnet${randomBytes(8).toString("hex")}`;
      await intake.remember([{ key: CLIENT_ID_KEY, value: clientId }]);
    }
    if (this.#isStopping) return;
    const client = createClient(() => this.#dial(), this.#clientOptions(clientId));
    this.#client = client;
    let lastError: string | undefined;
    client.on("error", (error) => {
      lastError = errorText(error);
    });
    client.on("disconnect", (packet) => {
      lastError = disconnectionText(packet);
    });
    client.on("close", () => {
      clearTimeout(this.#resubscribeTimer);
      this.#report(lastError ?? this.#line?.link.problem ?? "the broker closed the connection");
      lastError = undefined;
    });
    client.on("reconnect", () => {
      this.#reconnectWaitMs = Math.min(1.5 * this.#reconnectWaitMs, RECONNECT_WAITS_MS.longest);
      client.options.reconnectPeriod = this.#reconnectWaitMs * (0.75 + Math.random() / 2);
    });
    client.on("connect", (connack) => this.#receive(client, connack));
  }

  #clientOptions(clientId: string): IClientOptions {
    const { keepalive, sessionExpiry = Number.POSITIVE_INFINITY } = this.options;
    const sessionExpiryInterval = Math.min(Math.ceil(sessionExpiry / 1000), NEVER_EXPIRES);
    return {
      clientId,
      clean: false,
      ...loginOf(this.options),
      // No maximumPacketSize: the broker would silently discard what exceeds it.
      properties: isVersion5(this.options) ? { sessionExpiryInterval, receiveMaximum: RECEIVE_MAXIMUM } : undefined,
      keepalive: Math.round(keepalive / 1000),
      connectTimeout: CONNECT_TIMEOUT_MS,
      reconnectPeriod: RECONNECT_WAITS_MS.first,
      reconnectOnConnackError: true,
      resubscribe: false,
      queueQoSZero: false,
    };
  }

  #dial(): Line {
    this.#line = new Line(dial(this.options, this.context.baseFolder), this.options.maxPacketBytes);
    return this.#line;
  }

  #receive(client: MqttClient, { sessionPresent, properties: limits }: IConnackPacket): void {
    const line = this.#line;
    if (!line || this.#isStopping) return;
    const { link } = line;
    const { intake, log } = this.context;
    const { maxPacketBytes } = this.options;
    // The link keeps the connection alive, as only it knows when reading is paused.
    client.keepaliveManager?.destroy();
    if (!sessionPresent) {
      if (this.#subscribed.length > 0) log.warnRarely("session", "the broker has lost the session and what it queued");
      this.#unansweredCommands.clear();
      const released = this.#heldIds.releaseAll();
      if (released.length > 0) this.#inBackground(intake.remember(released));
    }
    const onReplies = (replies: readonly Reply[]) => {
      for (const { topic, body } of replies) client.publish(topic, Buffer.from(body), () => {});
    };
    this.#inbox = new Inbox({
      context: this.context,
      receiver: new Receiver({ intake, link, heldIds: this.#heldIds, onReplies }),
      sender: this.#sender,
      isVersion5: isVersion5(this.options),
      address: brokerAddress(this.options),
      maxPacketBytes,
      // A broker sets the flag only on what it replays. A live message comes without it.
      wants: ({ topic, retain }) => (this.options.retained || !retain) && !this.#plan.isBycatch(topic),
      commandFor: (topic) => this.#commandFor(topic),
      unread: this.#unread,
      unanswered: this.#unansweredCommands,
    });
    this.#rounds = new Mutex();
    this.#subscribeInTurn(client, link);
    this.#sender.connected({
      ...{ link, limits },
      isVersion5: isVersion5(this.options),
      nextPacketId: () => client.messageIdProvider.allocate() as number,
      isSubscribedTo: (topic) => this.#plan.receives(topic),
    });
    line.open(this.#inbox, client.keepalive * 1000);
  }

  #subscribeInTurn(client: MqttClient, link: Link): void {
    clearTimeout(this.#resubscribeTimer);
    this.#inBackground(this.#rounds.run(async () => link.isEnded || (await this.#subscribe(client, link))));
  }

  /** Also where the session is present: the broker may have lost a subscription, or never have stored it. */
  async #subscribe(client: MqttClient, link: Link): Promise<void> {
    const { filters } = this.#plan;
    const stale = this.#subscribed.filter((filter) => !filters.includes(filter));
    this.#rememberFilters([...filters, ...stale]);
    try {
      const outcomes = await subscribeAll(client, filters, this.options, this.context.log);
      const refused = filters.filter((_, index) => outcomes[index]?.status === "rejected");
      if (refused.length > 0) throw new Error(`the broker refuses the subscription to "${refused.join('", "')}"`);
      if (stale.length > 0) await client.unsubscribeAsync(stale);
      this.#rememberFilters(filters);
      this.#reconnectWaitMs = RECONNECT_WAITS_MS.first;
      client.options.reconnectPeriod = this.#reconnectWaitMs;
      this.#report(undefined);
    } catch (error) {
      if (link.isEnded || this.#isStopping) return;
      this.#report(errorText(error));
      this.#resubscribeTimer = setTimeout(() => this.#subscribeInTurn(client, link), RESUBSCRIBE_WAIT_MS);
    }
  }

  #rememberFilters(filters: string[]): void {
    const value = JSON.stringify(filters);
    if (value === JSON.stringify(this.#subscribed)) return;
    this.#subscribed = filters;
    this.#inBackground(this.context.intake.remember([{ key: FILTERS_KEY, value }]));
  }

  /** Two gateways with one client id connect and drop each other many times a minute. */
  #report(problem: string | undefined): void {
    if (this.#isStopping) return;
    this.#problem = problem;
    const { address } = this.status();
    const { log } = this.context;
    if (problem !== undefined) {
      const isLogged = log.warnRarely(problem, `cannot read from ${address}, and will keep trying: ${problem}`);
      this.#isSuccessNews ||= isLogged;
    } else if (this.#isSuccessNews) {
      this.#isSuccessNews = false;
      log.info(`reading ${this.#plan.filters.join(", ") || "nothing"} from ${address}`);
    }
  }

  #inBackground(work: Promise<unknown>): void {
    work.catch((error) => {
      if (!(error instanceof NotAccepting)) this.#report(errorText(error));
    });
  }
}

/** Returns at once: a broker that is down is a state to report, and no reason not to start. */
export function startMqttClient(options: MqttClientOptions, context: SourceContext): Source {
  const reader = new BrokerReader(options, context);
  reader.start();
  return reader;
}
