// The ways out of a lane: delivered, parked, or dead.
import type { Event } from "../event/event.ts";
import { decodeSegment, encodeSegment, entryOf } from "../event/segment-text.ts";
import { type Keeper, NoRoom } from "./channel-db.ts";
import { type EventLetter, insertLetter, letterRow, makeRoomForLetter } from "./dead-letters.ts";
import { addHold, heldSequences, holdsOf, MAIN_LANE, parkedLanes, type Queue, release } from "./holds.ts";
import { countsOf } from "./ledger.ts";
import { buildSegment, contentOf, insertSegment, type SegmentContent } from "./segments.ts";

/** One destination's events, on their way to its side queue. */
export interface ParkedBatch extends SegmentContent {
  lane: string;
  routedAs: string;
}

export interface Burial extends EventLetter {
  sequence: number;
}

/** A replayed event keeps an id that says nothing of its place, so it is looked for near the front of each lane. */
const MOST_SEGMENTS_SEARCHED = 200;

function park(keeper: Keeper, from: Queue, parkedBatches: readonly ParkedBatch[]): void {
  const released = parkedBatches.flatMap(({ sequences }) => sequences);
  release(keeper, from, released);
  for (const parkedBatch of parkedBatches) {
    const queue = { sink: from.sink, lane: parkedBatch.lane };
    const segment = buildSegment(keeper.ledger.nextSegment++, parkedBatch, queue);
    insertSegment(keeper, segment);
    addHold(keeper, queue, parkedBatch.routedAs, segment, parkedBatch.sequences);
  }
}

/** Records the written events in any case, and tells whether there was room to park the parkedBatches too. */
export function settle(
  keeper: Keeper,
  queue: Queue,
  written: readonly number[],
  parkedBatches: readonly ParkedBatch[],
): boolean {
  function deliver(): void {
    release(keeper, queue, written);
    countsOf(keeper.ledger, queue.sink).delivered += written.length;
  }
  function deliverAndPark(): true {
    const usedBefore = keeper.usedBytes();
    deliver();
    park(keeper, queue, parkedBatches);
    if (keeper.usedBytes() > usedBefore && keeper.freeBytes(keeper.disk.plan(), 0.5) < 0) throw new NoRoom();
    return true;
  }
  if (parkedBatches.length > 0 && keeper.transactIfRoom(deliverAndPark)) return true;
  // If a power cut undoes this, the events are only offered again, as when it comes just before.
  keeper.db.withoutSync(() => keeper.transact(deliver));
  return false;
}

/** Makes dead letters of as many of the leading events as fit, and gives their number. */
export function bury(keeper: Keeper, queue: Queue, burials: readonly Burial[]): number {
  const plan = keeper.disk.plan();
  const store = () => {
    const buried: number[] = [];
    let bytes = 0;
    for (const burial of burials) {
      const row = letterRow(burial);
      bytes += row.bytes;
      if (buried.length > 0 && bytes > plan.transactionBytes / 2) break;
      if (!makeRoomForLetter(keeper, row.bytes, keeper.disk.configured.letterBytes)) break;
      insertLetter(keeper, row);
      buried.push(burial.sequence);
    }
    release(keeper, queue, buried);
    return buried.length;
  };
  return keeper.transactIfRoom(store) ?? 0;
}

function findQueued(keeper: Keeper, queue: Queue, eventId: string, from: number, most: number): Event | undefined {
  for (const hold of holdsOf(keeper, queue, from).take(most)) {
    const row = keeper.intactSegment(hold);
    if (!row) continue;
    const { text, epoch, sequences } = contentOf(row);
    const held = heldSequences(hold);
    const isWanted = (event: Event) => event.eventId === eventId && held.includes(event.sequence);
    const event = decodeSegment(text, epoch, sequences).find(isWanted);
    if (event) return event;
  }
  return undefined;
}

/** Turns one waiting event into a dead letter. */
export function skip(keeper: Keeper, sink: string, eventId: string): "skipped" | "notFound" | "noRoom" {
  const sequence = Number(/-(\d+)$/.exec(eventId)?.[1] ?? 0);
  const queues = [MAIN_LANE, ...parkedLanes(keeper, sink)].map((lane) => ({ sink, lane }));
  for (const most of [1, MOST_SEGMENTS_SEARCHED]) {
    for (const queue of queues) {
      const event = findQueued(keeper, queue, eventId, sequence, most);
      if (!event) continue;
      const text = encodeSegment([entryOf(event)]);
      const burial = {
        sink,
        text,
        sequence: event.sequence,
        timeMs: keeper.wallMs(),
        reason: "skipped by the operator",
      };
      return bury(keeper, queue, [burial]) === 1 ? "skipped" : "noRoom";
    }
  }
  return "notFound";
}
