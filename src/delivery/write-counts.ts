import type { Outcome, SubBatch } from "../contracts/sink.ts";
import { instantToMs } from "../event/time.ts";

/** What a store answered to a run of events of one service and path, under their names from before the rules. */
export interface WriteCount {
  service: string;
  servicePath: string;
  written: number;
  writeErrors: number;
  /** The sum of the times from arrival to delivery. */
  waitedMs: number;
}

export function countWrites(batches: readonly SubBatch[], outcomes: readonly Outcome[], nowMs: number): WriteCount[] {
  const counts: WriteCount[] = [];
  for (const [at, outcome] of outcomes.entries()) {
    batches[at]?.events.forEach((event, index) => {
      const { service, servicePath } = event.original ?? event;
      let count = counts.at(-1);
      if (count?.service !== service || count.servicePath !== servicePath) {
        count = { service, servicePath, written: 0, writeErrors: 0, waitedMs: 0 };
        counts.push(count);
      }
      if ((outcome.kind === "each" ? outcome.verdicts[index] : outcome)?.kind === "written") {
        count.written++;
        count.waitedMs += Math.max(nowMs - instantToMs(event.receivedAt), 0);
      } else count.writeErrors++;
    });
  }
  return counts;
}
