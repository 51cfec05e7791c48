// Every counter, in one row that each transaction rewrites, so that a start never has to count a backlog.
import { crc32 } from "node:zlib";
import { type Connection, corruption, parseStored } from "./database.ts";

/** `accepted` always equals the sum of the other five. */
export interface SinkCounts {
  accepted: number;
  queued: number;
  parked: number;
  delivered: number;
  dead: number;
  dropped: number;
}

/** What a sink has spent on its link. */
export interface SinkUsage {
  sentBytes: number;
  receivedBytes: number;
  /** Both ways, with TCP/IP headers. */
  monthBytes: number;
  /** When counting for this month began. Unset until the clock has been set once. */
  monthSinceMs?: number | undefined;
  /** The latest day that was counted, from 1970 in UTC, and `monthBytes` at its start. */
  day: number;
  bytesBeforeDay: number;
  /** Events that were left out because the store had a newer value. */
  superseded: number;
}

export interface Damage {
  segments: number;
  events: number;
  /** The latest few. */
  reports: { time: string; text: string }[];
}

export interface Totals {
  /** Events that formats gave. */
  accepted: number;
  /** Those of them that the rules sent to no sink. */
  filtered: number;
  /** Messages that could not be read or were turned away. */
  refused: number;
  /** QoS 0 messages that came while nothing could be taken. */
  shed: number;
}

export interface Ledger extends Totals {
  /** Tells this channel from another that had the same path. */
  channelId: string;
  nextSequence: number;
  nextSegment: number;
  nextLetter: number;
  /** The readings of large messages that have yet to become events. */
  staged: number;
  letters: { bytes: number; unreadable: number; discarded: number };
  damage: Damage;
  sinks: Map<string, SinkCounts>;
  /** By sink: the events that `drop-oldest` has discarded since an operator last said that they had seen it. */
  overflow?: Record<string, number | undefined>;
  /** By sink: the newest sequence on its list of urgent events. */
  urgent?: Record<string, number | undefined>;
  usage?: Record<string, SinkUsage | undefined>;
}

export const noTotals = (): Totals => ({ accepted: 0, filtered: 0, refused: 0, shed: 0 });
export const noCounts = (): SinkCounts => ({ accepted: 0, queued: 0, parked: 0, delivered: 0, dead: 0, dropped: 0 });

export function addUp<T extends { [K in keyof T]: number }>(target: NoInfer<T>, amounts: T): void {
  for (const name in amounts) (target[name] as number) += amounts[name];
}

export function newLedger(): Ledger {
  return {
    ...noTotals(),
    channelId: crypto.randomUUID(),
    nextSequence: 1,
    nextSegment: 1,
    nextLetter: 1,
    staged: 0,
    letters: { bytes: 0, unreadable: 0, discarded: 0 },
    damage: { segments: 0, events: 0, reports: [] },
    sinks: new Map(),
  };
}

export function countsOf(ledger: Ledger, sink: string): SinkCounts {
  const counts = ledger.sinks.get(sink) ?? noCounts();
  ledger.sinks.set(sink, counts);
  return counts;
}

export function reportDamage(ledger: Ledger, time: string, text: string): void {
  ledger.damage.reports = [...ledger.damage.reports.slice(-4), { time, text }];
}

export const ledgerToJson = (ledger: Ledger): string => JSON.stringify({ ...ledger, sinks: [...ledger.sinks] });

export function ledgerFromJson(json: string): Ledger {
  const stored = parseStored<Omit<Ledger, "sinks"> & { sinks: [string, SinkCounts][] }>(json);
  return { ...stored, staged: stored.staged ?? 0, sinks: new Map(stored.sinks) };
}

export function loadLedger(db: Connection): Ledger | undefined {
  const row = db.first<{ checksum: number; json: string }>("SELECT checksum, json FROM ledger");
  if (row && crc32(String(row.json)) !== row.checksum) throw corruption("its counters fail their checksum");
  return row && ledgerFromJson(row.json);
}

export function saveLedger(db: Connection, json: string): void {
  db.run("INSERT OR REPLACE INTO ledger VALUES (1, ?, ?)", crc32(json), json);
}

/** A database with its counters: the open channel, or the new file that a salvage is filling. */
export interface ChannelTables {
  readonly db: Connection;
  readonly ledger: Ledger;
}
