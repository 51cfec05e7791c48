// Picks from a fetch's batches the records that a reader is meant to see.
import type { Fetched } from "./cluster.ts";

export interface FetchedRecord {
  offset: number;
  key: Buffer | null;
  value: Buffer;
}

const IS_TRANSACTIONAL = 0x10;
const IS_CONTROL = 0x20;

/** Leaves out tombstones, and transactions' markers and aborted records. `next` is past those too. */
export function recordsFrom({ records: batches, abortedTransactions }: Fetched, start: number) {
  const records: FetchedRecord[] = [];
  let aborted = abortedTransactions ?? [];
  let next = start;
  for (const batch of batches ?? []) {
    const first = Number(batch.firstOffset);
    next = Math.max(next, first + batch.lastOffsetDelta + 1);
    const covers = ({ producerId, firstOffset }: (typeof aborted)[number]) =>
      producerId === batch.producerId && firstOffset <= batch.firstOffset;
    if (batch.attributes & IS_CONTROL) aborted = aborted.filter((transaction) => !covers(transaction));
    else if (!(batch.attributes & IS_TRANSACTIONAL && aborted.some(covers))) {
      for (const { offsetDelta, key, value } of batch.records) {
        // A batch comes whole, even if the start lies within it.
        if (value?.length && first + offsetDelta >= start) records.push({ offset: first + offsetDelta, key, value });
      }
    }
  }
  return { records, next };
}
