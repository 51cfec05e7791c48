// Publishes commands to the outside broker. MQTT.js is left out, since it would resend one after its expiry.
import { crc32 } from "node:zlib";
import type { IConnackPacket } from "mqtt";
import type { Command, CommandCarrier, Commands } from "../../contracts/commands.ts";
import type { Link } from "../../protocols/mqtt/link.ts";
import { type Publication, writePublishHead } from "../../protocols/mqtt/publish.ts";
import { Reason } from "../../protocols/mqtt/reasons.ts";

const WINDOW = 8;
const CLOCK_POLL_MS = 500;
const MOST_AWAITED_ECHOES = 1000;

export interface CommandLine {
  link: Link;
  isVersion5: boolean;
  limits: IConnackPacket["properties"];
  nextPacketId(): number;
  isSubscribedTo(topic: string): boolean;
}

const fingerprint = (topic: string, payload: Uint8Array) => `${crc32(payload)} ${topic}`;

export class CommandSender implements CommandCarrier {
  /** Oldest first. */
  readonly #waiting = new Map<string, Command>();
  /** The ids of those sent on this connection, by packet id. */
  readonly #inFlight = new Map<number, string>();
  /** A command on a topic that this source reads comes back, and is no reading. */
  readonly #echoes: string[] = [];
  #line: CommandLine | undefined;
  #clockPoll: ReturnType<typeof setTimeout> | undefined;

  constructor(
    private readonly source: string,
    private readonly commands: Commands,
  ) {}

  offer(command: Command): void {
    this.#waiting.set(command.id, command);
    queueMicrotask(() => this.#send());
  }

  withdraw({ id }: Command): void {
    this.#waiting.delete(id);
  }

  connected(line: CommandLine): void {
    this.#line = line;
    this.#inFlight.clear();
    this.#send();
  }

  /** Tells whether the PUBACK was for a command. */
  acknowledged(packetId: number, reason: number): boolean {
    const id = this.#inFlight.get(packetId);
    if (id === undefined) return false;
    this.#inFlight.delete(packetId);
    if (reason < Reason.unspecified) this.commands.settle(id, this.source, "delivered");
    else this.#refuse(id, `the broker refused it with the reason code ${reason}`);
    this.#send();
    return true;
  }

  isEcho({ topic, payload }: Publication): boolean {
    const index =
      this.#echoes.length === 0
        ? -1
        : this.#echoes.findIndex((each) => each.endsWith(topic) && each === fingerprint(topic, payload));
    return index >= 0 && this.#echoes.splice(index, 1).length > 0;
  }

  #send(): void {
    const line = this.#line;
    const sent = new Set(this.#inFlight.values());
    for (const command of this.#waiting.values()) {
      if (!line || line.link.isEnded) return;
      if (this.#inFlight.size >= Math.min(WINDOW, line.limits?.receiveMaximum ?? WINDOW)) return;
      const remainingMs = command.remainingMs();
      if (remainingMs === undefined) {
        clearTimeout(this.#clockPoll);
        this.#clockPoll = setTimeout(() => this.#send(), CLOCK_POLL_MS).unref();
        return;
      }
      if (remainingMs > 0 && !sent.has(command.id)) this.#publish(line, command, remainingMs);
    }
  }

  #publish(
    { link, isVersion5, limits, nextPacketId, isSubscribedTo }: CommandLine,
    { id, topic, payload }: Command,
    remainingMs: number,
  ): void {
    const packetId = nextPacketId();
    // With MQTT 5 the broker goes on counting, for a device that is away.
    const expirySeconds = Math.max(1, Math.floor(remainingMs / 1000));
    const properties = isVersion5 ? { expirySeconds } : undefined;
    const head = writePublishHead({
      topic,
      qos: 1,
      retain: false,
      isRepeat: false,
      packetId,
      payloadBytes: payload.length,
      properties,
    });
    if (limits?.maximumQoS === 0) {
      this.#refuse(id, "the broker takes no QoS 1, so it would confirm nothing");
      return;
    }
    if (head.length + payload.length > (limits?.maximumPacketSize ?? Number.POSITIVE_INFINITY)) {
      this.#refuse(id, `it exceeds the broker's limit of ${limits?.maximumPacketSize} bytes`);
      return;
    }
    this.#inFlight.set(packetId, id);
    if (isSubscribedTo(topic) && this.#echoes.push(fingerprint(topic, payload)) > MOST_AWAITED_ECHOES)
      this.#echoes.shift();
    link.send(Buffer.concat([head, payload]));
  }

  #refuse(id: string, reason: string): void {
    this.commands.settle(id, this.source, "refused", reason);
  }
}
