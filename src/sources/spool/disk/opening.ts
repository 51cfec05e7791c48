// Reads the start of each file in a batch.
import { closeSync, constants, fstatSync, openSync, readSync } from "node:fs";
import { errorCode, errorText } from "../../../base/errors.ts";
import { CHUNK_BYTES } from "../../../formats/file/chunks.ts";
import { isSameStamp, type Stamp, type Version } from "../version.ts";
import { statsIfPresent } from "./moving.ts";

/** In case the name has come to mean a link or a pipe since it was listed. */
const PLAIN_READ = constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK;

/** A file as it was listed. */
export interface Taken extends Stamp {
  name: string;
  /** For how many times `minAge` it has been unchanged. After long enough, an unfinished end is its real end. */
  rested: number;
}

export interface Opened extends Pick<Taken, "name" | "rested"> {
  version: Version;
  /** Its first chunk. Undefined if this account may not read it. */
  head: Uint8Array | undefined;
}

function asOpened(file: Taken, found: Version, head?: Uint8Array): Opened | undefined {
  if (!isSameStamp(file, found)) return undefined;
  const { size, mtimeMs, ino, birthtimeMs } = found;
  return { name: file.name, rested: file.rested, version: { size, mtimeMs, ino, birthtimeMs }, head };
}

function open(path: string, file: Taken, head: Uint8Array): Opened | undefined {
  let descriptor: number | undefined;
  try {
    descriptor = openSync(path, PLAIN_READ);
    const stats = fstatSync(descriptor);
    if (!stats.isFile()) return undefined;
    for (let filled = 0; filled < head.length; ) {
      const count = readSync(descriptor, head, filled, head.length - filled, filled);
      if (count === 0) return undefined;
      filled += count;
    }
    return asOpened(file, stats, head);
  } catch (error) {
    const stats = errorCode(error) === "EACCES" && statsIfPresent(path);
    if (stats) return asOpened(file, stats);
    throw error;
  } finally {
    if (descriptor !== undefined) closeSync(descriptor);
  }
}

const headBytes = ({ size }: Taken) => Math.min(size, CHUNK_BYTES);

/** Leaves out the files that have gone or changed since they were listed. */
export function openFiles(folder: string, files: readonly Taken[]) {
  const opened: Opened[] = [];
  const faults: { file: Taken; problem: string }[] = [];
  // One buffer passes to another thread much faster than many.
  const heads = new Uint8Array(files.reduce((sum, file) => sum + headBytes(file), 0));
  let end = 0;
  for (const file of files) {
    end += headBytes(file);
    try {
      const one = open(`${folder}/${file.name}`, file, heads.subarray(end - headBytes(file), end));
      if (one) opened.push(one);
    } catch (error) {
      const problem = `cannot read "${file.name}": ${errorText(error)}`;
      if (errorCode(error) !== "ENOENT") faults.push({ file, problem });
    }
  }
  return { opened, faults };
}
