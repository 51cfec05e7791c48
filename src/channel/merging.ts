// A trickle makes a segment for each event. Once they wait, they are merged, which takes a tenth of the space.

import { decodeSegment, encodeSegment, entryOf } from "../event/segment-text.ts";
import { addHold, type Hold, heldSequences, holdersOf, MAIN_LANE, type Queue, removeHold } from "./holds.ts";
import type { ChannelTables } from "./ledger.ts";
import { buildSegment, contentOf, findSegment, insertSegment, isIntact, type SegmentRow } from "./segments.ts";

type Summary = Pick<SegmentRow, "id" | "epoch" | "count" | "text_bytes">;

const SMALL_EVENTS = 400;
const SMALL_TEXT_BYTES = 64_000;
const MOST_SEGMENTS_AT_ONCE = 1000;
const MOST_EVENTS_AT_ONCE = 4000;
/** A run that may still grow waits for this many, so that its first events are not rewritten again and again. */
const WORTH_MERGING = 32;

const isSmall = (segment: Summary) => segment.count < SMALL_EVENTS && segment.text_bytes < SMALL_TEXT_BYTES;

/** The leading segments that can become one. */
function leadingRun(segments: Summary[], maxBytes: number): Summary[] {
  let [events, bytes] = [0, 0];
  const end = segments.findIndex((segment) => {
    events += segment.count;
    bytes += segment.text_bytes;
    return (
      !isSmall(segment) || segment.epoch !== segments[0]?.epoch || events > MOST_EVENTS_AT_ONCE || bytes > maxBytes
    );
  });
  return end === -1 ? segments : segments.slice(0, end);
}

/** Leaves the run as it is if a segment is damaged, which delivery deals with when it gets there. */
function merge(tables: ChannelTables, queue: Queue, run: Summary[]): void {
  const rows = run.map(({ id }) => findSegment(tables, id)).filter((row) => row !== undefined);
  const newest = rows.at(-1);
  if (!newest || rows.length < 2 || !rows.every(isIntact)) return;
  const holds = rows.flatMap(({ last }) => holdersOf(tables, { ...queue, last }));
  const bySink = [...Map.groupBy(holds, (hold) => hold.sink).values()] as [Hold, ...Hold[]][];
  if (bySink.some((own) => own.some((hold) => hold.routed_as !== own[0].routed_as))) return;

  const needed = new Set(holds.flatMap(heldSequences));
  const events = rows
    .map(contentOf)
    .flatMap(({ text, epoch, sequences }) => decodeSegment(text, epoch, sequences))
    .filter((event) => needed.has(event.sequence));
  const { id, epoch } = newest;
  const text = encodeSegment(events.map((event) => entryOf(event, epoch)));
  const sequences = events.map((event) => event.sequence);
  const merged = buildSegment(id, { epoch, sequences, text }, queue.lane === MAIN_LANE ? undefined : queue);
  for (const hold of holds) removeHold(tables, hold);
  insertSegment(tables, merged);
  for (const own of bySink) addHold(tables, own[0], own[0].routed_as, merged, own.flatMap(heldSequences));
}

/**
 * Takes one step through the main lane's segments with ids from `from` up to `before`. Gives the id to go on from,
 * and whether there is more to do now.
 */
export function mergeMainLane(tables: ChannelTables, from: number, before: number, maxBytes: number) {
  const sql = `SELECT id, epoch, count, text_bytes FROM segments WHERE id >= ? AND id < ? AND parked_lane IS NULL
    ORDER BY id LIMIT ${MOST_SEGMENTS_AT_ONCE}`;
  const page = tables.db.all<Summary>(sql, from, before);
  for (let rest = page; rest.length > 0; ) {
    const run = leadingRun(rest, maxBytes);
    const mayGrow = run.length === rest.length;
    const last = (run.at(-1) ?? (rest[0] as Summary)).id;
    if (run.length >= (mayGrow ? WORTH_MERGING : 2)) {
      merge(tables, { sink: "", lane: MAIN_LANE }, run);
      return { from: mayGrow ? last : last + 1, hasMore: true };
    }
    if (mayGrow) return { from: (run[0] as Summary).id, hasMore: page.length === MOST_SEGMENTS_AT_ONCE };
    rest = rest.slice(Math.max(1, run.length));
  }
  const isLastPage = page.length < MOST_SEGMENTS_AT_ONCE;
  return { from: isLastPage ? Math.max(from, before) : (page.at(-1) as Summary).id + 1, hasMore: !isLastPage };
}

/** Merges the newest segments of a parked lane, which gains one with each batch. */
export function mergeParkedLane(tables: ChannelTables, queue: Queue, maxBytes: number): void {
  const sql = `SELECT id, epoch, segments.count, text_bytes FROM holds JOIN segments ON id = segment
    WHERE sink = ? AND lane = ? ORDER BY holds.last DESC LIMIT ${MOST_SEGMENTS_AT_ONCE}`;
  const newestFirst = leadingRun(tables.db.all<Summary>(sql, queue.sink, queue.lane), maxBytes);
  if (newestFirst.length >= WORTH_MERGING) merge(tables, queue, newestFirst.toReversed());
}
