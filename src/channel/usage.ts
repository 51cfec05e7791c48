// What each sink has spent on its link. It is kept in the ledger, which every transaction rewrites anyway.
import type { ChannelDb } from "./channel-db.ts";
import type { Ledger, SinkUsage } from "./ledger.ts";

export const usageOf = ({ usage = {} }: Ledger, sink: string): SinkUsage | undefined =>
  Object.hasOwn(usage, sink) ? usage[sink] : undefined;

export function setUsage(ledger: Ledger, sink: string, usage: SinkUsage | undefined): void {
  ledger.usage = { ...ledger.usage, [sink]: usage };
}

/** Unless `isWritten`, it reaches the disk with the next transaction. */
export function noteUsage(channelDb: ChannelDb, sink: string, usage: SinkUsage, isWritten: boolean): void {
  setUsage(channelDb.ledger, sink, usage);
  if (isWritten) channelDb.db.withoutSync(() => channelDb.transact(() => {}));
}
