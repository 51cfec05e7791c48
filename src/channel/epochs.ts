// The epochs that this channel has had. A SQL sink may prune the marks of those of which no event is left.
import { type Connection, parseStored, quote } from "./database.ts";

export const EPOCH_SPACE = "epochs";
/** The marks of older ones stay where they are. */
const MOST_EPOCHS = 1000;

export function noteEpoch(db: Connection, epoch: string, segmentId: number): void {
  db.run(
    "INSERT OR IGNORE INTO state VALUES (?, ?, ?)",
    EPOCH_SPACE,
    quote(epoch),
    quote(String(segmentId).padStart(16)),
  );
}

/** Also forgets the oldest, so call it in a transaction. */
export function drainedEpochs(db: Connection): string[] {
  const newest = `SELECT key FROM state WHERE space = ?1 ORDER BY value DESC LIMIT ${MOST_EPOCHS}`;
  db.run(`DELETE FROM state WHERE space = ?1 AND key NOT IN (${newest})`, EPOCH_SPACE);
  const sql = "SELECT key FROM state WHERE space = ? EXCEPT SELECT json_quote(epoch) FROM segments";
  return db.all<{ key: string }>(sql, EPOCH_SPACE).map(({ key }) => parseStored<string>(key));
}
