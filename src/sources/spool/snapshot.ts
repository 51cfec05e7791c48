import { open } from "node:fs/promises";
import { crc32 } from "node:zlib";
import { CHUNK_BYTES, type FileBytes } from "../../formats/file/chunks.ts";
import type { Opened } from "./disk/opening.ts";
import { isSameVersion, type Version } from "./version.ts";

/** The file is no longer what it was when its reading began. It will be listed again. */
export class FileChanged extends Error {}

/** A file as it was at one moment. Reading it fails rather than give bytes of a later version. */
export class Snapshot implements FileBytes {
  readonly name: string;
  readonly version: Version;
  readonly size: number;
  readonly head: Uint8Array;

  constructor(
    opened: Opened,
    private readonly folder: string,
    private readonly signal: AbortSignal,
  ) {
    this.name = opened.name;
    this.version = opened.version;
    this.size = opened.version.size;
    this.head = opened.head ?? new Uint8Array();
  }

  async *chunks(length = this.size): AsyncGenerator<Uint8Array> {
    if (length <= this.head.length) return yield this.head.subarray(0, length);
    const handle = await open(`${this.folder}/${this.name}`, "r");
    try {
      for (let position = 0; position < length; ) {
        this.signal.throwIfAborted();
        const chunk = Buffer.allocUnsafe(Math.min(CHUNK_BYTES, length - position));
        const { bytesRead } = await handle.read(chunk, 0, chunk.length, position);
        if (bytesRead === 0 || !isSameVersion(this.version, await handle.stat())) throw new FileChanged();
        position += bytesRead;
        yield chunk.subarray(0, bytesRead);
      }
    } finally {
      await handle.close();
    }
  }

  async checksum(length = this.size): Promise<number> {
    if (length <= this.head.length) return crc32(this.head.subarray(0, length));
    let sum = 0;
    for await (const chunk of this.chunks(length)) sum = crc32(chunk, sum);
    return sum;
  }
}
