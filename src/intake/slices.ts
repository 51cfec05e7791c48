// Cuts a large message's readings into compressed slices while it is decoded, so that few are objects at any time.
import { zstdCompressSync, zstdDecompressSync } from "node:zlib";
import { HUGE_BYTES } from "../base/collector.ts";
import { errorCode } from "../base/errors.ts";
import { tooLargeReason } from "../channel/appending.ts";
import { compressed, expanded } from "../channel/huge-text.ts";
import type { Reading } from "../event/event.ts";
import { inBlocks } from "../event/json-blocks.ts";
import { Refusal } from "../event/message.ts";
import { encodeSegment, eventReader, segmentChunks } from "../event/segment-text.ts";
import { readingBytes, SLICE_BYTES, SLICE_EVENTS } from "../event/size.ts";
import { instantFromMs } from "../event/time.ts";

export interface Slice {
  count: number;
  data: Uint8Array;
}

/** As objects, readings take about this many times their `readingBytes`. */
export const OBJECT_FACTOR = 3;
/** How many commits' worth of the channel one message may take. Slices compress a little worse than a whole. */
const MOST_COMMITS = 2;
/** A slice does not say how long its text is. Room that the text does not fill takes no memory. */
const USUAL_HUGE_BYTES = 40e6;

/** A line with all that a segment has no exact place for, such as a missing time, and then a segment of the rest. */
async function pack(readings: readonly Reading[], isHuge: boolean): Promise<Uint8Array> {
  const receivedAt = instantFromMs(0);
  const others: object[] = [];
  const entries = readings.map(({ service, servicePath, entityId, entityType, attrs, ...other }) => {
    others.push(other);
    return { reading: { service, servicePath, entityId, entityType, attrs }, gateway: "", receivedAt };
  });
  const head = `${JSON.stringify(others)}\n`;
  if (isHuge) return await compressed(inBlocks([head], segmentChunks(entries)));
  return zstdCompressSync(head + encodeSegment(entries));
}

function textOf(data: Uint8Array): string | Promise<string> {
  try {
    return zstdDecompressSync(data, { maxOutputLength: HUGE_BYTES }).toString();
  } catch (error) {
    if (errorCode(error) !== "ERR_BUFFER_TOO_LARGE") throw error;
    return expanded({ data, textBytes: USUAL_HUGE_BYTES });
  }
}

export async function unpack(data: Uint8Array): Promise<Reading[]> {
  const text = await textOf(data);
  const lineEnd = text.indexOf("\n");
  const readEvent = eventReader(text.slice(lineEnd + 1), "");
  return (JSON.parse(text.slice(0, lineEnd)) as Partial<Reading>[]).map((other) => {
    const { service, servicePath, entityId, entityType, attrs } = readEvent(0);
    return { service, servicePath, entityId, entityType, time: other.time, attrs, ...other };
  });
}

/** What some readings count for, if they are more than one commit should take at once. */
export function excessBytes(readings: readonly Reading[]): number | undefined {
  if (readings.length < 2) return undefined;
  let bytes = 0;
  for (const reading of readings) bytes += readingBytes(reading);
  return readings.length > 2 * SLICE_EVENTS || bytes > 2 * SLICE_BYTES ? bytes : undefined;
}

/** A message of under two slices stays as readings, and is committed like any other. */
export class Slicer {
  readonly slices: Slice[] = [];
  /** How many readings it was given. */
  count = 0;
  packedBytes = 0;
  hasHuge = false;
  private isSlicing = false;
  private runs: { readings: Reading[]; bytes: number }[] = [];

  constructor(
    private readonly sliceEvents: number,
    private readonly commitBytes: number,
    /** Leaves out the readings that nothing wants, which then need no room in the channel. */
    private readonly isWanted: (reading: Reading) => boolean,
  ) {}

  get heldBytes(): number {
    return this.runs.reduce((sum, { bytes }) => sum + OBJECT_FACTOR * bytes, this.packedBytes);
  }

  /** Throws a Refusal if the channel is too small for the message, or if the rules refuse a reading. */
  async add(readings: readonly Reading[]): Promise<void> {
    this.count += readings.length;
    let run = this.runs.at(-1);
    for (const reading of readings) {
      if (!run || run.readings.length >= this.sliceEvents || run.bytes >= SLICE_BYTES) {
        run = { readings: [], bytes: 0 };
        this.runs.push(run);
      }
      run.readings.push(reading);
      run.bytes += readingBytes(reading);
      this.hasHuge ||= run.bytes >= HUGE_BYTES;
    }
    this.isSlicing ||= this.runs.length > 2;
    if (this.isSlicing) await this.packRuns(this.runs.length - 1);
  }

  /** Gives the readings of a message that turned out small enough. Otherwise all of it is in `slices` now. */
  async end(): Promise<Reading[] | undefined> {
    if (!this.isSlicing) return this.runs.flatMap(({ readings }) => readings);
    await this.packRuns(this.runs.length);
    return undefined;
  }

  private async packRuns(count: number): Promise<void> {
    for (const { readings, bytes } of this.runs.splice(0, count)) {
      await this.addSlice(readings.filter(this.isWanted), bytes >= HUGE_BYTES);
    }
  }

  private async addSlice(readings: Reading[], isHuge: boolean): Promise<void> {
    if (readings.length === 0) return;
    const data = await pack(readings, isHuge);
    if (data.length > this.commitBytes / 2 && readings.length > 1) {
      const half = readings.length >> 1;
      for (const part of [readings.slice(0, half), readings.slice(half)]) await this.addSlice(part, isHuge);
      return;
    }
    // A copy, since a view would keep the compressor's whole buffer.
    this.slices.push({ count: readings.length, data: new Uint8Array(data) });
    this.packedBytes += data.length;
    const mostBytes = Math.floor(MOST_COMMITS * this.commitBytes);
    if (this.packedBytes > mostBytes) {
      throw new Refusal(tooLargeReason(`one message may take ${mostBytes} bytes there`), "tooLarge");
    }
  }
}
