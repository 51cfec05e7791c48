// What the steps agree on about an entity: whose it is, and which of its events is the newer.
import type { Reading } from "../event/event.ts";
import { identityKey } from "../rules/rules.ts";

/** More than any time zone explains. */
export const FAR_AHEAD_MS = 86_400_000;
/** More than a clock drifts. */
export const AHEAD_MS = 600_000;

/** The gateway whose entity it is, if its source keeps gateways apart. */
export const ownerOf = ({ origin }: Reading): string | undefined =>
  origin?.site === undefined ? undefined : origin.gateway;

/** These keys are stored. An entity with no owner keeps the key that it had before sites were kept apart. */
export function entityKey(prefix: string, reading: Reading): string {
  const owner = ownerOf(reading);
  return identityKey(owner === undefined ? prefix : `@${owner.length},${owner}${prefix}`, reading);
}

const aheadness = (timeMs: number, wallMs: number) =>
  Number(timeMs > wallMs + AHEAD_MS) + Number(timeMs > wallMs + FAR_AHEAD_MS);

/**
 * Whether an event comes before the one that a step remembers. A remembered time that lies in the future does not count
 * against one that doesn't: a clock was put right, and the entity's events must not be ignored until that day comes.
 */
export function isOlder(reading: Reading, timeMs: number, lastMs: number, wallMs: number): boolean {
  if (timeMs >= lastMs) return false;
  return reading.time ? aheadness(timeMs, wallMs) >= aheadness(lastMs, wallMs) : lastMs <= wallMs;
}
