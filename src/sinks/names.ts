// Turns users' text into names that a store can take.
import { createHash } from "node:crypto";
import { BoundedCache } from "../base/cache.ts";
import type { Destination } from "../contracts/sink.ts";
import type { Identity } from "../event/event.ts";
import type { DataModel } from "./options.ts";

export interface NameRules {
  /** Measures as the store does. */
  fits(name: string): boolean;
  /** Characters that the store can't take. Needs the flags `gu`. */
  forbidden: RegExp;
  /** The starts of names that are not ours to give. */
  reserved?: RegExp;
}

export const withinBytes = (most: number) => (name: string) => Buffer.byteLength(name) <= most;

const LONGEST_NAME = 255;

/** Lower-cases a name. One that the store can't take is mended, and gets a hash that keeps it apart from others. */
export function storeName(original: string, { fits, forbidden, reserved }: NameRules): string {
  const name = original.toLowerCase();
  const cleaned = name.toWellFormed().replace(forbidden, "_");
  const mended = reserved?.test(cleaned) ? `_${cleaned}` : cleaned;
  if (mended === name && name !== "" && fits(name)) return name;
  const hash = `_${createHash("sha256").update(name, "utf16le").digest("hex").slice(0, 12)}`;
  const characters = [...mended.slice(0, 2 * LONGEST_NAME)].slice(0, LONGEST_NAME);
  while (!fits(characters.join("") + hash)) characters.pop();
  return characters.join("") + hash;
}

export const MODEL_FIELDS = {
  "by-entity-type": "entityType",
  "by-entity": "entityId",
  "by-service-path": "servicePath",
  "by-service": "service",
} as const satisfies Record<DataModel, keyof Identity>;

/** Remembers, in bounded memory, the destination of each service and the name that the data model picks in it. */
export function destinationsBy(model: DataModel, make: (service: string, name: string) => Destination) {
  const field = MODEL_FIELDS[model];
  const known = new BoundedCache<Destination>(4_000_000, 300);
  /** Most gateways have one service, whose names need no key to be built. */
  const ofFirstService = new BoundedCache<Destination>(4_000_000, 300);
  let firstService: string | undefined;
  return ({ service, [field]: name }: Identity): Destination => {
    firstService ??= service;
    if (service === firstService) return ofFirstService.get(name) ?? ofFirstService.add(name, make(service, name));
    const key = `${service.length}:${service}${name}`;
    return known.get(key) ?? known.add(key, make(service, name));
  };
}

/** A `Destination.key` such as `by-entity:city/room1`. `grouping` names every option that decides what shares it. */
export function destinationKey(grouping: string, ...parts: string[]): string {
  return `${grouping}:${parts.map((part) => part.replace(/[%/]/g, encodeURIComponent)).join("/")}`;
}

export function keyParts(key: string): string[] {
  const parts = key.slice(key.indexOf(":") + 1).split("/");
  return parts.map((part) => part.replace(/%25|%2F/g, decodeURIComponent));
}
