// A hold is the exact set of a segment's events that one sink still needs. A sink's oldest hold is its cursor, and a
// segment is deleted with its last hold.

import { packSequences, risingLookup, unpackSequences } from "../event/sequences.ts";
import { corruption, parseStored } from "./database.ts";
import { type ChannelTables, countsOf } from "./ledger.ts";
import { deleteSegment, type SegmentRow } from "./segments.ts";

/** The lane that new events join. Each parked destination has a lane of its own, named by its quoted key. */
export const MAIN_LANE = "";

export interface Queue {
  sink: string;
  lane: string;
}

export interface Hold extends Queue {
  /** The segment's last sequence, which orders the lane. */
  last: number;
  segment: number;
  /** The sink's name when the events arrived, under which stores keep their marks. */
  routed_as: string;
  count: number;
  sequences: Uint8Array;
}

const PAGE_ROWS = 64;

export function heldSequences(hold: Hold): number[] {
  const sequences = hold.sequences instanceof Uint8Array ? unpackSequences(hold.sequences) : [];
  const isLane = hold.lane === MAIN_LANE || typeof parseStored(hold.lane) === "string";
  if (!isLane || sequences.length !== hold.count || !((sequences.at(-1) ?? Number.NaN) <= hold.last)) {
    throw corruption(`the list of events that sink "${hold.sink}" needs from segment ${hold.segment} is damaged`);
  }
  return sequences;
}

function countHeld({ ledger }: ChannelTables, { sink, lane }: Queue, change: number): void {
  countsOf(ledger, sink)[lane === MAIN_LANE ? "queued" : "parked"] += change;
}

export function addHold(
  tables: ChannelTables,
  queue: Queue,
  routedAs: string,
  segment: SegmentRow,
  sequences: number[],
): void {
  const values = [queue.sink, queue.lane, segment.last, segment.id, routedAs, sequences.length];
  tables.db.run("INSERT INTO holds VALUES (?, ?, ?, ?, ?, ?, ?)", ...values, packSequences(sequences));
  countHeld(tables, queue, sequences.length);
}

/** A lane's holds in order, read a page at a time. */
export function* holdsOf({ db }: ChannelTables, { sink, lane }: Queue, fromSequence = 0): Generator<Hold> {
  const sql = `SELECT * FROM holds WHERE sink = ? AND lane = ? AND last >= ? ORDER BY last LIMIT ${PAGE_ROWS}`;
  for (let from = fromSequence; ; ) {
    const page = db.all<Hold>(sql, sink, lane, from);
    if (page.some((hold) => !(hold.last >= from))) throw corruption(`the events of sink "${sink}" are out of order`);
    yield* page;
    if (page.length < PAGE_ROWS) return;
    from = (page.at(-1) as Hold).last + 1;
  }
}

/** The holds that may have some of these rising sequences. */
export function* holdsWith({ db }: ChannelTables, { sink, lane }: Queue, sequences: number[]): Generator<Hold> {
  const sql = "SELECT * FROM holds WHERE sink = ? AND lane = ? AND last >= ? ORDER BY last LIMIT 1";
  let passed = 0;
  for (const sequence of sequences) {
    if (sequence <= passed) continue;
    const hold = db.first<Hold>(sql, sink, lane, sequence);
    if (!hold) return;
    passed = hold.last;
    yield hold;
  }
}

export function heldAmong(tables: ChannelTables, queue: Queue, sequences: number[]): number[] {
  return sequences.filter(risingLookup([...holdsWith(tables, queue, sequences)].flatMap(heldSequences)));
}

/** Up to `most` of a lane's newest sequences within the bounds, in rising order. */
export function newestHeld({ db }: ChannelTables, queue: Queue, after: number, through: number, most: number) {
  const sql = `SELECT * FROM holds WHERE sink = ? AND lane = ? AND last > ? AND last < ? ORDER BY last DESC
    LIMIT ${PAGE_ROWS}`;
  let newest: number[] = [];
  for (let before = Number.MAX_SAFE_INTEGER; newest.length < most; ) {
    const page = db.all<Hold>(sql, queue.sink, queue.lane, after, before).toReversed();
    if (!page[0]) break;
    newest = [...page.flatMap(heldSequences).filter((each) => each > after && each <= through), ...newest];
    before = page[0].last;
  }
  return newest.slice(-most);
}

export function isEmpty({ db }: ChannelTables, { sink, lane }: Queue): boolean {
  return !db.first("SELECT 1 FROM holds WHERE sink = ? AND lane = ? LIMIT 1", sink, lane);
}

export function parkedLanes({ db, ledger }: ChannelTables, sink: string, most = Number.POSITIVE_INFINITY): string[] {
  const next = (after: string) =>
    db.first<Queue>("SELECT lane FROM holds WHERE sink = ? AND lane > ? ORDER BY lane LIMIT 1", sink, after)?.lane;
  const lanes: string[] = [];
  for (let lane = next(MAIN_LANE); lane !== undefined && lanes.length < most; lane = next(lane)) lanes.push(lane);
  if (lanes.length === 0 && ledger.sinks.get(sink)?.parked)
    throw corruption(`the parked events of sink "${sink}" can't be found`);
  return lanes;
}

/** All holds on the segment that `hold` is on. Only the main lane shares segments. */
export function holdersOf({ db, ledger }: ChannelTables, hold: Pick<Hold, "sink" | "lane" | "last">): Hold[] {
  const sinks = hold.lane === MAIN_LANE ? [...ledger.sinks.keys()] : [hold.sink];
  const sql = "SELECT * FROM holds WHERE sink = ? AND lane = ? AND last = ?";
  return sinks.flatMap((sink) => db.all<Hold>(sql, sink, hold.lane, hold.last));
}

export function removeHold(tables: ChannelTables, hold: Hold): void {
  tables.db.run("DELETE FROM holds WHERE sink = ? AND lane = ? AND last = ?", hold.sink, hold.lane, hold.last);
  countHeld(tables, hold, -hold.count);
  if (holdersOf(tables, hold).length === 0) deleteSegment(tables, hold.segment);
}

/** Gives up a hold's events undelivered, and counts them. */
export function dropHold(tables: ChannelTables, hold: Hold): void {
  removeHold(tables, hold);
  countsOf(tables.ledger, hold.sink).dropped += hold.count;
}

/** Takes events out of a lane. The caller counts where they went. */
export function release(tables: ChannelTables, queue: Queue, unsorted: readonly number[]): void {
  const sequences = unsorted.toSorted((a, b) => a - b);
  const highest = sequences.at(-1);
  if (highest === undefined) return;
  const isReleased = risingLookup(sequences);
  let found = 0;
  for (const hold of holdsOf(tables, queue, sequences[0])) {
    const kept = heldSequences(hold).filter((sequence) => !isReleased(sequence));
    found += hold.count - kept.length;
    if (kept.length === 0) {
      removeHold(tables, hold);
    } else if (kept.length < hold.count) {
      const sql = "UPDATE holds SET count = ?, sequences = ? WHERE sink = ? AND lane = ? AND last = ?";
      tables.db.run(sql, kept.length, packSequences(kept), hold.sink, hold.lane, hold.last);
      countHeld(tables, queue, kept.length - hold.count);
    }
    if (hold.last >= highest) break;
  }
  // The others were dropped to make room while delivery had them in hand, so they were not lost after all.
  const counts = countsOf(tables.ledger, queue.sink);
  counts.dropped -= sequences.length - found;
  // Or damage took them together with their counts.
  counts.accepted += Math.max(0, -counts.dropped);
  counts.dropped = Math.max(0, counts.dropped);
}
