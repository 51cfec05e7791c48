import { readdirSync, type Stats } from "node:fs";
import { crc32 } from "node:zlib";
import { collectIfCrowded } from "../../../base/collector.ts";
import { errorCode, errorText } from "../../../base/errors.ts";
import type { Replica } from "../../../base/replica.ts";
import { isShareOf } from "../../../base/replica.ts";
import { compileInput, findInput } from "../../../formats/input.ts";
import { compileMatch } from "../../../formats/match.ts";
import type { Folders } from "../folders.ts";
import type { SpoolOptions } from "../options.ts";
import { statsIfPresent } from "./moving.ts";

const COLLECTED_EVERY = 20_000;

export interface DiskSettings {
  options: SpoolOptions;
  folders: Folders;
  replica: Replica;
  /** No other file is taken. */
  only?: readonly string[] | undefined;
}

export interface Visitor {
  file(name: string, stats: Stats): void;
  problem(text: string): void;
}

/** Visits the files that are there to be read. Links are not followed. Throws if the spool folder itself can't be listed. */
export function createLister({ options, folders, replica, only }: DiskSettings): (visitor: Visitor) => void {
  const temporary = options.temporaryNames.map((pattern) => compileMatch(pattern.toLowerCase(), "file"));
  const mayIgnore = options.inputs.some(({ ignore }) => ignore);
  const inputs = mayIgnore ? options.inputs.map((input) => compileInput(input, "file")) : [];
  const wanted = only && new Set(only);
  // A CRC is linear, so its low bits alone would give names that count up a pattern.
  const isOurs = (name: string) => wanted?.has(name) ?? (!options.split || isShareOf(replica, crc32(name) % 65_521));

  function visit(name: string, pending: string[], visitor: Visitor): void {
    const lowerCase = name.toLowerCase();
    if (temporary.some((matches) => matches(lowerCase))) return;
    const path = `${folders.spool}/${name}`;
    const stats = statsIfPresent(path);
    if (stats?.isDirectory()) {
      const isOwn = [folders.done, folders.failed, folders.kept].includes(path) || name === "lost+found";
      if (options.subfolders && !isOwn) pending.push(`${name}/`);
    } else if (!isOurs(name) || findInput(inputs, name)?.input.options.ignore) return;
    else if (stats?.isFile()) visitor.file(name, stats);
    else if (stats) visitor.problem(`"${name}" is skipped: it is not an ordinary file`);
    else if (name.includes("\uFFFD")) visitor.problem(`"${name}" is skipped: its name is not UTF-8`);
  }

  function namesIn(prefix: string, visitor: Visitor): string[] {
    try {
      return readdirSync(`${folders.spool}/${prefix}`);
    } catch (error) {
      if (prefix === "") throw error;
      if (errorCode(error) !== "ENOENT") visitor.problem(`cannot list "${prefix}": ${errorText(error)}`);
      return [];
    }
  }

  return (visitor) => {
    const pending = [""];
    for (let prefix = pending.pop(); prefix !== undefined; prefix = pending.pop()) {
      const names = namesIn(prefix, visitor);
      // Taken off the list one by one, so that those which are not queued can be collected.
      for (let name = names.pop(); name !== undefined; name = names.pop()) {
        if (names.length % COLLECTED_EVERY === COLLECTED_EVERY - 1) collectIfCrowded();
        try {
          visit(prefix + name, pending, visitor);
        } catch (error) {
          visitor.problem(`cannot look at "${prefix}${name}": ${errorText(error)}`);
        }
      }
    }
  };
}
