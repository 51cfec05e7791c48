import type { Attribute, Reading, Value } from "../event/event.ts";
import { type Arrival, type Message, Refusal } from "../event/message.ts";
import type { Instant } from "../event/time.ts";
import { withLeadingSlash } from "../event/values.ts";
import type { Conventions } from "./conventions.ts";
import { type Field, type Input, type Matched, plainAddress } from "./input.ts";
import { checkAttributeCount, MAX_EVENT_BYTES, quoted, tooLarge } from "./limits.ts";
import { fillTemplate } from "./template.ts";
import { TimeReader } from "./time/reader.ts";

/** Finds the member, tag or cell of a record that a path in `fields` names. */
export type Lookup = (path: string) => Value | undefined;

export const NO_FIELDS: Lookup = () => undefined;

/** Roughly what an event and an attribute take in memory, beyond their text. */
const EVENT_OVERHEAD_BYTES = 128;
const ATTRIBUTE_OVERHEAD_BYTES = 32;

export function nameText(value: Value | undefined): string | undefined {
  return value === undefined || value === "" || typeof value === "object" ? undefined : String(value);
}

function fieldText(field: Field, lookUp: Lookup): string | undefined {
  return fillTemplate(field, (path) => nameText(lookUp(path)));
}

export function fieldValue(field: Field, lookUp: Lookup): Value | undefined {
  return field.names[0] === field.text ? lookUp(field.text) : fieldText(field, lookUp);
}

/** One message being read: the rules that all formats share, and the readings so far. */
export class DecodeContext {
  readonly input: Input;
  readonly query: URLSearchParams | undefined;
  readings: Reading[] = [];
  service = "";
  servicePath = "";
  private readonly captures: readonly string[];
  private timeReader: TimeReader | undefined;
  private eventBytes = 0;

  constructor(
    matched: Matched,
    readonly message: Message,
    readonly arrival: Arrival,
    readonly conventions: Conventions,
  ) {
    this.input = matched.input;
    this.captures = matched.captures;
    const queryText = message.kind === "path" ? message.address.slice(plainAddress(message).length) : "";
    this.query = queryText ? new URLSearchParams(queryText) : undefined;
    this.useHeaders(message.headers);
  }

  useHeaders(headers: Message["headers"]): void {
    this.service = headers?.["fiware-service"] || headers?.["ngsild-tenant"] || this.template("service") || "default";
    this.servicePath = withLeadingSlash(headers?.["fiware-servicepath"] || this.template("servicePath") || "/");
  }

  template(key: keyof Input["templates"]): string | undefined {
    return this.input.templates[key]?.(this.captures, this.message);
  }

  get times(): TimeReader {
    this.timeReader ??= new TimeReader(this.input.zone, this.input.timeFormat, this.conventions.dateOrder);
    return this.timeReader;
  }

  /** `own` is the id that the format itself gives. */
  entityId(lookUp: Lookup, own?: string): string {
    const field = this.input.fields.entityId;
    const id = field ? fieldText(field, lookUp) : this.template("entityId") || own || this.query?.get("i");
    if (id) return id;
    if (field) throw new Refusal(`no entity id: the record lacks ${quoted(field.text)}, which "fields.entityId" names`);
    const { entityId } = this.input.options;
    if (entityId) throw new Refusal(`no entity id: the message has no value for "entityId", ${quoted(entityId)}`);
    throw new Refusal('no entity id: capture {entityId} in "match", or set "entityId" or "fields.entityId"');
  }

  entityType(lookUp: Lookup, own?: string): string {
    const field = this.input.fields.entityType;
    return (field && fieldText(field, lookUp)) || this.template("entityType") || own || "Thing";
  }

  /** The time that a record states in `field`, else that of the query parameter `t`. */
  time(value: Value | undefined, field: string, entityId: string): Instant | undefined {
    return value === undefined || value === null ? this.queryTime(entityId) : this.times.read(value, field, entityId);
  }

  queryTime(entityId: string): Instant | undefined {
    const text = this.queryTimeText();
    return text ? this.times.read(text, "t", entityId) : undefined;
  }

  queryTimeText(): string | undefined {
    // The "+" of an offset that was not percent-encoded arrives as a space.
    return this.query?.get("t")?.replace(/(:\d\d(?:\.\d{1,20})?) (\d\d:?\d\d)$/, "$1+$2");
  }

  /** The names in `attrs` must be unique. */
  add(entityId: string, entityType: string, time: Instant | undefined, attrs: Attribute[]): Reading {
    const { service, servicePath } = this;
    const reading = { service, servicePath, entityId, entityType, time, attrs };
    checkAttributeCount(attrs.length);
    let bytes = EVENT_OVERHEAD_BYTES + service.length + servicePath.length + entityId.length + entityType.length;
    for (const attribute of attrs) bytes += attributeBytes(attribute);
    this.charge(bytes);
    this.readings.push(reading);
    return reading;
  }

  /** Counts towards the limit on what one message may expand to. */
  charge(bytes: number): void {
    this.eventBytes += bytes;
    if (this.eventBytes > MAX_EVENT_BYTES) throw tooLarge("the message, once made into events,", MAX_EVENT_BYTES);
  }

  /** Hands over the readings so far, for a file that is read line by line. */
  takeReadings(): Reading[] {
    const { readings } = this;
    this.readings = [];
    this.eventBytes = 0;
    return readings;
  }
}

/** Leaves out a value's own size, since only names and metadata are repeated from elsewhere in a message. */
export function attributeBytes({ name, metadata }: Attribute): number {
  let bytes = ATTRIBUTE_OVERHEAD_BYTES + name.length;
  if (metadata) for (const { value } of metadata) bytes += typeof value === "string" ? value.length : 0;
  return bytes;
}
