// A sub-batch as the link and an export file carry it.
import type { SubBatch } from "../../contracts/sink.ts";
import { viaStream } from "../../contracts/via.ts";
import type { Event } from "../../event/event.ts";
import { MOST_EVENT_WEIGHT, type StreamName, weightOf } from "../../protocols/hub/encoder.ts";

/** One stream's events, in order. */
export interface Shipment {
  stream: StreamName;
  events: readonly Event[];
  hasBacklog: boolean;
  hasOvertaken: boolean;
}

export const isTooLarge = (event: Event) => weightOf(event) > MOST_EVENT_WEIGHT;
export const TOO_LARGE = `it is too large for the link to a hub: the limit is ${MOST_EVENT_WEIGHT / 1e6} MB`;

export function shipmentOf({ stream, events, priority, waiting = 0 }: SubBatch): Shipment {
  return {
    stream: { name: viaStream(stream), epoch: stream.epoch },
    events,
    hasBacklog: waiting > 0,
    hasOvertaken: priority !== undefined && waiting > 0,
  };
}
