import { randomBytes } from "node:crypto";
import {
  closeSync,
  constants,
  openSync,
  readFileSync,
  rmSync,
  statfsSync,
  statSync,
  writeFileSync,
  writeSync,
} from "node:fs";
import { basename, dirname } from "node:path";
import type { ChannelOptions } from "./options.ts";
import { type Disk, planSpace, type SpacePlan } from "./space.ts";

export const sizeOf = (path: string): number => statSync(path, { throwIfNoEntry: false })?.size ?? 0;

export function databaseBytes(path: string): number {
  return sizeOf(path) + sizeOf(`${path}-wal`);
}

const WITNESS_BYTES = 64;
/** What the witness and the last, partly filled pages take. */
const SMALL_FILES_BYTES = 8192;

/** The channel's real surroundings: free space, the ballast, and the witness. */
export class ChannelDisk implements Disk {
  readonly configured: SpacePlan;
  private readonly ballastPath: string;
  private readonly witnessPath: string;
  private witness: number | undefined;
  private witnessed = "";

  constructor(private readonly options: ChannelOptions) {
    this.configured = this.planFor(options.maxBytes);
    this.ballastPath = `${options.path}-ballast`;
    this.witnessPath = `${options.path}-witness`;
  }

  plan(): SpacePlan {
    const roomBytes = databaseBytes(this.options.path) + sizeOf(this.ballastPath) + this.freeBytes();
    return roomBytes < this.options.maxBytes ? this.planFor(roomBytes) : this.configured;
  }

  relieve(): boolean {
    if (sizeOf(this.ballastPath) === 0 || this.freeBytes() > this.plan().transactionBytes) return false;
    rmSync(this.ballastPath, { force: true });
    return true;
  }

  isWalPastShare(): boolean {
    return sizeOf(`${this.options.path}-wal`) > this.configured.walBytes;
  }

  /**
   * Puts the ballast in place once the disk has room for it again, and removes one that is too large. After a close it
   * takes what there is, so that the room which the WAL gave up is still there for the next start.
   */
  keepBallast({ isClosed = false } = {}): void {
    const { ballastBytes, checkpointBytes } = this.plan();
    const size = sizeOf(this.ballastPath);
    if (size > ballastBytes / 2 && size <= this.configured.ballastBytes) return;
    try {
      rmSync(this.ballastPath, { force: true });
      const bytes = Math.floor(
        Math.min(ballastBytes, this.freeBytes() - (isClosed ? SMALL_FILES_BYTES : checkpointBytes)),
      );
      if (bytes < (isClosed ? 1 : Math.floor(ballastBytes))) return;
      // Random, so that a compressing file system can't store it in less.
      writeFileSync(this.ballastPath, randomBytes(bytes), { mode: 0o600 });
    } catch {
      rmSync(this.ballastPath, { force: true });
    }
  }

  /**
   * SQLite takes a cut-off WAL for a crash in mid-commit and says nothing. The witness is written after each commit
   * and never synced, so it can lag behind the channel, but is ahead of it only if commits have vanished.
   */
  committed(channelId: string, nextSequence: number): void {
    const line = `${channelId} ${nextSequence}`.padEnd(WITNESS_BYTES);
    if (line === this.witnessed) return;
    try {
      this.witness ??= openSync(this.witnessPath, constants.O_WRONLY | constants.O_CREAT, 0o600);
      writeSync(this.witness, Buffer.from(line), 0, WITNESS_BYTES, 0);
      this.witnessed = line;
    } catch {
      // The commit stands without it.
    }
  }

  lastWitnessed(): { channelId: string; nextSequence: number } | undefined {
    const line = sizeOf(this.witnessPath) === WITNESS_BYTES ? readFileSync(this.witnessPath, "latin1") : "";
    const [, channelId, nextSequence] = /^([\da-f-]{36}) (\d+) *$/.exec(line) ?? [];
    return channelId ? { channelId, nextSequence: Number(nextSequence) } : undefined;
  }

  setAside(label: string, bytes: Uint8Array): string {
    const path = `${this.options.path}.damaged-${label}`;
    writeFileSync(path, bytes, { mode: 0o600, flush: true });
    return basename(path);
  }

  close(): void {
    if (this.witness !== undefined) closeSync(this.witness);
    this.witness = undefined;
  }

  private freeBytes(): number {
    const { bavail, bsize } = statfsSync(dirname(this.options.path));
    return bavail * bsize;
  }

  private planFor(roomBytes: number): SpacePlan {
    const { maxBytes, deadLetterBytes = maxBytes / 10 } = this.options;
    return planSpace(roomBytes - SMALL_FILES_BYTES, deadLetterBytes * (roomBytes / maxBytes));
  }
}
