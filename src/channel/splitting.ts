// Format 1 stored a whole message in one segment, however large. Those are cut up, since a sink decodes a segment whole.
import { errorCode } from "../base/errors.ts";
import type { Event } from "../event/event.ts";
import { stringifyJson } from "../event/json.ts";
import { encodeSegment, entryOf, eventReader } from "../event/segment-text.ts";
import { SLICE_EVENTS } from "../event/size.ts";
import type { ChannelDb } from "./channel-db.ts";
import { addHold, heldSequences, holdersOf, MAIN_LANE, removeHold } from "./holds.ts";
import { buildSegment, contentOf, findSegment, insertSegment, isIntact, type SegmentRow } from "./segments.ts";
import { loadState, storeState } from "./state.ts";

/** Its keys are the ids of the segments that the migration found too large. */
const SPACE = "oversized";
const PIECE_VALUE_BYTES = 250_000;

/** The needed events in runs of about a slice. None is small, or merging would join it with segments far from it. */
function* runsOf(row: SegmentRow, needed: ReadonlySet<number>): Generator<{ events: Event[]; isLast: boolean }> {
  const { text, epoch, sequences } = contentOf(row);
  const readEvent = eventReader(text, epoch);
  let full: Event[] = [];
  let filling: Event[] = [];
  let bytes = 0;
  for (const sequence of sequences) {
    const event = readEvent(sequence);
    if (!needed.has(sequence)) continue;
    filling.push(event);
    bytes += stringifyJson(event.attrs.map(({ value }) => value)).length;
    if (filling.length < SLICE_EVENTS && bytes < PIECE_VALUE_BYTES) continue;
    if (full.length > 0) yield { events: full, isLast: false };
    [full, filling, bytes] = [filling, [], 0];
  }
  yield { events: [...full, ...filling], isLast: true };
}

function split(channelDb: ChannelDb, row: SegmentRow): void {
  const { id, epoch, last, parked_sink, parked_lane } = row;
  const queue = { sink: parked_sink ?? "", lane: parked_lane ?? MAIN_LANE };
  const holders = holdersOf(channelDb, { ...queue, last }).map((hold) => ({ hold, held: heldSequences(hold) }));
  const needed = new Set(holders.flatMap(({ held }) => held));
  for (const { hold } of holders) removeHold(channelDb, hold);
  for (const { events, isLast } of holders.length > 0 ? runsOf(row, needed) : []) {
    const text = encodeSegment(events.map((event) => entryOf(event, epoch)));
    const content = { epoch, sequences: events.map(({ sequence }) => sequence), text };
    // The last piece keeps the id, which stands between the small segments before and after it until it is delivered.
    const piece = buildSegment(isLast ? id : channelDb.ledger.nextSegment++, content, parked_lane ? queue : undefined);
    insertSegment(channelDb, piece);
    for (const { hold, held } of holders) {
      const end = held.findIndex((sequence) => sequence > piece.last);
      const own = held.splice(0, end === -1 ? held.length : end);
      if (own.length > 0) addHold(channelDb, hold, hold.routed_as, piece, own);
    }
  }
}

/** Each segment is one transaction. Those for which the disk has no room stay whole until the next start. */
export function splitOversized(channelDb: ChannelDb): void {
  try {
    for (const key of loadState(channelDb.db, SPACE).keys()) {
      const row = findSegment(channelDb, Number(key));
      channelDb.transact(() => {
        if (row && isIntact(row)) split(channelDb, row);
        storeState(channelDb.db, [{ space: SPACE, key, value: null }]);
      });
    }
  } catch (error) {
    if (!/^SQLITE_(FULL|IOERR)/.test(errorCode(error) ?? "")) throw error;
  }
}
