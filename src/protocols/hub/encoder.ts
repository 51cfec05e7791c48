// Turns a site's events into batches. docs/internals/hub-link.md describes the bytes.
import type { Attribute, Event, Value } from "../../event/event.ts";
import { AS_JSON, attributesBytes } from "../../event/size.ts";
import { instantToMs } from "../../event/time.ts";
import { writeColumn } from "./columns.ts";
import {
  Dictionary,
  HAS_EXTRAS,
  HAS_TIME,
  IS_URGENT,
  type Layout,
  MOST_BATCH_EVENTS,
  type NewNames,
  OVERTOOK_EARLIER,
  type Scope,
  type Series,
  type StreamState,
} from "./dictionary.ts";
import { Packer } from "./packing.ts";

export type StreamName = Pick<StreamState, "name" | "epoch">;

/** An event above this weight is not sent, since the hub would not take it. */
export const MOST_EVENT_WEIGHT = 8_000_000;
/** Of a batch with several events. It bounds the memory and the time that one batch takes at the hub. */
export const MOST_BATCH_WEIGHT = 400_000;
const MILLISECOND_INSTANT = "2026-03-14T09:26:53.589Z".length;

/** Roughly its size as compact JSON. */
export function weightOf({ entityId, entityType, service, servicePath, attrs }: Event): number {
  return (
    20 + entityId.length + entityType.length + service.length + servicePath.length + attributesBytes(attrs, AS_JSON)
  );
}

/** The events from `start` on that make one batch, which is at least one of them. */
export function nextBatch(events: readonly Event[], start: number, mostWeight = MOST_BATCH_WEIGHT) {
  let [end, weight] = [start, 0];
  for (; end < events.length && end - start < MOST_BATCH_EVENTS; end++) {
    const more = weightOf(events[end] as Event);
    if (end > start && weight + more > Math.min(mostWeight, MOST_BATCH_WEIGHT)) break;
    weight += more;
  }
  return { events: events.slice(start, end), weight };
}

function hasLayout(attrs: readonly Attribute[], { columns }: Layout): boolean {
  return (
    attrs.length === columns.length &&
    columns.every(({ name, type }, at) => attrs[at]?.name === name && attrs[at].type === type)
  );
}

/** What few events have. */
function extrasOf({ eventId, sequence, attrs }: Event, epoch: string) {
  const hasOwnId = eventId !== `${epoch}-${sequence}`;
  const hasDetails = attrs.some(({ time, metadata }) => time !== undefined || metadata !== undefined);
  if (!hasOwnId && !hasDetails) return undefined;
  const details = hasDetails ? attrs.map(({ time, metadata }) => ({ time, metadata })) : undefined;
  return { eventId: hasOwnId ? eventId : undefined, details };
}

function timeOf({ time, receivedAt }: Event): Value {
  return time.length === MILLISECOND_INSTANT ? instantToMs(time) - instantToMs(receivedAt) : time;
}

const stepsOf = (list: readonly number[], before: number) => list.map((each, at) => each - (list[at - 1] ?? before));

/** One for each connection or file. Its batches must be decoded in the order in which they were encoded. */
export class BatchEncoder {
  private dictionary = new Dictionary();
  /** The index of each name in the dictionary, by its JSON. */
  private readonly indexes = new Map<string, number>();
  private lastLayout = 0;

  /** Both ends start a new dictionary after a batch that takes it past `dictionaryBytes`. */
  constructor(
    private readonly gatewayId: string,
    private readonly dictionaryBytes: number,
  ) {}

  /** `events` is one result of `nextBatch`. */
  encode(streamName: StreamName, events: readonly Event[]): Buffer {
    const { dictionary } = this;
    const out = new Packer();
    const { stream, indexes } = this.writeNames(out, streamName, events);
    const positions = events.map(({ sequence }) => sequence);
    const arrivals = events.map(({ receivedAt }) => instantToMs(receivedAt));
    const extras = events.map((event) => extrasOf(event, stream.epoch));
    const flags = events.map(
      ({ urgent, overtook, time, receivedAt }, at) =>
        (urgent ? IS_URGENT : 0) |
        (overtook ? OVERTOOK_EARLIER : 0) |
        (time === receivedAt ? 0 : HAS_TIME) |
        (extras[at] ? HAS_EXTRAS : 0),
    );
    // Counted round the list, so that devices that report in turn all have the same step.
    const known = dictionary.series.length;
    out.integers(stepsOf(indexes, stream.series).map((step) => (step + known) % known));
    for (const steps of [stepsOf(positions, stream.position), stepsOf(arrivals, stream.receivedMs)]) {
      // The first step spans the gap since the last batch, and would widen its whole block.
      out.integers(steps.slice(0, 1));
      out.integers(steps.slice(1));
    }
    out.integers(flags);
    Object.assign(stream, { position: positions.at(-1), receivedMs: arrivals.at(-1), series: indexes.at(-1) });
    this.writeValues(out, events, indexes);
    for (const each of extras) if (each) out.json(each);

    const packed = dictionary.compress(out.finish());
    if (dictionary.bytes > this.dictionaryBytes) {
      this.dictionary = new Dictionary();
      this.indexes.clear();
    }
    return packed;
  }

  /** Gives the stream's state, and the index of each event's series. */
  private writeNames(out: Packer, { name, epoch }: StreamName, events: readonly Event[]) {
    const { dictionary } = this;
    const names: NewNames = { streams: [], scopes: [], layouts: [], entityIds: [] };
    const [newScopes, newLayouts]: [number[], number[]] = [[], []];
    const streamIndex = this.indexOf(`stream ${name}`, () => {
      names.streams.push([name, epoch]);
      return dictionary.addStream([name, epoch]);
    });
    const indexes = events.map((event) => {
      const { entityId, gateway, eventId } = event;
      const isOwn = gateway === this.gatewayId || eventId === `${epoch}-${event.sequence}`;
      const parts: Scope = [isOwn ? "" : gateway, event.service, event.servicePath, event.entityType];
      const scope = this.indexOf(JSON.stringify(parts), () => {
        names.scopes.push(parts);
        return dictionary.addScope(parts);
      });
      const layout = this.layoutOf(event.attrs, names);
      return this.indexOf(`${scope} ${layout} ${entityId}`, () => {
        names.entityIds.push(entityId);
        newScopes.push(scope);
        newLayouts.push(layout);
        return dictionary.addSeries(entityId, dictionary.scopes[scope] as Scope, dictionary.layouts[layout] as Layout);
      });
    });
    const added = Object.entries(names).filter(([, list]) => list.length > 0);
    out.count(2 * events.length + Number(added.length > 0));
    out.count(streamIndex);
    if (added.length > 0) out.json(Object.fromEntries(added));
    out.integers(newScopes);
    out.integers(newLayouts);
    return { stream: dictionary.streams[streamIndex] as StreamState, indexes };
  }

  private writeValues(out: Packer, events: readonly Event[], indexes: readonly number[]): void {
    const { dictionary } = this;
    const rows = events.map((event, at) => ({ event, series: dictionary.series[indexes[at] as number] as Series }));
    const timed = rows.filter(({ event }) => event.time !== event.receivedAt);
    if (timed.length > 0) {
      const [values, series] = [timed.map(({ event }) => timeOf(event)), timed.map((row) => row.series)];
      dictionary.withColumn(dictionary.times, () => writeColumn(out, dictionary.times, values, series));
    }
    for (const [layout, alike] of Map.groupBy(rows, ({ series }) => series.layout)) {
      const series = alike.map((row) => row.series);
      for (const [at, column] of layout.columns.entries()) {
        const values = alike.map(({ event }) => (event.attrs[at] as Attribute).value);
        dictionary.withColumn(column, () => writeColumn(out, column, values, series));
      }
    }
  }

  private layoutOf(attrs: readonly Attribute[], names: NewNames): number {
    const last = this.dictionary.layouts[this.lastLayout];
    if (last && hasLayout(attrs, last)) return this.lastLayout;
    const headings = attrs.map(({ name, type }) => (type === undefined ? [name] : [name, type]));
    this.lastLayout = this.indexOf(`layout ${JSON.stringify(headings)}`, () => {
      names.layouts.push(headings as NewNames["layouts"][number]);
      return this.dictionary.addLayout(headings as NewNames["layouts"][number]);
    });
    return this.lastLayout;
  }

  private indexOf(key: string, add: () => number): number {
    let index = this.indexes.get(key);
    if (index === undefined) {
      index = add();
      this.indexes.set(key, index);
    }
    return index;
  }
}
