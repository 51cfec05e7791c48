// The packets that the broker sends apart from messages, in each version's form.
import { generate, type IConnackPacket, type Packet, writeToStream } from "mqtt-packet";
import { PUBACK, PUBREC, PUBREL } from "../../protocols/mqtt/framer.ts";
import type { Link } from "../../protocols/mqtt/link.ts";
import { Reason } from "../../protocols/mqtt/reasons.ts";
import type { Connect, Version } from "../../protocols/mqtt/requests.ts";

// Otherwise its first packet makes 65,536 buffers, which every full collection would have to walk.
writeToStream.cacheNumbers = false;

/** CONNACK's codes before MQTT 5. Any other refusal is "not authorized". */
const RETURN_CODES = new Map<number, number>([
  [Reason.success, 0],
  [Reason.unsupportedVersion, 1],
  [Reason.badClientId, 2],
  [Reason.unavailable, 3],
  [Reason.badCredentials, 4],
]);
const NOT_AUTHORIZED = 5;

export class Answers {
  version: Version = 4;
  /** What the client said that it takes. */
  wishes: Connect["properties"];

  constructor(private readonly link: Link) {}

  accept(sessionPresent: boolean, properties: IConnackPacket["properties"]): void {
    // MQTT 3.1 has no flag for a session.
    this.#send({
      cmd: "connack",
      returnCode: 0,
      reasonCode: 0,
      sessionPresent: sessionPresent && this.version > 3,
      properties,
    });
  }

  deny(reasonCode: number, text: string): void {
    const returnCode = RETURN_CODES.get(reasonCode) ?? NOT_AUTHORIZED;
    this.#send({ cmd: "connack", returnCode, reasonCode, sessionPresent: false }, text);
  }

  subscribed(messageId: number, reasons: number[], text: string | undefined): void {
    const granted = this.version === 5 ? reasons : reasons.map((reason) => Math.min(reason, Reason.unspecified));
    this.#send({ cmd: "suback", messageId, granted }, text);
  }

  unsubscribed(messageId: number, granted: number[]): void {
    this.#send({ cmd: "unsuback", messageId, granted });
  }

  /** A PUBACK, PUBREC, PUBREL or PUBCOMP that means no. */
  readonly refuse = (type: number, messageId: number, reasonCode: number, text?: string): void => {
    const cmd = type === PUBACK ? "puback" : type === PUBREC ? "pubrec" : type === PUBREL ? "pubrel" : "pubcomp";
    this.#send({ cmd, messageId, reasonCode }, text);
  };

  disconnect(reasonCode: number, text: string): void {
    if (this.version === 5) this.#send({ cmd: "disconnect", reasonCode }, text);
  }

  /** The text goes along if the client wants it, and has room for it. */
  #send(packet: Packet, reasonString?: string): void {
    const { requestProblemInformation, maximumPacketSize = Number.POSITIVE_INFINITY } = this.wishes ?? {};
    const isWanted = requestProblemInformation !== 0 || packet.cmd === "connack" || packet.cmd === "disconnect";
    const forms = reasonString && isWanted ? [{ ...packet, properties: { reasonString } } as Packet, packet] : [packet];
    const encoded = forms.map((form) => generate(form, { protocolVersion: this.version }));
    const bytes = encoded.find(({ length }) => length <= maximumPacketSize);
    if (bytes) this.link.send(bytes);
    else if (packet.cmd !== "disconnect")
      this.link.fail(`its Maximum Packet Size leaves no room for a ${packet.cmd}`, Reason.packetTooLarge);
  }
}
