// The channel as its worker thread holds it: the store on a real file, replaced if it turns out damaged.
import { existsSync, readdirSync, rmSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { errorCode, errorText } from "../base/errors.ts";
import { syncPath } from "../base/synced-file.ts";
import { ChannelDb } from "./channel-db.ts";
import { isCorruption } from "./database.ts";
import { ChannelDisk, sizeOf } from "./disk.ts";
import { createPrivately, lockChannel, openChannelFile } from "./file.ts";
import type { Ledger } from "./ledger.ts";
import type { ChannelOptions } from "./options.ts";
import { finishSalvage, salvage } from "./salvage.ts";
import { splitOversized } from "./splitting.ts";
import { ChannelStore } from "./store.ts";

export interface ServiceOptions {
  channel: ChannelOptions;
  sinks: string[];
  /** The sinks whose backlog a full channel may discard. */
  droppable: string[];
  /** A command leaves a damaged file where it is, and fails instead. */
  isForCommand: boolean;
}

/** A store method's result, and the counters as they stood after it. */
export interface Answer {
  result: unknown;
  ledger: Ledger;
  /** How long the latest COMMIT took. */
  commitMs?: number;
}

/** A command such as `status` may hold the lock for a moment just as the gateway starts. */
const LOCK_PATIENCE_MS = 1500;
/** Free pages are kept for reuse while they are a small part of the file. */
const SPARE_SHARE = 0.1;
const SPARE_BYTES = 65_536;

export class ChannelService {
  private readonly disk: ChannelDisk;
  private channelDb!: ChannelDb;
  private store!: ChannelStore;

  constructor(
    private readonly options: ServiceOptions,
    private readonly unlock: () => void,
  ) {
    const { path } = options.channel;
    this.disk = new ChannelDisk(options.channel);
    const isReplacement = (name: string) =>
      name.startsWith(`${basename(path)}.damaged-`) && name.endsWith(".replacement");
    const unfinished = readdirSync(dirname(path)).find(isReplacement);
    if (unfinished) finishSalvage(path, join(dirname(path), basename(unfinished, ".replacement")));
    try {
      this.open();
    } catch (error) {
      this.repair(error);
    }
  }

  invoke(method: string, args: unknown[]): Answer {
    const call = () => {
      const result = Reflect.apply(Reflect.get(this.store, method), this.store, args);
      return { result, ledger: this.channelDb.ledger, commitMs: this.channelDb.db.commitMs };
    };
    try {
      return call();
    } catch (error) {
      this.repair(error);
      return call();
    }
  }

  /** For the sinks of a new configuration. */
  setSinks(sinks: Pick<ServiceOptions, "sinks" | "droppable">): void {
    Object.assign(this.options, sinks);
    this.store.droppable = sinks.droppable;
  }

  ledger(): Ledger {
    return this.channelDb.ledger;
  }

  /** Takes one step at giving unused pages back to the disk, and tells whether there is more to do. */
  tidyStep(isIdle: boolean): boolean {
    const { db, pageBytes } = this.channelDb;
    const { path } = this.options.channel;
    const { fileBytes, transactionBytes } = this.disk.plan();
    const [pages, freePages] = [db.pragma("page_count"), db.pragma("freelist_count")];
    const hasSpare = freePages > SPARE_BYTES / pageBytes + pages * SPARE_SHARE;
    if (freePages > 0 && (pages * pageBytes > fileBytes || (isIdle && hasSpare))) {
      const step = Math.min(500, Math.ceil(transactionBytes / pageBytes / 4));
      this.channelDb.transact(() => db.runPragma(`incremental_vacuum(${step})`));
      return true;
    }
    if (isIdle && sizeOf(`${path}-wal`) > 0) db.tryCheckpoint("TRUNCATE");
    this.disk.keepBallast();
    this.applyLimits();
    return false;
  }

  /** Writes a sound, compact copy to a file that must not exist yet, and gives its size. */
  backup(target: string): number {
    if (existsSync(target)) throw new Error(`"${target}" exists already, and a backup never overwrites`);
    createPrivately(target);
    try {
      this.channelDb.db.run("VACUUM INTO ?", target);
      syncPath(target);
      syncPath(dirname(target));
    } catch (error) {
      rmSync(target, { force: true });
      throw error;
    }
    return sizeOf(target);
  }

  close(): void {
    this.channelDb.db.close();
    this.disk.keepBallast({ isClosed: true });
    this.disk.close();
    this.unlock();
  }

  private open(): void {
    // A clean stop leaves no WAL, and on a full disk only the ballast has the room to make one.
    this.disk.relieve();
    const db = openChannelFile(this.options.channel.path, this.options.channel);
    try {
      this.channelDb = new ChannelDb(db, this.disk, Date.now);
    } catch (error) {
      db.abandon();
      throw error;
    }
    this.store = new ChannelStore(this.channelDb, this.options.droppable);
    this.applyLimits();
    this.reportVanishedCommits();
    splitOversized(this.channelDb);
    this.disk.keepBallast();
  }

  private repair(error: unknown): void {
    if (!isCorruption(error) || this.options.isForCommand) throw error;
    salvage(this.options.channel.path, errorText(error), this.options.sinks, this.channelDb?.ledger);
    // Only now, since closing a file that is still in its place would fold the WAL into it.
    this.channelDb?.db.abandon();
    this.open();
  }

  private applyLimits(): void {
    const { walBytes, checkpointBytes } = this.disk.plan();
    const { db, pageBytes } = this.channelDb;
    db.exec(`
      PRAGMA wal_autocheckpoint = ${Math.floor(checkpointBytes / pageBytes)};
      PRAGMA journal_size_limit = ${Math.floor(walBytes / 2)};
      PRAGMA max_page_count = ${Math.floor(this.disk.configured.fileBytes / pageBytes)}`);
  }

  private reportVanishedCommits(): void {
    const witnessed = this.disk.lastWitnessed();
    const { channelDb } = this;
    const vanished = (witnessed?.nextSequence ?? 0) - channelDb.ledger.nextSequence;
    if (witnessed?.channelId !== channelDb.ledger.channelId || vanished <= 0) return;
    channelDb.transact(() => {
      channelDb.ledger.nextSequence += vanished;
      channelDb.ledger.damage.events += vanished;
      channelDb.reportDamage(
        `the last ${vanished} acknowledged events are missing: the WAL was truncated or damaged, ` +
          "or an older copy of the file was put back",
      );
    });
  }
}

export function openChannelService(options: ServiceOptions): ChannelService {
  const { path } = options.channel;
  let unlock: (() => void) | undefined;
  try {
    unlock = lockChannel(path, options.isForCommand ? 0 : LOCK_PATIENCE_MS);
    return new ChannelService(options, unlock);
  } catch (error) {
    unlock?.();
    throw Object.assign(new Error(`cannot open the channel "${path}": ${errorText(error)}`), {
      code: errorCode(error),
    });
  }
}
