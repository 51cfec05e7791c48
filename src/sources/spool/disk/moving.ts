// How a file leaves the spool for another folder.
import {
  constants,
  copyFileSync,
  lstatSync,
  mkdirSync,
  renameSync,
  rmSync,
  type Stats,
  unlinkSync,
  writeFileSync,
} from "node:fs";
import { basename, dirname, extname, join } from "node:path";
import { crc32 } from "node:zlib";
import { errorCode } from "../../../base/errors.ts";
import { syncPath } from "../../../base/synced-file.ts";

const REASON_SUFFIX = ".reason.txt";
/** Leaves room for a stamp and the suffix within the usual 255 bytes. */
const LONGEST_KEPT_NAME_BYTES = 200;
/** A folder that has gone needs no sync, and some network filesystems can't sync one. */
const HARMLESS_SYNC_ERRORS = ["ENOENT", "EINVAL", "ENOTSUP"];

export function statsIfPresent(path: string): Stats | undefined {
  return lstatSync(path, { throwIfNoEntry: false });
}

export function syncIfPossible(path: string): void {
  try {
    syncPath(path);
  } catch (error) {
    if (!HARMLESS_SYNC_ERRORS.includes(errorCode(error) ?? "")) throw error;
  }
}

/** The name below `folder`, or if an earlier file has it, that name with the time added. */
function freePath(folder: string, name: string): string {
  const extension = /^\.\w{1,10}$/.test(extname(name)) ? extname(name) : "";
  const isLong = Buffer.byteLength(basename(name)) > LONGEST_KEPT_NAME_BYTES;
  const whole = basename(name, extension);
  const stem = isLong
    ? `${[...whole].slice(0, LONGEST_KEPT_NAME_BYTES / 4).join("")}-${crc32(whole).toString(16)}`
    : whole;
  const stamp = new Date().toISOString().replace(/[-:.]/g, "");
  for (let attempt = 0; ; attempt++) {
    const suffix = attempt === 0 ? "" : `.${stamp}${attempt === 1 ? "" : `-${attempt}`}`;
    const path = join(folder, dirname(name), `${stem}${suffix}${extension}`);
    if (!statsIfPresent(path)) return path;
  }
}

function copyAcross(path: string, target: string): void {
  try {
    copyFileSync(path, target, constants.COPYFILE_EXCL);
    syncIfPossible(target);
    syncIfPossible(dirname(target));
    unlinkSync(path);
  } catch (error) {
    // The move is tried again later, and must not leave a copy each time.
    if (errorCode(error) !== "EEXIST" && statsIfPresent(path)) rmSync(target, { force: true });
    throw error;
  }
}

/** Never overwrites. Gives the new path. A `reason` goes in a text file beside it. */
export function moveInto(folder: string, path: string, name: string, reason?: string): string {
  const target = freePath(folder, name);
  mkdirSync(dirname(target), { recursive: true });
  if (reason !== undefined) writeFileSync(target + REASON_SUFFIX, `${reason}\n`);
  try {
    renameSync(path, target);
  } catch (error) {
    if (errorCode(error) !== "EXDEV") throw error;
    copyAcross(path, target);
  }
  return target;
}
