// The lines of a file, a chunk at a time, exactly as `readText` and `splitLines` would give them from the whole.

import { pipeline, Readable } from "node:stream";
import { createGunzip } from "node:zlib";
import { HUGE_BYTES, restAfterCopies } from "../../base/collector.ts";
import { labelOfChunks, textDecoder } from "../../base/encoding.ts";
import { errorCode } from "../../base/errors.ts";
import { MAX_MESSAGE_BYTES, MAX_STREAM_BYTES, tooLarge } from "../limits.ts";
import type { LineChunk } from "../lines.ts";
import { damagedArchive, isGzip, readText, refuseWorkbook, splitLines, withoutPadding } from "../text.ts";

export const CHUNK_BYTES = 256 * 1024;
export const STREAMING_BYTES = 32 * CHUNK_BYTES;

/** A file that can be read from its start more than once. */
export interface FileBytes {
  /** Below the spool folder. */
  readonly name: string;
  readonly size: number;
  /** The first CHUNK_BYTES, or all of a smaller file. */
  readonly head: Uint8Array;
  chunks(): AsyncIterable<Uint8Array>;
}

export function fileOfBytes(name: string, bytes: Uint8Array): FileBytes {
  async function* chunks() {
    for (let at = 0; at < bytes.length; at += CHUNK_BYTES) yield bytes.subarray(at, at + CHUNK_BYTES);
  }
  return { name, size: bytes.length, head: bytes.subarray(0, CHUNK_BYTES), chunks };
}

/** About what streaming a file holds: a few chunks and their readings, or all of a file that is one long line. */
export function streamingBytes({ head, size }: FileBytes): number {
  if (size === head.length && !isGzip(head)) return 0;
  const mayBeOneLine = !isGzip(head) && !head.includes(0x0a) && !head.includes(0x0d);
  return Math.max(STREAMING_BYTES, mayBeOneLine ? 3 * Math.min(size, MAX_MESSAGE_BYTES) : 0);
}

/** Comes while a huge line is still being gathered. */
export const HUGE_LINE: LineChunk = { lines: [], isLast: false };

export type LineChunks = () => AsyncIterable<LineChunk> | Iterable<LineChunk>;

async function* plainChunks(file: FileBytes): AsyncGenerator<Uint8Array> {
  if (!isGzip(file.head)) return yield* file.chunks();
  try {
    // A failure on either side reaches the loop that reads the result.
    yield* pipeline(
      Readable.from(file.chunks(), { objectMode: false }),
      createGunzip({ chunkSize: CHUNK_BYTES }),
      () => {},
    );
  } catch (error) {
    throw errorCode(error)?.startsWith("Z_") ? damagedArchive("gzip", error) : error;
  }
}

/** Refuses a workbook, and an archive that unpacks to too much. */
async function* checkedChunks(file: FileBytes): AsyncGenerator<Uint8Array> {
  let bytes = 0;
  for await (const chunk of plainChunks(file)) {
    if (bytes === 0) refuseWorkbook(chunk);
    bytes += chunk.length;
    if (bytes > Math.max(file.size, MAX_STREAM_BYTES)) throw tooLarge("the decompressed file", MAX_STREAM_BYTES);
    yield chunk;
  }
}

/** Goes through the whole file before any of it is used, so that a damaged archive gives no event at all. */
async function lineEndIn(file: FileBytes, encoding: string): Promise<string> {
  const decoder = textDecoder(encoding);
  let lineBytes = 0;
  let lineEnd = "\r";
  for await (const chunk of checkedChunks(file)) {
    const text = decoder.decode(chunk, { stream: true });
    if (text.includes("\n")) lineEnd = "\n";
    lineBytes = text.includes(lineEnd) ? 0 : lineBytes + chunk.length;
    if (lineBytes > MAX_MESSAGE_BYTES) throw tooLarge("a line of the file", MAX_MESSAGE_BYTES);
  }
  return lineEnd;
}

async function* streamLines(file: FileBytes, encoding: string, lineEnd: string): AsyncGenerator<LineChunk> {
  const decoder = textDecoder(encoding);
  let unfinished = "";
  for await (const chunk of plainChunks(file)) {
    const text = decoder.decode(chunk, { stream: true });
    unfinished += text;
    if (unfinished.length >= HUGE_BYTES && unfinished.length - text.length < HUGE_BYTES) yield HUGE_LINE;
    if (!text.includes(lineEnd)) continue;
    const { length } = unfinished;
    const lines = unfinished.replaceAll("\r\n", "\n").split(lineEnd);
    unfinished = lines.pop() ?? "";
    await restAfterCopies(length);
    yield { lines, isLast: false };
  }
  unfinished = withoutPadding(`\n${unfinished}${decoder.decode()}`).slice(1);
  await restAfterCopies(unfinished.length);
  yield { lines: [unfinished], isLast: true };
}

export async function lineChunksOf(file: FileBytes, stated: string | undefined): Promise<LineChunks> {
  if (file.head.length === file.size && !isGzip(file.head)) {
    refuseWorkbook(file.head);
    const lines = splitLines(readText(file.head, stated));
    return () => [{ lines, isLast: true }];
  }
  const encoding = await labelOfChunks(checkedChunks(file), stated);
  const lineEnd = await lineEndIn(file, encoding);
  return () => streamLines(file, encoding, lineEnd);
}
