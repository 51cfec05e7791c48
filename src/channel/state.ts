// What components remember, as keys and values in a space each.
import type { StateChange } from "../formats/message.ts";
import { type Connection, parseStored, quote } from "./database.ts";

export interface SpacedChange extends StateChange {
  /** Whose state it is. */
  space: string;
}

/** Holds, for each lane of a sink that needs fixed batches, the bounds of the batch in front. */
export const boundsSpace = (sink: string) => `bounds:${sink}`;

export function storeState(db: Connection, { space, key, value }: SpacedChange): void {
  if (value === null) db.run("DELETE FROM state WHERE space = ? AND key = ?", space, quote(key));
  else db.run("INSERT OR REPLACE INTO state VALUES (?, ?, ?)", space, quote(key), quote(value));
}

export function loadState(db: Connection, space: string): Map<string, string> {
  const rows = db.all<{ key: string; value: string }>("SELECT key, value FROM state WHERE space = ?", space);
  return new Map(rows.map(({ key, value }) => [parseStored<string>(key), parseStored<string>(value)]));
}
