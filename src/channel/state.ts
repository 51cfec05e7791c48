// What components remember, as keys and values in a space each.
import type { StateChange } from "../event/message.ts";
import { type Connection, parseStored, quote } from "./database.ts";

export interface SpacedChange extends StateChange {
  /** Whose state it is. */
  space: string;
}

const REMOVE = "DELETE FROM state WHERE space = ? AND key IN (SELECT value FROM json_each(?))";
const PUT = "INSERT OR REPLACE INTO state SELECT ?, key, value FROM json_each(?)";

/** Holds, for each lane of a sink that needs fixed batches, the bounds of the batch in front. */
export const boundsSpace = (sink: string) => `bounds:${sink}`;

/** The last change of a key wins. A call into the driver costs more than a row, so each statement takes all its rows. */
export function storeState(db: Connection, changes: readonly SpacedChange[]): void {
  for (const [space, own] of Map.groupBy(changes, (change) => change.space)) {
    const removed: string[] = [];
    const members: string[] = [];
    for (const [key, value] of new Map(own.map((change) => [quote(change.key), change.value]))) {
      if (value === null) removed.push(quote(key));
      else members.push(`${quote(key)}:${quote(quote(value))}`);
    }
    if (removed.length > 0) db.run(REMOVE, space, `[${removed}]`);
    if (members.length > 0) db.run(PUT, space, `{${members}}`);
  }
}

export function loadState(db: Connection, space: string): Map<string, string> {
  const rows = db.all<{ key: string; value: string }>("SELECT key, value FROM state WHERE space = ?", space);
  return new Map(rows.map(({ key, value }) => [parseStored<string>(key), parseStored<string>(value)]));
}
