// Reads the files that the configuration's `rules` names.
import { createHash } from "node:crypto";
import { resolve } from "node:path";
import {
  type Document,
  fileProblem,
  parseDocument,
  readNamedFile,
  readText,
  refuseMistakes,
} from "../base/document/document.ts";
import { Mistakes } from "../base/document/mistakes.ts";
import { RULE_EXTENSIONS } from "../processing/registry.ts";
import { compileRules, type Known } from "../rules/compile.ts";
import { compileIfCygnus } from "../rules/cygnus/recognise.ts";
import type { RulesOption } from "../rules/options.ts";
import type { RuleSet } from "../rules/rule-set.ts";
import { createRules, type Rules, type SinkRouting, type Stage } from "../rules/rules.ts";

export interface RuleFile {
  readonly path: string;
  readonly ruleSet: RuleSet;
}

export interface LoadedRules extends Rules {
  readonly files: readonly RuleFile[];
  /** The sinks that some `to` names. */
  readonly routesTo: readonly string[];
  /** The same for the same entries and files. */
  readonly fingerprint: string;
  /** Reads one of the files again. If it has a mistake, throws a UsageError and goes on with the rules it had. */
  reload(path: string): RuleSet;
}

export interface RulesContext {
  /** The configuration, for the lines of its mistakes. */
  document: Document;
  baseFolder: string;
  gatewayId: string;
  sources: readonly string[];
  sinks: SinkRouting;
  /** Throws to refuse an edited file, given what all the rules would then route to. */
  checkRoutes?(routesTo: readonly string[]): void;
}

export function compileRuleFile(file: string, text: string, known: Known): RuleSet {
  return (
    compileIfCygnus(file, text) ?? compileRules(parseDocument(file, text), { ...known, extensions: RULE_EXTENSIONS })
  );
}

type FileStage = Stage & { path?: string; text?: string };

function readStages(option: RulesOption, context: RulesContext, known: Known): FileStage[] {
  const mistakes = new Mistakes();
  const entries = (typeof option === "string" ? [option] : option).map((entry, index) => {
    const at = typeof option === "string" ? ["rules"] : ["rules", index];
    const { file, sources, to } =
      typeof entry === "string" ? { file: entry, sources: undefined, to: undefined } : entry;
    mistakes.requireKnown([...at, "sources"], sources, context.sources, "source");
    mistakes.requireKnown([...at, "to"], to, known.sinks, "sink");
    if (file === undefined) {
      if (!to) mistakes.add(at, 'this entry does nothing: add "file" or "to"');
      return { sources, to };
    }
    const path = resolve(context.baseFolder, file);
    try {
      return { sources, to, path, text: readText(path) };
    } catch (error) {
      mistakes.add(at, `cannot read ${path}: ${fileProblem(error)}`);
      return {};
    }
  });
  refuseMistakes(context.document, mistakes.all);
  return entries.map(({ text = "", ...entry }) =>
    entry.path === undefined ? entry : { ...entry, text, ruleSet: compileRuleFile(entry.path, text, known) },
  );
}

export function loadRules(option: RulesOption, context: RulesContext): LoadedRules {
  const known = { gatewayId: context.gatewayId, sinks: Object.keys(context.sinks) };
  let current = readStages(option, context, known);
  const build = (stages: readonly FileStage[]) => ({
    apply: createRules(stages, context.sinks).apply,
    files: stages.flatMap(({ path, ruleSet }) => (path && ruleSet ? [{ path, ruleSet }] : [])),
    routesTo: stages.flatMap(({ to = [], ruleSet }) => [...to, ...(ruleSet?.routesTo ?? [])]),
    fingerprint: createHash("sha256")
      .update(JSON.stringify(stages.map(({ sources, to, path, text }) => [sources, to, path, text])))
      .digest("hex"),
  });
  const loaded: LoadedRules = {
    ...build(current),
    reload(path) {
      const text = readNamedFile(path);
      const ruleSet = compileRuleFile(path, text, known);
      const stages = current.map((stage) => (stage.path === path ? { ...stage, text, ruleSet } : stage));
      const built = build(stages);
      context.checkRoutes?.(built.routesTo);
      current = stages;
      Object.assign(loaded, built);
      return ruleSet;
    },
  };
  return loaded;
}
