import type { StateChange } from "../event/message.ts";
import { FORMAT_1_PAGE_BYTES, PAGE_BYTES } from "./options.ts";

/** The space's name, the quotes and SQLite's own bytes. */
const ROW_BYTES = 50;
/** Pages are about two thirds full. */
const SLACK = 1.5;

function inPagesOf(pageBytes: number, bytes: number): number {
  // SQLite keeps a row of up to this size in its page. Of a longer one it moves most into pages of its own.
  const longestInline = pageBytes / 4 - 24;
  if (bytes <= longestInline) return Math.ceil(SLACK * bytes);
  return SLACK * longestInline + pageBytes * Math.ceil((bytes - longestInline / 2) / pageBytes);
}

/** About what a key and its value take in a channel's file, for those who must keep to a share of it. */
export function storedBytes({ key, value }: StateChange, moreBytes = 0): number {
  const bytes = ROW_BYTES + moreBytes + Buffer.byteLength(JSON.stringify(key + (value ?? "")));
  return Math.max(inPagesOf(PAGE_BYTES, bytes), inPagesOf(FORMAT_1_PAGE_BYTES, bytes));
}
