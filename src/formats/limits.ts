// Bounds on what one message can cost. All are far above real use; docs/sources/formats.md states them.

import { Refusal } from "../event/message.ts";
import { packedCount } from "../event/packed.ts";

/** Of a message, before and after gunzip, and of one line of a streamed file. */
export const MAX_MESSAGE_BYTES = 32 * 2 ** 20;
/** Of a streamed file after gunzip. */
export const MAX_STREAM_BYTES = 16 * 2 ** 30;
export const MAX_NESTING = 64;
/** In one JSON or CBOR document, where a byte or two can stand for an object. */
export const MAX_VALUES = 2_000_000;
export const MAX_ATTRIBUTES = 10_000;
/** Formats repeat a header or an envelope in each event, so a small message can stand for far more than its size. */
export const MAX_EVENT_BYTES = 256 * 2 ** 20;
/** How far a reader may look ahead: for a header, or for the end of a quoted cell. */
export const LOOKAHEAD_LINES = 1000;
export const LOOKAHEAD_CHARACTERS = 2 ** 20;

export function sizeText(bytes: number): string {
  return bytes >= 2 ** 30 ? `${bytes / 2 ** 30} GiB` : `${bytes / 2 ** 20} MiB`;
}

export function tooLarge(subject: string, limitBytes: number): Refusal {
  return new Refusal(`${subject} is too large: the limit is ${sizeText(limitBytes)}`, "tooLarge");
}

export function checkNesting(depth: number): void {
  if (depth > MAX_NESTING) throw new Refusal(`the nesting is too deep: the limit is ${MAX_NESTING} levels`);
}

export function checkAttributeCount(count: number): void {
  if (count > MAX_ATTRIBUTES) throw new Refusal(`too many attributes in one event: the limit is ${MAX_ATTRIBUTES}`);
}

/** For an object whose members become attributes, but for a few such as an id. Listing millions would take seconds. */
export const isTooWide = (object: object) => (packedCount(object) ?? 0) > 2 * MAX_ATTRIBUTES;

export function checkWidth(object: object): void {
  if (isTooWide(object)) checkAttributeCount(Number.POSITIVE_INFINITY);
}

export function checkValueCount(count: number): void {
  if (count > MAX_VALUES) throw new Refusal(`too many values in one document: the limit is ${MAX_VALUES}`, "tooLarge");
}

/** A sender's text in an error: quoted, and short however long it was. */
export function quoted(text: string): string {
  return JSON.stringify(text.length > 80 ? `${text.slice(0, 80)}…` : text);
}
