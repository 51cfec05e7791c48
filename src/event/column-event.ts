// Events whose values stay in their segment's columns. A batch of them is a tenth of the objects, and a sink that makes
// rows can work out once for a whole layout where each value goes.
import type { Attribute, Event, Identity, Value } from "./event.ts";
import { ATTRIBUTE_BYTES, attributesBytes, valueBytes } from "./size.ts";
import type { Instant } from "./time.ts";

export type Heading = Omit<Attribute, "value" | "time" | "metadata">;
export type Details = Pick<Attribute, "time" | "metadata">;

/** The values of the events that have the same attributes: a column for each heading, and a row for each event. */
export interface Layout {
  headings: Heading[];
  columns: Value[][];
}

export function haveSameHeadings(some: readonly Heading[], others: readonly Heading[]): boolean {
  if (some.length !== others.length) return false;
  for (let index = 0; index < some.length; index++) {
    const { name, type, original, wantedName } = some[index] as Heading;
    const other = others[index] as Heading;
    if (name !== other.name || type !== other.type || wantedName !== other.wantedName) return false;
    if (original?.name !== other.original?.name || original?.type !== other.original?.type) return false;
  }
  return true;
}

export function attributesAt({ headings, columns }: Layout, row: number, details?: Details[]): Attribute[] {
  const attrs = new Array<Attribute>(headings.length);
  for (let column = 0; column < headings.length; column++) {
    const heading = headings[column] as Heading;
    const { name, type, original, wantedName } = heading;
    const value = columns[column]?.[row] as Value;
    if (details || original || wantedName !== undefined) attrs[column] = { ...heading, value, ...details?.[column] };
    else attrs[column] = type === undefined ? { name, value } : { name, value, type };
  }
  return attrs;
}

/** `attrs` is made anew each time that it is read, and a copy such as `{ ...event }` has to name it. */
export class ColumnEvent implements Event {
  declare readonly eventId: string;
  declare readonly sequence: number;
  declare readonly gateway: string;
  declare readonly service: string;
  declare readonly servicePath: string;
  declare readonly entityId: string;
  declare readonly entityType: string;
  declare readonly time: Instant;
  declare readonly receivedAt: Instant;
  declare readonly original: Identity | undefined;

  constructor(
    event: Omit<Event, "attrs">,
    readonly layout: Layout,
    readonly row: number,
  ) {
    // One by one, since Object.assign takes several times as long.
    this.eventId = event.eventId;
    this.sequence = event.sequence;
    this.gateway = event.gateway;
    this.service = event.service;
    this.servicePath = event.servicePath;
    this.entityId = event.entityId;
    this.entityType = event.entityType;
    this.time = event.time;
    this.receivedAt = event.receivedAt;
    this.original = event.original;
  }

  get attrs(): Attribute[] {
    return attributesAt(this.layout, this.row);
  }
}

/** Roughly the size of its attributes as JSON. */
export function attributesBytesOf(event: Event): number {
  if (!(event instanceof ColumnEvent)) return attributesBytes(event.attrs);
  const { headings, columns } = event.layout;
  let bytes = 0;
  for (let column = 0; column < headings.length; column++) {
    bytes +=
      ATTRIBUTE_BYTES + (headings[column] as Heading).name.length + valueBytes(columns[column]?.[event.row] ?? null);
  }
  return bytes;
}
