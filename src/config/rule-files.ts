// Reads the files that the configuration's `rules` names.

import { createHash } from "node:crypto";
import { join, resolve } from "node:path";
import {
  type Document,
  fileProblem,
  parseDocument,
  readNamedFile,
  readText,
  refuseMistakes,
} from "../base/document/document.ts";
import { Mistakes } from "../base/document/mistakes.ts";
import type { Reading } from "../event/event.ts";
import { RULE_EXTENSIONS } from "../processing/registry.ts";
import { compileRules, type Known } from "../rules/compile.ts";
import { compileIfCygnus } from "../rules/cygnus/recognise.ts";
import type { RulesOption } from "../rules/options.ts";
import type { RuleSet } from "../rules/rule-set.ts";
import type { Rules, SinkRouting, Stage } from "../rules/rules.ts";
import { applyWithHubs, type HubEntry, readKept } from "./hub-rules.ts";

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
  reload(path: string, text?: string): RuleSet;
  /** What the rules would be with this text in one of the files. Throws as `reload` does, and changes nothing. */
  tryFile(path: string, text: string): LoadedRules;
  /** The entries that come from a hub, by its sink's name. */
  readonly fromHubs: ReadonlyMap<string, HubEntry>;
  /** Whether a hub's rules may make this event urgent. A running gateway sets it. */
  mayHurry?: (reading: Reading, to: readonly string[]) => boolean;
}

export interface RulesContext {
  /** The configuration, for the lines of its mistakes. */
  document: Document;
  baseFolder: string;
  gatewayId: string;
  sources: readonly string[];
  sinks: SinkRouting;
  /** The sinks that link to a hub, and where the rules that they bring are kept. */
  hubs?: readonly string[];
  hubRulesFolder?: string;
  /** Throws to refuse an edited file, given what all the rules would then route to. */
  checkRoutes?(routesTo: readonly string[]): void;
}

/** A hub gives only cygnet's own kind of file, whose patterns run in linear time. */
function compileHubFile(file: string, text: string, known: Known): RuleSet {
  return compileRules(parseDocument(file, text), { ...known, extensions: RULE_EXTENSIONS });
}

export function compileRuleFile(file: string, text: string, known: Known): RuleSet {
  return compileIfCygnus(file, text) ?? compileHubFile(file, text, known);
}

type FileStage = Stage & Partial<HubEntry> & { from?: string };

function readStages(option: RulesOption, context: RulesContext, known: Known): FileStage[] {
  const mistakes = new Mistakes();
  const entries = (typeof option === "string" ? [option] : option).map((entry, index): FileStage => {
    const at = typeof option === "string" ? ["rules"] : ["rules", index];
    const { file, from, sources, to } =
      typeof entry === "string" ? { file: entry, from: undefined, sources: undefined, to: undefined } : entry;
    mistakes.requireKnown([...at, "sources"], sources, context.sources, "source");
    mistakes.requireKnown([...at, "to"], to, known.sinks, "sink");
    if (from !== undefined) {
      mistakes.requireKnown([...at, "from"], [from], context.hubs ?? [], '"hub" sink');
      if (file !== undefined) mistakes.add(at, 'give either "file" or "from"');
      const path = join(context.hubRulesFolder ?? "", `${from}.json`);
      return { sources, to, from, ...readKept(path, (text) => compileHubFile(path, text, known)) };
    }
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
  return entries.map((entry) =>
    entry.path === undefined || entry.from
      ? entry
      : { ...entry, ruleSet: compileRuleFile(entry.path, entry.text ?? "", known) },
  );
}

export function loadRules(option: RulesOption, context: RulesContext): LoadedRules {
  const known = { gatewayId: context.gatewayId, sinks: Object.keys(context.sinks) };
  let current = readStages(option, context, known);
  const build = (stages: readonly FileStage[], mayHurry: Required<LoadedRules>["mayHurry"]) => ({
    apply: applyWithHubs(stages, context.sinks, mayHurry),
    fromHubs: new Map(
      stages.flatMap(({ from, path = "", text, problem }) => (from ? [[from, { path, text, problem }]] : [])),
    ),
    files: stages.flatMap(({ path, ruleSet }) => (path && ruleSet ? [{ path, ruleSet }] : [])),
    routesTo: stages.flatMap(({ to = [], ruleSet }) => [...to, ...(ruleSet?.routesTo ?? [])]),
    fingerprint: createHash("sha256")
      .update(JSON.stringify(stages.map(({ sources, to, path, text }) => [sources, to, path, text])))
      .digest("hex"),
  });
  const mayHurry = (reading: Reading, to: readonly string[]) => loaded.mayHurry?.(reading, to) ?? true;
  function withFile(path: string, text: string) {
    const isFromHub = current.some((stage) => stage.path === path && stage.from);
    const ruleSet = (isFromHub ? compileHubFile : compileRuleFile)(path, text, known);
    const stages = current.map((stage) =>
      stage.path === path ? { ...stage, text, ruleSet, problem: undefined } : stage,
    );
    context.checkRoutes?.(build(stages, mayHurry).routesTo);
    return { ruleSet, stages };
  }
  const loaded: LoadedRules = {
    ...build(current, mayHurry),
    tryFile: (path, text) => ({ ...loaded, ...build(withFile(path, text).stages, () => true) }),
    reload(path, text = readNamedFile(path)) {
      const { ruleSet, stages } = withFile(path, text);
      current = stages;
      Object.assign(loaded, build(stages, mayHurry));
      return ruleSet;
    },
  };
  return loaded;
}
