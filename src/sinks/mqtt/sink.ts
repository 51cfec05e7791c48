import { randomBytes } from "node:crypto";
import { addAbortListener } from "node:events";
import { errorText } from "../../base/errors.ts";
import type { Destination, Outcome, Sink, SinkContext, SubBatch, Verdict } from "../../contracts/sink.ts";
import { forwardedEvents, forwardedJson } from "../../contracts/via.ts";
import type { Event } from "../../event/event.ts";
import { publicEvent } from "../../event/json.ts";
import { fillTemplate, parseTemplate } from "../../formats/template.ts";
import { isVersion5 } from "../../protocols/mqtt/options.ts";
import { chunksOf, jsonArray, lateness, type Piece, sendChunks } from "../chunks.ts";
import { destinationKey } from "../names.ts";
import { Connection } from "./connection.ts";
import type { MqttSinkOptions, TOPIC_FIELDS } from "./options.ts";

/** Wildcards, level marks, the start of a broker's own topics, and what brokers disconnect for. */
const SPECIAL = /^\$|[%/+#\p{Cc}\p{Noncharacter_Code_Point}]/gu;
/** A PUBLISH at its largest, without its topic and its events. */
const PACKET_OVERHEAD_BYTES = 12;

/** Each value stays within one level, so that only the template decides a topic's shape. */
function topicLevel(event: Event, field: (typeof TOPIC_FIELDS)[number]): string {
  const value = field === "servicePath" ? event.servicePath.slice(1) : event[field];
  return value.toWellFormed().replace(SPECIAL, encodeURIComponent);
}

export function createMqttSink(options: MqttSinkOptions, context: SinkContext): Sink {
  const template = parseTemplate(options.topic) ?? { literals: [options.topic], names: [] };
  const clientId = options.clientId ?? `cygnet${randomBytes(8).toString("hex")}`;
  // An MQTT 5 broker may put one message off and take the next, and the receiver would drop the first as a repeat.
  const isOneByOne = options.via && isVersion5(options);
  let connection: Connection | undefined;

  function destination(event: Event): Destination {
    const topic = fillTemplate(template, (name) => topicLevel(event, name as (typeof TOPIC_FIELDS)[number])) ?? "";
    const bytes = Buffer.byteLength(topic);
    if (bytes === 0 || bytes > options.maxTopicBytes) {
      throw new Error(`cannot name the topic: it has ${bytes} bytes, and "maxTopicBytes" is ${options.maxTopicBytes}`);
    }
    return { key: destinationKey("topic", topic), names: { topic } };
  }

  async function connected<T>(signal: AbortSignal, work: (open: Connection) => Promise<T>): Promise<T> {
    signal.throwIfAborted();
    if (!connection || connection.problem) connection = new Connection({ ...options, clientId }, context.baseFolder);
    const used = connection;
    using _listener = addAbortListener(signal, () => used.end(errorText(signal.reason)));
    await used.opened;
    return await work(used);
  }

  async function publish(open: Connection, batch: SubBatch, isLate: () => boolean): Promise<Outcome> {
    const topic = String(batch.destination.names.topic);
    const events = options.via ? forwardedEvents(batch) : batch.events.map(publicEvent);
    const pieces = events.map((event, eventIndex) => ({ eventIndex, json: forwardedJson(event) }));
    const room = open.maxPacketBytes - PACKET_OVERHEAD_BYTES - Buffer.byteLength(topic);
    const isArray = options.eventsPerMessage > 1;
    const bytes = pieces.reduce((most, { json }) => Math.max(most, Buffer.byteLength(json) + (isArray ? 2 : 0)), 0);
    // Delivery sets it aside before any later event leaves, which keeps the positions in `via` rising.
    if (bytes > room)
      return {
        kind: "rejected",
        reason: `the event has ${bytes} bytes, too many for a packet of ${open.maxPacketBytes}`,
      };

    const chunks = chunksOf(pieces, { count: options.eventsPerMessage, bytes: room - 1 });
    const send = (chunk: Piece[]) => open.publish(topic, isArray ? jsonArray(chunk) : (chunk[0]?.json ?? ""));
    if (isOneByOne) return await sendChunks(events.length, chunks, send, isLate);
    const answers = await Promise.all(chunks.map(send));
    return { kind: "each", verdicts: chunks.flatMap((chunk, index) => chunk.map(() => answers[index] as Verdict)) };
  }

  return {
    destination,
    write(batches, signal) {
      const isLate = lateness(options.timeout);
      return connected(signal, (open) => Promise.all(batches.map((batch) => publish(open, batch, isLate))));
    },
    check: (signal) => connected(signal, async () => []),
    close: async () => connection?.end("the sink has stopped"),
  };
}
