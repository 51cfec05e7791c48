// Takes finished files out of the spool.
import { readdirSync, rmSync, unlinkSync } from "node:fs";
import { dirname } from "node:path";
import { errorText } from "../../../base/errors.ts";
import type { Folders } from "../folders.ts";
import { isSameVersion, type Version } from "../version.ts";
import { moveInto, statsIfPresent, syncIfPossible } from "./moving.ts";

/** A logger that never ends its last line must not fill the disk. */
const MAX_KEPT_FILES = 1000;
const MAX_KEPT_BYTES = 64 * 2 ** 20;

export interface Removal {
  name: string;
  /** A file that has changed since stays. */
  version: Version;
  /** Sends it to the folder for unreadable files. */
  failure: string | undefined;
  /** Keeps it from being deleted. */
  mayBeCut: boolean | undefined;
}

/** Deletes the files that were kept longest ago, but never the latest. */
function trimKept(folder: string): void {
  const files = readdirSync(folder, { recursive: true }).flatMap((name) => {
    const stats = statsIfPresent(`${folder}/${name}`);
    return stats?.isFile() ? { path: `${folder}/${name}`, size: stats.size, movedMs: stats.ctimeMs } : [];
  });
  let bytes = 0;
  for (const [index, { path, size }] of files.sort((a, b) => b.movedMs - a.movedMs).entries()) {
    bytes += size;
    if (index >= MAX_KEPT_FILES || (index > 0 && bytes > MAX_KEPT_BYTES)) rmSync(path, { force: true });
  }
}

/** Returns once the removals would outlast a power cut. */
export function removeFiles(folders: Folders, removals: readonly Removal[]) {
  const gone: string[] = [];
  const stuck: { name: string; problem: string }[] = [];
  const changedFolders = new Set<string>();
  for (const { name, version, failure, mayBeCut } of removals) {
    const path = `${folders.spool}/${name}`;
    const target = failure === undefined ? (folders.done ?? (mayBeCut ? folders.kept : undefined)) : folders.failed;
    try {
      const now = statsIfPresent(path);
      if (now && !isSameVersion(version, now)) continue;
      if (now && target !== undefined) changedFolders.add(dirname(moveInto(target, path, name, failure)));
      else if (now) unlinkSync(path);
      changedFolders.add(dirname(path));
      gone.push(name);
    } catch (error) {
      stuck.push({ name, problem: `cannot take "${name}" out of the spool: ${errorText(error)}` });
    }
  }
  for (const folder of changedFolders) syncIfPossible(folder);
  if (changedFolders.values().some((folder) => folder.startsWith(folders.kept))) trimKept(folders.kept);
  return { gone, stuck };
}
