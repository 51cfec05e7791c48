import { errorCode } from "../base/errors.ts";
import { instantFromMs } from "../event/time.ts";
import { type Connection, corruption } from "./database.ts";
import { dropHold, type Hold, holdersOf } from "./holds.ts";
import {
  type ChannelTables,
  type Ledger,
  ledgerFromJson,
  ledgerToJson,
  loadLedger,
  newLedger,
  reportDamage,
  saveLedger,
} from "./ledger.ts";
import { findSegment, isIntact, type SegmentRow } from "./segments.ts";
import type { Disk, SpacePlan } from "./space.ts";

/** Thrown inside a transaction to undo it, because its result does not fit. */
export class NoRoom extends Error {}

/** Keeps the ledger in memory in step with the file, and knows how full that is. */
export class ChannelDb implements ChannelTables {
  ledger: Ledger;
  private savedJson: string;
  readonly pageBytes: number;

  constructor(
    readonly db: Connection,
    readonly disk: Disk,
    readonly wallMs: () => number,
  ) {
    const stored = loadLedger(db);
    if (!stored && db.first("SELECT 1 FROM holds LIMIT 1")) throw corruption("its counters are missing");
    this.ledger = stored ?? newLedger();
    this.savedJson = ledgerToJson(this.ledger);
    this.pageBytes = db.pragma("page_size");
  }

  /** If the work throws, neither the file nor the ledger has changed. Work that changes nothing writes nothing. */
  transact<T>(work: () => T, { alwaysWrite = false } = {}): T {
    try {
      return this.transactOnce(work, alwaysWrite);
    } catch (error) {
      if (error instanceof NoRoom || !(this.disk.relieve() || errorCode(error) === "SQLITE_FULL")) throw error;
      // The WAL keeps its size, so that the next transactions need no more of the disk.
      this.db.tryCheckpoint("RESTART");
      return this.transactOnce(work, alwaysWrite);
    }
  }

  /** Like `transact`, but gives undefined if the work throws NoRoom. */
  transactIfRoom<T>(work: () => T): T | undefined {
    try {
      return this.transact(work);
    } catch (error) {
      if (error instanceof NoRoom) return undefined;
      throw error;
    }
  }

  usedBytes(): number {
    return (this.db.pragma("page_count") - this.db.pragma("freelist_count")) * this.pageBytes;
  }

  /** What is left for new events, or with `workShare` for parked ones, which may use that share of the reserve. */
  freeBytes(plan: SpacePlan, workShare = 0): number {
    const letterReserve = Math.max(0, plan.letterBytes - this.ledger.letters.bytes);
    return plan.fileBytes - letterReserve - plan.workBytes * (1 - workShare) - this.usedBytes();
  }

  /** The hold's segment. One that is damaged is set aside and counted instead. */
  intactSegment(hold: Hold): SegmentRow | undefined {
    const row = findSegment(this, hold.segment);
    if (!row) throw corruption(`segment ${hold.segment} can't be found`);
    if (isIntact(row)) return row;
    const keptAs = this.disk.setAside(
      `segment-${row.id}`,
      row.data instanceof Uint8Array ? row.data : new Uint8Array(),
    );
    this.transact(() => {
      const holds = holdersOf(this, hold);
      const events = Math.max(...holds.map(({ count }) => count));
      for (const each of holds) dropHold(this, each);
      this.ledger.damage.segments++;
      this.ledger.damage.events += events;
      this.reportDamage(
        `segment ${row.id} with ${events} undelivered events failed its checksum, and was set aside as ${keptAs}`,
      );
    });
    return undefined;
  }

  reportDamage(text: string): void {
    reportDamage(this.ledger, instantFromMs(this.wallMs()), text);
  }

  private transactOnce<T>(work: () => T, alwaysWrite: boolean): T {
    let json = this.savedJson;
    try {
      const result = this.db.transaction(() => {
        const value = work();
        json = ledgerToJson(this.ledger);
        if (alwaysWrite || json !== this.savedJson) saveLedger(this.db, json);
        return value;
      });
      this.savedJson = json;
      this.disk.committed(this.ledger.channelId, this.ledger.nextSequence);
      // Small changes of state can each take a page, so a commit's bytes don't tell what it adds to the WAL.
      if (this.disk.isWalPastShare()) this.db.tryCheckpoint("TRUNCATE");
      return result;
    } catch (error) {
      this.ledger = ledgerFromJson(this.savedJson);
      throw error;
    }
  }
}
