// Takes finished files out of the spool.
import { unlinkSync } from "node:fs";
import { dirname } from "node:path";
import { errorText } from "../../../base/errors.ts";
import type { Folders } from "../folders.ts";
import { isSameVersion, type Version } from "../version.ts";
import { moveInto, statsIfPresent, syncPath } from "./moving.ts";

export interface Removal {
  name: string;
  /** A file that has changed since stays. */
  version: Version;
  /** Sends it to the folder for unreadable files. */
  failure: string | undefined;
}

/** Returns once the removals would outlast a power cut. */
export function removeFiles(folders: Folders, removals: readonly Removal[]) {
  const gone: string[] = [];
  const stuck: { name: string; problem: string }[] = [];
  const changedFolders = new Set<string>();
  for (const { name, version, failure } of removals) {
    const path = `${folders.spool}/${name}`;
    const target = failure === undefined ? folders.done : folders.failed;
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
  for (const folder of changedFolders) syncPath(folder);
  return { gone, stuck };
}
