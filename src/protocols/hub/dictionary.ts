// What both ends of a connection remember from batch to batch. They make the same changes in the same order.
import { deflateRawSync, inflateRawSync } from "node:zlib";
import * as v from "valibot";
import { errorCode, errorText } from "../../base/errors.ts";
import { Refusal } from "../../event/message.ts";
import { type Column, type Row, wordBytes } from "./columns.ts";
import { Malformed } from "./packing.ts";

export const MOST_BATCH_EVENTS = 2000;
/** Of a batch before it is compressed. */
export const MOST_BATCH_BYTES = 16 * 2 ** 20;
/** How much of the earlier batches a batch's compression may refer to. */
const HISTORY_BYTES = 8192;
const ENTRY_BYTES = 150;

/** The bits of an event's flags. A reader passes over those it doesn't know. */
export const [IS_URGENT, HAS_TIME, HAS_EXTRAS, OVERTOOK_EARLIER] = [1, 2, 4, 8];

/** Ids and streams become keys, here and in stores. */
export const id = v.pipe(v.string(), v.regex(/^[!-~]{1,200}$/));

/** The names that a batch is the first to use. Each gets the next index of its list. */
export const newNames = v.object({
  streams: v.optional(v.array(v.tuple([id, id])), []),
  /** Gateway, service, service path and entity type. The gateway is empty where it is the site itself. */
  scopes: v.optional(v.array(v.tuple([v.string(), v.string(), v.string(), v.string()])), []),
  /** The name and type of each attribute. */
  layouts: v.optional(v.array(v.array(v.tuple([v.string(), v.optional(v.string())]))), []),
  /** One for each new series. */
  entityIds: v.optional(v.array(v.string()), []),
});
export type NewNames = v.InferOutput<typeof newNames>;
export type Scope = NewNames["scopes"][number];

export interface Layout {
  columns: (Column & { name: string; type: string | undefined })[];
  /** The length of its names. */
  bytes: number;
}

/** One entity's events of one layout. */
export interface Series extends Row {
  entityId: string;
  scope: Scope;
  layout: Layout;
}

/** With its last event's position and arrival, and the index of that event's series. */
export interface StreamState {
  name: string;
  epoch: string;
  position: number;
  receivedMs: number;
  series: number;
}

export const textBytes = (texts: readonly (string | undefined)[]) =>
  texts.reduce((sum, text) => sum + (text?.length ?? 0), 0);

export class Dictionary {
  readonly streams: StreamState[] = [];
  readonly scopes: Scope[] = [];
  readonly layouts: Layout[] = [];
  readonly series: Series[] = [];
  /** How far each event's time is from its arrival. */
  readonly times: Column = { slot: 0, words: [] };
  /** Roughly the memory that it takes. */
  bytes = 0;
  private history = Buffer.alloc(0);

  addStream([name, epoch]: NewNames["streams"][number]): number {
    this.bytes += ENTRY_BYTES + name.length + epoch.length;
    return this.streams.push({ name, epoch, position: 0, receivedMs: 0, series: -1 }) - 1;
  }

  addScope(scope: Scope): number {
    this.bytes += ENTRY_BYTES + textBytes(scope);
    return this.scopes.push(scope) - 1;
  }

  addLayout(headings: NewNames["layouts"][number]): number {
    const columns = headings.map(([name, type], index) => ({ name, type, slot: index + 1, words: [] }));
    const bytes = textBytes(headings.flat());
    this.bytes += ENTRY_BYTES * (1 + columns.length) + bytes;
    return this.layouts.push({ columns, bytes }) - 1;
  }

  addSeries(entityId: string, scope: Scope, layout: Layout): number {
    this.bytes += ENTRY_BYTES + entityId.length + 8 * layout.columns.length;
    return this.series.push({ entityId, scope, layout, last: [] }) - 1;
  }

  /** Reads or writes a column, and counts the words that it learns meanwhile. */
  withColumn<T>(column: Column, work: () => T): T {
    this.bytes -= wordBytes(column);
    const result = work();
    this.bytes += wordBytes(column);
    return result;
  }

  compress(plain: Buffer): Buffer {
    const packed = deflateRawSync(plain, this.zlibOptions);
    this.remember(plain);
    return packed;
  }

  decompress(packed: Uint8Array): Buffer {
    try {
      const plain = inflateRawSync(packed, { ...this.zlibOptions, maxOutputLength: MOST_BATCH_BYTES });
      this.remember(plain);
      return plain;
    } catch (error) {
      if (errorCode(error) === "ERR_BUFFER_TOO_LARGE") throw batchTooLarge();
      throw new Malformed(`it cannot be decompressed: ${errorText(error)}`);
    }
  }

  private get zlibOptions() {
    return this.history.length > 0 ? { dictionary: this.history } : {};
  }

  private remember(plain: Buffer): void {
    this.history = Buffer.concat([this.history, plain.subarray(-HISTORY_BYTES)]).subarray(-HISTORY_BYTES);
  }
}

export const batchTooLarge = () => new Refusal("it is too large for the link to a hub", "tooLarge");
