// Names of topics, indices and prefixes that are written like `cygnet.{service}.{entityType}`.
import * as v from "valibot";
import { BoundedCache } from "../base/cache.ts";
import type { Destination } from "../contracts/sink.ts";
import type { Event } from "../event/event.ts";
import { destinationKey, type NameRules, storeName, withinBytes } from "./names.ts";

const NAMES = ["gateway", "service", "servicePath", "entityType", "entityId"] as const;
/** Where each lies in the event's time. */
const TIME_PARTS = { date: [0, 10], year: [0, 4], month: [5, 7], day: [8, 10], hour: [11, 13] } as const;
const FIELDS: string[] = [...NAMES, ...Object.keys(TIME_PARTS)];
const FIELD = /\{([^{}]*)\}/g;

/** Has room for the hash of a mended name. */
const SHORTEST_ALLOWANCE = 20;

const fieldsOf = (template: string) => [...template.matchAll(FIELD)].map(([, field = ""]) => field);
const isName = (field: string): field is (typeof NAMES)[number] => NAMES.some((name) => name === field);

/** The bytes that each name in the template may take. */
function allowanceOf(template: string, mostBytes: number): number {
  const fixed = template.replace(FIELD, (_all, field: string) => (isName(field) ? "" : "2026-03-14"));
  return Math.floor((mostBytes - Buffer.byteLength(fixed)) / Math.max(1, fieldsOf(template).filter(isName).length));
}

/** `shape` is tested with a `0` in place of each field, and `wanted` says it in words. */
export function nameTemplate(shape: RegExp, wanted: string, mostBytes: number) {
  return v.pipe(
    v.string(),
    v.check(
      (template) => fieldsOf(template).every((field) => FIELDS.includes(field)),
      `only the fields ${FIELDS.map((field) => `{${field}}`).join(", ")}`,
    ),
    v.check((template) => shape.test(template.replace(FIELD, "0")), wanted),
    v.check((template) => allowanceOf(template, mostBytes) >= SHORTEST_ALLOWANCE, "a shorter name"),
  );
}

function readerOf(field: string): (event: Event) => string {
  if (isName(field)) return (event) => event[field];
  const [start, end] = TIME_PARTS[field as keyof typeof TIME_PARTS];
  return (event) => event.time.slice(start, end);
}

export interface TemplateRules extends Omit<NameRules, "fits"> {
  /** What the store calls the destination, such as `topic`. */
  word: string;
  mostBytes: number;
}

/** Each field is lower-cased and mended on its own, so no sender can leave the template's shape. */
export function destinationsByTemplate(template: string, { word, mostBytes, ...rest }: TemplateRules) {
  const rules = { ...rest, fits: withinBytes(Math.min(allowanceOf(template, mostBytes), 200)) };
  const readers = fieldsOf(template).map(readerOf);
  const known = new BoundedCache<Destination>(8_000_000, 300);
  return (event: Event): Destination => {
    let id = "";
    for (const read of readers) {
      const text = read(event);
      id += `${text.length}:${text}`;
    }
    const destination = known.get(id);
    if (destination) return destination;
    const name = template.replace(FIELD, (_all, field: string) => storeName(readerOf(field)(event), rules));
    return known.add(id, { key: destinationKey(word, name), names: { [word]: name } });
  };
}
