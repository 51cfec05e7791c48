// Reads what a client sends to a server, apart from messages: checks the layout, and has mqtt-packet do the rest.
import { type IConnectPacket, type ISubscription, type Packet, parser } from "mqtt-packet";
import { Fields, type Properties, readProperties } from "./fields.ts";
import { type Frame, PUBREL, SUBSCRIBE, UNSUBSCRIBE } from "./framer.ts";
import { ProtocolError, Reason } from "./reasons.ts";

/** MQTT 3.1, 3.1.1 and 5. */
export type Version = 3 | 4 | 5;

export interface Dialect {
  protocolVersion: Version;
  /** A bridge of Mosquitto's. Its subscriptions get neither its own messages nor a cleared retain flag. */
  bridgeMode?: boolean | undefined;
}

export interface Connect extends Omit<IConnectPacket, "properties" | "protocolVersion">, Dialect {
  properties: Properties | undefined;
  willProperties: Properties | undefined;
}

const RESERVED = 0x01;
const WILL = 0x04;
const WILL_QOS = 0x18;
const WILL_RETAIN = 0x20;
const PASSWORD = 0x40;
const USER = 0x80;
/** A packet of 1 MiB could name 250,000. */
const MOST_FILTERS = 10_000;

const fieldsOf = ({ bytes, bodyStart, end }: Frame) => new Fields(bytes, bodyStart, end);
const requiredFlags = (type: number) => (type === PUBREL || type === SUBSCRIBE || type === UNSUBSCRIBE ? 2 : 0);

/** MQTT 3.1 leaves the flags unused, and its devices set them as they please. */
export function checkFlags({ type, flags }: Frame, version: Version): void {
  if (version > 3 && flags !== requiredFlags(type)) throw new ProtocolError("a packet has the wrong flags");
}

/** Works on a copy, since a will outlives its packet and would keep all the bytes that came with it alive. */
function parse<P extends Packet["cmd"]>(frame: Frame, dialect?: Dialect, mend?: (copy: Buffer) => void) {
  const copy = Buffer.from(new Uint8Array(frame.bytes.subarray(frame.start, frame.end)).buffer);
  copy[0] = (frame.type << 4) | requiredFlags(frame.type);
  mend?.(copy);
  let outcome: Packet | Error = new Error("it is incomplete");
  const note = (first: Packet | Error) => {
    outcome = first;
    reader.removeAllListeners("packet");
  };
  const reader = parser(dialect).on("packet", note).on("error", note);
  reader.parse(copy);
  if (outcome instanceof Error) throw new ProtocolError(`a packet is malformed: ${outcome.message}`);
  return outcome as Extract<Packet, { cmd: P }>;
}

/** Of a CONNECT, without the bit that bridges set. */
export function readProtocolLevel(frame: Frame): number {
  const fields = fieldsOf(frame);
  if (!["MQTT", "MQIsdp"].includes(fields.text())) throw new ProtocolError("it does not speak MQTT");
  return fields.integer(1) & 0x7f;
}

export function readConnect(frame: Frame, version: Version): Connect {
  checkFlags(frame, version);
  const fields = fieldsOf(frame);
  if (fields.text() !== "MQTT" && version === 5) throw new ProtocolError("it does not speak MQTT");
  fields.integer(1);
  const flagsAt = fields.offset - frame.start;
  let flags = fields.integer(1);
  if ((flags & WILL_QOS) === WILL_QOS) throw new ProtocolError("its will has QoS 3");
  if (version === 3) flags &= flags & WILL ? ~RESERVED : ~(RESERVED | WILL_QOS | WILL_RETAIN);
  fields.integer(2);
  const properties = version === 5 ? readProperties(fields, "connect") : undefined;
  fields.text();
  const willProperties = version === 5 && flags & WILL ? readProperties(fields, "will") : undefined;
  if (flags & WILL) {
    fields.text();
    fields.binary();
  }
  for (const flag of [USER, PASSWORD]) {
    // MQTT 3.1 lets the packet end before a name or a password that it announced.
    if (version === 3 && fields.isAtEnd) flags &= ~flag;
    if (flags & flag) fields[flag === USER ? "text" : "binary"]();
  }
  fields.finish();
  const packet = parse<"connect">(frame, undefined, (copy) => copy.writeUInt8(flags, flagsAt));
  return { ...packet, protocolVersion: version, properties, willProperties };
}

/** Checks a SUBSCRIBE or an UNSUBSCRIBE. */
function checkFilters(frame: Frame, version: Version) {
  const fields = fieldsOf(frame);
  const isSubscribe = frame.type === SUBSCRIBE;
  const packetId = fields.integer(2);
  if (packetId === 0) throw new ProtocolError("a request has the packet id 0", Reason.protocolError);
  const properties = version === 5 ? readProperties(fields, isSubscribe ? "subscribe" : "unsubscribe") : undefined;
  if (fields.isAtEnd) throw new ProtocolError("a request names no topic filter", Reason.protocolError);
  for (let count = 1; !fields.isAtEnd; count++) {
    if (count > MOST_FILTERS)
      throw new ProtocolError(`a request names over ${MOST_FILTERS} filters`, Reason.quotaExceeded);
    fields.text();
    if (isSubscribe) fields.integer(1);
  }
  return { packetId, subscriptionId: properties?.subscriptionId };
}

export function readSubscribe(frame: Frame, dialect: Dialect) {
  const head = checkFilters(frame, dialect.protocolVersion);
  const wishes: ISubscription[] = parse<"subscribe">(frame, dialect).subscriptions;
  return { ...head, wishes };
}

export function readUnsubscribe(frame: Frame, dialect: Dialect) {
  const { packetId } = checkFilters(frame, dialect.protocolVersion);
  return { packetId, filters: parse<"unsubscribe">(frame, dialect).unsubscriptions };
}

/** The end of a DISCONNECT or an acknowledgement, where MQTT 5 may leave off the properties, or the reason too. */
function readReason(fields: Fields, version: Version, place: "acknowledgement" | "disconnect") {
  const reason = version === 5 && !fields.isAtEnd ? fields.integer(1) : Reason.success;
  const properties = version === 5 && !fields.isAtEnd ? readProperties(fields, place) : undefined;
  fields.finish();
  return { reason, properties };
}

/** A PUBACK, PUBREC, PUBREL or PUBCOMP. There is one for each message, so mqtt-packet is left out. */
export function readAcknowledgement(frame: Frame, version: Version) {
  const fields = fieldsOf(frame);
  const packetId = fields.integer(2);
  return { packetId, reason: fields.isAtEnd ? Reason.success : readReason(fields, version, "acknowledgement").reason };
}

export function readDisconnect(frame: Frame, version: Version) {
  const { reason, properties } = readReason(fieldsOf(frame), version, "disconnect");
  return { reason, sessionExpiry: properties?.sessionExpiry };
}
