import type { Event } from "../event/event.ts";
import type { Message } from "../event/message.ts";
import { decodeSegment } from "../event/segment-text.ts";
import { parseStored, quote } from "./database.ts";
import { type CompressedText, expandedAtOnce } from "./huge-text.ts";
import { type ChannelTables, countsOf } from "./ledger.ts";

interface LetterBase {
  timeMs: number;
  reason: string;
}

/** An event that one sink could not deliver. */
export interface EventLetter<Text = string> extends LetterBase {
  sink: string;
  /** A segment text of this one event. */
  text: Text;
}

/** A message that its source's inputs could not read. */
export interface MessageLetter extends LetterBase {
  source: string;
  message: Message;
  /** Only the start of the body was kept, so it can't be replayed. */
  isCut: boolean;
}

export type NewLetter = EventLetter<string | CompressedText> | MessageLetter;
export type Letter = (EventLetter | MessageLetter) & { id: number };

/** A letter must pass every test that is given. */
export interface LetterFilter {
  id?: number | undefined;
  sink?: string | undefined;
  source?: string | undefined;
  /** Part of the reason, in any letter case. */
  reason?: string | undefined;
  /** Part of the reason, the sink, the source, the address, or the event's ids or type. */
  search?: string | undefined;
  /** The highest id. */
  through?: number | undefined;
  beforeMs?: number | undefined;
  sinceMs?: number | undefined;
}

export interface LetterPage {
  letters: Letter[];
  /** Where the next page starts, if there may be one. */
  nextAfter: number | undefined;
}

export interface LetterRow {
  id: number;
  sink: string | null;
  time_ms: number;
  bytes: number;
  reason: string;
  about: string;
  body: Uint8Array;
}

type About = { source: string; isCut: boolean; message: Omit<Message, "body"> };
/** Set if the body is compressed, as that of a huge event is. */
type EventAbout = { textBytes?: number };
type Size = Pick<LetterRow, "id" | "sink" | "bytes">;

const ROW_OVERHEAD_BYTES = 64;
const LONGEST_REASON = 2000;
const MOST_ROWS_SCANNED = 1000;

function contentOf(letter: NewLetter): [body: Uint8Array, About | EventAbout] {
  if (!("sink" in letter)) {
    const { body, ...message } = letter.message;
    return [body, { source: letter.source, isCut: letter.isCut, message }];
  }
  const { text } = letter;
  return typeof text === "string" ? [Buffer.from(text), {}] : [text.data, { textBytes: text.textBytes }];
}

export function letterRow(letter: NewLetter): Omit<LetterRow, "id"> {
  const [body, details] = contentOf(letter);
  const reason = quote(letter.reason.slice(0, LONGEST_REASON));
  const about = JSON.stringify(details);
  const bytes = body.length + Buffer.byteLength(reason + about) + ROW_OVERHEAD_BYTES;
  return { sink: "sink" in letter ? letter.sink : null, time_ms: letter.timeMs, bytes, reason, about, body };
}

export function letterOf(row: LetterRow): Letter {
  const base = { id: row.id, timeMs: row.time_ms, reason: parseStored<string>(row.reason) };
  if (row.sink !== null) {
    const { textBytes } = parseStored<EventAbout>(row.about);
    const text = textBytes ? expandedAtOnce({ data: row.body, textBytes }) : Buffer.from(row.body).toString();
    return { ...base, sink: row.sink, text };
  }
  const about = parseStored<About>(row.about);
  return { ...base, ...about, message: { ...about.message, body: row.body } };
}

function countLetter({ ledger }: ChannelTables, { sink, bytes }: Omit<Size, "id">, change: 1 | -1): void {
  ledger.letters.bytes += change * bytes;
  if (sink === null) ledger.letters.unreadable += change;
  else countsOf(ledger, sink).dead += change;
}

export function insertLetter(tables: ChannelTables, row: Omit<LetterRow, "id">, id = tables.ledger.nextLetter++): void {
  const values = [id, row.sink, row.time_ms, row.bytes, row.reason, row.about, row.body];
  tables.db.run("INSERT INTO dead_letters VALUES (?, ?, ?, ?, ?, ?, ?)", ...values);
  countLetter(tables, row, 1);
}

/** Gives what was removed. The caller counts where it went. */
export function removeLetter(tables: ChannelTables, id: number): Size | undefined {
  const row = tables.db.first<Size>("SELECT id, sink, bytes FROM dead_letters WHERE id = ?", id);
  if (!row) return undefined;
  tables.db.run("DELETE FROM dead_letters WHERE id = ?", id);
  countLetter(tables, row, -1);
  return row;
}

export function discardLetter(tables: ChannelTables, id: number): boolean {
  const row = removeLetter(tables, id);
  if (row?.sink === null) tables.ledger.letters.discarded++;
  else if (row) countsOf(tables.ledger, row.sink).dropped++;
  return row !== undefined;
}

export function restateLetter(tables: ChannelTables, id: number, text: string): void {
  const row = tables.db.first<LetterRow>("SELECT * FROM dead_letters WHERE id = ?", id);
  const reason = quote(text.slice(0, LONGEST_REASON));
  if (!row || row.reason === reason) return;
  const grownBytes = Buffer.byteLength(reason) - Buffer.byteLength(row.reason);
  tables.db.run("UPDATE dead_letters SET reason = ?, bytes = bytes + ? WHERE id = ?", reason, grownBytes, id);
  tables.ledger.letters.bytes += grownBytes;
}

/** Makes room under the cap by discarding the oldest unreadable messages, but only if that is enough. */
export function makeRoomForLetter(tables: ChannelTables, bytes: number, capBytes: number): boolean {
  const sql = "SELECT id, bytes FROM dead_letters WHERE sink IS NULL AND id > ? ORDER BY id LIMIT 1";
  const doomed: number[] = [];
  for (let excess = tables.ledger.letters.bytes + bytes - capBytes; excess > 0; ) {
    const oldest = bytes > capBytes ? undefined : tables.db.first<Size>(sql, doomed.at(-1) ?? 0);
    if (!oldest) return false;
    doomed.push(oldest.id);
    excess -= oldest.bytes;
  }
  for (const id of doomed) discardLetter(tables, id);
  return true;
}

function wordsOf(letter: Letter): string[] {
  if (!("sink" in letter)) return [letter.reason, letter.source, letter.message.address];
  const { eventId, entityId, entityType, original } = decodeSegment(letter.text, "", [0])[0] as Event;
  return [letter.reason, letter.sink, eventId, entityId, entityType, original?.entityId ?? ""];
}

function passes(
  letter: Letter,
  { id, through, sink, source, reason, search, beforeMs, sinceMs }: LetterFilter,
): boolean {
  return (
    (through === undefined || letter.id <= through) &&
    (id === undefined || letter.id === id) &&
    (sink === undefined || ("sink" in letter && letter.sink === sink)) &&
    (source === undefined || ("source" in letter && letter.source === source)) &&
    (reason === undefined || letter.reason.toLowerCase().includes(reason.toLowerCase())) &&
    (beforeMs === undefined || letter.timeMs <= beforeMs) &&
    (sinceMs === undefined || letter.timeMs >= sinceMs) &&
    (search === undefined || wordsOf(letter).some((word) => word.toLowerCase().includes(search.trim().toLowerCase())))
  );
}

/** Does a bounded amount of work, so a page can be empty and still have a next one. */
export function findLetters({ db }: ChannelTables, filter: LetterFilter, after: number, maxBytes: number): LetterPage {
  // A compressed one ends the page, whatever room it takes here.
  const weight = "iif(sink IS NULL OR about = '{}', bytes, ?)";
  const sql = `SELECT id, ${weight} AS bytes FROM dead_letters WHERE id > ? AND id <= ? ORDER BY id LIMIT ${MOST_ROWS_SCANNED}`;
  const sizes = db.all<Size>(
    sql,
    maxBytes,
    Math.max(after, (filter.id ?? 0) - 1),
    filter.id ?? Number.MAX_SAFE_INTEGER,
  );
  let bytes = 0;
  const filling = sizes.find((size) => {
    bytes += size.bytes;
    return bytes >= maxBytes;
  });
  const last = (filling ?? sizes.at(-1))?.id;
  if (last === undefined) return { letters: [], nextAfter: undefined };
  const rows = db.all<LetterRow>("SELECT * FROM dead_letters WHERE id BETWEEN ? AND ?", sizes[0]?.id ?? 0, last);
  const isEnd = sizes.length < MOST_ROWS_SCANNED && last === sizes.at(-1)?.id;
  return {
    letters: rows.map(letterOf).filter((letter) => passes(letter, filter)),
    nextAfter: isEnd ? undefined : last,
  };
}
