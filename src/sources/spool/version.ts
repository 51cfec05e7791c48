import type { Stats } from "node:fs";

/** What tells one state of a file from another. */
export type Version = Pick<Stats, "size" | "mtimeMs" | "ino" | "birthtimeMs">;

export function isSameVersion(a: Version, b: Version): boolean {
  return a.size === b.size && a.mtimeMs === b.mtimeMs && a.ino === b.ino;
}
