// The stored form of a run of events: JSON in columns, so that like values lie together and compress well.
import { collectCopies } from "../base/collector.ts";
import { attributesAt, ColumnEvent, type Details, haveSameHeadings, type Layout } from "./column-event.ts";
import { type Attribute, type Event, isSameKind, type Kind, kindOf, type Reading } from "./event.ts";
import { exactChunks, exactText, isExactText, parseExactText } from "./exact-text.ts";
import { type Instant, instantFromMs, instantToMs } from "./time.ts";

/** An event that has no position yet. */
export interface Entry {
  reading: Reading & Pick<Event, "overtook">;
  gateway: string;
  receivedAt: Instant;
  /** Only for an event that first arrived at another position. */
  eventId?: string | undefined;
}

/** What many events share. */
interface SharedNames extends Kind {
  gateway: string;
  original?: Kind | undefined;
}

interface Rarities extends Pick<Event, "urgent" | "overtook" | "isTimeRelative"> {
  eventId?: string | undefined;
  details?: Details[] | undefined;
}

interface Body {
  scopes: SharedNames[];
  layouts: Layout[];
  /** An item for each event whose scope has an `original`. */
  originalId: string[];
  /** The rest have an item for each event. */
  scope: number[];
  layout: number[];
  entityId: string[];
  receivedStepMs: number[];
  time: (Instant | 0)[];
  rarities: (Rarities | 0)[];
}

const NO_ATTRIBUTES: Attribute[] = [];

const eventIdAt = (epoch: string, sequence: number) => `${epoch}-${sequence}`;

/** `epoch` is that of the segment the event goes into, where it keeps its sequence. */
export function entryOf(event: Event, epoch?: string): Entry {
  const isImplied = epoch !== undefined && event.eventId === eventIdAt(epoch, event.sequence);
  const { gateway, receivedAt } = event;
  return { reading: event, gateway, receivedAt, eventId: isImplied ? undefined : event.eventId };
}

/** Finds an event's scope and layout by trying those of the last event of its type, which nearly always fit. */
class Dictionary {
  readonly scopes: SharedNames[] = [];
  readonly layouts: Layout[] = [];
  private readonly layoutByHeadings = new Map<string, number>();
  private readonly latest = new Map<string, { scope: number; layout: number }>();

  find({ gateway, reading }: Entry): { scope: number; layout: number } {
    const { entityType, attrs, original } = reading;
    let found = this.latest.get(entityType);
    if (!found) {
      found = { scope: this.scopes.length, layout: Math.max(0, this.layouts.length - 1) };
      this.latest.set(entityType, found);
    }
    const scope = this.scopes[found.scope];
    if (scope?.gateway !== gateway || !isSameKind(scope, reading) || !isSameKind(scope.original, original)) {
      found.scope = this.scopes.push({ gateway, ...kindOf(reading), original: original && kindOf(original) }) - 1;
    }
    const layout = this.layouts[found.layout];
    if (!layout || !haveSameHeadings(attrs, layout.headings)) found.layout = this.layoutFor(attrs);
    return found;
  }

  private layoutFor(attrs: Attribute[]): number {
    const headings = attrs.map(({ name, type, original, wantedName }) => ({ name, type, original, wantedName }));
    const key = JSON.stringify(headings);
    const index = this.layoutByHeadings.get(key) ?? this.layouts.push({ headings, columns: attrs.map(() => []) }) - 1;
    this.layoutByHeadings.set(key, index);
    return index;
  }
}

/** Tells whether an attribute has more than its layout holds. */
function addValues({ columns }: Layout, attrs: Attribute[]): boolean {
  let hasDetails = false;
  let index = 0;
  for (const { value, time, metadata } of attrs) {
    columns[index++]?.push(value);
    hasDetails ||= time !== undefined || metadata !== undefined;
  }
  return hasDetails;
}

function bodyOf(entries: readonly Entry[]): Body {
  const dictionary = new Dictionary();
  const { scopes, layouts } = dictionary;
  const body: Body = {
    scopes,
    layouts,
    originalId: [],
    scope: [],
    layout: [],
    entityId: [],
    receivedStepMs: [],
    time: [],
    rarities: [],
  };
  let lastMs = 0;
  for (const entry of entries) {
    const { reading, receivedAt, eventId } = entry;
    const { attrs, original, urgent, isTimeRelative, time = receivedAt } = reading;
    const { scope, layout } = dictionary.find(entry);
    const hasDetails = addValues(layouts[layout] as Layout, attrs);
    const details = hasDetails ? attrs.map(({ time, metadata }) => ({ time, metadata })) : undefined;
    const receivedMs = instantToMs(receivedAt);
    body.scope.push(scope);
    body.layout.push(layout);
    body.entityId.push(reading.entityId);
    body.receivedStepMs.push(receivedMs - lastMs);
    body.time.push(time === receivedAt ? 0 : time);
    const overtook = reading.overtook || reading.origin?.overtook || undefined;
    const isRare = eventId || details || urgent || overtook || isTimeRelative;
    body.rarities.push(isRare ? { eventId, details, urgent, overtook, isTimeRelative } : 0);
    if (original) body.originalId.push(original.entityId);
    lastMs = receivedMs;
  }
  return body;
}

export function encodeSegment(entries: readonly Entry[]): string {
  const body = bodyOf(entries);
  try {
    return JSON.stringify(body);
  } catch {
    return exactText(body);
  }
}

/** A segment text for huge events, which is never in memory as a whole. */
export const segmentChunks = (entries: readonly Entry[]) => exactChunks(bodyOf(entries));

/** `sequences` has one item for each event in the text. */
export function decodeSegment(text: string, epoch: string, sequences: readonly number[]): Event[] {
  return sequences.map(eventReader(text, epoch));
}

/**
 * Gives the text's events in turn: each call makes the next one, under the sequence that it is given. With `inColumns`,
 * ordinary events are ColumnEvents.
 */
export function eventReader(text: string, epoch: string, inColumns = false): (sequence: number) => Event {
  const body = (isExactText(text) ? parseExactText(text) : JSON.parse(text)) as Body;
  collectCopies(text.length);
  const rowsRead = body.layouts.map(() => 0);
  let originalsRead = 0;
  let receivedMs = 0;
  let eventsRead = 0;
  return (sequence) => {
    const index = eventsRead++;
    const { gateway, service, servicePath, entityType, original } = body.scopes[
      body.scope[index] as number
    ] as SharedNames;
    const layout = body.layout[index] as number;
    const rarities = body.rarities[index] || undefined;
    const row = (rowsRead[layout] as number)++;
    const isColumnar = inColumns && !rarities;
    const attrs = isColumnar ? NO_ATTRIBUTES : attributesAt(body.layouts[layout] as Layout, row, rarities?.details);
    receivedMs += body.receivedStepMs[index] as number;
    const receivedAt = instantFromMs(receivedMs);
    const event: Event = {
      eventId: rarities?.eventId ?? eventIdAt(epoch, sequence),
      sequence,
      gateway,
      service,
      servicePath,
      entityId: body.entityId[index] as string,
      entityType,
      time: body.time[index] || receivedAt,
      receivedAt,
      attrs,
      original: original && {
        service: original.service,
        servicePath: original.servicePath,
        entityId: body.originalId[originalsRead++] as string,
        entityType: original.entityType,
      },
    };
    if (isColumnar) return new ColumnEvent(event, body.layouts[layout] as Layout, row);
    if (rarities?.urgent) event.urgent = true;
    if (rarities?.overtook) event.overtook = true;
    if (rarities?.isTimeRelative) event.isTimeRelative = true;
    return event;
  };
}
