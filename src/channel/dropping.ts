import { dropHold, type Hold, holdersOf, MAIN_LANE } from "./holds.ts";
import type { ChannelTables, Ledger } from "./ledger.ts";

/** The oldest of a sink's holds in its main lane that no protected sink shares, and in its parked lanes. */
function oldestDroppable({ db }: ChannelTables, sink: string, protectedSinks: string[], from: number): Hold[] {
  const main = `SELECT * FROM holds AS own WHERE sink = ? AND lane = '' AND last >= ? AND NOT EXISTS (
    SELECT 1 FROM json_each(?) CROSS JOIN holds ON sink = value AND lane = '' AND last = own.last) ORDER BY last LIMIT 1`;
  const parked = "SELECT * FROM holds WHERE sink = ? AND lane > '' ORDER BY last LIMIT 1";
  return [...db.all<Hold>(main, sink, from, JSON.stringify(protectedSinks)), ...db.all<Hold>(parked, sink)];
}

export const overflowOf = ({ overflow = {} }: Ledger, sink: string) =>
  (Object.hasOwn(overflow, sink) && overflow[sink]) || 0;

export function countOverflow(ledger: Ledger, sink: string, events: number): void {
  ledger.overflow = { ...ledger.overflow, [sink]: Math.max(0, overflowOf(ledger, sink) + events) || undefined };
}

/**
 * Discards whole segments, oldest first, until `isEnough` holds or only segments that a protected sink needs are left.
 * Gives the number of segments discarded.
 */
export function dropOldest(tables: ChannelTables, droppable: readonly string[], isEnough: () => boolean): number {
  const protectedSinks = [...tables.ledger.sinks.keys()].filter((sink) => !droppable.includes(sink));
  let from = 0;
  let dropped = 0;
  for (; !isEnough(); dropped++) {
    const candidates = droppable.flatMap((sink) => oldestDroppable(tables, sink, protectedSinks, from));
    const [oldest] = candidates.sort((a, b) => a.last - b.last);
    if (!oldest) break;
    if (oldest.lane === MAIN_LANE) from = oldest.last;
    for (const hold of holdersOf(tables, oldest)) {
      dropHold(tables, hold);
      countOverflow(tables.ledger, hold.sink, hold.count);
    }
  }
  return dropped;
}
