// Lists the spool's files and hands them out, run in a worker. Blocking calls cost less than half of what asynchronous
// ones do, and there neither they nor the sorting of a long listing stall a socket.

import { systemClock } from "../../../base/clock.ts";
import { collectCopies } from "../../../base/collector.ts";
import type { Ending } from "../../../formats/file/entries.ts";
import type { Stamp } from "../version.ts";
import type { DiskSettings } from "./listing.ts";
import { createLister } from "./listing.ts";
import { statsIfPresent } from "./moving.ts";
import type { Taken } from "./opening.ts";
import { FileQueue } from "./queue.ts";
import { REST_FOR, Readiness } from "./readiness.ts";
import { Writers } from "./writers.ts";

const LISTED_FILE_BYTES = 200;
/** A file that is held open for longer is reported, since it may be a log that is never closed. */
const OPEN_REPORTED_AFTER_MS = 60_000;

/** Why a file stays for now: it looks half-written, or the disk had a fault. */
export interface Setback {
  name: string;
  stamp: Stamp;
  cause: Ending | "fault";
}

export class SpoolDisk {
  private readonly walk: ReturnType<typeof createLister>;
  private readonly readiness: Readiness;
  /** Taken and not yet handed back. Listings leave them out. */
  private readonly inHand = new Set<string>();
  private queue: FileQueue;

  constructor(private readonly settings: DiskSettings) {
    this.walk = createLister(settings);
    this.readiness = new Readiness(settings.options.minAge, systemClock);
    this.queue = new FileQueue(settings.options.order);
  }

  /** Replaces the queue with the files that are ready now, and tells of the last thing that was wrong with one. */
  list(): { queued: number; problem: string | undefined } {
    let problem: string | undefined;
    this.queue = new FileQueue(this.settings.options.order);
    this.readiness.startRound();
    this.walk({
      file: (name, stats) => {
        if (this.readiness.isReady(name, stats) && !this.inHand.has(name)) this.queue.add(name, stats);
      },
      problem: (text) => (problem = text),
    });
    // Only now, so that no file in the queue can have been made after the look.
    const writers = this.queue.length > 0 ? new Writers() : undefined;
    this.queue.keep(({ name, mtimeMs }) => {
      const writer = writers?.of(`${this.settings.folders.spool}/${name}`);
      if (writer && systemClock.wallMs() - mtimeMs > OPEN_REPORTED_AFTER_MS) {
        problem = `"${name}" waits, since process ${writer} has it open for writing`;
      }
      return !writer;
    });
    // This thread allocates little until its next listing, so the garbage of a long one would stay all that time.
    collectCopies(this.queue.length * LISTED_FILE_BYTES);
    return { queued: this.queue.length, problem };
  }

  take(): { files: Taken[]; queued: number } {
    const files = this.queue.takeBatch().map((file) => {
      const { name, size, mtimeMs } = file;
      this.inHand.add(name);
      return { name, size, mtimeMs, rested: this.readiness.rested(name, file) };
    });
    return { files, queued: this.queue.length };
  }

  /** Lets listings have the names again. Call it only once the marks of those that are gone have been forgotten. */
  handBack(names: readonly string[], setbacks: readonly Setback[]): void {
    for (const name of names) this.inHand.delete(name);
    for (const { name, stamp, cause } of setbacks) {
      if (cause === "fault") this.readiness.retryLater(name, stamp);
      else this.readiness.waitLonger(name, stamp, REST_FOR[cause]);
    }
  }

  absent(names: readonly string[]): string[] {
    return names.filter((name) => !statsIfPresent(`${this.settings.folders.spool}/${name}`));
  }
}
