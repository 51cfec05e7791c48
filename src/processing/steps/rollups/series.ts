// What is stored for one entity in one rollup.
import type { Carried } from "./ends.ts";
import type { OpenWindow } from "./summary.ts";

/** `ahead` is 1 for times from the future, and `owner` is there for an entity of another gateway. */
export type SeriesKey = [
  id: string,
  ahead: number,
  service: string,
  servicePath: string,
  entityId: string,
  type: string,
  owner?: string,
];

export interface Series {
  /** In the order of their starts. */
  open: OpenWindow[];
  /** A window that ends at or before this event time has closed. */
  closedMs: number;
  /** A window that starts before this event time has already given a part of its result. */
  cutMs?: number;
  /** The running time at which the entity counts as silent. */
  silentMs: number;
  /** For an entity of another gateway: its site. */
  site?: string | undefined;
  /** If that has a link, which can tell of a backlog: how long the silence must last once there is none. */
  quietMs?: number | undefined;
  carried?: Carried | undefined;
}

export const newWindow = (startMs: number, needsEnds: boolean): OpenWindow =>
  needsEnds ? [startMs, {}, {}] : [startMs, {}];

export function windowAt({ open }: Series, startMs: number, needsEnds: boolean): OpenWindow {
  const index = open.findLastIndex(([start]) => start <= startMs);
  if (open[index]?.[0] === startMs) return open[index];
  const window = newWindow(startMs, needsEnds);
  open.splice(index + 1, 0, window);
  return window;
}
