// The ways out of a lane: delivered, parked, or dead.
import type { Event } from "../event/event.ts";
import { decodeSegment, encodeSegment, entryOf } from "../event/segment-text.ts";
import { type ChannelDb, NoRoom } from "./channel-db.ts";
import { type EventLetter, insertLetter, letterRow, makeRoomForLetter } from "./dead-letters.ts";
import { addHold, heldSequences, holdsOf, MAIN_LANE, parkedLanes, type Queue, release } from "./holds.ts";
import type { SegmentText } from "./huge-text.ts";
import { countsOf } from "./ledger.ts";
import { buildSegment, contentOf, insertSegment, type SegmentContent } from "./segments.ts";

/** One destination's events, on their way to its side queue. */
export interface ParkedBatch extends SegmentContent<SegmentText> {
  lane: string;
  routedAs: string;
}

export interface SequencedLetter extends EventLetter<SegmentText> {
  sequence: number;
}

/** A replayed event keeps an id that says nothing of its place, so it is looked for near the front of each lane. */
const MOST_SEGMENTS_SEARCHED = 200;

function park(channelDb: ChannelDb, from: Queue, parkedBatches: readonly ParkedBatch[]): void {
  const released = parkedBatches.flatMap(({ sequences }) => sequences);
  release(channelDb, from, released);
  for (const parkedBatch of parkedBatches) {
    const queue = { sink: from.sink, lane: parkedBatch.lane };
    const segment = buildSegment(channelDb.ledger.nextSegment++, parkedBatch, queue);
    insertSegment(channelDb, segment);
    addHold(channelDb, queue, parkedBatch.routedAs, segment, parkedBatch.sequences);
  }
}

/** Records the written events in any case, and tells whether there was room to park the batches too. */
export function settle(
  channelDb: ChannelDb,
  queue: Queue,
  written: readonly number[],
  parkedBatches: readonly ParkedBatch[],
): boolean {
  function deliver(): void {
    release(channelDb, queue, written);
    countsOf(channelDb.ledger, queue.sink).delivered += written.length;
  }
  function deliverAndPark(): true {
    const usedBefore = channelDb.usedBytes();
    deliver();
    park(channelDb, queue, parkedBatches);
    if (channelDb.usedBytes() > usedBefore && channelDb.freeBytes(channelDb.disk.plan(), 0.5) < 0) throw new NoRoom();
    return true;
  }
  if (parkedBatches.length > 0 && channelDb.transactIfRoom(deliverAndPark)) return true;
  // If a power cut undoes this, the events are only offered again, as when it comes just before.
  channelDb.db.withoutSync(() => channelDb.transact(deliver));
  return false;
}

/** Makes dead letters of as many of the leading events as fit, and gives their number. */
export function deadLetter(channelDb: ChannelDb, queue: Queue, letters: readonly SequencedLetter[]): number {
  const plan = channelDb.disk.plan();
  const store = () => {
    const dead: number[] = [];
    let bytes = 0;
    for (const letter of letters) {
      const row = letterRow(letter);
      bytes += row.bytes;
      if (dead.length > 0 && bytes > plan.transactionBytes / 2) break;
      if (!makeRoomForLetter(channelDb, row.bytes, channelDb.disk.configured.letterBytes)) break;
      insertLetter(channelDb, row);
      dead.push(letter.sequence);
    }
    release(channelDb, queue, dead);
    return dead.length;
  };
  return channelDb.transactIfRoom(store) ?? 0;
}

function findQueued(
  channelDb: ChannelDb,
  queue: Queue,
  eventId: string,
  from: number,
  most: number,
): Event | undefined {
  for (const hold of holdsOf(channelDb, queue, from).take(most)) {
    const row = channelDb.intactSegment(hold);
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
export function skip(channelDb: ChannelDb, sink: string, eventId: string): "skipped" | "notFound" | "noRoom" {
  const sequence = Number(/-(\d+)$/.exec(eventId)?.[1] ?? 0);
  const queues = [MAIN_LANE, ...parkedLanes(channelDb, sink)].map((lane) => ({ sink, lane }));
  for (const most of [1, MOST_SEGMENTS_SEARCHED]) {
    for (const queue of queues) {
      const event = findQueued(channelDb, queue, eventId, sequence, most);
      if (!event) continue;
      const text = encodeSegment([entryOf(event)]);
      const letter = {
        sink,
        text,
        sequence: event.sequence,
        timeMs: channelDb.wallMs(),
        reason: "skipped by the operator",
      };
      return deadLetter(channelDb, queue, [letter]) === 1 ? "skipped" : "noRoom";
    }
  }
  return "notFound";
}
