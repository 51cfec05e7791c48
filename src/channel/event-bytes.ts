// How much room an event takes once its segment is merged. The file's size can't tell while a backlog is young, since
// most of it is then overhead that merging takes away.
import { decodeSegment, encodeSegment, entryOf } from "../event/segment-text.ts";
import type { ChannelDb } from "./channel-db.ts";
import { buildSegment, contentOf, findSegment, isIntact } from "./segments.ts";

const SAMPLE = { segments: 400, events: 2000, textBytes: 1_000_000 };
/** So many are compressed as well as they ever will be. */
const MERGED_EVENTS = 400;
/** Pages are never quite full. */
const PAGE_OVERHEAD = 1.15;

interface Size {
  id: number;
  count: number;
  text_bytes: number;
  bytes: number;
}

export function eventBytes(channelDb: ChannelDb): number | undefined {
  const sql = `SELECT id, count, text_bytes, length(data) AS bytes FROM segments ORDER BY id DESC LIMIT ${SAMPLE.segments}`;
  const newest = channelDb.db.all<Size>(sql);
  const merged = newest.find(({ count, text_bytes }) => count >= MERGED_EVENTS || text_bytes >= SAMPLE.textBytes / 2);
  if (merged) return (PAGE_OVERHEAD * merged.bytes) / merged.count;

  let [events, textBytes] = [0, 0];
  const sample = newest.filter((size) => {
    const fits = events < SAMPLE.events && textBytes < SAMPLE.textBytes;
    [events, textBytes] = [events + size.count, textBytes + size.text_bytes];
    return fits;
  });
  const entries = sample.reverse().flatMap(({ id }) => {
    const row = findSegment(channelDb, id);
    if (!row || !isIntact(row)) return [];
    const { text, epoch, sequences } = contentOf(row);
    return decodeSegment(text, epoch, sequences).map((event) => entryOf(event, epoch));
  });
  if (entries.length < 2) return undefined;
  // The difference leaves out the names, which a segment holds only once.
  const half = entries.length >> 1;
  const bytesOf = (count: number) =>
    buildSegment(0, { epoch: "", sequences: [], text: encodeSegment(entries.slice(0, count)) }).data.length;
  return (PAGE_OVERHEAD * (bytesOf(entries.length) - bytesOf(half))) / (entries.length - half);
}
