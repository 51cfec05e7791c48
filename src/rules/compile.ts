// Compiles a file of cygnet's own rules.
import { basename } from "node:path";
import { type Document, describeMistake, type KeyPath, refuseMistakes } from "../base/document/document.ts";
import { Mistakes } from "../base/document/mistakes.ts";
import { validate } from "../base/document/validate.ts";
import { compileCompute, type Formula } from "./compute.ts";
import { compileCondition, compileIf } from "./conditions.ts";
import { compileExpression } from "./expressions/expression.ts";
import { mergeSettings, type RuleExtension } from "./extension.ts";
import { type AttributeRuleOptions, type RuleOptions, rulesFileWith } from "./options.ts";
import { compilePattern, type Groups, type Pattern, PatternSet } from "./pattern.ts";
import { deciderOf, type Named, namedGroups, type Rule, TESTED_FIELDS } from "./rule.ts";
import { type AttributeStep, IDENTITY_FIELDS, newStepKey, type RuleSet } from "./rule-set.ts";
import { compileTemplate } from "./template.ts";
import { compileConversion } from "./values.ts";

export interface Known {
  gatewayId: string;
  sinks: readonly string[];
  extensions?: readonly RuleExtension[];
}

/** What the rules of one file share. */
interface FileParts {
  known: Known;
  mistakes: Mistakes;
  patterns: Record<(typeof TESTED_FIELDS)[number], PatternSet>;
}

const groupNames = (pattern: Pattern | undefined) => [...(pattern?.groupNumbers.keys() ?? [])];

function matchIfSet(pattern: Pattern | undefined, text: string): Groups | undefined {
  return pattern ? pattern.match(text) : [text];
}

function compileSettings(level: RuleExtension["level"], options: { drop: boolean }, path: KeyPath, parts: FileParts) {
  const settings = (parts.known.extensions ?? []).flatMap((extension) => {
    const setting =
      extension.level === level &&
      extension.compile(options, { path, mistakes: parts.mistakes, sinks: parts.known.sinks });
    return setting ? [[extension.name, setting] as const] : [];
  });
  return settings.length > 0 ? Object.fromEntries(settings) : undefined;
}

function compileAttributeRule(options: AttributeRuleOptions, path: KeyPath, outer: string[], parts: FileParts) {
  const { mistakes } = parts;
  const before = mistakes.all.length;
  const name = mistakes.attempt([...path, "name"], options.name, compilePattern);
  const type = mistakes.attempt([...path, "type"], options.type, compilePattern);
  const names = [...outer, ...groupNames(name), ...groupNames(type)];
  const arePatternsSound = mistakes.all.length === before;
  const template = (key: "rename" | "retype", pattern: Pattern | undefined, patternKey: string) =>
    mistakes.attempt([...path, key], arePatternsSound ? options[key] : undefined, (source) =>
      compileTemplate(source, { pattern, patternKey, names }),
    );
  if (options.drop && (options.rename ?? options.retype) !== undefined) {
    mistakes.add([...path, "drop"], 'a dropped attribute gets no new name: remove "drop", or "rename" and "retype"');
  }
  const [rename, retype] = [template("rename", name, "name"), template("retype", type, "type")];
  const { drop } = options;
  const settings = compileSettings("attribute", options, path, parts);
  const convert = compileConversion(options);
  if (drop && (convert || settings)) {
    mistakes.add([...path, "drop"], 'a dropped attribute has no value to change: remove "drop", or the changes');
  }
  const reconvert = options.map ? undefined : compileConversion({ ...options, scale: undefined, offset: undefined });
  return { name, type, rename, retype, drop, convert, reconvert, settings };
}

function compileAttributeRules(rules: ReturnType<typeof compileAttributeRule>[]): (named: Named) => AttributeStep {
  const prefix = newStepKey();
  const used = [
    ...new Set(rules.flatMap(({ rename, retype }) => [...(rename?.names ?? []), ...(retype?.names ?? [])])),
  ];
  const stepFor = (outer: Named): AttributeStep => ({
    key: outer.size ? prefix + JSON.stringify([...outer.values()]) : prefix,
    change(attribute) {
      for (const { name, type, rename, retype, drop, convert, reconvert, settings } of rules) {
        const nameGroups = matchIfSet(name, attribute.name);
        const typeGroups = nameGroups && matchIfSet(type, attribute.type ?? "");
        if (!nameGroups || !typeGroups) continue;
        if (drop) return "drop";
        const named = new Map([...outer, ...namedGroups(name, nameGroups), ...namedGroups(type, typeGroups)]);
        return {
          name: rename?.fill(nameGroups, named) || attribute.name,
          type: retype?.fill(typeGroups, named) || attribute.type,
          convert,
          reconvert,
          settings,
        };
      }
      return attribute;
    },
  });
  const shared = stepFor(new Map());
  return (named) => {
    const outer = [...named].filter(([name]) => used.includes(name));
    return outer.length ? stepFor(new Map(outer)) : shared;
  };
}

function compileStep(rules: ReturnType<typeof compileAttributeRule>[], formulas: Formula[]): Rule["stepFor"] {
  const stepFor = rules.length > 0 ? compileAttributeRules(rules) : undefined;
  if (formulas.length === 0) return stepFor;
  const compute = compileCompute(
    formulas,
    (computed) => rules.find(({ name, type }) => matchIfSet(name, computed) && matchIfSet(type, ""))?.settings,
  );
  const computed = formulas.map(({ name }) => name);
  const alone = { key: newStepKey(), compute, computed };
  return (named) => (stepFor ? { ...stepFor(named), compute, computed } : alone);
}

/** Undefined if a pattern has a mistake. */
function compileRule(options: RuleOptions, label: string, path: KeyPath, parts: FileParts): Rule | undefined {
  const { known, mistakes, patterns } = parts;
  const before = mistakes.all.length;
  const tests = TESTED_FIELDS.flatMap((field) => {
    const pattern = mistakes.attempt([...path, "when", field], options.when[field], patterns[field].add);
    return pattern ? [{ field, pattern }] : [];
  });
  const arePatternsSound = mistakes.all.length === before;
  mistakes.requireKnown([...path, "to"], options.to, known.sinks, "sink");
  if (options.drop && (options.to || options.continue)) {
    mistakes.add([...path, "drop"], 'a dropped event goes no further: remove "drop", or "to" and "continue"');
  }
  const settings = compileSettings("rule", options, path, parts);
  const test = mistakes.attempt([...path, "when", "if"], options.when.if, compileIf);
  const formulas = Object.entries(options.compute).flatMap(([name, source]) => {
    const expression = mistakes.attempt([...path, "compute", name], source, (each) => compileExpression(each, "value"));
    return expression ? [{ name, expression }] : [];
  });
  if (options.drop && formulas.length > 0) {
    mistakes.add([...path, "drop"], 'a dropped event gets no new values: remove "drop", or "compute"');
  }
  if (!arePatternsSound) return undefined;

  const groups = tests.flatMap(({ pattern }) => groupNames(pattern));
  const repeated = groups.find((name, index) => groups.indexOf(name) !== index);
  if (repeated) mistakes.add([...path, "when"], `two patterns have a group named "${repeated}": rename one`);
  const names = [...groups, ...TESTED_FIELDS, "gateway"];
  const setters = IDENTITY_FIELDS.flatMap((field) => {
    const scope = { pattern: tests.find((test) => test.field === field)?.pattern, patternKey: `when.${field}`, names };
    const template = mistakes.attempt([...path, "set", field], options.set[field], (t) => compileTemplate(t, scope));
    return template ? [{ field, template }] : [];
  });
  const attributeRules = options.attributes.map((rule, index) =>
    compileAttributeRule(rule, [...path, "attributes", index], names, parts),
  );
  const marked = attributeRules.flatMap((rule) => Object.keys(rule.settings ?? {}).map((name) => [name, true]));
  return {
    label,
    tests,
    condition: compileCondition(options.when.attrs, test),
    setters: setters.length > 0 ? setters : undefined,
    stepFor: compileStep(attributeRules, formulas),
    settings: mergeSettings(settings, marked.length > 0 ? Object.fromEntries(marked) : undefined),
    to: options.to,
    isUrgent: options.urgent,
    drops: options.drop,
    continues: options.continue,
  };
}

function unreachableRules(document: Document, rules: readonly RuleOptions[]): string[] {
  const last = rules.findIndex((rule) => !rule.continue && Object.keys(rule.when).length === 0);
  if (last < 0 || last === rules.length - 1) return [];
  const text = 'this rule matches every event, so the later ones never apply: move it down, or add "continue": true';
  return [describeMistake(document, { path: ["rules", last], text })];
}

export function compileRules(document: Document, known: Known): RuleSet {
  const { output, mistakes: invalid = [] } = validate(rulesFileWith(known.extensions ?? []), document.value);
  refuseMistakes(document, invalid);
  const options = output?.rules ?? [];
  const mistakes = new Mistakes();
  const ruleNames = options.map((rule, index) => rule.name ?? `${basename(document.file)}#${index + 1}`);
  const patterns = Object.fromEntries(TESTED_FIELDS.map((field) => [field, new PatternSet()])) as FileParts["patterns"];
  const parts = { known, mistakes, patterns };
  const rules = options.flatMap(
    (rule, index) => compileRule(rule, ruleNames[index] ?? "", ["rules", index], parts) ?? [],
  );
  refuseMistakes(document, mistakes.all);
  return {
    kind: "rules",
    ruleCount: rules.length,
    ruleNames,
    routesTo: options.flatMap((rule) => rule.to ?? []),
    hasUrgent: options.some((rule) => rule.urgent),
    warnings: unreachableRules(document, options),
    ignoresIds: !JSON.stringify(options).includes("entityId"),
    decide: deciderOf(rules, known.gatewayId),
  };
}
