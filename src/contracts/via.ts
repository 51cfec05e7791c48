// How a receiver tells a repeat from a new event. `eventId` won't do: a replayed event comes late, with an old id.
import { createHash } from "node:crypto";
import { publicEvent, stringifyJson, stringifyReversibly } from "../event/json.ts";
import type { SubBatch } from "./sink.ts";

/**
 * Opaque, and of one length whatever the destination's name. `part` tells apart the lanes of a sub-batch that are
 * ordered each on its own, such as the partitions of a Kafka topic.
 */
export function viaStream({ epoch, sink, destination }: SubBatch["stream"], part?: string | number): string {
  const lane = JSON.stringify([sink, destination, part]);
  return `${epoch}.${createHash("sha256").update(lane).digest("base64url").slice(0, 16)}`;
}

/** A sub-batch's events as users see them, each with its `via`. Write them with `stringifyJson`. */
export function forwardedEvents({ stream, events }: Pick<SubBatch, "stream" | "events">) {
  const name = viaStream(stream);
  return events.map((event) => Object.assign(publicEvent(event), { via: { stream: name, position: event.sequence } }));
}

const LONG_INTEGER = /[:,[]-?\d{16}/;

/** JSON in which a large double stays a double for the next cygnet, and does not turn into an exact integer. */
export function forwardedJson(value: unknown): string {
  const json = stringifyJson(value);
  return LONG_INTEGER.test(json) ? stringifyReversibly(value) : json;
}
