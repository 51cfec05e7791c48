// What becomes of each message from the outside broker: an event, a command, or nothing.
import { errorText } from "../../base/errors.ts";
import type { SourceContext } from "../../contracts/source.ts";
import { Refusal } from "../../event/message.ts";
import { type Frame, PUBREL } from "../../protocols/mqtt/framer.ts";
import { type Publish, readPublish, readUint16 } from "../../protocols/mqtt/publish.ts";
import type { Receiver } from "../mqtt/receiver.ts";
import type { CommandReader } from "./command-inputs.ts";
import type { CommandSender } from "./command-sender.ts";
import type { LineReader } from "./line.ts";

export interface InboxSettings {
  context: SourceContext;
  receiver: Receiver;
  sender: CommandSender;
  isVersion5: boolean;
  address: string;
  maxPacketBytes: number;
  wants(publish: Publish): boolean;
  commandFor: CommandReader;
}

export class Inbox implements LineReader {
  /** A command is on its way to the channel. The next messages wait, so that acknowledgements stay in order. */
  #submitting: Promise<void> | undefined;

  constructor(private readonly settings: InboxSettings) {}

  take(frame: Frame, isPeerGone: boolean): Promise<unknown> | undefined {
    const { context, receiver, sender, isVersion5, wants, commandFor } = this.settings;
    if (this.#submitting) return this.#submitting;
    if (!context.intake.hasRoom) return receiver.sheds(frame, isPeerGone) ? undefined : context.intake.room();
    if (frame.type === PUBREL) {
      receiver.release(readUint16(frame, frame.bodyStart));
      return undefined;
    }
    const publish = readPublish(frame, isVersion5);
    const command = frame.oversize ? undefined : commandFor(publish.topic);
    // A retained command would be carried out again at each connection.
    if (!wants(publish) || (command && publish.retain) || receiver.isRepeat(publish) || sender.isEcho(publish)) {
      receiver.skip(publish);
    } else if (command) {
      this.#submitting = this.#submit(publish, command);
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

  /** One that is refused is acknowledged too, or it would hold up the readings behind it. The log has each. */
  async #submit(publish: Publish, { topic, expiresIn }: { topic: string; expiresIn: number }): Promise<void> {
    const { context, receiver, address } = this.settings;
    const { name: source, commands, intake } = context;
    const expiresInMs = Math.min(expiresIn, 1000 * (publish.properties?.messageExpiry ?? Number.POSITIVE_INFINITY));
    const sender = `the source "${source}" (${address}, "${publish.topic.slice(0, 200)}")`;
    try {
      const { state, reason } = await commands.submit({ topic, payload: publish.payload, expiresInMs, sender, source });
      if (state === "refused") intake.countRefused(`a command on "${topic.slice(0, 200)}": ${reason}`);
    } catch (error) {
      intake.countRefused(`a command on "${topic.slice(0, 200)}": ${errorText(error)}`);
    }
    receiver.skip(publish);
    this.#submitting = undefined;
  }

  #tooLarge(size: number): Refusal {
    const limit = `"maxPacketBytes" is ${this.settings.maxPacketBytes}`;
    return new Refusal(`the packet is too large, so its body was not kept: it has ${size} bytes, ${limit}`, "tooLarge");
  }
}
