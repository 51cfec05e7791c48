// Lists and opens the spool's files, run in a worker. Blocking calls cost less than half of what asynchronous ones do,
// and there neither they nor the sorting of a long listing stall a socket.
import { closeSync, constants, fstatSync, openSync, readSync } from "node:fs";
import { errorCode, errorText } from "../../../errors.ts";
import { CHUNK_BYTES } from "../../../formats/file/chunks.ts";
import type { Replica } from "../../../replicas/replica.ts";
import { systemClock } from "../../../runtime/clock.ts";
import type { Folders } from "../folders.ts";
import type { SpoolOptions } from "../options.ts";
import type { Version } from "../version.ts";
import { createLister } from "./listing.ts";
import { statsIfPresent } from "./moving.ts";
import { FileQueue } from "./queue.ts";
import { Readiness } from "./readiness.ts";

/** In case the name has come to mean a link or a pipe since it was listed. */
const PLAIN_READ = constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK;

export interface Opened {
  name: string;
  version: Version;
  /** Its first chunk. Undefined if this account may not read it. */
  head: Uint8Array | undefined;
  /** It has been unchanged for so long that an unfinished end is its real end. */
  isSettled: boolean;
}

/** Why a file stays for now: it looks half-written, or the disk had a fault. */
export interface Setback {
  name: string;
  version: Version;
  cause: "cutOff" | "fault";
}

/** Every answer tells of the last thing that went wrong with a single file. */
export type Answer<T> = T & { problem: string | undefined };

export interface DiskSettings {
  options: SpoolOptions;
  folders: Folders;
  replica: Replica;
  /** No other file is taken. */
  only?: readonly string[] | undefined;
}

function versionOf({ size, mtimeMs, ino, birthtimeMs }: Version): Version {
  return { size, mtimeMs, ino, birthtimeMs };
}

export class SpoolDisk {
  private readonly walk: ReturnType<typeof createLister>;
  private readonly readiness: Readiness;
  /** Taken and not yet handed back. Listings leave them out. */
  private readonly inHand = new Set<string>();
  private queue: FileQueue;
  private problem: string | undefined;

  constructor(private readonly settings: DiskSettings) {
    this.walk = createLister(settings);
    this.readiness = new Readiness(settings.options.minAge, systemClock);
    this.queue = new FileQueue(settings.options.order);
  }

  /** Replaces the queue with the files that are ready now. */
  list(): Answer<{ queued: number }> {
    this.queue = new FileQueue(this.settings.options.order);
    this.readiness.startRound();
    this.walk({
      file: (name, stats) => {
        if (this.readiness.isReady(name, stats) && !this.inHand.has(name)) this.queue.add(name, stats);
      },
      problem: (text) => (this.problem = text),
    });
    return this.answer({ queued: this.queue.length });
  }

  take(): Answer<{ files: Opened[]; queued: number }> {
    const files = this.queue.takeBatch().flatMap((name) => this.open(name) ?? []);
    for (const { name } of files) this.inHand.add(name);
    return this.answer({ files, queued: this.queue.length });
  }

  /** Lets listings have the names again. Call it only once the marks of those that are gone have been forgotten. */
  handBack(names: readonly string[], setbacks: readonly Setback[]): void {
    for (const name of names) this.inHand.delete(name);
    for (const { name, version, cause } of setbacks) {
      if (cause === "cutOff") this.readiness.waitLonger(name, version);
      else this.readiness.retryLater(name, version);
    }
  }

  absent(names: readonly string[]): string[] {
    return names.filter((name) => !statsIfPresent(this.pathOf(name)));
  }

  private answer<T>(result: T): Answer<T> {
    const { problem } = this;
    this.problem = undefined;
    return { ...result, problem };
  }

  private pathOf(name: string): string {
    return `${this.settings.folders.spool}/${name}`;
  }

  private open(name: string): Opened | undefined {
    try {
      const { version, head } = this.readHead(this.pathOf(name)) ?? {};
      if (!version || !this.readiness.isReady(name, version)) return undefined;
      return { name, version, head, isSettled: this.readiness.isSettled(name, version) };
    } catch (error) {
      if (errorCode(error) !== "ENOENT") this.problem = `cannot read "${name}": ${errorText(error)}`;
      return undefined;
    }
  }

  private readHead(path: string): Pick<Opened, "version" | "head"> | undefined {
    let descriptor: number | undefined;
    try {
      descriptor = openSync(path, PLAIN_READ);
      const stats = fstatSync(descriptor);
      if (!stats.isFile()) return undefined;
      const head = new Uint8Array(Math.min(stats.size, CHUNK_BYTES));
      for (let filled = 0; filled < head.length; ) {
        const count = readSync(descriptor, head, filled, head.length - filled, filled);
        if (count === 0) return undefined;
        filled += count;
      }
      return { version: versionOf(stats), head };
    } catch (error) {
      const stats = errorCode(error) === "EACCES" && statsIfPresent(path);
      if (stats) return { version: versionOf(stats), head: undefined };
      throw error;
    } finally {
      if (descriptor !== undefined) closeSync(descriptor);
    }
  }
}
