import type { Stats } from "node:fs";
import { lstat, readdir } from "node:fs/promises";
import { errorText } from "../../errors.ts";
import { compileMatch } from "../../formats/match.ts";
import { type Folders, orAbsent } from "./folders.ts";
import type { SpoolOptions } from "./options.ts";
import { inParallel } from "./parallel.ts";

export interface Visitor {
  readonly signal: AbortSignal;
  file(name: string, stats: Stats): void;
  problem(text: string): void;
}

/** Visits the ordinary files of the spool. Links are not followed. Rejects if the spool folder itself can't be read. */
export function createLister(options: SpoolOptions, folders: Folders): (visitor: Visitor) => Promise<void> {
  const temporary = options.temporaryNames.map((pattern) => compileMatch(pattern.toLowerCase(), "file"));

  async function visit(name: string, pending: string[], visitor: Visitor): Promise<undefined> {
    const lowerCase = name.toLowerCase();
    if (visitor.signal.aborted || temporary.some((matches) => matches(lowerCase))) return;
    const path = `${folders.spool}/${name}`;
    try {
      const stats = await orAbsent(lstat(path));
      if (stats?.isFile()) visitor.file(name, stats);
      else if (stats?.isDirectory()) {
        const isOwn = path === folders.done || path === folders.failed || name === "lost+found";
        if (options.subfolders && !isOwn) pending.push(`${name}/`);
      } else if (stats) visitor.problem(`"${name}" is skipped: it is not an ordinary file`);
      else if (name.includes("\uFFFD")) visitor.problem(`"${name}" is skipped: its name is not UTF-8`);
    } catch (error) {
      visitor.problem(`cannot look at "${name}": ${errorText(error)}`);
    }
  }

  return async (visitor) => {
    const pending = [""];
    for (let prefix = pending.pop(); prefix !== undefined && !visitor.signal.aborted; prefix = pending.pop()) {
      try {
        const listing = readdir(`${folders.spool}/${prefix}`);
        const names = prefix === "" ? await listing : ((await orAbsent(listing)) ?? []);
        await inParallel(names, (name) => visit(prefix + name, pending, visitor));
      } catch (error) {
        if (prefix === "") throw error;
        visitor.problem(`cannot list "${prefix}": ${errorText(error)}`);
      }
    }
  };
}
