// The commands that no subscriber of this listener has yet. Unlike a message, one waits for a subscriber to come.
import { certainLeftMs } from "../../base/expiry.ts";
import type { Command, Commands } from "../../contracts/commands.ts";
import { TopicTree } from "../../protocols/mqtt/topic-tree.ts";
import type { Published } from "./published.ts";
import type { Session } from "./session.ts";
import { type Recipient, type Subscriptions, topicFilterOf } from "./subscriptions.ts";

export interface WaitingCommandsParts {
  source: string;
  commands: Commands;
  subscriptions: Subscriptions<Session>;
  send(command: Command, recipients: Recipient<Session>[]): void;
}

export class WaitingCommands {
  readonly #waiting = new Map<string, { command: Command; order: number }>();
  /** Each topic's, oldest first. */
  readonly #byTopic = new TopicTree<Set<string>>();
  /** By a command's id, the sessions that have it in their outbox. */
  readonly #holders = new Map<string, Set<Session>>();
  /** The same by session, with the QoS. */
  readonly #held = new WeakMap<Session, Map<string, number>>();
  #order = 0;

  constructor(private readonly parts: WaitingCommandsParts) {}

  /** Call it once the outboxes are restored. Gives the function that ends it. */
  start(): () => void {
    const { source, commands } = this.parts;
    const detach = commands.attach(source, {
      offer: (each) => this.#offer(each),
      withdraw: (each) => this.#withdraw(each),
    });
    for (const id of this.#holders.keys()) if (!this.#waiting.has(id)) this.#forgetHolders(id);
    return detach;
  }

  isWaiting({ commandId }: Published): boolean {
    return commandId !== undefined && this.#waiting.has(commandId);
  }

  /** A session may still hold a command that has expired, or whose topic is no longer allowed. */
  isVoid({ commandId, topic, expiry }: Published): boolean {
    if (commandId === undefined || !expiry) return false;
    return (certainLeftMs(expiry) ?? 0) <= 0 || !this.parts.commands.allows(topic);
  }

  heldBy(commandId: string, session: Session, qos = 1): void {
    this.#held.set(session, (this.#held.get(session) ?? new Map()).set(commandId, qos));
    this.#holders.set(commandId, (this.#holders.get(commandId) ?? new Set()).add(session));
  }

  /** A session has connected, or has these new subscriptions. */
  offerTo(session: Session, filters: Iterable<string>): void {
    if (this.#waiting.size === 0) return;
    const topics = this.#byTopic.matchedBy([...filters].map(topicFilterOf), this.#waiting.size);
    const found = [...topics].flatMap((ids) => [...ids].flatMap((id) => this.#waiting.get(id) ?? []));
    for (const { command } of found.sort((a, b) => a.order - b.order)) this.#send(command, session);
  }

  /** Its connection has ended, and with it whatever it had at QoS 0, or all if the session has ended too. */
  left(session: Session): void {
    const held = this.#held.get(session) ?? new Map<string, number>();
    const lost = [...held].filter(([, qos]) => qos === 0 || session.isEnded).map(([id]) => id);
    for (const id of lost) this.#letGo(id, session);
    const commands = lost.flatMap((id) => this.#waiting.get(id)?.command ?? []);
    // Another member of a share group may take them now. Later, since this may be in the middle of another message.
    queueMicrotask(() => {
      for (const command of commands) if (this.#waiting.has(command.id)) this.#send(command);
    });
  }

  dropped({ commandId }: Published, session: Session): void {
    if (commandId !== undefined) this.#letGo(commandId, session);
  }

  /** `refusal` is the reason code of an MQTT 5 subscriber that said no. */
  answered({ commandId }: Published, { clientId }: Session, refusal: number | undefined): void {
    if (commandId === undefined) return;
    const { source, commands } = this.parts;
    if (refusal === undefined) commands.settle(commandId, source, "delivered");
    else
      commands.settle(
        commandId,
        source,
        "refused",
        `"${clientId.slice(0, 100)}" refused it with the reason code ${refusal}`,
      );
  }

  #offer(command: Command): void {
    const { id, topic } = command;
    this.#waiting.set(id, { command, order: ++this.#order });
    this.#byTopic.set(topic, (this.#byTopic.get(topic) ?? new Set()).add(id));
    this.#send(command);
  }

  #withdraw({ id, topic }: Command): void {
    this.#waiting.delete(id);
    this.#forgetHolders(id);
    const ids = this.#byTopic.get(topic);
    if (ids?.delete(id) && ids.size === 0) this.#byTopic.delete(topic);
  }

  #letGo(id: string, session: Session): void {
    this.#holders.get(id)?.delete(session);
    this.#held.get(session)?.delete(id);
  }

  #forgetHolders(id: string): void {
    for (const session of this.#holders.get(id) ?? []) this.#letGo(id, session);
    this.#holders.delete(id);
  }

  #send(command: Command, only?: Session): void {
    const holders = this.#holders.get(command.id) ?? new Set();
    for (const holder of holders) if (holder.isEnded) holders.delete(holder);
    const hasMember = (share: string) => holders.values().some(({ subscriptions }) => subscriptions.has(share));
    const recipients = this.parts.subscriptions
      .recipients(command.topic, undefined)
      .filter(({ session, qos, share }) => {
        if (holders.has(session) || (qos === 0 && !session.isConnected)) return false;
        return share === undefined ? (only ?? session) === session : !hasMember(share);
      });
    if (recipients.length === 0) return;
    for (const { session, qos } of recipients) this.heldBy(command.id, session, qos);
    this.parts.send(command, recipients);
  }
}
