// Appending to files so that they survive a power cut, and hold only whole lines.
import type { FileHandle } from "node:fs/promises";
import { dirname } from "node:path";
import { makeFolder, syncFolder, withFile } from "../folders.ts";

const NEWLINE = 10;
const BLOCK_BYTES = 65_536;

export async function createFile(path: string): Promise<void> {
  await makeFolder(dirname(path));
  await withFile(path, "wx", async () => {});
  await syncFolder(dirname(path));
}

/** Cuts off a last line that has no end. Its event was never reported as written, so it comes again. */
async function mendEnd(file: FileHandle): Promise<number> {
  const { size } = await file.stat();
  let end = size;
  for (let length = 1; end > 0; length = BLOCK_BYTES) {
    const start = Math.max(0, end - length);
    const { buffer, bytesRead } = await file.read(Buffer.alloc(end - start), 0, end - start, start);
    const newline = buffer.subarray(0, bytesRead).lastIndexOf(NEWLINE);
    end = start + newline + 1;
    if (newline >= 0) break;
  }
  if (end < size) {
    await file.truncate(end);
    await file.sync();
  }
  return end;
}

/** Gives the file's size. */
export const mendFile = (path: string) => withFile(path, "r+", mendEnd);

/** The last block ends a line. Gives the file's new size, once that is synced. If it fails, what it wrote is taken back. */
export function appendLines(path: string, blocks: Iterable<Buffer>): Promise<number> {
  return withFile(path, "r+", async (file) => {
    const start = await mendEnd(file);
    let end = start;
    try {
      for (const block of blocks) {
        for (let done = 0; done < block.length; ) {
          done += (await file.write(block, done, block.length - done, end + done)).bytesWritten;
        }
        end += block.length;
      }
      await file.datasync();
    } catch (error) {
      await file.truncate(start).catch(() => {});
      throw error;
    }
    return end;
  });
}
