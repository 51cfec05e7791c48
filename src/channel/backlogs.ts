// What an operator can do with the backlog of a sink that left the configuration.

import type { ChannelDb } from "./channel-db.ts";
import { discardLetter } from "./dead-letters.ts";
import { dropHold, type Hold } from "./holds.ts";
import { addUp, countsOf, type Ledger, type SinkCounts } from "./ledger.ts";
import { boundsSpace } from "./state.ts";
import { lastUrgent, setLastUrgent, urgentSpace } from "./urgent.ts";
import { setUsage } from "./usage.ts";

/** Holds the runs of events that were given to a sink's live stream. */
export const liveSpace = (sink: string) => `live:${sink}`;
/** Holds the newest values that overtook others, for a sink where the last write wins. */
export const newestSpace = (sink: string) => `newest:${sink}`;

/** The state that belongs to a backlog. */
const SPACES = [boundsSpace, urgentSpace, liveSpace, newestSpace];

/** Few enough rows that a step's pages fit the WAL of the channel's size. */
const rowsAStep = (channelDb: ChannelDb) => Math.min(500, Math.ceil(channelDb.disk.plan().transactionBytes / 10_000));

function forgetCounts(ledger: Ledger, sink: string): void {
  ledger.sinks.delete(sink);
  setLastUrgent(ledger, sink, undefined);
  setUsage(ledger, sink, undefined);
}

/** The holds keep their `routed_as`, so the marks that stores have under the old name stay in use. */
export function moveBacklog(channelDb: ChannelDb, from: string, to: string): SinkCounts {
  const { db } = channelDb;
  const overlap = `SELECT 1 FROM holds AS old JOIN segments ON id = old.segment WHERE old.sink = ? AND epoch IN (
    SELECT epoch FROM holds JOIN segments ON id = segment WHERE sink = ?) LIMIT 1`;
  if (db.first(overlap, from, to)) {
    throw new Error(`"${to}" has events waiting from a time when both sinks were configured; let it drain first`);
  }
  return channelDb.transact(() => {
    const counts = countsOf(channelDb.ledger, from);
    const parkedSegments = "SELECT segment FROM holds WHERE sink = ? AND lane > ''";
    db.run(`UPDATE segments SET parked_sink = ? WHERE id IN (${parkedSegments})`, to, from);
    db.run("UPDATE holds SET sink = ? WHERE sink = ?", to, from);
    db.run("UPDATE dead_letters SET sink = ? WHERE sink = ?", to, from);
    for (const space of SPACES) db.run("UPDATE OR REPLACE state SET space = ? WHERE space = ?", space(to), space(from));
    const { ledger } = channelDb;
    setLastUrgent(ledger, to, lastUrgent(ledger, to) ?? lastUrgent(ledger, from));
    addUp(countsOf(channelDb.ledger, to), counts);
    forgetCounts(ledger, from);
    return counts;
  });
}

/** Takes one step at discarding a sink's backlog and dead letters, and tells whether it is done. */
export function forgetBacklog(channelDb: ChannelDb, sink: string): boolean {
  const { db } = channelDb;
  return channelDb.transact(() => {
    const most = rowsAStep(channelDb);
    const holds = db.all<Hold>("SELECT * FROM holds WHERE sink = ? LIMIT ?", sink, most);
    for (const hold of holds) dropHold(channelDb, hold);
    if (holds.length > 0) return false;
    const letters = db.all<{ id: number }>("SELECT id FROM dead_letters WHERE sink = ? LIMIT ?", sink, most);
    for (const { id } of letters) discardLetter(channelDb, id);
    if (letters.length > 0) return false;
    const someState = "DELETE FROM state WHERE space = ?1 AND key IN (SELECT key FROM state WHERE space = ?1 LIMIT ?2)";
    for (const space of SPACES) {
      if (!db.first("SELECT 1 FROM state WHERE space = ? LIMIT 1", space(sink))) continue;
      db.run(someState, space(sink), most);
      return false;
    }
    forgetCounts(channelDb.ledger, sink);
    return true;
  });
}
