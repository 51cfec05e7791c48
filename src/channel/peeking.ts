// Looks into the lanes for an operator. It never writes, and leaves a damaged segment for delivery to set aside.

import { decodeSegment } from "../event/segment-text.ts";
import { instantFromMs } from "../event/time.ts";
import type { ChannelDb } from "./channel-db.ts";
import { eventBytes } from "./event-bytes.ts";
import { heldSequences, holdsOf, MAIN_LANE, parkedLanes, type Queue } from "./holds.ts";
import { contentOf, findSegment, hugeArrivalMs, isHuge, isIntact, type SegmentContent } from "./segments.ts";

export interface PeekLimits {
  /** The lowest sequence wanted. */
  from: number;
  /** It stops after the segment that reaches this many. */
  events: number;
  /** Spares decoding the segments that can't hold this name or id. */
  mentioning?: string | undefined;
}

export interface Peek {
  segments: { content: SegmentContent; held: number[] }[];
  /** Counts the events of skipped segments too. */
  examined: number;
  nextFrom: number | undefined;
}

export interface Outlook {
  /** What one more event will take in a long backlog. Unset while too few wait to tell. */
  eventBytes?: number | undefined;
  /** What intake may still use. */
  freeBytes: number;
  /** Roughly what the waiting events take. */
  backlogBytes: number;
  /** When the event at the front of each sink's lanes arrived, whichever is earliest. */
  oldest: Map<string, string>;
}

const MOST_SEGMENTS = 200;
const MOST_TEXT_BYTES = 2_000_000;
const MOST_LANES_AGED = 20;
/** The first page of each table and index. */
const EMPTY_FILE_PAGES = 8;

export function peek(channelDb: ChannelDb, queue: Queue, { from, events, mentioning }: PeekLimits): Peek {
  const result: Peek = { segments: [], examined: 0, nextFrom: undefined };
  let [segments, textBytes] = [0, 0];
  for (const hold of holdsOf(channelDb, queue, from)) {
    if (result.examined >= events || segments++ >= MOST_SEGMENTS || textBytes >= MOST_TEXT_BYTES) return result;
    const held = heldSequences(hold).filter((sequence) => sequence >= from);
    const row = findSegment(channelDb, hold.segment);
    result.nextFrom = hold.last + 1;
    if (held.length === 0 || !row || !isIntact(row)) continue;
    const content = contentOf(row);
    result.examined += held.length;
    textBytes += row.text_bytes;
    if (mentioning === undefined || isHuge(row) || content.text.includes(JSON.stringify(mentioning))) {
      result.segments.push({ content, held });
    }
  }
  return { ...result, nextFrom: undefined };
}

export function peekedEvents({ segments }: Pick<Peek, "segments">) {
  return segments.flatMap(({ content, held }) => {
    const wanted = new Set(held);
    return decodeSegment(content.text, content.epoch, content.sequences).filter(({ sequence }) => wanted.has(sequence));
  });
}

function arrivalOfFront(channelDb: ChannelDb, queue: Queue): string | undefined {
  for (const hold of holdsOf(channelDb, queue, 0).take(MOST_SEGMENTS)) {
    const hugeMs = hugeArrivalMs(channelDb, hold.segment);
    // Damage could have made any number of it.
    if (hugeMs !== undefined && !Number.isNaN(new Date(hugeMs).getTime())) return instantFromMs(hugeMs);
    const row = findSegment(channelDb, hold.segment);
    if (!row || !isIntact(row)) continue;
    return peekedEvents({ segments: [{ content: contentOf(row), held: heldSequences(hold) }] })[0]?.receivedAt;
  }
  return undefined;
}

export function outlook(channelDb: ChannelDb): Outlook {
  const oldest = new Map<string, string>();
  for (const [sink, { queued, parked }] of channelDb.ledger.sinks) {
    if (queued + parked === 0) continue;
    const lanes = [MAIN_LANE, ...(parked > 0 ? parkedLanes(channelDb, sink, MOST_LANES_AGED) : [])];
    const [earliest] = lanes.flatMap((lane) => arrivalOfFront(channelDb, { sink, lane }) ?? []).sort();
    if (earliest) oldest.set(sink, earliest);
  }
  return {
    freeBytes: Math.max(0, channelDb.freeBytes(channelDb.disk.plan())),
    backlogBytes: Math.max(
      0,
      channelDb.usedBytes() - channelDb.ledger.letters.bytes - EMPTY_FILE_PAGES * channelDb.pageBytes,
    ),
    oldest,
    eventBytes: oldest.size > 0 ? eventBytes(channelDb) : undefined,
  };
}
