// The slices of large messages, which are in the file but are not events yet. See intake/large-messages.ts.
import { crc32 } from "node:zlib";
import { collectIfCrowded } from "../base/collector.ts";
import type { ChannelDb } from "./channel-db.ts";
import type { ChannelTables } from "./ledger.ts";
import { loadState } from "./state.ts";

export interface NewSlice {
  /** Names the message that it is a part of. */
  message: string;
  /** How many readings `data` holds. */
  count: number;
  data: Uint8Array;
}

export interface StagedSlice extends NewSlice {
  id: number;
  /** How many of its first readings have become events. */
  done: number;
  checksum: number;
}

/** That many more of a slice's readings become events in this commit. */
export interface SliceProgress {
  id: number;
  count: number;
  /** Their share of the slice's size. */
  bytes: number;
}

/** The space of the state that says, by a message's name, that all its slices are staged. */
export const SEALS = "seals";

const checksumOf = ({ message, count, data }: NewSlice) => crc32(data, crc32(`${message} ${count}`));

export function isIntactSlice(slice: StagedSlice): boolean {
  return slice.data instanceof Uint8Array && checksumOf(slice) === slice.checksum;
}

export function stageSlice({ db, ledger }: ChannelTables, slice: NewSlice, done = 0, id: number | null = null): void {
  const { message, count, data } = slice;
  db.run("INSERT INTO staged VALUES (?, ?, ?, ?, ?, ?)", id, message, count, done, checksumOf(slice), data);
  ledger.staged += count - done;
}

export function advanceSlice({ db, ledger }: ChannelTables, { id, count }: Omit<SliceProgress, "bytes">): void {
  db.run("DELETE FROM staged WHERE id = ? AND done + ? >= count", id, count);
  db.run("UPDATE staged SET done = done + ? WHERE id = ?", count, id);
  ledger.staged -= count;
}

function firstSlice({ db }: ChannelTables, message: string): StagedSlice | undefined {
  return db.first<StagedSlice>("SELECT * FROM staged WHERE message = ? ORDER BY id LIMIT 1", message);
}

/** The message's first slice that is left. One that is damaged is set aside and counted instead. */
export function nextSlice(channelDb: ChannelDb, message: string): StagedSlice | undefined {
  // This thread has a heap of its own, which the slices pass through too.
  collectIfCrowded();
  for (;;) {
    const slice = firstSlice(channelDb, message);
    if (!slice || isIntactSlice(slice)) return slice;
    const count = slice.count - slice.done;
    const keptAs = channelDb.disk.setAside(`slice-${message}-${slice.id}`, new Uint8Array(slice.data));
    channelDb.transact(() => {
      advanceSlice(channelDb, { id: slice.id, count });
      channelDb.ledger.damage.events += count;
      channelDb.reportDamage(
        `${count} readings of a large message failed their checksum, and were set aside as ${keptAs}`,
      );
    });
  }
}

/**
 * Deletes one slice of a message, and tells whether there was one. It leaves a sealed message alone: its sender may have
 * been refused by a stop that came while the seal was being committed.
 */
export function discardSlice(channelDb: ChannelDb, message: string): boolean {
  if (loadState(channelDb.db, SEALS).has(message)) return false;
  const slice = firstSlice(channelDb, message);
  if (slice) channelDb.transact(() => advanceSlice(channelDb, { id: slice.id, count: slice.count - slice.done }));
  return slice !== undefined;
}

/** Oldest first. */
export function stagedMessages({ db }: ChannelTables): string[] {
  const rows = db.all<{ message: string }>("SELECT message FROM staged GROUP BY message ORDER BY min(id)");
  return rows.map(({ message }) => message);
}
