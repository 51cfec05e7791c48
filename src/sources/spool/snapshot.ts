import type { Stats } from "node:fs";
import { lstat, open, readFile } from "node:fs/promises";
import { crc32 } from "node:zlib";
import { CHUNK_BYTES, type FileBytes } from "../../formats/file/chunks.ts";
import { orAbsent } from "./folders.ts";

/** The file is no longer what it was when its reading began. It will be listed again. */
export class FileChanged extends Error {}

function isSameVersion(a: Stats, b: Stats | undefined): boolean {
  return a.size === b?.size && a.mtimeMs === b.mtimeMs && a.ino === b.ino;
}

/** A file as it was at one moment. Reading it fails rather than give bytes of a later version. */
export class Snapshot implements FileBytes {
  head: Uint8Array = new Uint8Array();
  readonly size: number;

  constructor(
    readonly name: string,
    readonly path: string,
    readonly stats: Stats,
    private readonly signal: AbortSignal,
  ) {
    this.size = stats.size;
  }

  get isSmall(): boolean {
    return this.size <= CHUNK_BYTES;
  }

  async loadHead(): Promise<void> {
    if (this.isSmall) this.head = await readFile(this.path);
    else [this.head = this.head] = await Array.fromAsync(this.fromDisk(CHUNK_BYTES));
    if (this.isSmall && this.head.length !== this.size) throw new FileChanged();
  }

  async *chunks(length = this.size): AsyncGenerator<Uint8Array> {
    if (length <= this.head.length) yield this.head.subarray(0, length);
    else yield* this.fromDisk(length);
  }

  async checksum(length = this.size): Promise<number> {
    let sum = 0;
    for await (const chunk of this.chunks(length)) sum = crc32(chunk, sum);
    return sum;
  }

  /** Undefined when no file has the name any more. */
  async isUnchanged(): Promise<boolean | undefined> {
    const now = await orAbsent(lstat(this.path));
    return now && isSameVersion(this.stats, now);
  }

  private async *fromDisk(length: number): AsyncGenerator<Uint8Array> {
    const handle = await open(this.path, "r");
    try {
      for (let position = 0; position < length; ) {
        this.signal.throwIfAborted();
        const chunk = Buffer.allocUnsafe(Math.min(CHUNK_BYTES, length - position));
        const { bytesRead } = await handle.read(chunk, 0, chunk.length, position);
        if (bytesRead === 0 || !isSameVersion(this.stats, await handle.stat())) throw new FileChanged();
        position += bytesRead;
        yield chunk.subarray(0, bytesRead);
      }
    } finally {
      await handle.close();
    }
  }
}
