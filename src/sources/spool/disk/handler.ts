// What a reader's thread does with the files of one batch.
import { collectIfCrowded } from "../../../base/collector.ts";
import type { Folders } from "../folders.ts";
import { openFiles, type Taken } from "./opening.ts";
import { type Removal, removeFiles } from "./removing.ts";

export function fileHandler(folders: Folders) {
  return {
    open: (files: readonly Taken[]) => openFiles(folders.spool, files),
    remove(removals: readonly Removal[]) {
      // Each reader's thread has a heap of its own, and their garbage adds up.
      collectIfCrowded();
      return removeFiles(folders, removals);
    },
  };
}

export type FileHandler = ReturnType<typeof fileHandler>;
