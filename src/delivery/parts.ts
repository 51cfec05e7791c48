// Splits a batch by destination.

import { errorText } from "../base/errors.ts";
import { quote } from "../channel/database.ts";
import { MAIN_LANE } from "../channel/holds.ts";
import type { DeliveryOptions } from "../contracts/delivery-options.ts";
import type { Destination, Sink, SubBatch } from "../contracts/sink.ts";
import { type Event, withOriginalNames } from "../event/event.ts";
import type { Batch } from "./batch.ts";

export interface Part extends SubBatch {
  readonly events: Event[];
  /** Where its events wait if they are parked. */
  readonly lane: string;
  /** Set if the sink could name no destination for them. */
  readonly refusal: string | undefined;
}

/** Keeps one write within its deadline when a batch has very many destinations. */
const MOST_PARTS_A_WRITE = 100;

const NOWHERE: Destination = { key: "(no destination)", names: {} };

/** The other names group events in another way, so they must not share marks with these. */
const ORIGINAL_NAMES = " (original names)";

const PRIORITIES = ["urgent", "live"] as const;

export const laneKey = (lane: string): string => JSON.parse(lane);

/**
 * A batch from the main lane gives one part a destination. One from a parked lane has a single mark, even if today's
 * options spread its events over several destinations, so it gives runs that must be written one after another.
 */
export function splitBatch(batch: Batch, sink: Sink, names: DeliveryOptions["names"]): Part[] {
  const { queue, epoch, routedAs, waiting } = batch;
  const isParked = queue.lane !== MAIN_LANE;
  const priority = isParked ? PRIORITIES.find((each) => laneKey(queue.lane).endsWith(` (${each})`)) : batch.priority;
  const suffix = (names === "original" ? ORIGINAL_NAMES : "") + (priority ? ` (${priority})` : "");
  const parts: Part[] = [];
  const open = new Map<string, Part>();
  for (const stored of batch.events) {
    const event = names === "original" ? withOriginalNames(stored) : stored;
    let destination = NOWHERE;
    let refusal: string | undefined;
    try {
      destination = sink.destination(event);
    } catch (error) {
      refusal = errorText(error);
    }
    let part = open.get(destination.key);
    if (!part || part.refusal !== refusal) {
      const key = isParked ? laneKey(queue.lane) : destination.key + suffix;
      part = {
        destination,
        stream: { epoch, sink: routedAs, destination: key + (batch.detour ?? "") },
        events: [],
        priority,
        waiting,
        lane: quote(key),
        refusal,
      };
      if (isParked) open.clear();
      open.set(destination.key, part);
      parts.push(part);
    }
    part.events.push(event);
  }
  return parts;
}

/** What writing the event replaces, for a sink where the last write wins. */
export function slotOf(stored: Event, { sink, options }: { sink: Sink; options: DeliveryOptions }): string {
  const event = options.names === "original" ? withOriginalNames(stored) : stored;
  try {
    return sink.slotOf?.(event) ?? sink.destination(event).key;
  } catch {
    return NOWHERE.key;
  }
}

/** Has up to `workers` writes under way, each with a share of the parts. */
export async function inShares(parts: readonly Part[], workers: number, write: (share: Part[]) => Promise<void>) {
  const size = Math.min(MOST_PARTS_A_WRITE, Math.ceil(parts.length / workers));
  const rest = [...parts];
  const work = async () => {
    while (rest.length > 0) await write(rest.splice(0, size));
  };
  await Promise.all(Array.from({ length: workers }, work));
}
