import type { ParkedBatch } from "../channel/settling.ts";
import { encodeSegment, entryOf } from "../event/segment-text.ts";
import type { Attempt, Leftover } from "./attempt.ts";
import type { Batch } from "./batch.ts";

/** Packs events for parking, one batch a destination. */
export function parkedBatchesOf(
  leftovers: Omit<Leftover, "why">[],
  { epoch, routedAs }: Batch,
  attempt: Attempt,
): ParkedBatch[] {
  return [...Map.groupBy(leftovers, ({ part }) => part.lane)].map(([lane, pieces]) => {
    const events = pieces.flatMap((piece) => piece.events).sort((a, b) => a.sequence - b.sequence);
    const text = encodeSegment(events.map((event) => entryOf(attempt.stored(event), epoch)));
    return { lane, epoch, routedAs, text, sequences: events.map((event) => event.sequence) };
  });
}
