import type { StateChange } from "../event/message.ts";

/** The space's name, the quotes and SQLite's own bytes. */
const ROW_BYTES = 50;
/** SQLite keeps a row of up to this size in its page. Of a longer one it moves most into pages of its own. */
const LONGEST_INLINE_BYTES = 1000;
const PAGE_BYTES = 4096;
/** Pages are about two thirds full. */
const SLACK = 1.5;

/** About what a key and its value take in the channel's file, for those who must keep to a share of it. */
export function storedBytes({ key, value }: StateChange, moreBytes = 0): number {
  const bytes = ROW_BYTES + moreBytes + Buffer.byteLength(JSON.stringify(key + (value ?? "")));
  if (bytes <= LONGEST_INLINE_BYTES) return Math.ceil(SLACK * bytes);
  return SLACK * LONGEST_INLINE_BYTES + PAGE_BYTES * Math.ceil((bytes - LONGEST_INLINE_BYTES / 2) / PAGE_BYTES);
}
