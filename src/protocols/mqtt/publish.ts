// Reads and writes PUBLISH. Every message passes here, so it copies no payload.
import { isUtf8 } from "node:buffer";
import { Fields, type Properties, propertyId, readProperties } from "./fields.ts";
import { type Frame, PUBLISH, readVariableInteger } from "./framer.ts";
import { ProtocolError, Reason } from "./reasons.ts";

export type Qos = 0 | 1 | 2;

export interface Publication {
  topic: string;
  payload: Buffer;
  qos: Qos;
  retain: boolean;
  properties?: Properties | undefined;
}

export interface Publish extends Publication {
  /** 0 at QoS 0. */
  packetId: number;
}

export function readUint16({ bytes, end }: Frame, offset: number): number {
  if (offset + 2 > end) throw new ProtocolError("a packet is too short for its fields");
  return ((bytes[offset] ?? 0) << 8) | (bytes[offset + 1] ?? 0);
}

export function qosOf({ flags }: Frame): Qos {
  const qos = (flags >> 1) & 3;
  if (qos === 3) throw new ProtocolError("a message has QoS 3");
  return qos as Qos;
}

/**
 * An oversized message comes back with no payload. A server reads strictly. From an outside broker a flawed message is
 * taken as it is, or it would come again for ever.
 */
export function readPublish(frame: Frame, hasProperties: boolean, isStrict = false): Publish {
  const { bytes, bodyStart, end } = frame;
  const qos = qosOf(frame);
  const topicEnd = bodyStart + 2 + readUint16(frame, bodyStart);
  const packetId = qos === 0 ? 0 : readUint16(frame, topicEnd);
  let payloadStart = qos === 0 ? topicEnd : topicEnd + 2;
  let properties: Properties | undefined;
  if (frame.oversize) {
    payloadStart = end;
  } else if (hasProperties && bytes[payloadStart] === 0) {
    payloadStart++;
  } else if (hasProperties) {
    try {
      properties = readProperties(new Fields(bytes, payloadStart, end), "publish");
    } catch (error) {
      if (isStrict) throw error;
    }
    const length = readVariableInteger(bytes, payloadStart, end);
    payloadStart = length ? length.end + length.value : end + 1;
  }
  if (payloadStart > end) throw new ProtocolError("a message is too short for its fields");
  const topic = bytes.toString("utf8", bodyStart + 2, topicEnd);
  if (isStrict) {
    if (qos > 0 && packetId === 0) throw new ProtocolError("a message has the packet id 0", Reason.protocolError);
    if (hasProperties && qos === 0 && frame.flags & DUP) throw new ProtocolError("a message has DUP at QoS 0");
    const isIllFormed = topic.includes("\ufffd") && !isUtf8(bytes.subarray(bodyStart + 2, topicEnd));
    if (isIllFormed) throw new ProtocolError("a message's topic is not UTF-8");
  }
  const retain = (frame.flags & 1) === 1;
  return { topic, payload: bytes.subarray(payloadStart, end), qos, retain, packetId, properties };
}

const DUP = 8;

export interface PublishHead {
  /** Empty where an alias stands for it. */
  topic: string;
  qos: Qos;
  retain: boolean;
  isRepeat: boolean;
  packetId: number;
  payloadBytes: number;
  /** Only for MQTT 5. */
  properties?: OutgoingProperties | undefined;
}

export interface OutgoingProperties {
  passedOn?: Buffer | undefined;
  expirySeconds: number | undefined;
  subscriptionIds?: readonly number[] | undefined;
  topicAlias?: number | undefined;
}

function variableInteger(value: number): number[] {
  return value < 128 ? [value] : [128 | (value & 127), ...variableInteger(value >> 7)];
}

function ownProperties({ expirySeconds, subscriptionIds = [], topicAlias }: OutgoingProperties): number[] {
  const bytes = subscriptionIds.flatMap((id) => [propertyId("subscriptionId"), ...variableInteger(id)]);
  if (topicAlias) bytes.push(propertyId("topicAlias"), topicAlias >> 8, topicAlias & 255);
  if (expirySeconds !== undefined) {
    bytes.push(propertyId("messageExpiry"), ...[24, 16, 8, 0].map((shift) => (expirySeconds >>> shift) & 255));
  }
  return bytes;
}

/** All of a PUBLISH but its payload, which many subscribers share. */
export function writePublishHead({ topic, qos, retain, isRepeat, packetId, payloadBytes, properties }: PublishHead) {
  const topicBytes = Buffer.byteLength(topic);
  const passedOnBytes = properties?.passedOn?.length ?? 0;
  const afterTopic = qos > 0 ? [packetId >> 8, packetId & 255] : [];
  if (properties) {
    const own = ownProperties(properties);
    afterTopic.push(...variableInteger(own.length + passedOnBytes), ...own);
  }
  const variableBytes = 2 + topicBytes + afterTopic.length + passedOnBytes;
  const length = variableInteger(variableBytes + payloadBytes);
  const head = Buffer.allocUnsafe(1 + length.length + variableBytes);
  head[0] = (PUBLISH << 4) | (isRepeat ? DUP : 0) | (qos << 1) | Number(retain);
  let offset = 1;
  for (const byte of length) head[offset++] = byte;
  offset = head.writeUInt16BE(topicBytes, offset);
  offset += head.write(topic, offset);
  for (const byte of afterTopic) head[offset++] = byte;
  properties?.passedOn?.copy(head, offset);
  return head;
}
