// What a sink sends. For a huge event it is bytes, since as a string it may take twice the memory, at each step again.
import { collectCopies, HUGE_BYTES } from "../base/collector.ts";
import { attributesBytesOf } from "../event/column-event.ts";
import type { Event } from "../event/event.ts";
import { stringifyJson } from "../event/json.ts";
import { inBlocks, jsonChunks } from "../event/json-blocks.ts";

export type Text = string | Buffer;

export const isHuge = (event: Event) => attributesBytesOf(event) >= HUGE_BYTES;

export const isHugeCell = (cell: unknown): cell is string => typeof cell === "string" && cell.length >= HUGE_BYTES;

/** `value` is made of the event. */
export function jsonText(value: unknown, event: Event, stringify = stringifyJson): Text {
  return isHuge(event) ? joined([...inBlocks(jsonChunks(value))]) : stringify(value);
}

/** For a store that is sent cells, not events. A huge one comes in blocks. */
export function cellJson(cell: string | number | boolean): string | Buffer[] {
  return isHugeCell(cell) ? [...inBlocks(jsonChunks(cell))] : JSON.stringify(cell);
}

export function joined(texts: readonly Text[]): Text {
  if (texts.every((text) => typeof text === "string")) return texts.join("");
  if (texts.length === 1) return texts[0] as Text;
  const blocks = texts.map(bytesOf);
  collectCopies(blocks.reduce((sum, { length }) => sum + length, 0));
  return Buffer.concat(blocks);
}

export const bytesOf = (text: Text): Buffer => (typeof text === "string" ? Buffer.from(text) : text);

const BACKSLASH = 0x5c;
/** Beyond this, a loop over the bytes is many times faster than a replacement, and leaves less garbage. */
const LONG_TEXT = 4096;

/** The well-formed text between two of `quote`, with a backslash before each of those and each backslash in it. */
export function inQuotes(text: string, quote: '"' | "'"): string {
  const special = quote === '"' ? /[\\"]/g : /[\\']/g;
  if (text.length < LONG_TEXT || text.search(special) < 0) return quote + text.replace(special, "\\$&") + quote;
  const quoteByte = quote.charCodeAt(0);
  const escapedOf = (block: Buffer) => {
    const bytes = Buffer.allocUnsafe(2 * block.length);
    let end = 0;
    for (let at = 0; at < block.length; at++) {
      const byte = block[at] as number;
      if (byte === BACKSLASH || byte === quoteByte) bytes[end++] = BACKSLASH;
      bytes[end++] = byte;
    }
    return bytes.toString("utf8", 0, end);
  };
  return inBlocks([text]).reduce((all: string, block) => all + escapedOf(block), quote) + quote;
}
