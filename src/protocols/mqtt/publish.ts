// Reads the two packets that carry messages in. Every message passes here, so it copies nothing.
import { isUtf8 } from "node:buffer";
import { parser } from "mqtt-packet";
import { type Frame, ProtocolError, readVariableInteger } from "./framer.ts";

export type Qos = 0 | 1 | 2;

export interface Publication {
  topic: string;
  payload: Buffer;
  qos: Qos;
  retain: boolean;
}

export interface Publish extends Publication {
  /** 0 at QoS 0. */
  packetId: number;
  contentType: string | undefined;
}

function readUint16({ bytes, end }: Frame, offset: number): number {
  if (offset + 2 > end) throw new ProtocolError("a packet is too short for its fields");
  return ((bytes[offset] ?? 0) << 8) | (bytes[offset + 1] ?? 0);
}

function contentTypeOf({ bytes, start, end }: Frame): string | undefined {
  let contentType: string | undefined;
  parser({ protocolVersion: 5 })
    .on("packet", (packet) => {
      if (packet.cmd === "publish") contentType = packet.properties?.contentType;
    })
    // The message is whole, whatever is wrong with its properties.
    .on("error", () => {})
    .parse(bytes.subarray(start, end));
  return contentType;
}

export function qosOf({ flags }: Frame): Qos {
  const qos = (flags >> 1) & 3;
  if (qos === 3) throw new ProtocolError("a message has QoS 3");
  return qos as Qos;
}

/** An oversized message comes back with no payload. */
export function readPublish(frame: Frame, hasProperties: boolean): Publish {
  const { bytes, bodyStart, end } = frame;
  const qos = qosOf(frame);
  const topicEnd = bodyStart + 2 + readUint16(frame, bodyStart);
  const packetId = qos === 0 ? 0 : readUint16(frame, topicEnd);
  let payloadStart = qos === 0 ? topicEnd : topicEnd + 2;
  let contentType: string | undefined;
  if (frame.oversize) {
    payloadStart = end;
  } else if (hasProperties) {
    const length = readVariableInteger(bytes, payloadStart, end);
    payloadStart = length ? length.end + length.value : end + 1;
    if (length?.value) contentType = contentTypeOf(frame);
  }
  if (payloadStart > end) throw new ProtocolError("a message is too short for its fields");
  const topic = bytes.toString("utf8", bodyStart + 2, topicEnd);
  const retain = (frame.flags & 1) === 1;
  return { topic, payload: bytes.subarray(payloadStart, end), qos, retain, packetId, contentType };
}

/** What a server must not let pass. From an outside broker it is taken as it is, or it would come again for ever. */
export function checkStrictly(frame: Frame, { topic, qos, packetId }: Publish): void {
  if (qos > 0 && packetId === 0) throw new ProtocolError("a message has the packet id 0");
  if (!topic.includes("\ufffd")) return;
  const start = frame.bodyStart + 2;
  const bytes = frame.bytes.subarray(start, start + readUint16(frame, frame.bodyStart));
  if (!isUtf8(bytes)) throw new ProtocolError("a message's topic is not UTF-8");
}

/** Of a CONNECT, without the bit that bridges set. */
export function readProtocolLevel(frame: Frame): number {
  return (readUint16(frame, frame.bodyStart + 2 + readUint16(frame, frame.bodyStart)) >> 8) & 0x7f;
}

export function readReleasedId(frame: Frame): number {
  if (frame.flags !== 2) throw new ProtocolError("a PUBREL has the wrong flags");
  return readUint16(frame, frame.bodyStart);
}
