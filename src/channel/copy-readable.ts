// Copies whatever can still be read from a damaged database into an empty one, and works out the counters anew.

import { risingLookup, unpackSequences } from "../event/sequences.ts";
import type { Cell, Connection } from "./database.ts";
import { insertLetter, type LetterRow, letterOf } from "./dead-letters.ts";
import { addHold, type Hold, heldSequences, holdersOf, holdsOf, MAIN_LANE, parkedLanes, release } from "./holds.ts";
import { type ChannelTables, countsOf, type Ledger, loadLedger, newLedger, type SinkCounts } from "./ledger.ts";
import { findSegment, insertSegment, isIntact, type SegmentRow } from "./segments.ts";
import { isIntactSlice, type StagedSlice, stageSlice } from "./staging.ts";

export interface Recovered {
  ledger: Ledger;
  summary: string;
}

/** How far past an unreadable place single ids are tried. */
const MOST_IDS_PROBED = 20_000;

function attempt<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}

/** Walks a table from both ends up to the damage, a row at a time. Tells whether it got all the way through. */
function walk<Row>(db: Connection, table: string, key: (keyof Row & string)[], visit: (row: Row) => void): boolean {
  const walkFrom = (order: "ASC" | "DESC") => {
    const tail = `ORDER BY ${key.map((column) => `${column} ${order}`)} LIMIT 1`;
    const next = `SELECT * FROM ${table} WHERE (${key}) ${order === "ASC" ? ">" : "<"} (${key.map(() => "?")}) ${tail}`;
    // Damaged keys can lead in a circle.
    const seen = new Set<string>();
    let rows = attempt(() => db.all<Row>(`SELECT * FROM ${table} ${tail}`));
    for (let row = rows?.[0]; row; row = rows?.[0]) {
      const place = key.map((column) => row[column] as Cell);
      if (seen.has(String(place))) return false;
      seen.add(String(place));
      visit(row);
      rows = attempt(() => db.all<Row>(next, ...place));
    }
    return rows !== undefined;
  };
  if (walkFrom("ASC")) return true;
  walkFrom("DESC");
  return false;
}

/** For tables keyed by `id`, whose rows between two damaged places can be reached one by one. Visits each row once. */
function walkIds<Row extends { id: number }>(
  db: Connection,
  table: string,
  hints: number[],
  visit: (row: Row) => void,
) {
  const visited = new Set<number>();
  const once = (row: Row | undefined) => {
    if (!row || visited.has(row.id)) return;
    visited.add(row.id);
    visit(row);
  };
  if (walk<Row>(db, table, ["id"], once)) return;
  const probe = (id: number) => once(attempt(() => db.first<Row>(`SELECT * FROM ${table} WHERE id = ?`, id)));
  for (const id of hints) if (!visited.has(id)) probe(id);
  let misses = 0;
  for (let id = [...visited][0] ?? 1; misses < MOST_IDS_PROBED; id++) {
    if (!visited.has(id)) probe(id);
    misses = visited.has(id) ? 0 : misses + 1;
  }
}

function readHolds(source: Connection): Hold[] {
  const holds = new Map<string, Hold>();
  walk<Hold>(source, "holds", ["sink", "lane", "last"], (hold) => {
    if (attempt(() => heldSequences(hold))) holds.set(JSON.stringify([hold.sink, hold.lane, hold.last]), hold);
  });
  return [...holds.values()];
}

function copySegment(tables: ChannelTables, segment: SegmentRow, holds: Hold[], unsureSinks: string[]): void {
  const sequences = unpackSequences(segment.sequences);
  for (const hold of holds) {
    const held = heldSequences(hold);
    addHold(tables, hold, hold.routed_as, segment, held.every(risingLookup(sequences)) ? held : sequences);
  }
  // A sink whose list is lost gets everything that might have been on it: better twice than never.
  const queue = { sink: segment.parked_sink ?? "", lane: segment.parked_lane ?? MAIN_LANE, last: segment.last };
  for (const sink of unsureSinks) {
    const mayBeOwn = queue.lane === MAIN_LANE || queue.sink === sink;
    if (mayBeOwn && !holds.some((hold) => hold.sink === sink))
      addHold(tables, { ...queue, sink }, sink, segment, sequences);
  }
  if (holdersOf(tables, queue).length > 0) insertSegment(tables, segment);
  tables.ledger.nextSequence = Math.max(tables.ledger.nextSequence, segment.last + 1);
  tables.ledger.nextSegment = Math.max(tables.ledger.nextSegment, segment.id + 1);
}

/** A sink that was given whole segments may have parked some of their events already. */
function unqueueParked(tables: ChannelTables, sink: string): void {
  const { accepted, dropped } = countsOf(tables.ledger, sink);
  for (const lane of parkedLanes(tables, sink)) {
    for (const hold of holdsOf(tables, { sink, lane })) release(tables, { sink, lane: MAIN_LANE }, heldSequences(hold));
  }
  Object.assign(countsOf(tables.ledger, sink), { accepted, dropped });
}

const waiting = (counts: SinkCounts | undefined) => (counts ? counts.queued + counts.parked + counts.dead : 0);

export function copyReadable(source: Connection, db: Connection, configuredSinks: string[]): Recovered {
  const before = attempt(() => loadLedger(source));
  const ledger = structuredClone(before) ?? newLedger();
  const tables = { db, ledger };
  ledger.letters = { ...ledger.letters, bytes: 0, unreadable: 0 };
  ledger.staged = 0;
  for (const counts of ledger.sinks.values()) Object.assign(counts, { queued: 0, parked: 0, dead: 0 });

  const holds = readHolds(source).filter(({ sink }) => before?.sinks.has(sink) ?? true);
  const unsureSinks = [...(before?.sinks.keys() ?? configuredSinks)].filter((sink) => {
    const held = holds.reduce((sum, hold) => sum + (hold.sink === sink ? hold.count : 0), 0);
    const counts = before?.sinks.get(sink);
    return counts ? held < counts.queued + counts.parked : held === 0;
  });
  const holdsBySegment = Map.groupBy(holds, (hold) => hold.segment);
  // A hold names its segment in two ways, of which damage may have changed one.
  const placeOf = (sink: string | null, lane: string | null, last: number) =>
    JSON.stringify(lane ? [sink, lane, last] : last);
  const holdsByPlace = Map.groupBy(holds, ({ sink, lane, last }) => placeOf(sink, lane, last));
  let segments = 0;
  walkIds<SegmentRow>(source, "segments", [...holdsBySegment.keys()], (row) => {
    if (!isIntact(row)) return;
    const own =
      holdsByPlace.get(placeOf(row.parked_sink, row.parked_lane, row.last)) ?? holdsBySegment.get(row.id) ?? [];
    copySegment(tables, row, own, unsureSinks);
    segments++;
  });
  walkIds<LetterRow>(source, "dead_letters", [], (row) => {
    if (attempt(() => letterOf(row))) insertLetter(tables, row, row.id);
    ledger.nextLetter = Math.max(ledger.nextLetter, row.id + 1);
  });
  walkIds<StagedSlice>(source, "staged", [], (slice) => {
    if (isIntactSlice(slice)) stageSlice(tables, slice, slice.done, slice.id);
  });
  walk<Record<"space" | "key" | "value", string>>(source, "state", ["space", "key"], ({ space, key, value }) => {
    const isReadable = attempt(() => [JSON.parse(key), JSON.parse(value)]);
    if (isReadable) db.run("INSERT OR IGNORE INTO state VALUES (?, ?, ?)", space, key, value);
  });

  for (const sink of unsureSinks) unqueueParked(tables, sink);

  let lost = 0;
  for (const sink of ledger.sinks.keys()) {
    const counts = countsOf(ledger, sink);
    const missing = waiting(before?.sinks.get(sink)) - waiting(counts);
    counts.dropped += Math.max(0, missing);
    counts.accepted += Math.max(0, -missing);
    lost = Math.max(lost, missing);
  }
  lost += Math.max(0, (before?.staged ?? 0) - ledger.staged);
  ledger.damage.events += lost;
  ledger.damage.segments += [...holdsBySegment.keys()].filter((id) => !findSegment(tables, id)).length;
  const loss = before ? `${lost} events are lost` : "its counters are lost, and with them the size of the loss";
  return { ledger, summary: `${segments} segments were recovered, and ${loss}` };
}
