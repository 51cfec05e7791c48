// QoS 2's memory: the ids of the messages that are stored, and that their sender has not yet released.
import type { StateChange } from "../../event/message.ts";

const PREFIX = "mqtt/qos2/";
const KEY = /^mqtt\/qos2\/(\d+)\/(.*)$/s;

/** Where the ids take their room in the channel from. */
export interface Room {
  /** Gives false if there is none. The id is then held in memory alone. */
  take(key: string): boolean;
  giveBack(key: string): void;
}

export class HeldIds {
  room: Room | undefined;
  /** With each id a checksum of its message: a sender that lost its own state reuses ids for new messages. */
  readonly #checksums = new Map<number, number>();

  /** Only a persistent session has an owner. A clean one ends with its connection, and needs no state changes. */
  constructor(private readonly owner?: string) {}

  /** By owner. */
  static restore(state: ReadonlyMap<string, string>): Map<string, HeldIds> {
    const byOwner = new Map<string, HeldIds>();
    for (const [key, value] of state) {
      const [, packetId, owner] = KEY.exec(key) ?? [];
      if (owner === undefined) continue;
      const ids = byOwner.get(owner) ?? new HeldIds(owner);
      ids.#checksums.set(Number(packetId), Number(value));
      byOwner.set(owner, ids);
    }
    return byOwner;
  }

  get size(): number {
    return this.#checksums.size;
  }

  /** Under which they are stored. */
  keys(): string[] {
    return this.owner === undefined ? [] : [...this.#checksums.keys()].map((packetId) => this.#key(packetId));
  }

  has(packetId: number): boolean {
    return this.#checksums.has(packetId);
  }

  holds(packetId: number, checksum: number): boolean {
    return this.#checksums.get(packetId) === checksum;
  }

  hold(packetId: number, checksum: number): StateChange[] {
    const isNew = !this.has(packetId);
    this.#checksums.set(packetId, checksum);
    if (this.owner === undefined) return [];
    const key = this.#key(packetId);
    return isNew && this.room?.take(key) === false ? [] : [{ key, value: String(checksum) }];
  }

  release(packetId: number): StateChange[] {
    const wasHeld = this.#checksums.delete(packetId);
    if (this.owner === undefined) return [];
    const key = this.#key(packetId);
    if (wasHeld) this.room?.giveBack(key);
    return [{ key, value: null }];
  }

  releaseAll(): StateChange[] {
    return [...this.#checksums.keys()].flatMap((packetId) => this.release(packetId));
  }

  #key(packetId: number): string {
    return `${PREFIX}${packetId}/${this.owner}`;
  }
}
