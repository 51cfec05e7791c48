// What becomes of each message from the outside broker: an event, a command, or nothing.
import { errorText } from "../../base/errors.ts";
import type { SourceContext } from "../../contracts/source.ts";
import { Refusal } from "../../event/message.ts";
import { type Frame, PUBREL } from "../../protocols/mqtt/framer.ts";
import { type Publish, readPublish, readUint16 } from "../../protocols/mqtt/publish.ts";
import { checksumOf, type Receiver } from "../mqtt/receiver.ts";
import type { CommandReader } from "./command-inputs.ts";
import type { CommandSender } from "./command-sender.ts";
import type { LineReader } from "./line.ts";
import type { UnreadTime } from "./unread-time.ts";

const DUP = 8;

export interface InboxSettings {
  context: SourceContext;
  receiver: Receiver;
  sender: CommandSender;
  isVersion5: boolean;
  address: string;
  maxPacketBytes: number;
  wants(publish: Publish): boolean;
  commandFor: CommandReader;
  unread: UnreadTime;
  /** By packet id, the checksums of the QoS 1 commands that are taken and not acknowledged. It outlasts a connection. */
  unanswered: Map<number, number>;
}

export class Inbox implements LineReader {
  /** A command is on its way to the channel. The next messages wait, so that acknowledgements stay in order. */
  #submitting: Promise<void> | undefined;

  constructor(private readonly settings: InboxSettings) {}

  take(frame: Frame, isPeerGone: boolean): Promise<unknown> | undefined {
    const { context, receiver, sender, isVersion5, wants, commandFor, unread, unanswered } = this.settings;
    if (this.#submitting) return this.#submitting;
    if (!context.intake.hasRoom && this.#needsRoom(frame)) {
      if (receiver.sheds(frame, isPeerGone)) return undefined;
      if (context.intake.blockedBy !== undefined) unread.stop();
      return context.intake.room();
    }
    const unreadMs = unread.resume();
    if (frame.type === PUBREL) {
      receiver.release(readUint16(frame, frame.bodyStart));
      return undefined;
    }
    const publish = readPublish(frame, isVersion5);
    const command = frame.oversize ? undefined : commandFor(publish.topic);
    // A retained command would be carried out again at each connection.
    if (!wants(publish) || (command && publish.retain) || receiver.isRepeat(publish) || sender.isEcho(publish)) {
      receiver.skip(publish);
    } else if (command && frame.flags & DUP && unanswered.get(publish.packetId) === checksumOf(publish)) {
      this.#answer(publish);
    } else if (command) {
      this.#submitting = this.#submit(publish, command, unreadMs);
    } else {
      receiver.store(publish, frame.oversize ? this.#tooLarge(frame.oversize) : undefined);
    }
    return undefined;
  }

  acknowledged(packetId: number, reason: number): boolean {
    return this.settings.sender.acknowledged(packetId, reason);
  }

  async finish(): Promise<void> {
    await this.#submitting;
    await this.settings.receiver.finish();
  }

  /** Commands have a share of the channel to themselves. Only the packet id of one at QoS 2 goes in with the events. */
  #needsRoom(frame: Frame): boolean {
    if (frame.type === PUBREL || frame.oversize) return true;
    const { qos, topic } = readPublish(frame, this.settings.isVersion5);
    return qos === 2 || !this.settings.commandFor(topic);
  }

  /** A full channel may hold the PUBACK up for hours, and the broker sends the command again at each connection. */
  #answer(publish: Publish): void {
    const { receiver, unanswered } = this.settings;
    if (publish.qos === 1) unanswered.set(publish.packetId, checksumOf(publish));
    receiver.skip(publish, () => unanswered.delete(publish.packetId));
  }

  /** One that is refused is acknowledged too, or it would hold up the readings behind it. The log has each. */
  async #submit(
    publish: Publish,
    { topic, expiresIn }: { topic: string; expiresIn: number },
    unreadMs: number,
  ): Promise<void> {
    const { context, address } = this.settings;
    const { name: source, commands, intake } = context;
    const lifetimeMs = Math.min(expiresIn, 1000 * (publish.properties?.messageExpiry ?? Number.POSITIVE_INFINITY));
    const expiresInMs = Math.max(0, lifetimeMs - unreadMs);
    const sender = `the source "${source}" (${address}, "${publish.topic.slice(0, 200)}")`;
    try {
      const { state, reason } = await commands.submit({ topic, payload: publish.payload, expiresInMs, sender, source });
      if (state === "refused") intake.countRefused(`a command on "${topic.slice(0, 200)}": ${reason}`);
    } catch (error) {
      intake.countRefused(`a command on "${topic.slice(0, 200)}": ${errorText(error)}`);
    }
    this.#answer(publish);
    this.#submitting = undefined;
  }

  #tooLarge(size: number): Refusal {
    const limit = `"maxPacketBytes" is ${this.settings.maxPacketBytes}`;
    return new Refusal(`the packet is too large, so its body was not kept: it has ${size} bytes, ${limit}`, "tooLarge");
  }
}
