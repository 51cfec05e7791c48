// Reads and changes the name-mappings and grouping-rules files for Cygnus's routes.

import { realpathSync, renameSync, rmSync, statSync } from "node:fs";
import { isRecord, readText } from "../../base/document/document.ts";
import { errorCode } from "../../base/errors.ts";
import { writeSynced } from "../../base/synced-file.ts";
import type { LoadedRules } from "../../config/rule-files.ts";
import { parseLenientDocument } from "../../rules/cygnus/lenient-json.ts";
import { LEVELS } from "../../rules/cygnus/name-mappings.ts";

export type Members = Record<string, unknown>;

export function listIn(parent: unknown, key: string): Members[] {
  const list = isRecord(parent) ? parent[key] : undefined;
  return Array.isArray(list) ? list.filter(isRecord) : [];
}

export function readList(path: string, key: string): Members[] {
  return listIn(parseLenientDocument(path, readText(path)).value, key);
}

function replaceFile(link: string, text: string): void {
  const path = realpathSync(link);
  const draft = `${path}.cygnet-draft`;
  try {
    writeSynced(draft, text, statSync(path).mode);
    renameSync(draft, path);
  } catch (error) {
    if (errorCode(error) !== "EROFS") rmSync(draft, { force: true });
    // A file that is mounted into a container alone can only be written in place.
    if (!["EBUSY", "EACCES", "EROFS"].includes(errorCode(error) ?? "")) throw error;
    writeSynced(path, text);
  }
}

/** Writes the file and puts it to use. Its whole-line comments are gathered at the top, and its other keys stay. */
export function writeList(rules: LoadedRules, path: string, key: string, list: readonly Members[]): void {
  const text = readText(path);
  const comments = text.match(/^[ \t]*(#|\/\/).*/gm) ?? [];
  const content = { ...(parseLenientDocument(path, text).value as Members), [key]: list };
  replaceFile(path, [...comments, JSON.stringify(content, null, 2), ""].join("\n"));
  rules.reload(path);
}

function findSame(list: readonly Members[], rule: Members, patterns: readonly string[]): Members | undefined {
  return list.find((other) => patterns.every((key) => other[key]?.toString() === rule[key]?.toString()));
}

/** New rules are appended. One with the patterns of an existing rule only adds to that rule's lists. */
export function addMappings(list: Members[], additions: readonly Members[], depth = 0): Members[] {
  const [level, below] = LEVELS.slice(depth);
  for (const rule of additions) {
    const same = findSame(list, rule, level?.patterns ?? []);
    if (!same) list.push(rule);
    else if (below) same[below.list] = addMappings(listIn(same, below.list), listIn(rule, below.list), depth + 1);
  }
  return list;
}

/** Removes the deepest rules that `removals` names. */
export function removeMappings(list: Members[], removals: readonly Members[], depth = 0): Members[] {
  const [level, below] = LEVELS.slice(depth);
  for (const rule of removals) {
    const same = findSame(list, rule, level?.patterns ?? []);
    const deeper = below ? listIn(rule, below.list) : [];
    if (same && below && deeper.length) same[below.list] = removeMappings(listIn(same, below.list), deeper, depth + 1);
    else if (same) list.splice(list.indexOf(same), 1);
  }
  return list;
}
