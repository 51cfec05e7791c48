// What one session has yet to get, in order, and what it was sent and has yet to acknowledge.
import { bytesInMemory, type Delivery } from "./published.ts";
import { Replay } from "./replay.ts";

/** Keeps the totals of all outboxes. */
export interface Tally {
  hold(item: Delivery | Replay): void;
  release(item: Delivery | Replay): void;
}

/**
 * The position of the last delivery that was started, and those in flight. Position 0 stands for a QoS 2 message that
 * is no longer kept.
 */
export type Progress = [startedTo: number, inFlight: [packetId: number, position: number, qos: number][]];

const weightOf = (item: Delivery | Replay) => (item instanceof Replay ? item.bytes : bytesInMemory(item.message));

export class Outbox {
  /** As if no message were shared with another session. */
  bytes = 0;
  /** In the order of sending. A QoS 2 message that the client has received leaves only its id, to be released. */
  readonly inFlight = new Map<number, Delivery | undefined>();
  #queue: (Delivery | Replay | undefined)[] = [];
  #head = 0;
  #startedTo = 0;
  #lastPacketId = 0;

  constructor(private readonly tally: Tally) {}

  get size(): number {
    return this.#queue.length - this.#head + this.inFlight.size;
  }

  add(item: Delivery | Replay): void {
    this.#queue.push(item);
    this.#hold(item);
  }

  peek(): Delivery | undefined {
    for (;;) {
      const item = this.#queue[this.#head];
      if (!(item instanceof Replay)) return item;
      const delivery = item.peek();
      if (delivery) return delivery;
      this.#advance();
      this.release(item);
    }
  }

  /** Takes what `peek` gave off the queue. The caller then owes it a `start` or a `release`. */
  shift(delivery: Delivery): void {
    const item = this.#queue[this.#head];
    if (item instanceof Replay) {
      item.shift();
      this.#hold(delivery);
    } else {
      this.#advance();
    }
    this.#startedTo = Math.max(this.#startedTo, delivery.position);
  }

  /** Gives its packet id. */
  start(delivery: Delivery): number {
    do this.#lastPacketId = (this.#lastPacketId % 65_535) + 1;
    while (this.inFlight.has(this.#lastPacketId));
    this.inFlight.set(this.#lastPacketId, delivery);
    return this.#lastPacketId;
  }

  /** Lets go of a message in flight. With `keepsId`, a PUBREL and its PUBCOMP are still to come. */
  finish(packetId: number, keepsId = false): void {
    const delivery = this.inFlight.get(packetId);
    this.inFlight.delete(packetId);
    // Set anew, so that releases are repeated in the order of their PUBRECs.
    if (keepsId) this.inFlight.set(packetId, undefined);
    if (delivery) this.release(delivery);
  }

  release(item: Delivery | Replay): void {
    this.bytes -= weightOf(item);
    this.tally.release(item);
  }

  /** Goes through all from the oldest, and gives the number of messages discarded. */
  discard(isUnwanted: (delivery: Delivery | undefined) => boolean, { inFlightToo }: { inFlightToo: boolean }): number {
    let count = 0;
    for (const [packetId, delivery] of inFlightToo ? [...this.inFlight] : []) {
      if (!delivery || !isUnwanted(delivery)) continue;
      // The client may hold the id, and would take the next message under it for a repeat.
      this.finish(packetId, delivery.qos === 2);
      count++;
    }
    this.#queue = this.#queue.filter((item) => {
      if (!item) return false;
      if (!isUnwanted(item instanceof Replay ? undefined : item)) return true;
      this.release(item);
      count += item instanceof Replay ? item.left : 1;
      return false;
    });
    this.#head = 0;
    return count;
  }

  progress(): Progress {
    const kept = [...this.inFlight].filter(([, delivery]) => delivery?.qos !== 1 || delivery.position > 0);
    return [
      this.#startedTo,
      kept.map(([packetId, delivery]) => [packetId, delivery?.position ?? 0, delivery?.qos ?? 2]),
    ];
  }

  /** Gives a function that takes the session's stored deliveries in order, and skips those that it is done with. */
  restore([startedTo, inFlight]: Progress): (delivery: Delivery) => void {
    this.#startedTo = startedTo;
    // A QoS 2 message that turns out to be gone was received, and only its release is left.
    for (const [packetId, , qos] of inFlight) if (qos === 2) this.inFlight.set(packetId, undefined);
    const packetIds = new Map(inFlight.map(([packetId, position]) => [position, packetId]));
    return (delivery) => {
      const packetId = packetIds.get(delivery.position);
      if (packetId !== undefined) {
        this.inFlight.delete(packetId);
        this.inFlight.set(packetId, delivery);
        this.#hold(delivery);
      } else if (delivery.position > startedTo) {
        this.add(delivery);
      }
    };
  }

  #hold(item: Delivery | Replay): void {
    this.bytes += weightOf(item);
    this.tally.hold(item);
  }

  /** `Array.shift` would copy a long queue each time. */
  #advance(): void {
    this.#queue[this.#head++] = undefined;
    if (2 * this.#head < this.#queue.length) return;
    this.#queue = this.#queue.slice(this.#head);
    this.#head = 0;
  }
}
