// Which of a source's mapping and grouping files the configuration names.
import { existsSync } from "node:fs";
import { basename, resolve } from "node:path";
import { fileProblem, readText } from "../../base/document/document.ts";
import { compileGroupingRules } from "../../rules/cygnus/grouping-rules.ts";
import { isBlank, parseLenientDocument } from "../../rules/cygnus/lenient-json.ts";
import { compileNameMappings } from "../../rules/cygnus/name-mappings.ts";
import type { Report } from "./settings.ts";
import type { ImportedSink } from "./sinks.ts";
import type { FileSetting, ImportedSource } from "./sources.ts";

const KINDS = [
  { kind: "mappings", uses: "usesMappings", flag: "enable_name_mappings", compile: compileNameMappings },
  { kind: "grouping", uses: "usesGrouping", flag: "enable_grouping", compile: compileGroupingRules },
] as const;

/** The files have often been copied out of a container, to lie beside agent.conf. */
function locate({ settings, key }: FileSetting, folder: string): string | undefined {
  const written = settings.required(key);
  if (written === undefined) return undefined;
  const [path, beside] = [resolve(folder, written), resolve(folder, basename(written))];
  if (existsSync(path) || !existsSync(beside)) return path;
  settings.note(key, `changed to ${beside}, since ${path} is not there`);
  return beside;
}

/** Throws a UsageError for a file with a mistake. `sinks` are those that the source feeds. */
export function ruleFilesOf(source: ImportedSource, sinks: readonly ImportedSink[], folder: string, report: Report) {
  const renaming = sinks.filter((sink) => sink.usesMappings || sink.usesGrouping);
  return KINDS.flatMap(({ kind, uses, flag, compile }) => {
    const users = renaming.filter((sink) => sink[uses]);
    const setting = source[kind];
    if (users.length > 0 && users.length < renaming.length) {
      const cause = `another sink of "${source.name}" renames without it, and cygnet gives an event one set of new names`;
      users[0]?.settings.refuse(flag, `${cause}: make the sinks agree, or give each its own source`);
    }
    if (!setting) {
      for (const { settings } of users)
        settings.refuse(flag, `the source "${source.name}" lacks the interceptor for it`);
      return [];
    }
    const { settings, key } = setting;
    if (users.length === 0) {
      settings.note(key, `not carried over: no sink of this source has ${flag} = true`);
      return [];
    }
    const path = locate(setting, folder);
    if (path === undefined) return [];
    let text: string;
    try {
      text = readText(path);
    } catch (error) {
      settings.note(key, `cannot read ${path}: ${fileProblem(error)}; cygnet will not start without it`);
      return [path];
    }
    if (isBlank(text)) {
      settings.note(key, "not carried over: the file has no rules");
      return [];
    }
    report.notes.push(...compile(parseLenientDocument(path, text)).warnings);
    return [path];
  });
}
