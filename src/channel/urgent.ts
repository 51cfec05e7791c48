// Each sink's list of the urgent events in its main lane, so that they are found without reading the backlog.
import { packSequences, risingLookup, unpackSequences } from "../event/sequences.ts";
import type { ChannelDb } from "./channel-db.ts";
import { parseStored } from "./database.ts";
import { heldAmong, MAIN_LANE } from "./holds.ts";
import type { ChannelTables, Ledger } from "./ledger.ts";
import { storeState } from "./state.ts";

export const urgentSpace = (sink: string) => `urgent:${sink}`;

const MOST_ROWS_READ = 200;

/** The newest sequence on the sink's list. Unset, the list is empty. */
export const lastUrgent = ({ urgent = {} }: Ledger, sink: string): number | undefined =>
  Object.hasOwn(urgent, sink) ? urgent[sink] : undefined;

export function setLastUrgent(ledger: Ledger, sink: string, sequence: number | undefined): void {
  ledger.urgent = { ...ledger.urgent, [sink]: sequence };
}

/** Call it in the transaction that adds the hold. `held` are its sequences, and `urgent` those of the whole segment. */
export function listUrgent({ db, ledger }: ChannelTables, sink: string, held: number[], urgent: number[]): void {
  const own = urgent.filter(risingLookup(held));
  const last = own.at(-1);
  if (last === undefined) return;
  const value = Buffer.from(packSequences(own)).toString("base64");
  storeState(db, [{ space: urgentSpace(sink), key: String(last).padStart(16, "0"), value }]);
  setLastUrgent(ledger, sink, last);
}

/**
 * The oldest urgent events that still wait, above `after`. Takes the others off the list. It may give none while more
 * are listed, so ask again for as long as `lastUrgent` is set.
 */
export function nextUrgent(channelDb: ChannelDb, sink: string, most: number, after = 0): number[] {
  const space = urgentSpace(sink);
  const sql = `SELECT key, value FROM state WHERE space = ? ORDER BY key LIMIT ${MOST_ROWS_READ}`;
  const rows = channelDb.db.all<{ key: string; value: string }>(sql, space);
  const waiting: number[] = [];
  const done: string[] = [];
  for (const { key, value } of rows) {
    if (waiting.length >= most) break;
    const listed = unpackSequences(Buffer.from(parseStored<string>(value), "base64")).filter((each) => each > after);
    const held = heldAmong(channelDb, { sink, lane: MAIN_LANE }, listed);
    if (held.length === 0) done.push(parseStored<string>(key));
    for (const sequence of held) waiting.push(sequence);
  }
  const isEmpty = waiting.length === 0 && rows.length < MOST_ROWS_READ;
  const strike = () => {
    storeState(
      channelDb.db,
      done.map((key) => ({ space, key, value: null })),
    );
    if (isEmpty) setLastUrgent(channelDb.ledger, sink, undefined);
  };
  if (done.length > 0 || isEmpty) channelDb.db.withoutSync(() => channelDb.transact(strike));
  return waiting.slice(0, most);
}
