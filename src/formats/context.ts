import type { Attribute, Reading, Value } from "../event/event.ts";
import { type Arrival, type Message, Refusal, type StateChange } from "../event/message.ts";
import { valueBytes } from "../event/size.ts";
import type { Instant } from "../event/time.ts";
import { withLeadingSlash } from "../event/values.ts";
import type { Conventions } from "./conventions.ts";
import { type Field, type Input, type Matched, plainAddress } from "./input.ts";
import { parseJsonIfValid } from "./json-text.ts";
import { checkAttributeCount, MAX_EVENT_BYTES, quoted, tooLarge } from "./limits.ts";
import { PieceParser, parseWhole } from "./long-json.ts";
import { markedNumber } from "./numbers.ts";
import { fillTemplate } from "./template.ts";
import { type Ground, NOT_A_TIME, TimeReader } from "./time/reader.ts";
import { bareValue } from "./values.ts";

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

/** For `explain`: each reading is to say where its time came from. */
export interface ExplainedArrival extends Arrival {
  explains?: boolean;
}

export interface ExplainedReading extends Reading {
  timeSource?: string;
}

/** About 10 ms of work, in the bytes that `charge` counts. */
const SLICE_BYTES = 2 ** 19;

/** Shorter JSON takes little memory even in each of an event's 10,000 attributes. */
export const needsSteps = (bare: string) => bare.length > 64 && /^\s*[[{]/.test(bare);

/** One message being read: the rules that all formats share, and the readings so far. */
export class DecodeContext {
  readonly input: Input;
  readonly query: URLSearchParams | undefined;
  readings: Reading[] = [];
  /** What a stateful format has learnt from the message. */
  state: StateChange[] | undefined;
  service = "";
  servicePath = "";
  /** Where the time of the next reading comes from. Only `explain` looks at it. */
  timeSource: string | undefined;
  private readonly captures: readonly string[];
  private timeReader: TimeReader | undefined;
  private bareJson: PieceParser | undefined;
  private eventBytes = 0;
  private sliceBytes = 0;

  constructor(
    matched: Matched,
    readonly message: Message,
    readonly arrival: ExplainedArrival,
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
    this.timeReader ??= new TimeReader(this.input, this.conventions, this.arrival.receivedAtMs);
    return this.timeReader;
  }

  /** A template can also use the captures, where the record has nothing of that name. */
  private nameIn(field: Field, lookUp: Lookup): string | undefined {
    const captured = (name: string) =>
      field.text === name ? undefined : this.captures[this.input.captureNames.indexOf(name)];
    return fieldText(field, (path) => lookUp(path) ?? captured(path));
  }

  /** `own` is the id that the format itself gives. */
  entityId(lookUp: Lookup, own?: string): string {
    const field = this.input.fields.entityId;
    const id = field ? this.nameIn(field, lookUp) : this.template("entityId") || own || this.query?.get("i");
    if (id) return id;
    if (field) throw new Refusal(`no entity id: the record lacks ${quoted(field.text)}, which "fields.entityId" names`);
    const { entityId } = this.input.options;
    if (entityId) throw new Refusal(`no entity id: the message has no value for "entityId", ${quoted(entityId)}`);
    throw new Refusal('no entity id: capture {entityId} in "match", or set "entityId" or "fields.entityId"');
  }

  entityType(lookUp: Lookup, own?: string): string {
    const field = this.input.fields.entityType;
    return (field && this.nameIn(field, lookUp)) || this.template("entityType") || own || "Thing";
  }

  /** The time that a record states in `field`, else that of the query parameter `t`. A guessed one may be NOT_A_TIME. */
  time(value: Value | undefined, field: string, entityId: string, ground: Ground = "named"): Instant | undefined {
    if (value === undefined || value === null) return this.queryTime(entityId);
    const time = this.times.read(value, field, entityId, ground);
    if (this.arrival.explains) {
      const holding = `the arrival, since ${quoted(field)} holds ${quoted(String(value))}`;
      if (time === NOT_A_TIME) this.timeSource = `${holding}, which is no time and stays a value`;
      else this.timeSource = time ? quoted(field) : `${holding}, which is not the time of a clock that is set`;
    }
    return time;
  }

  queryTime(entityId: string): Instant | undefined {
    const text = this.queryTimeText();
    if (!text) return undefined;
    const time = this.times.read(text, "t", entityId, "named");
    if (time) this.timeSource = 'the query parameter "t"';
    return time;
  }

  queryTimeText(): string | undefined {
    // The "+" of an offset that was not percent-encoded arrives as a space.
    return this.query?.get("t")?.replace(/(:\d\d(?:\.\d{1,20})?) (\d\d:?\d\d)$/, "$1+$2");
  }

  /** Bare text, such as a form's field, as the value of the attribute `name`. */
  bare(name: string, text: string): Value {
    const { keepText, decimalMark } = this.input.options;
    if (keepText?.includes(name)) return text.trim();
    return (decimalMark && markedNumber(text.trim(), decimalMark)) ?? bareValue(text);
  }

  /** The same, in steps where the text `needsSteps`. A message's texts share one allowance of unpacked values. */
  *bareInSteps(name: string, text: string): Generator<undefined, Value> {
    if (!needsSteps(text) || this.input.options.keepText?.includes(name)) return this.bare(name, text);
    this.bareJson ??= new PieceParser(parseJsonIfValid);
    return (yield* parseWhole(text.trim(), this.bareJson)) ?? text.trim();
  }

  /** With a stated decimal mark, text such as "21,5" is a number in every format. */
  applyDecimalMark(attribute: Attribute): void {
    const { keepText, decimalMark } = this.input.options;
    const { name, value, type } = attribute;
    if (!decimalMark || typeof value !== "string" || type === "Text" || keepText?.includes(name)) return;
    attribute.value = markedNumber(value.trim(), decimalMark) ?? value;
  }

  /** The names in `attrs` must be unique. */
  add(entityId: string, entityType: string, time: Instant | undefined, attrs: Attribute[]): void {
    if (this.input.options.decimalMark) for (const attribute of attrs) this.applyDecimalMark(attribute);
    this.readings.push(this.make(entityId, entityType, time, attrs));
  }

  /** A reading that is within the limits, and that the caller is to put into `readings`. */
  make(entityId: string, entityType: string, time: Instant | undefined, attrs: Attribute[]): Reading {
    const { service, servicePath } = this;
    const reading: ExplainedReading = { service, servicePath, entityId, entityType, time, attrs };
    checkAttributeCount(attrs.length);
    let bytes = EVENT_OVERHEAD_BYTES + service.length + servicePath.length + entityId.length + entityType.length;
    for (const attribute of attrs) {
      bytes += attributeBytes(attribute);
      // No limit counts it, but it was work to parse.
      if (typeof attribute.value === "object") this.sliceBytes += valueBytes(attribute.value);
    }
    this.charge(bytes);
    if (this.arrival.explains) {
      reading.timeSource =
        this.timeSource ?? (time ? "the format's own time" : "the arrival, since the message has no time");
      this.timeSource = undefined;
    }
    return reading;
  }

  /** Counts towards the limit on what one message may expand to. */
  charge(bytes: number): void {
    this.eventBytes += bytes;
    this.sliceBytes += bytes;
    if (this.eventBytes > MAX_EVENT_BYTES) throw tooLarge("the message, once made into events,", MAX_EVENT_BYTES);
  }

  /** In a file, that limit is on each line by itself. */
  startRecord(): void {
    this.eventBytes = 0;
    this.bareJson = undefined;
  }

  /** Ask after each record, even one that gave nothing. `textBytes` is its length, where that is known. */
  isPauseDue(textBytes = 0): boolean {
    this.sliceBytes += ATTRIBUTE_OVERHEAD_BYTES + textBytes;
    if (this.sliceBytes < SLICE_BYTES) return false;
    this.sliceBytes = 0;
    return true;
  }

  takeReadings(): Reading[] {
    const { readings } = this;
    this.readings = [];
    return readings;
  }
}

/** Leaves out a value's own size, since only names and metadata are repeated from elsewhere in a message. */
export function attributeBytes({ name, metadata }: Attribute): number {
  let bytes = ATTRIBUTE_OVERHEAD_BYTES + name.length;
  if (metadata) for (const { value } of metadata) bytes += typeof value === "string" ? value.length : 0;
  return bytes;
}
