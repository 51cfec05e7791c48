// The text of a huge event crosses between the threads compressed, and the runtime's pool does the compressing. On the
// channel's thread that would hold up every other commit.
import { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { promisify } from "node:util";
import { createZstdCompress, zstdDecompress, zstdDecompressSync } from "node:zlib";
import { restAfterCopies } from "../base/collector.ts";
import { inBlocks } from "../event/json-blocks.ts";
import { type Entry, segmentChunks } from "../event/segment-text.ts";
import { instantToMs } from "../event/time.ts";

export interface CompressedText {
  data: Uint8Array;
  textBytes: number;
}

export interface CompressedSegment extends CompressedText {
  /** A double with the time when its first event arrived, and then `data`. */
  stored: Uint8Array;
}

export type SegmentText = string | CompressedSegment;

export const TIME_BYTES = 8;
const MOST_CHUNK_BYTES = 128e6;
const LEAST_CHUNK_BYTES = 1000;

/** Decompresses in one piece, or joining the pieces would take the memory twice. A stored size is only a hint. */
function inOnePiece(textBytes: number) {
  return { chunkSize: Math.min(Math.max(Math.floor(textBytes) + 1 || 0, LEAST_CHUNK_BYTES), MOST_CHUNK_BYTES) };
}

async function inChunks(blocks: Iterable<Buffer>) {
  let textBytes = 0;
  const counted = Iterator.from(blocks).map((block) => {
    textBytes += block.length;
    return block;
  });
  const source = Readable.from(counted, { highWaterMark: 1 });
  const gather = (chunks: AsyncIterable<Buffer>) => Array.fromAsync(chunks);
  return { chunks: await pipeline(source, createZstdCompress({ chunkSize: 2 ** 18 }), gather), textBytes };
}

export async function compressed(blocks: Iterable<Buffer>): Promise<Uint8Array> {
  return Buffer.concat((await inChunks(blocks)).chunks);
}

/** In memory that both threads see. Otherwise it would be copied twice on its way to the other. */
export function shared(chunks: readonly Uint8Array[]): Buffer {
  const bytes = Buffer.from(new SharedArrayBuffer(chunks.reduce((sum, { length }) => sum + length, 0)));
  chunks.reduce((at, chunk) => at + Buffer.from(chunk.buffer, chunk.byteOffset, chunk.length).copy(bytes, at), 0);
  return bytes;
}

export const segmentOf = (stored: Uint8Array, textBytes: number): CompressedSegment => ({
  stored,
  data: stored.subarray(TIME_BYTES),
  textBytes,
});

export const firstArrivalMs = (stored: Uint8Array) =>
  new DataView(stored.buffer, stored.byteOffset).getFloat64(0, true);

export async function compressedSegment(entries: readonly Entry[]): Promise<CompressedSegment> {
  const time = Buffer.alloc(TIME_BYTES);
  time.writeDoubleLE(entries[0] ? instantToMs(entries[0].receivedAt) : 0);
  const { chunks, textBytes } = await inChunks(inBlocks(segmentChunks(entries)));
  return segmentOf(shared([time, ...chunks]), textBytes);
}

export function expandedAtOnce({ data, textBytes }: CompressedText): string {
  return zstdDecompressSync(data, inOnePiece(textBytes)).toString();
}

async function decompressed({ data, textBytes }: CompressedText): Promise<string> {
  return (await promisify(zstdDecompress)(data, inOnePiece(textBytes))).toString();
}

export async function expanded(text: CompressedText): Promise<string> {
  const whole = await decompressed(text);
  await restAfterCopies(whole.length);
  return whole;
}
