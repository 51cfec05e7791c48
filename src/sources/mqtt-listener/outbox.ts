import type { Publication } from "../../protocols/mqtt/publish.ts";

/** A message as Aedes passes it around. The counter tells messages apart, and must rise. */
export interface Outgoing extends Publication {
  cmd: "publish" | "pubrel";
  brokerId: string;
  brokerCounter: number;
  messageId?: number | undefined;
  dup?: boolean;
}

const OVERHEAD_BYTES = 200;

export function bytesInMemory({ topic, payload }: Publication): number {
  return OVERHEAD_BYTES + topic.length + payload.length;
}

/** The QoS 1 and 2 messages that a persistent subscriber has yet to acknowledge, oldest first. */
export class Outbox {
  bytes = 0;
  readonly #byCounter = new Map<number, Outgoing>();
  readonly #sent = new Map<number | undefined, Outgoing>();

  /** `total` is shared by all outboxes. */
  constructor(private readonly total: { bytes: number }) {}

  list(): Outgoing[] {
    return [...this.#byCounter.values()];
  }

  add(message: Outgoing): void {
    if (this.#byCounter.has(message.brokerCounter)) return;
    this.#byCounter.set(message.brokerCounter, { ...message, retain: false });
    this.#grow(bytesInMemory(message));
  }

  /** Notes what to send again after a reconnection: the message under this id, or by now only its release. */
  markSent({ cmd, brokerCounter, messageId }: Outgoing): void {
    const message = cmd === "pubrel" ? this.#sent.get(messageId) : this.#byCounter.get(brokerCounter);
    if (!message) return;
    Object.assign(message, { cmd, messageId, dup: cmd === "publish" });
    this.#sent.set(messageId, message);
  }

  remove(messageId: number | undefined): void {
    const message = this.#sent.get(messageId);
    if (!message) return;
    this.#sent.delete(messageId);
    if (this.#byCounter.delete(message.brokerCounter)) this.#grow(-bytesInMemory(message));
  }

  /** Gives the number of messages discarded. */
  clear(): number {
    const { size } = this.#byCounter;
    this.#byCounter.clear();
    this.#sent.clear();
    this.#grow(-this.bytes);
    return size;
  }

  #grow(bytes: number): void {
    this.bytes += bytes;
    this.total.bytes += bytes;
  }
}
