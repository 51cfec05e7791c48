// Stores one connection's messages, and acknowledges each after its commit. The intake resolves calls in the order
// they were made, which keeps the acknowledgements in order with any number in flight.
import { crc32 } from "node:zlib";
import type { Intake, Receipt } from "../../contracts/source.ts";
import { type Message, Refusal, type StateChange } from "../../event/message.ts";
import { type Frame, PUBACK, PUBCOMP, PUBREC, PUBREL } from "../../protocols/mqtt/framer.ts";
import type { Link, LinkReceiver } from "../../protocols/mqtt/link.ts";
import { checkStrictly, type Publish, qosOf, readPublish, readReleasedId } from "../../protocols/mqtt/publish.ts";
import type { HeldIds } from "./held-ids.ts";

export interface ReceiverSettings {
  intake: Intake;
  link: Link;
  heldIds: HeldIds;
  /** MQTT 5. */
  hasProperties: boolean;
  /** For our own broker. */
  isStrict?: boolean;
  maxPacketBytes: number;
  clientId?: string | undefined;
  user?: string | undefined;
  /** A message that is not wanted is acknowledged in its turn, and not stored. May throw a ProtocolError. */
  wants(publish: Publish): boolean;
  onStored(publish: Publish, receipt: Receipt): void;
}

export class Receiver implements LinkReceiver {
  #latest: Promise<unknown> | undefined;

  constructor(private readonly settings: ReceiverSettings) {}

  take(frame: Frame, isPeerGone: boolean): boolean {
    const { intake } = this.settings;
    if (!intake.hasRoom) {
      if (intake.blockedBy === undefined) return false;
      // The wait may be long. Whoever sent more than QoS 0 will send it again on its next connection.
      if (frame.type === PUBREL || qosOf(frame) > 0) return isPeerGone;
      intake.countShed();
    } else if (frame.type === PUBREL) {
      this.#release(readReleasedId(frame));
    } else {
      const publish = readPublish(frame, this.settings.hasProperties);
      if (this.settings.isStrict) checkStrictly(frame, publish);
      this.#store(publish, frame.oversize);
    }
    return true;
  }

  room(): Promise<void> {
    return this.settings.intake.room();
  }

  async settled(): Promise<void> {
    await this.#latest;
  }

  #store(publish: Publish, oversize: number | undefined): void {
    const { intake, link, heldIds, clientId, user } = this.settings;
    const { topic, payload, qos, packetId, contentType } = publish;
    const acknowledgement = qos === 2 ? PUBREC : PUBACK;
    let isNew = this.settings.wants(publish);
    let state: StateChange[] | undefined;
    if (isNew && qos === 2) {
      const checksum = crc32(payload, crc32(topic));
      isNew = !heldIds.holds(packetId, checksum);
      state = heldIds.hold(packetId, checksum);
    }
    if (!isNew) {
      // A repeat waits too, since the first copy's commit may still be running.
      if (qos > 0) this.#acknowledgeAfter(state ?? [], acknowledgement, packetId);
      return;
    }
    const headers = contentType === undefined ? undefined : { "content-type": contentType };
    const message: Message = { kind: "topic", address: topic, body: payload, headers, clientId, user };
    const stored = oversize
      ? intake.submitRefused(message, this.#tooLarge(oversize), state)
      : intake.submit(message, state);
    this.#latest = stored.then(
      (receipt) => {
        if (qos > 0) link.acknowledge(acknowledgement, packetId);
        this.settings.onStored(publish, receipt);
      },
      qos > 0 ? this.#giveUp : this.#shed,
    );
  }

  /** Were PUBCOMP sent first, the sender could reuse an id that a restart would still find held. */
  #release(packetId: number): void {
    const state = this.settings.heldIds.release(packetId);
    if (state.length > 0) this.#acknowledgeAfter(state, PUBCOMP, packetId);
    else this.settings.link.acknowledge(PUBCOMP, packetId);
  }

  #acknowledgeAfter(state: StateChange[], type: number, packetId: number): void {
    const { intake, link } = this.settings;
    this.#latest = intake.remember(state).then(() => link.acknowledge(type, packetId), this.#giveUp);
  }

  #tooLarge(size: number): Refusal {
    const limit = `"maxPacketBytes" is ${this.settings.maxPacketBytes}`;
    return new Refusal(`the packet is too large, so its body was not kept: it has ${size} bytes, ${limit}`, "tooLarge");
  }

  /** No later message may be acknowledged once one was not stored. */
  readonly #giveUp = (): void => void this.settings.link.destroy();

  readonly #shed = (): void => this.settings.intake.countShed();
}
