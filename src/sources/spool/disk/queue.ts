import { CHUNK_BYTES } from "../../../formats/file/chunks.ts";
import type { SpoolOptions } from "../options.ts";
import type { Stamp } from "../version.ts";

/** Files past this wait for the next listing. Those that are kept are the first in order. */
const MAX_LISTED = 200_000;
const MAX_BATCH_FILES = 500;
/** A batch's marks, which hold the names, must fit into the smallest channel together. */
const MAX_BATCH_NAME_BYTES = 64 * 1024;

interface Listed extends Stamp {
  name: string;
  /** The lowest goes first. */
  rank: number;
}

const RANKS = { oldest: (mtimeMs: number) => mtimeMs, youngest: (mtimeMs: number) => -mtimeMs, random: Math.random };

/** One listing of the spool, by priority. It is filled once and then only taken from, so a sorted array serves. */
export class FileQueue {
  private files: Listed[] = [];
  private isSorted = true;

  constructor(private readonly order: SpoolOptions["order"]) {}

  get length(): number {
    return this.files.length;
  }

  add(name: string, { size, mtimeMs }: Stamp): void {
    this.isSorted = false;
    if (this.files.push({ name, size, mtimeMs, rank: RANKS[this.order](mtimeMs) }) < MAX_LISTED * 1.25) return;
    this.sort();
    this.files = this.files.slice(-MAX_LISTED);
  }

  keep(isWanted: (file: Listed) => boolean): void {
    this.files = this.files.filter(isWanted);
  }

  /** The next large file, or a run of small ones to store in one commit. */
  takeBatch(): Listed[] {
    this.sort();
    const batch: Listed[] = [];
    let [bytes, nameBytes] = [0, 0];
    for (let next = this.files.at(-1); next && batch.length < MAX_BATCH_FILES; next = this.files.at(-1)) {
      bytes += next.size;
      nameBytes += Buffer.byteLength(next.name);
      if ((bytes > CHUNK_BYTES || nameBytes > MAX_BATCH_NAME_BYTES) && batch.length > 0) break;
      batch.push(next);
      this.files.pop();
    }
    return batch;
  }

  /** The first in order goes last, where it is cheapest to take. Files of the same moment go by name. */
  private sort(): void {
    if (this.isSorted) return;
    const byName = this.order === "youngest" ? -1 : 1;
    this.files.sort((a, b) => b.rank - a.rank || (a.name < b.name ? byName : -byName));
    this.isSorted = true;
  }
}
