import { addAbortListener } from "node:events";
import { BoundedCache } from "../../base/cache.ts";
import { errorText } from "../../base/errors.ts";
import type { Destination, Outcome, Sink, SinkContext, SubBatch, Verdict } from "../../contracts/sink.ts";
import { forwardedJson, viaStream } from "../../contracts/via.ts";
import type { Event } from "../../event/event.ts";
import { publicEvent } from "../../event/json.ts";
import { fillTemplate, parseTemplate } from "../../formats/template.ts";
import { isVersion5 } from "../../protocols/mqtt/options.ts";
import { chunksOf, jsonArray, lateness, type Piece, sendChunks } from "../chunks.ts";
import { compileBody } from "../event-template.ts";
import { destinationKey } from "../names.ts";
import { jsonText } from "../text.ts";
import type { Connection } from "./connection.ts";
import { Link } from "./link.ts";
import type { MqttSinkOptions, TOPIC_FIELDS } from "./options.ts";

/** Wildcards, level marks, the start of a broker's own topics, and what brokers disconnect for. */
const SPECIAL = /^\$|[%/+#\p{Cc}\p{Noncharacter_Code_Point}]/gu;
/** A PUBLISH at its largest, without its topic and its events. */
const PACKET_OVERHEAD_BYTES = 12;
/** A write ends by itself after this share of its time, since past the deadline its PUBACKs would count for nothing. */
const GIVE_UP_SHARE = 0.9;
const RECONNECT_INTERVAL_MS = 60_000;

/** Each value stays within one level, so that only the template decides a topic's shape. */
function topicLevel(event: Event, field: (typeof TOPIC_FIELDS)[number]): string {
  const value = field === "servicePath" ? event.servicePath.slice(1) : event[field];
  return value.toWellFormed().replace(SPECIAL, encodeURIComponent);
}

export function createMqttSink(options: MqttSinkOptions, context: SinkContext): Sink {
  const template = parseTemplate(options.topic) ?? { literals: [options.topic], names: [] };
  const link = new Link(options, context);
  const shape = compileBody(options.body);
  const hasVia = options.via && !shape;
  // An MQTT 5 broker may put one message off and take the next, and the receiver would drop the first as a repeat.
  const isOneByOne = hasVia && isVersion5(options);
  /** By stream, the highest position that the broker has confirmed. */
  const confirmed = new BoundedCache<number>(2_000_000, 100);
  let reconnectAtMs = 0;

  function destination(event: Event): Destination {
    const topic = fillTemplate(template, (name) => topicLevel(event, name as (typeof TOPIC_FIELDS)[number])) ?? "";
    const bytes = Buffer.byteLength(topic);
    if (bytes === 0 || bytes > options.maxTopicBytes) {
      throw new Error(`cannot name the topic: it has ${bytes} bytes, and "maxTopicBytes" is ${options.maxTopicBytes}`);
    }
    return { key: destinationKey("topic", topic), names: { topic } };
  }

  async function connected<T>(
    signal: AbortSignal,
    work: (open: Connection) => Promise<T>,
    isTrial = false,
  ): Promise<T> {
    const used = await link.connection(isTrial);
    using _listener = addAbortListener(signal, () => used.end(errorText(signal.reason)));
    await used.opened;
    return await work(used);
  }

  async function publish(
    open: Connection,
    batch: SubBatch,
    isLate: () => boolean,
    onWritten: () => void,
  ): Promise<Outcome> {
    const { events } = batch;
    const topic = String(batch.destination.names.topic);
    const stream = viaStream(batch.stream);
    // The broker discarded such an event and took a later one. With its `via` it would be dropped as a repeat, and if
    // it were retained it would replace a newer value.
    const passed = confirmed.get(stream) ?? 0;
    const isOvertaken = (event: Event | undefined) => !!event && event.sequence < passed;
    const pieces = events.map((event, eventIndex) => {
      const via = hasVia && !isOvertaken(event) ? { stream, position: event.sequence } : undefined;
      return {
        eventIndex,
        json: shape?.(event) ?? jsonText(Object.assign(publicEvent(event), { via }), event, forwardedJson),
      };
    });
    const { maxPayloadBytes } = link.learnt;
    const room = Math.min(maxPayloadBytes, open.maxPacketBytes - PACKET_OVERHEAD_BYTES - Buffer.byteLength(topic));
    const isArray = options.eventsPerMessage > 1;
    const bytes = pieces.reduce((most, { json }) => Math.max(most, Buffer.byteLength(json) + (isArray ? 2 : 0)), 0);
    // Delivery sets it aside before any later event leaves, which keeps the positions in `via` rising.
    if (bytes > room) {
      const limit = room === maxPayloadBytes ? `a payload of ${room}` : `a packet of ${open.maxPacketBytes}`;
      return { kind: "rejected", reason: `the event has ${bytes} bytes, too many for ${limit}` };
    }

    async function send(chunk: Piece[]): Promise<Verdict> {
      const last = events[chunk.at(-1)?.eventIndex ?? 0] as Event;
      const payload = isArray ? jsonArray(chunk) : (chunk[0]?.json ?? "");
      const verdict = await open.publish({ topic, payload, retain: options.retain && !isOvertaken(last), isLate });
      if (verdict.kind !== "written") return verdict;
      onWritten();
      if (last.sequence > (confirmed.get(stream) ?? 0)) confirmed.set(stream, last.sequence);
      return verdict;
    }
    const chunks = chunksOf(pieces, { count: options.eventsPerMessage, bytes: room - 1 });
    if (isOneByOne) return await sendChunks(events.length, chunks, send, isLate);
    const answers = await Promise.all(chunks.map(send));
    return { kind: "each", verdicts: chunks.flatMap((chunk, index) => chunk.map(() => answers[index] as Verdict)) };
  }

  return {
    destination,
    async write(batches, signal) {
      const isLate = lateness(options.timeout);
      let answering: Connection | undefined;
      const timer = setTimeout(() => answering?.giveUp(), GIVE_UP_SHARE * options.timeout);
      try {
        return await connected(signal, (open) => {
          const onWritten = () => {
            answering = open;
          };
          return Promise.all(batches.map((batch) => publish(open, batch, isLate, onWritten)));
        });
      } finally {
        clearTimeout(timer);
      }
    },
    check: (signal) => connected(signal, async () => [], true),
    // A will is of use only on a connection that is kept also while no event comes.
    async maintain(signal) {
      if (!options.will || link.isUsable || performance.now() < reconnectAtMs) return;
      reconnectAtMs = performance.now() + RECONNECT_INTERVAL_MS;
      await connected(signal, async () => {});
    },
    close: () => link.close(),
  };
}
