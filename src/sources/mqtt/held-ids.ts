// QoS 2's memory: the ids of the messages that are stored, and that their sender has not yet released.
import type { StateChange } from "../../event/message.ts";

const PREFIX = "mqtt/qos2/";
const KEY = /^mqtt\/qos2\/(\d+)\/(.*)$/s;

export class HeldIds {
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

  holds(packetId: number, checksum: number): boolean {
    return this.#checksums.get(packetId) === checksum;
  }

  hold(packetId: number, checksum: number): StateChange[] {
    this.#checksums.set(packetId, checksum);
    return this.#change(packetId, String(checksum));
  }

  release(packetId: number): StateChange[] {
    this.#checksums.delete(packetId);
    return this.#change(packetId, null);
  }

  releaseAll(): StateChange[] {
    return [...this.#checksums.keys()].flatMap((packetId) => this.release(packetId));
  }

  #change(packetId: number, value: string | null): StateChange[] {
    return this.owner === undefined ? [] : [{ key: `${PREFIX}${packetId}/${this.owner}`, value }];
  }
}
