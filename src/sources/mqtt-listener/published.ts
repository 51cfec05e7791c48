// A message as the broker holds it for subscribers, and its form in the channel.
import { type Expiry, expiryIn } from "../../base/expiry.ts";
import type { Publication, Qos } from "../../protocols/mqtt/publish.ts";

export interface Published {
  /** Rises with each message, also across restarts. */
  readonly sequence: number;
  readonly topic: string;
  readonly payload: Buffer;
  readonly qos: Qos;
  /** The MQTT 5 properties that go on unaltered, as they came. */
  readonly properties: Buffer | undefined;
  readonly expiry: Expiry | undefined;
  readonly commandId: string | undefined;
  /** No subscriber gets it before its commit. */
  phase: "pending" | "stored" | "refused";
  /** How many deliveries of it are unfinished, and how many of those are in the channel. */
  holders: number;
  durableHolders: number;
  /** Of its record for waiting subscribers. */
  storedBytes: number;
}

/** A message on the terms of a subscription. All sessions that get it on the same terms share one. */
export interface Delivery {
  readonly message: Published;
  readonly qos: Qos;
  readonly retain: boolean;
  readonly subscriptionIds: readonly number[] | undefined;
  /** Rises within a session. 0 if it is only in memory. */
  readonly position: number;
}

type Content = Pick<Published, "topic" | "payload" | "qos"> &
  Partial<Pick<Published, "properties" | "expiry" | "commandId">>;

export function published(sequence: number, content: Content, phase: Published["phase"]): Published {
  const { topic, payload, qos, properties, expiry, commandId } = content;
  const counts = { holders: 0, durableHolders: 0, storedBytes: 0 };
  return { sequence, topic, payload, qos, properties, expiry, commandId, phase, ...counts };
}

/** The original is a view that would keep all the bytes that came with it alive. */
function copyOf(bytes: Uint8Array): Buffer {
  const copy = Buffer.allocUnsafeSlow(bytes.length);
  copy.set(bytes);
  return copy;
}

export function contentOf({ topic, payload, qos, properties }: Publication): Content {
  const { passedOn, messageExpiry } = properties ?? {};
  return {
    topic,
    payload: copyOf(payload),
    qos,
    properties: passedOn?.length ? copyOf(Buffer.concat(passedOn)) : undefined,
    expiry: messageExpiry === undefined ? undefined : expiryIn(1000 * messageExpiry),
  };
}

const OVERHEAD_BYTES = 200;

export function bytesInMemory({ topic, payload, properties }: Content): number {
  return OVERHEAD_BYTES + topic.length + payload.length + (properties?.length ?? 0);
}

export interface MessageRecord extends Pick<Published, "sequence" | "topic" | "qos" | "expiry" | "commandId"> {
  /** Both in base64. */
  payload: string;
  properties: string | undefined;
}

export function toRecord({ sequence, topic, payload, qos, properties, expiry, commandId }: Published): MessageRecord {
  const bytes = { payload: payload.toString("base64"), properties: properties?.toString("base64") };
  return { sequence, topic, qos, expiry, commandId, ...bytes };
}

export function fromRecord(record: MessageRecord): Published {
  const payload = Buffer.from(record.payload, "base64");
  const properties = record.properties === undefined ? undefined : Buffer.from(record.properties, "base64");
  return published(record.sequence, { ...record, payload, properties }, "stored");
}
