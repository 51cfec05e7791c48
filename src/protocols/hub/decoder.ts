// Turns a site's batches back into readings. Nothing in them is trusted.

import * as v from "valibot";
import type { Pausing } from "../../base/turns.ts";
import type { Attribute, Reading, Value } from "../../event/event.ts";
import { Refusal } from "../../event/message.ts";
import { type Instant, instantFromMs, isInstant } from "../../event/time.ts";
import { withLeadingSlash } from "../../event/values.ts";
import { readColumn } from "./columns.ts";
import {
  batchTooLarge,
  Dictionary,
  HAS_EXTRAS,
  HAS_TIME,
  IS_URGENT,
  id,
  MOST_BATCH_BYTES,
  MOST_BATCH_EVENTS,
  newNames,
  OVERTOOK_EARLIER,
  type Series,
  type StreamState,
  textBytes,
} from "./dictionary.ts";
import { expect, Unpacker } from "./packing.ts";

export interface DecodedBatch {
  stream: string;
  /** Rising, with one for each reading. */
  positions: number[];
  readings: Reading[];
  /** Roughly the memory that the readings take. */
  bytes: number;
}

export interface DecoderSettings {
  /** Every reading is put down to this site, whatever the batch says. */
  site: string;
  dictionaryBytes: number;
  mostAttributes: number;
  /** Gives undefined for what is not JSON, and throws a Refusal for what is past a limit. */
  parseJson(line: string): Value | undefined;
  /** The same in steps, for the lines of one batch. It may pack what it reads. */
  longParser(): (line: string) => Pausing<Value | undefined>;
}

/** A few bytes can stand for many readings, so what a batch would take in memory is counted before it is built. */
const MOST_DECODED_BYTES = 2 * MOST_BATCH_BYTES;
const READING_BYTES = 300;
const ATTRIBUTE_BYTES = 100;
/** What a byte of a JSON array or object may take once it is parsed. */
const NESTED_FACTOR = 8;
const PACKED_FACTOR = 2;
const LINE_BYTES = 500;
const [FIRST_MS, LAST_MS] = [Date.parse("0000-01-01T00:00:00.000Z"), Date.parse("9999-12-31T23:59:59.999Z")];

const instant = v.pipe(v.string(), v.check(isInstant));
const anyValue = v.custom<Value>((value) => value !== undefined);
const metadata = v.array(v.object({ name: v.string(), value: anyValue, type: v.exactOptional(v.string()) }));
const details = v.object({ time: v.exactOptional(instant), metadata: v.exactOptional(metadata) });
const extras = v.object({ eventId: v.optional(id), details: v.optional(v.array(details)) });

function checked<Schema extends v.GenericSchema>(schema: Schema, value: unknown, what: string): v.InferOutput<Schema> {
  const result = v.safeParse(schema, value, { abortEarly: true });
  expect(result.success, `${what} cannot be read`);
  return result.output;
}

function instantAt(epochMs: number): Instant {
  expect(Number.isInteger(epochMs) && epochMs >= FIRST_MS && epochMs <= LAST_MS, "a time is out of range");
  return instantFromMs(epochMs);
}

function runningSums(input: Unpacker, count: number, before: number): number[] {
  let sum = before;
  return [...input.integers(1), ...input.integers(count - 1)].map((step) => (sum += step));
}

/** One for each connection or file. It is of no more use once it has thrown. */
export class BatchDecoder {
  private dictionary = new Dictionary();
  private decodedBytes = 0;

  constructor(private readonly settings: DecoderSettings) {}

  /** Throws Malformed, or a Refusal for a batch that is sound but past a limit. */
  *decode(packed: Uint8Array): Pausing<DecodedBatch> {
    const { dictionary } = this;
    this.decodedBytes = 0;
    const input = new Unpacker(dictionary.decompress(packed), (line) => {
      this.charge(line.length * (line[0] === "[" || line[0] === "{" ? NESTED_FACTOR : 1));
      return this.settings.parseJson(line);
    });
    const parseLong = this.settings.longParser();
    yield* input.parseAhead((line) => {
      this.charge(LINE_BYTES + PACKED_FACTOR * line.length);
      return parseLong(line);
    });
    const head = input.count(2 * MOST_BATCH_EVENTS + 1);
    const [count, streamIndex] = [head >> 1, input.count()];
    if (head % 2) this.readNames(input, count);
    const stream = dictionary.streams[streamIndex];
    expect(stream && count > 0, "it names no known stream, or no event");

    const rows = input.integers(count).map((step) => this.nextSeries(stream, step));
    const positions = runningSums(input, count, stream.position);
    const isRising = positions.every((each, at) => Number.isSafeInteger(each) && each > (positions[at - 1] ?? -1));
    expect(isRising, "its positions do not rise");
    const arrivals = runningSums(input, count, stream.receivedMs);
    const flags = input.integers(count);
    Object.assign(stream, { position: positions.at(-1), receivedMs: arrivals.at(-1) });

    const timed = rows.filter((_, at) => (flags[at] as number) & HAS_TIME);
    const { times: column } = dictionary;
    const times = (timed.length ? dictionary.withColumn(column, () => readColumn(input, column, timed)) : []).values();
    const attrs = this.readAttributes(input, rows);
    const readings = rows.map((series, at) => {
      const [flag, receivedMs] = [flags[at] as number, arrivals[at] as number];
      const more = flag & HAS_EXTRAS ? checked(extras, input.json(), "an event's id, or a time or metadata,") : {};
      const time = flag & HAS_TIME ? times.next().value : 0;
      const reading = this.readingOf(series, attrs[at] as Attribute[], {
        eventId: more.eventId ?? `${stream.epoch}-${positions[at]}`,
        receivedAt: instantAt(receivedMs),
        time: typeof time === "number" ? instantAt(receivedMs + time) : checked(instant, time, "a time"),
      });
      if (more.details) for (const [index, each] of reading.attrs.entries()) Object.assign(each, more.details[index]);
      if (flag & IS_URGENT) reading.urgent = true;
      if (flag & OVERTOOK_EARLIER && reading.origin) reading.origin.overtook = true;
      return reading;
    });
    expect(input.isAtEnd, "it goes on after its last event");
    if (dictionary.bytes > this.settings.dictionaryBytes) this.dictionary = new Dictionary();
    return { stream: stream.name, positions, readings, bytes: this.decodedBytes };
  }

  private readNames(input: Unpacker, count: number): void {
    const { dictionary } = this;
    const { streams, scopes, layouts, entityIds } = checked(newNames, input.json(), "its names");
    const lists = [streams, scopes, layouts, entityIds];
    expect(Math.max(...lists.map(({ length }) => length)) <= count, "it has more names than events");
    for (const stream of streams) dictionary.addStream(stream);
    for (const scope of scopes) dictionary.addScope(scope);
    for (const headings of layouts) {
      const { mostAttributes: most } = this.settings;
      if (headings.length > most) throw new Refusal(`too many attributes in one event: the limit is ${most}`);
      expect(new Set(headings.map(([name]) => name)).size === headings.length, "an attribute's name is repeated");
      this.charge(ATTRIBUTE_BYTES * headings.length);
      dictionary.addLayout(headings);
    }
    const [scopeIndexes, layoutIndexes] = [input.integers(entityIds.length), input.integers(entityIds.length)];
    for (const [at, entityId] of entityIds.entries()) {
      const scope = dictionary.scopes[scopeIndexes[at] as number];
      const layout = dictionary.layouts[layoutIndexes[at] as number];
      expect(scope && layout, "an entity has unknown names");
      dictionary.addSeries(entityId, scope, layout);
    }
  }

  private nextSeries(stream: StreamState, step: number): Series {
    stream.series = (stream.series + step + this.dictionary.series.length) % this.dictionary.series.length;
    const series = this.dictionary.series[stream.series];
    expect(series, "an entity is unknown");
    const { entityId, scope, layout } = series;
    this.charge(READING_BYTES + entityId.length + textBytes(scope));
    this.charge(layout.bytes + ATTRIBUTE_BYTES * layout.columns.length);
    return series;
  }

  private readAttributes(input: Unpacker, rows: readonly Series[]): Attribute[][] {
    const attrs = rows.map((): Attribute[] => []);
    for (const [layout, places] of Map.groupBy(rows.keys(), (at) => (rows[at] as Series).layout)) {
      const alike = places.map((at) => rows[at] as Series);
      for (const column of layout.columns) {
        const { name, type } = column;
        this.dictionary
          .withColumn(column, () => readColumn(input, column, alike))
          .forEach((value, row) => {
            attrs[places[row] as number]?.push(type === undefined ? { name, value } : { name, value, type });
          });
      }
    }
    return attrs;
  }

  private readingOf(series: Series, attrs: Attribute[], own: Record<"eventId" | "receivedAt" | "time", string>) {
    const { site } = this.settings;
    const [relayed, service, servicePath, entityType] = series.scope;
    const { eventId, receivedAt, time } = own;
    // No site's name has a slash, so a site can't pass for another by saying that it only relays.
    const origin = { eventId, gateway: relayed ? `${site}/${relayed}` : site, receivedAt, site };
    const identity = { service, servicePath: withLeadingSlash(servicePath), entityId: series.entityId, entityType };
    const reading: Reading = Object.assign(identity, { time, attrs, origin });
    return reading;
  }

  private charge(bytes: number): void {
    this.decodedBytes += bytes;
    if (this.decodedBytes > MOST_DECODED_BYTES) throw batchTooLarge();
  }
}
