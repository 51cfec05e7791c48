import type { Stats } from "node:fs";

/** What tells one state of a file from another. */
export type Version = Pick<Stats, "size" | "mtimeMs" | "ino" | "birthtimeMs">;

/** The part of it that a listing keeps. */
export type Stamp = Pick<Stats, "size" | "mtimeMs">;

export function isSameStamp(a: Stamp, b: Stamp): boolean {
  return a.size === b.size && a.mtimeMs === b.mtimeMs;
}

export function isSameVersion(a: Version, b: Version): boolean {
  return isSameStamp(a, b) && a.ino === b.ino;
}
