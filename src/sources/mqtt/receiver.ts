// Stores one connection's messages, and acknowledges each after its commit. The intake resolves calls in the order
// they were made, which keeps the acknowledgements in order with any number in flight.
import { crc32 } from "node:zlib";
import { errorText } from "../../base/errors.ts";
import type { Intake } from "../../contracts/source.ts";
import { type Message, mayHoldCredentials, type Refusal, type Reply, type StateChange } from "../../event/message.ts";
import type { Properties } from "../../protocols/mqtt/fields.ts";
import { type Frame, PUBACK, PUBCOMP, PUBLISH, PUBREC } from "../../protocols/mqtt/framer.ts";
import type { Link } from "../../protocols/mqtt/link.ts";
import { type Publication, type Publish, qosOf } from "../../protocols/mqtt/publish.ts";
import { Reason } from "../../protocols/mqtt/reasons.ts";
import type { HeldIds } from "./held-ids.ts";
import { holdBody } from "./large-bodies.ts";

/** What a message means to subscribers. */
export interface Routed {
  /** To commit with it. */
  readonly state: readonly StateChange[];
  stored(): void;
  refused(): void;
}

export interface Sender {
  clientId?: string | undefined;
  user?: string | undefined;
}

export interface ReceiverSettings extends Sender {
  intake: Intake;
  link: Link;
  heldIds: HeldIds;
  route?(publish: Publish): Routed | undefined;
  /** Sends an acknowledgement that means no. Only an MQTT 5 client can be given one. */
  refuse?: ((type: number, packetId: number, reason: number, text: string) => void) | undefined;
  onReplies(replies: readonly Reply[]): void;
}

/** User properties are headers by another name. Of two with one name the last counts. */
function headersOf({ user, contentType }: Properties): Record<string, string> {
  const headers: Record<string, string> = Object.create(null);
  for (const [name, value] of user) if (!mayHoldCredentials(name.toLowerCase())) headers[name.toLowerCase()] = value;
  if (contentType !== undefined) headers["content-type"] = contentType;
  return headers;
}

export function messageOf({ topic, payload, properties }: Publication, { clientId, user }: Sender): Message {
  return { kind: "topic", address: topic, body: payload, headers: properties && headersOf(properties), clientId, user };
}

const acknowledgementOf = ({ qos }: Publish) => (qos === 2 ? PUBREC : PUBACK);
export const checksumOf = ({ topic, payload }: Publish) => crc32(payload, crc32(topic));

export class Receiver {
  #latest: Promise<unknown> = Promise.resolve();
  #isFinishing = false;
  /** How many PUBACKs wait for a commit. */
  #owed = 0;

  constructor(private readonly settings: ReceiverSettings) {}

  /** For a PUBLISH or PUBREL that finds no room. Gives false if it is to wait, and true if it is dropped. */
  sheds(frame: Frame, isPeerGone: boolean): boolean {
    const { intake } = this.settings;
    if (intake.blockedBy === undefined) return false;
    // The wait may be long. Whoever sent more than QoS 0 will send it again on its next connection.
    if (frame.type !== PUBLISH || qosOf(frame) > 0) return isPeerGone;
    intake.countShed();
    return true;
  }

  /** For a stop. Resolves once all that was taken is acknowledged, or never will be. */
  async finish(): Promise<void> {
    this.#isFinishing = true;
    await this.#latest;
  }

  /** Whether it is a QoS 2 message that has been taken before. */
  isRepeat(publish: Publish): boolean {
    return publish.qos === 2 && this.settings.heldIds.holds(publish.packetId, checksumOf(publish));
  }

  /** With a refusal it is kept as a dead letter. */
  store(publish: Publish, refusal?: Refusal): void {
    const { intake, link, heldIds, route, refuse, onReplies } = this.settings;
    const { qos, packetId } = publish;
    if (this.isRepeat(publish)) {
      this.skip(publish);
      return;
    }
    let state: readonly StateChange[] | undefined = qos === 2 ? heldIds.hold(packetId, checksumOf(publish)) : undefined;
    const routed = route?.(publish);
    if (routed?.state.length) state = [...(state ?? []), ...routed.state];
    const message = messageOf(publish, this.settings);
    const canWait = qos === 0 || !refuse;
    const mayLinger = qos === 0 && !routed;
    const stored = refusal
      ? intake.submitRefused(message, refusal, state)
      : intake.submit(message, state, canWait, mayLinger);
    holdBody(publish.payload.length, stored);
    if (qos === 1) this.#owed++;
    this.#latest = stored.then(
      ({ replies }) => {
        if (qos === 1) this.#owed--;
        if (qos > 0) link.acknowledge(acknowledgementOf(publish), packetId);
        routed?.stored();
        if (replies) onReplies(replies);
      },
      (error) => {
        if (qos === 1) this.#owed--;
        routed?.refused();
        if (qos === 0) return intake.countShed();
        // At a stop there is no answer, so that the client sends it again to the next run.
        if (canWait || this.#isFinishing) return this.#giveUp();
        if (qos === 2) heldIds.release(packetId);
        refuse(acknowledgementOf(publish), packetId, Reason.quotaExceeded, errorText(error));
      },
    );
  }

  /** Acknowledges a message without storing it. That waits its turn, since a first copy's commit may still run. */
  skip(publish: Publish, onAnswered?: () => void): void {
    const { link, heldIds } = this.settings;
    const { qos, packetId } = publish;
    if (qos === 0) return;
    const answer = () => {
      link.acknowledge(acknowledgementOf(publish), packetId);
      if (!link.isEnded) onAnswered?.();
    };
    // With none to wait for, it need not queue behind other sources' messages in a full channel.
    if (qos === 1 && this.#owed === 0) {
      answer();
      return;
    }
    if (qos === 1) this.#owed++;
    const checksum = checksumOf(publish);
    const state = qos === 2 && !heldIds.holds(packetId, checksum) ? heldIds.hold(packetId, checksum) : [];
    this.#latest = this.#remember(state).then(() => {
      if (qos === 1) this.#owed--;
      // The first copy may have been refused meanwhile.
      if (qos === 2 && this.settings.refuse && !heldIds.has(packetId)) this.#giveUp();
      else answer();
    }, this.#giveUp);
  }

  /** Tells an MQTT 5 client no, after the answers to its earlier messages unless the channel holds those up. */
  reject(publish: Publish, reason: number, text: string): void {
    const { intake, refuse } = this.settings;
    const answer = () => refuse?.(acknowledgementOf(publish), publish.packetId, reason, text);
    if (intake.blockedBy === undefined) this.#latest = this.#latest.then(answer);
    else answer();
  }

  /** Were PUBCOMP sent first, the sender could reuse an id that a restart would still find held. */
  release(packetId: number): void {
    const { link, heldIds, refuse } = this.settings;
    if (refuse && !heldIds.has(packetId)) {
      // Its release may be on its way to the channel, from a connection before this one.
      const answer = () => refuse(PUBCOMP, packetId, Reason.packetIdNotFound, "no message waits under this packet id");
      this.#latest = this.#remember([]).then(answer, this.#giveUp);
      return;
    }
    const state = heldIds.release(packetId);
    if (state.length === 0) link.acknowledge(PUBCOMP, packetId);
    else this.#latest = this.#remember(state).then(() => link.acknowledge(PUBCOMP, packetId), this.#giveUp);
  }

  #remember(state: readonly StateChange[]): Promise<void> {
    return this.settings.intake.remember(state, this.settings.clientId);
  }

  /** No later message may be acknowledged once one was not stored. */
  readonly #giveUp = (): void => this.settings.link.end();
}
