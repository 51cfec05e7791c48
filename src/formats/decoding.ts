// One message on its way to readings: in one go, or in slices.

import { setTimeout as sleep } from "node:timers/promises";
import { HUGE_BYTES } from "../base/collector.ts";
import { type Arrival, type Decoded, type Message, Refusal } from "../event/message.ts";
import { readBody } from "./body.ts";
import type { Codec } from "./codec/codec.ts";
import { looksLikeUplink, readFrame } from "./codec/frames.ts";
import { DecodeContext } from "./context.ts";
import { Conventions, fileHeader } from "./conventions.ts";
import { csv } from "./csv/csv.ts";
import { auto, statedFormat } from "./detect.ts";
import type { Format, StatefulReader } from "./format.ts";
import type { Matched } from "./input.ts";
import { MAX_MESSAGE_BYTES, tooLarge } from "./limits.ts";
import { DONE, type Steps } from "./steps.ts";
import { isGzip, isZip, unpack } from "./text.ts";
import { WORKBOOK_BYTES, workbookAsCsv } from "./workbook/workbook.ts";

export type StatefulReaders = Map<Format, StatefulReader>;

/** Below this, what decoding holds is not worth a claim on the memory budget. */
const CLAIMED_ABOVE_BYTES = 2 ** 18;
/** The unpacked bytes, their text, and a document's values. */
const HELD_FOR_EACH_BYTE = 4;
/** How far deflate can pack. */
const GZIP_RATIO = 1000;
const FIRST_UNPACKED_BYTES = 2 ** 19;

const mostUnpacked = (body: Uint8Array) => (isGzip(body) ? body.length * GZIP_RATIO : 0);

export class Decoding {
  private readonly conventions: Conventions;
  private format: Format;
  /** Set if the body as a whole is a frame for it. */
  private readonly codec: Codec | undefined;

  constructor(
    private readonly matched: Matched,
    private readonly message: Message,
    private readonly arrival: Arrival,
    private readonly stateful: StatefulReaders,
  ) {
    this.conventions = new Conventions(matched.input.options, message, arrival.receivedAtMs);
    this.format = statedFormat(matched.input, message);
    const { codec, options } = matched.input;
    const holdsUplinks =
      codec && (options.format === auto.name ? looksLikeUplink(message.body) : this.format.carriesFrames);
    this.codec = holdsUplinks ? undefined : codec;
  }

  whole(): Decoded {
    if (this.matched.input.options.ignore) return { readings: [] };
    const bytes = this.unpacked();
    for (;;) {
      const context = this.newContext();
      const steps = this.read(bytes, context);
      if (steps !== DONE) for (const _pause of steps);
      if (!this.conventions.settle()) return { readings: context.readings, state: context.state };
    }
  }

  async *slices(): AsyncGenerator<Decoded> {
    const { body } = this.message;
    if (this.matched.input.options.ignore) return;
    if (this.format.readsWorkbooks && !this.codec && isZip(body) && body.length <= MAX_MESSAGE_BYTES) {
      const csvBytes = yield* this.workbook();
      return yield* this.slicesOf(() => csvBytes);
    }
    const unread = [yield* this.unpackedWithinClaims()];
    const length = unread[0]?.length ?? 0;
    if (Math.max(length, mostUnpacked(body)) > CLAIMED_ABOVE_BYTES)
      yield { readings: [], needsBytes: length * HELD_FOR_EACH_BYTE };
    // Once they are text the bytes are let go, and unpacked again in the rare case of a second pass.
    yield* this.slicesOf(() => unread.pop() ?? this.unpacked(), length >= HUGE_BYTES);
  }

  /** Claiming the most that it could unpack to would make an ordinary message wait for its turn behind the largest. */
  private *unpackedWithinClaims(): Generator<Decoded, Uint8Array> {
    for (let limit = FIRST_UNPACKED_BYTES; ; limit = Math.min(4 * limit, MAX_MESSAGE_BYTES)) {
      const mostBytes = Math.min(limit, mostUnpacked(this.message.body));
      // Unpacking gathers the pieces, and then joins them.
      if (mostBytes > CLAIMED_ABOVE_BYTES) yield { readings: [], needsBytes: 2 * mostBytes };
      try {
        return this.unpacked(limit);
      } catch (error) {
        if (limit === MAX_MESSAGE_BYTES || !(error instanceof Refusal && error.kind === "tooLarge")) throw error;
      }
    }
  }

  private async *workbook(): AsyncGenerator<Decoded, Uint8Array> {
    yield { readings: [], needsBytes: WORKBOOK_BYTES };
    const converting = workbookAsCsv(this.message.body, this.matched.input.options);
    // If the caller gives up, nobody is left to hear of a failure.
    converting.catch(() => {});
    this.format = csv;
    for (;;) {
      // Other large messages wait for each step, so none of them lasts until the thread is done.
      const bytes = await Promise.race([converting, sleep(10)]);
      if (bytes) return bytes;
      yield { readings: [] };
    }
  }

  /** A slice is never taken back. So what was read on a provisional convention is dropped, and read again once that is settled. */
  private *slicesOf(bytes: () => Uint8Array, isHuge = false): Generator<Decoded> {
    for (let given = 0; ; ) {
      const context = this.newContext();
      let [seen, hasDropped] = [0, false];
      const takeNew = () => {
        const readings = context.takeReadings();
        const fresh = readings.slice(Math.max(given - seen, 0));
        seen += readings.length;
        given = Math.max(given, seen);
        return fresh;
      };
      const steps = this.read(bytes(), context);
      // Making text of so many bytes, and finding its format, was a step by itself.
      if (isHuge) yield { readings: [] };
      for (const _pause of steps) {
        hasDropped ||= this.conventions.isProvisional;
        if (hasDropped) context.takeReadings();
        yield { readings: hasDropped ? [] : takeNew() };
      }
      if (!this.conventions.settle() && !hasDropped) return yield { readings: takeNew(), state: context.state };
    }
  }

  private newContext(): DecodeContext {
    return new DecodeContext(this.matched, this.message, this.arrival, this.conventions);
  }

  private unpacked(mostBytes = MAX_MESSAGE_BYTES): Uint8Array {
    const { message } = this;
    const keptIn = fileHeader(message, "keptIn");
    if (keptIn) throw new Refusal(`the file is in "${keptIn}", not in its dead letter: move it back to read it again`);
    if (message.body.length > MAX_MESSAGE_BYTES) throw tooLarge("the message", MAX_MESSAGE_BYTES);
    return this.format.readRaw || this.codec ? message.body : unpack(message.body, mostBytes);
  }

  private read(bytes: Uint8Array, context: DecodeContext): Steps {
    const { format } = this;
    if (this.codec) return readFrame(this.codec, this.matched.captures, context);
    if (format.stateful) return (bytes.length > 0 && this.stateful.get(format)?.read(bytes, context)) || DONE;
    if (!format.readRaw) return readBody(bytes, format, context);
    format.readRaw(bytes, context);
    return DONE;
  }
}
