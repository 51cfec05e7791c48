import { HUGE_BYTES } from "../base/collector.ts";
import { risingLookup, unpackSequences } from "../event/sequences.ts";
import type { ChannelDb } from "./channel-db.ts";
import { corruption } from "./database.ts";
import { heldSequences, holdsOf, holdsWith, MAIN_LANE, type Queue } from "./holds.ts";
import type { SegmentText } from "./huge-text.ts";
import { contentToSend, type SegmentContent, textBytesOf } from "./segments.ts";

export interface ReadLimits {
  maxEvents: number;
  /** Infinite for a batch that must be read again exactly as it was. */
  maxBytes: number;
  /** The highest sequence wanted. */
  through: number;
  /** Passes over the events up to this sequence, which the reader has in hand. */
  after?: number | undefined;
  /** Passes over all but these, which rise. */
  only?: number[] | undefined;
}

export interface Slice {
  /** Changes when the segment does. */
  version: string;
  /** Left out if the reader said it knows this version. */
  content: SegmentContent<SegmentText> | undefined;
  held: number[];
}

/** The head of a lane. It never spans epochs or sink names, since a progress mark doesn't. */
export interface QueueHead {
  epoch: string;
  routedAs: string;
  slices: Slice[];
}

const ROW_OVERHEAD_BYTES = 100;

export function readHead(
  channelDb: ChannelDb,
  queue: Queue,
  limits: ReadLimits,
  knownVersion?: string,
): QueueHead | undefined {
  // What is read is later deleted or parked in one transaction.
  const maxStoredBytes = Number.isFinite(limits.maxBytes)
    ? channelDb.disk.plan().transactionBytes / 2
    : limits.maxBytes;
  let head: QueueHead | undefined;
  let [events, textBytes, storedBytes] = [0, 0, 0];
  const from = (limits.after ?? -1) + 1;
  const { only } = limits;
  const isWanted = only ? risingLookup(only) : (sequence: number) => sequence >= from;
  for (const hold of only ? holdsWith(channelDb, queue, only) : holdsOf(channelDb, queue, from)) {
    const later = heldSequences(hold).filter(isWanted);
    if (later.length === 0) continue;
    const held = later.filter((sequence) => sequence <= limits.through);
    if (held.length === 0) return head;
    // It would not fit this batch, and be read again for the next.
    if (head && held.length === 1 && textBytesOf(channelDb, hold.segment) > Math.max(HUGE_BYTES, limits.maxBytes))
      break;
    const row = channelDb.intactSegment(hold);
    if (!row) continue;
    if (row.last !== hold.last || !held.every(risingLookup(unpackSequences(row.sequences)))) {
      throw corruption(`segment ${row.id} lacks events that sink "${queue.sink}" needs from it`);
    }
    head ??= { epoch: row.epoch, routedAs: hold.routed_as, slices: [] };
    if (head.epoch !== row.epoch || head.routedAs !== hold.routed_as) break;
    const version = `${row.id}:${row.checksum}`;
    const content = version === knownVersion ? undefined : contentToSend(row);
    head.slices.push({ version, content, held: held.slice(0, limits.maxEvents - events) });
    events += held.length;
    textBytes += row.text_bytes;
    storedBytes += row.data.length + ROW_OVERHEAD_BYTES;
    if (events >= limits.maxEvents || textBytes >= limits.maxBytes || storedBytes >= maxStoredBytes) break;
  }
  const sawAll = !only && limits.after === undefined;
  if (!head && sawAll && queue.lane === MAIN_LANE && channelDb.ledger.sinks.get(queue.sink)?.queued) {
    throw corruption(`the queued events of sink "${queue.sink}" can't be found`);
  }
  return head;
}
