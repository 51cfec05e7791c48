// What is stored for one alarm of one entity.
import type { Reading } from "../../../event/event.ts";
import { ownerOf } from "../../entities.ts";
import type { Samples } from "../../past.ts";

export interface Watch {
  /** The time of the newest event that was judged, and the running time at which it came. */
  lastMs: number;
  heardMs: number;
  /** While the alarm waits out its `for`: how long the condition had held by that event. */
  heldMs?: number | undefined;
  /** The time of the last raising or clearing. */
  changedMs?: number | undefined;
  /** While it is active: the sinks that were told. */
  to?: readonly string[] | undefined;
  /** As `when.origin` sees it. Unset for this gateway's own entities. */
  origin?: string | undefined;
  /** The site whose link brings the entity's events. */
  link?: string | undefined;
  samples?: Samples | undefined;
}

type WatchKey = [name: string, service: string, servicePath: string, entityId: string, type: string, owner?: string];

export function keyOf(name: string, reading: Reading): string {
  const key: WatchKey = [name, reading.service, reading.servicePath, reading.entityId, reading.entityType];
  const owner = ownerOf(reading);
  return JSON.stringify(owner === undefined ? key : [...key, owner]);
}

export function partsOf(key: string) {
  const [name, service, servicePath, entityId, entityType, owner] = JSON.parse(key) as WatchKey;
  return { name, service, servicePath, entityId, entityType, owner };
}
