// The folder of rules files that a hub hands to its sites.
import { readdirSync, statSync } from "node:fs";
import { join, resolve } from "node:path";
import { fileProblem, readText } from "../../base/document/document.ts";
import { fileVersion } from "../../base/file-version.ts";
import { MOST_RULES_BYTES, rulesHashOf } from "../../protocols/hub/messages.ts";
import type { EdgesOptions } from "./options.ts";

export type RulesFile = { hash: string; text: string; problem?: undefined } | { hash?: undefined; problem: string };

const DEFAULT_FILE = "default.json";

export function checkRulesFolder({ siteRules }: EdgesOptions, baseFolder: string): string[] {
  if (siteRules === undefined) return [];
  const folder = resolve(baseFolder, siteRules);
  try {
    return readdirSync(folder).filter((name) => name.endsWith(".json"));
  } catch (error) {
    throw new Error(`cannot read "siteRules" from ${folder}: ${fileProblem(error)}`);
  }
}

function readRulesFile(path: string): RulesFile {
  try {
    if (statSync(path).size > MOST_RULES_BYTES)
      return { problem: `${path} is larger than ${MOST_RULES_BYTES / 1e6} MB` };
    const text = readText(path);
    return { hash: rulesHashOf(text), text };
  } catch (error) {
    return { problem: `cannot read ${path}: ${fileProblem(error)}` };
  }
}

export class SiteRules {
  /** By file name. */
  private files = new Map<string, { seen: string; read?: { version: string; file: RulesFile } | undefined }>();
  private problem: string | undefined;

  constructor(
    private readonly options: EdgesOptions,
    private readonly baseFolder: string,
  ) {
    this.look(true);
  }

  /** Undefined while the site's file is new, and may be half written. */
  of(site: string): RulesFile | undefined {
    if (this.options.siteRules === undefined) return { problem: 'this source has no "siteRules"' };
    const found = this.files.get(`${site}.json`) ?? this.files.get(DEFAULT_FILE);
    return found ? found.read?.file : { problem: this.problem ?? `there is no ${site}.json and no ${DEFAULT_FILE}` };
  }

  /** Call it every second or so. A file is read once it has stayed the same from one look to the next. */
  look(isFirst = false): void {
    const known = this.files;
    this.files = new Map();
    this.problem = undefined;
    try {
      for (const name of checkRulesFolder(this.options, this.baseFolder)) {
        const path = join(resolve(this.baseFolder, this.options.siteRules ?? ""), name);
        const version = `${path} ${fileVersion(path)}`;
        const { seen, read } = known.get(name) ?? {};
        const isDue = (isFirst || version === seen) && version !== read?.version;
        this.files.set(name, { seen: version, read: isDue ? { version, file: readRulesFile(path) } : read });
      }
    } catch (error) {
      this.problem = (error as Error).message;
    }
  }
}
