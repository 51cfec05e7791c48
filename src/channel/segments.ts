// Segment rows: compressed, checksummed runs of events, each stored once.
import { constants, crc32, zstdCompressSync } from "node:zlib";
import { deflateSync, inflateSync } from "fflate";
import { collectCopies } from "../base/collector.ts";
import { packSequences, unpackSequences } from "../event/sequences.ts";
import { expandedAtOnce, firstArrivalMs, type SegmentText, segmentOf, shared, TIME_BYTES } from "./huge-text.ts";
import type { ChannelTables } from "./ledger.ts";

export interface SegmentRow {
  id: number;
  /** Set on a copy that was made for one parked destination. */
  parked_sink: string | null;
  parked_lane: string | null;
  epoch: string;
  last: number;
  count: number;
  text_bytes: number;
  checksum: number;
  sequences: Uint8Array;
  data: Uint8Array;
  /** How `data` is to be read. Missing in the rows of a format 1 file that is being salvaged. */
  encoding?: number;
}

/** What `decodeSegment` needs. */
export interface SegmentContent<Text = string> {
  epoch: string;
  sequences: number[];
  text: Text;
}

const COMPRESSION = { params: { [constants.ZSTD_c_compressionLevel]: 3 } };

/** JSON in columns (event/segment-text.ts), compressed with zstd. Another encoding needs a number, not a migration. */
const JSON_COLUMNS = 1;
/** The same for a few events, deflated with `dictionary`. Twice as many rows then share a page, which spares flash. */
const SHORT_JSON_COLUMNS = 2;
/** The first of these after a double with the time of the first arrival, which status can then tell without decoding. */
const HUGE_JSON_COLUMNS = 3;
const LONGEST_SHORT_BYTES = 1000;
/** Part of the format, so it never changes. Deno's own zlib passes over a dictionary. */
const dictionary = Buffer.from(
  '{"scopes":[{"gateway":"","service":"default","servicePath":"/","entityType":""}],"layouts":[{"headings":[{"name":' +
    '"","type":"Number"},{"name":""},{"name":""}],"columns":[[0],[""]]}],"originalId":[],"scope":[0],"layout":[0],' +
    '"entityId":[""],"receivedStepMs":[1800000000000],"time":[0],"rarities":[0]}',
);

function checksumOf({
  epoch,
  last,
  count,
  sequences,
  data,
  encoding = JSON_COLUMNS,
}: Omit<SegmentRow, "checksum">): number {
  return crc32(
    data,
    crc32(sequences, crc32(`${epoch} ${last} ${count}${encoding === JSON_COLUMNS ? "" : ` ${encoding}`}`)),
  );
}

function storedText(given: SegmentText): Pick<SegmentRow, "text_bytes" | "data" | "encoding"> {
  if (typeof given !== "string")
    return { text_bytes: given.textBytes, data: given.stored, encoding: HUGE_JSON_COLUMNS };
  collectCopies(given.length);
  const text = Buffer.from(given);
  return text.length <= LONGEST_SHORT_BYTES
    ? { text_bytes: text.length, data: deflateSync(text, { dictionary, mem: 0 }), encoding: SHORT_JSON_COLUMNS }
    : { text_bytes: text.length, data: zstdCompressSync(text, COMPRESSION), encoding: JSON_COLUMNS };
}

export function buildSegment(
  id: number,
  content: SegmentContent<SegmentText>,
  parked?: { sink: string; lane: string },
): SegmentRow {
  const row = {
    id,
    parked_sink: parked?.sink ?? null,
    parked_lane: parked?.lane ?? null,
    epoch: content.epoch,
    last: content.sequences.at(-1) ?? 0,
    count: content.sequences.length,
    sequences: packSequences(content.sequences),
    ...storedText(content.text),
  };
  return { ...row, checksum: checksumOf(row) };
}

export function isIntact(row: SegmentRow): boolean {
  return row.data instanceof Uint8Array && row.sequences instanceof Uint8Array && checksumOf(row) === row.checksum;
}

export const isHuge = ({ encoding }: SegmentRow) => encoding === HUGE_JSON_COLUMNS;

/** Undefined for an ordinary segment. It spares the copies and the checksum of the whole. */
export function hugeArrivalMs({ db }: Pick<ChannelTables, "db">, id: number): number | undefined {
  const sql = `SELECT substr(data, 1, ${TIME_BYTES}) AS head FROM segments WHERE id = ? AND encoding = ?`;
  const head = db.first<{ head: Uint8Array }>(sql, id, HUGE_JSON_COLUMNS)?.head;
  return head?.length === TIME_BYTES ? firstArrivalMs(head) : undefined;
}

export function contentOf(row: SegmentRow): SegmentContent {
  const isShort = row.encoding === SHORT_JSON_COLUMNS;
  const huge = isHuge(row) ? segmentOf(row.data, row.text_bytes) : undefined;
  if (!isShort && !huge && row.encoding !== JSON_COLUMNS) {
    throw new Error(`segment ${row.id} has encoding ${row.encoding}, which only a newer cygnet reads`);
  }
  const text = isShort
    ? Buffer.from(inflateSync(row.data, { dictionary })).toString()
    : expandedAtOnce(huge ?? { data: row.data, textBytes: row.text_bytes });
  collectCopies(text.length);
  return { epoch: row.epoch, sequences: unpackSequences(row.sequences), text };
}

/** Like `contentOf`, but leaves a huge text for the other thread to expand. */
export function contentToSend(row: SegmentRow): SegmentContent<SegmentText> {
  if (!isHuge(row)) return contentOf(row);
  const text = segmentOf(shared([row.data]), row.text_bytes);
  collectCopies(row.text_bytes);
  return { epoch: row.epoch, sequences: unpackSequences(row.sequences), text };
}

export function insertSegment({ db }: ChannelTables, row: SegmentRow): void {
  const { id, parked_sink, parked_lane, epoch, last, count, text_bytes, checksum, sequences, data } = row;
  const values = [id, parked_sink, parked_lane, epoch, last, count, text_bytes, checksum, sequences, data];
  db.run("INSERT INTO segments VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", ...values, row.encoding ?? JSON_COLUMNS);
  collectCopies(text_bytes);
}

/** Without reading its data. */
export function textBytesOf({ db }: Pick<ChannelTables, "db">, id: number): number {
  return db.first<Pick<SegmentRow, "text_bytes">>("SELECT text_bytes FROM segments WHERE id = ?", id)?.text_bytes ?? 0;
}

export function findSegment({ db }: Pick<ChannelTables, "db">, id: number): SegmentRow | undefined {
  return db.first<SegmentRow>("SELECT * FROM segments WHERE id = ?", id);
}

export function deleteSegment({ db }: ChannelTables, id: number): void {
  db.run("DELETE FROM segments WHERE id = ?", id);
}
