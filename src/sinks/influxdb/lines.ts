// Events as line protocol. A field keeps the type of its first value, so later values of other types go to other fields.

import type { Attribute, Event } from "../../event/event.ts";
import { stringifyJson } from "../../event/json.ts";
import { instantToMs } from "../../event/time.ts";
import { fitsInt64, percentEscaper, placeAttributes } from "../flat.ts";
import { newTypeOf, type Present } from "../sql/cells.ts";
import { inQuotes } from "../text.ts";

/** By field: `float`, `integer`, `unsigned`, `string` or `boolean`, as the server's messages call them. */
type FieldTypes = Map<string, string>;

const TAGS = [
  ["entity_id", "entityId"],
  ["entity_type", "entityType"],
  ["gateway", "gateway"],
  ["service", "service"],
  ["service_path", "servicePath"],
] as const;
export const OWN_FIELDS = ["event_id", "received_at", "exact_time", "extra"];
const TAKEN = new Set<string>([
  ...TAGS.map(([tag]) => tag),
  ...OWN_FIELDS,
  ...["time", "_time", "_start", "_stop", "_value", "_field", "_measurement"],
]);
const NEW_TYPES = { number: "float", text: "string", bool: "boolean", integer: "integer", json: "string" };
const NS_IN_MS = 1_000_000;

// Line protocol has no way to write a line break, or a backslash at the end of a name.
const tagText = percentEscaper("\\\\");
const fieldText = percentEscaper('\\\\"');
const NOT_IN_STRINGS = /[\0\n\r\p{Cs}]/u;

/** Most names need no escape, and this test is far quicker than the replacements. */
const PLAIN = /^[\w./:-]*$/;

const escaped = (name: string) => (PLAIN.test(name) ? name : name.replace(/[, =]/g, "\\$&"));
const tagValue = (name: string) => (PLAIN.test(name) ? name : escaped(tagText(name)));
const quoted = (text: string) => inQuotes(text, '"');

/** Undefined when a field of that type can't hold the value. */
function literalOf(value: Present, type: string): string | undefined {
  if (typeof value === "string") return type === "string" ? quoted(value) : undefined;
  if (typeof value === "object") return type === "string" ? quoted(stringifyJson(value)) : undefined;
  if (typeof value === "boolean") return type === "boolean" ? String(value) : undefined;
  if (type === "float") return typeof value === "number" ? String(value) : undefined;
  if (typeof value === "number" && !Number.isSafeInteger(value)) return undefined;
  if (type === "integer") return `${value}i`;
  return type === "unsigned" && value >= 0 ? `${value}u` : undefined;
}

/** The count in an event's id is the same on a retry and on a replay. */
function nanosecondsOf({ time, eventId, sequence }: Event, isUnique: boolean): bigint {
  const count = Number(/\d{1,15}$/.exec(eventId)?.[0] ?? sequence);
  const within = isUnique ? count % NS_IN_MS : Number(time.slice(23, -1).padEnd(6, "0"));
  return BigInt(instantToMs(time)) * BigInt(NS_IN_MS) + BigInt(within);
}

/** The lines of one request to one measurement. */
export class Lines {
  /** The types that these lines give to fields that the server is not known to have. */
  readonly guessed: FieldTypes = new Map();
  /** Some value made way for a type that is only guessed. */
  restsOnGuess = false;
  readonly text: string;
  private readonly used: FieldTypes = new Map();
  private readonly stems = new Map<string, string>();

  constructor(
    measurement: string,
    events: readonly Event[],
    private readonly knownType: (field: string) => string | undefined,
    private readonly uniqueTimes: boolean,
  ) {
    this.text = events.map((event) => `${escaped(measurement)}${this.pointOf(event)}\n`).join("");
  }

  private pointOf(event: Event): string {
    let tags = "";
    for (const [tag, field] of TAGS) if (event[field] !== "") tags += `,${tag}=${tagValue(event[field])}`;
    const fields = new Map<string, string>();
    const extra = placeAttributes(event, (attribute) => this.put(fields, attribute));
    let text = `event_id=${quoted(event.eventId)},received_at="${event.receivedAt}"`;
    if (this.uniqueTimes && event.time.length > 24) text += `,exact_time="${event.time}"`;
    if (extra) text += `,extra=${quoted(extra)}`;
    for (const [name, literal] of fields) text += `,${escaped(name)}=${literal}`;
    return `${tags} ${text} ${nanosecondsOf(event, this.uniqueTimes)}`;
  }

  private typeOf(field: string, guess: string): string {
    let type = this.used.get(field);
    if (type !== undefined) return type;
    type = this.knownType(field);
    if (type === undefined) this.guessed.set(field, guess);
    this.used.set(field, type ?? guess);
    return type ?? guess;
  }

  private put(fields: Map<string, string>, { name, value }: Attribute): boolean {
    if (value === null || name === "" || (typeof value === "string" && NOT_IN_STRINGS.test(value))) return false;
    if (typeof value === "bigint" && !fitsInt64(value)) return false;
    const stem = this.stems.get(name) ?? (TAKEN.has(name) ? `attr_${name}` : fieldText(name));
    this.stems.set(name, stem);
    const kind = newTypeOf(value);
    // Under the plain name, JSON would pass for a text.
    for (const field of kind === "json" ? [`${stem}_json`] : [stem, `${stem}_${kind}`]) {
      const literal = literalOf(value, this.typeOf(field, NEW_TYPES[kind]));
      if (literal === undefined) this.restsOnGuess ||= this.guessed.has(field);
      else if (!fields.has(field)) {
        fields.set(field, literal);
        return true;
      }
    }
    return false;
  }
}
