// Rows in COPY's text format, written straight into the protocol's messages. Joining them as strings takes half as long
// again, and the driver would copy each message twice.
import type { Insert } from "../sql/dialect.ts";

const [TAB, LINE_FEED, SPACE, BACKSLASH, LAST_ASCII] = [9, 10, 32, 92, 127];
const [MINUS, POINT, ZERO] = [45, 46, 48];
const LONGEST_NUMBER = 25;
const [COPY_DATA, COPY_DONE] = [100, 99];
/** A message's type, and then its length, which counts all but the type. */
const HEADER_BYTES = 5;
/** Up to here a loop is faster than a call into the runtime's encoder. */
const LONGEST_COPIED = 100;
const MOST_BYTES_A_CHARACTER = 3;
/** For the cells after a huge one, which would otherwise have to be copied for them. */
const SPARE_BYTES = 4096;
const USUAL_CELL_BYTES = 16;

const ESCAPED = /[\\\t\n\r]/;
/** By its byte, the letter that follows the backslash. */
const LETTERS = new Uint8Array(256);
for (const pair of ["\\\\", "\tt", "\nn", "\rr"]) LETTERS[pair.charCodeAt(0)] = pair.charCodeAt(1);

/** It escapes in place, from the end, since a text may have millions of line breaks. */
function writeEscaped(bytes: Buffer, start: number, text: string): number {
  const plainEnd = start + bytes.write(text, start);
  if (!ESCAPED.test(text)) return plainEnd;
  let end = plainEnd;
  for (let at = start; at < plainEnd; at++) if (LETTERS[bytes[at] as number]) end++;
  for (let from = plainEnd - 1, to = end - 1; to > from; from--) {
    const letter = LETTERS[bytes[from] as number];
    bytes[to--] = letter || (bytes[from] as number);
    if (letter) bytes[to--] = BACKSLASH;
  }
  return end;
}

/** Gives where the text ends. */
function writeText(bytes: Buffer, start: number, text: string): number {
  if (text.length > LONGEST_COPIED) return writeEscaped(bytes, start, text);
  for (let at = 0; at < text.length; at++) {
    const code = text.charCodeAt(at);
    if (code < SPACE || code > LAST_ASCII || code === BACKSLASH) return writeEscaped(bytes, start, text);
    bytes[start + at] = code;
  }
  return start + text.length;
}

/** Readings mostly have few decimals, and their digits are quicker made than a text is. Gives where they end. */
function writeNumber(bytes: Buffer, start: number, number: number): number {
  const thousandths = Math.round(number * 1000);
  if (thousandths / 1000 !== number || Math.abs(thousandths) >= 2 ** 31) return writeText(bytes, start, `${number}`);
  let end = start;
  if (thousandths < 0) bytes[end++] = MINUS;
  let digits = Math.abs(thousandths) | 0;
  let decimals = 3;
  for (; decimals > 0 && digits % 10 === 0; decimals--) digits = (digits / 10) | 0;
  let count = 1;
  for (let rest = digits; rest >= 10; rest = (rest / 10) | 0) count++;
  end += decimals > 0 ? Math.max(count, decimals + 1) + 1 : count;
  const point = decimals > 0 ? end - 1 - decimals : -1;
  for (let at = end - 1; at >= start + Number(thousandths < 0); at--) {
    bytes[at] = at === point ? POINT : ZERO + (digits % 10);
    if (at !== point) digits = (digits / 10) | 0;
  }
  return end;
}

function withRoom(bytes: Buffer, used: number, wanted: number): Buffer {
  if (used + wanted <= bytes.length) return bytes;
  const larger = Buffer.allocUnsafe(Math.max(used + wanted + SPARE_BYTES, 2 * bytes.length));
  bytes.copy(larger, 0, 0, used);
  return larger;
}

function writeHeader(bytes: Buffer, start: number, type: number, end: number): number {
  bytes[start] = type;
  return bytes.writeInt32BE(end - start - 1, start + 1);
}

/** A CopyData and a CopyDone message. */
export function copyMessages({ columns: { length: width }, rows }: Insert): Buffer {
  let bytes: Buffer = Buffer.allocUnsafe(width * rows.length * USUAL_CELL_BYTES);
  let end = HEADER_BYTES;
  for (const row of rows) {
    for (let index = 0; index < width; index++) {
      const cell = row[index] ?? null;
      if (typeof cell === "number") {
        bytes = withRoom(bytes, end, LONGEST_NUMBER + 1);
        end = writeNumber(bytes, end, cell);
      } else {
        const text = typeof cell === "string" ? cell : cell === null ? "N" : `${cell}`;
        bytes = withRoom(bytes, end, MOST_BYTES_A_CHARACTER * text.length + 1);
        if (cell === null) bytes[end++] = BACKSLASH;
        end = writeText(bytes, end, text);
      }
      bytes[end++] = index === width - 1 ? LINE_FEED : TAB;
    }
  }
  bytes = withRoom(bytes, end, HEADER_BYTES);
  writeHeader(bytes, 0, COPY_DATA, end);
  return bytes.subarray(0, writeHeader(bytes, end, COPY_DONE, end + HEADER_BYTES));
}
