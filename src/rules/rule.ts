// One of cygnet's own rules, once compiled, and what it does to a draft.

import type { Identity } from "../event/event.ts";
import { withLeadingSlash } from "../event/values.ts";
import { mergeSettings, type StepSettings } from "./extension.ts";
import type { Groups, Pattern } from "./pattern.ts";
import { type AttributeStep, type Condition, type Draft, IDENTITY_FIELDS } from "./rule-set.ts";
import type { Template } from "./template.ts";

export const TESTED_FIELDS = ["source", "origin", ...IDENTITY_FIELDS] as const;

type TestedField = (typeof TESTED_FIELDS)[number];

/** What `{name}` stands for in a template. */
export type Named = ReadonlyMap<string, string>;

export interface Rule {
  label: string;
  tests: readonly { field: TestedField; pattern: Pattern }[];
  condition: Condition | undefined;
  setters: readonly { field: keyof Identity; template: Template }[] | undefined;
  stepFor: ((named: Named) => AttributeStep) | undefined;
  settings: StepSettings | undefined;
  to: readonly string[] | undefined;
  isUrgent: boolean;
  drops: boolean;
  continues: boolean;
}

function fieldOf(draft: Draft, field: TestedField, gateway: string): string {
  if (field === "origin") return draft.origin ?? gateway;
  return field === "source" ? draft.source : draft.identity[field];
}

export function namedGroups(pattern: Pattern | undefined, groups: Groups): [string, string][] {
  return [...(pattern?.groupNumbers ?? [])].map(([name, number]) => [name, groups[number] ?? ""]);
}

/** Allocates nothing for a rule that does not match, since a new entity may be tested against thousands. */
function isMet({ tests, condition }: Rule, draft: Draft, gateway: string): boolean {
  for (const { field, pattern } of tests) if (!pattern.test(fieldOf(draft, field, gateway))) return false;
  return !condition || draft.holds(condition);
}

function apply(rule: Rule, draft: Draft, gateway: string): void {
  const { tests, setters = [], stepFor, to = [] } = rule;
  const matches = tests.map(({ field, pattern }) => pattern.match(fieldOf(draft, field, gateway)) ?? []);
  const named = new Map([
    ...Object.entries({ ...draft.identity, source: draft.source, origin: draft.origin ?? gateway, gateway }),
    ...tests.flatMap(({ pattern }, index) => namedGroups(pattern, matches[index] ?? [])),
  ]);
  const identity = { ...draft.identity };
  for (const { field, template } of setters) {
    const value = template.fill(matches[tests.findIndex((test) => test.field === field)] ?? [identity[field]], named);
    identity[field] = field === "servicePath" ? withLeadingSlash(value) : value;
  }
  draft.identity = identity;
  draft.matched.push(rule.label);
  draft.isDropped = rule.drops;
  draft.isUrgent ||= rule.isUrgent;
  if (stepFor) draft.steps.push(stepFor(named));
  draft.settings = mergeSettings(draft.settings, rule.settings);
  for (const sink of to) draft.to.add(sink);
}

export function deciderOf(rules: readonly Rule[], gateway: string): (draft: Draft) => void {
  return (draft) => {
    delete draft.notified;
    for (const rule of rules) {
      if (!isMet(rule, draft, gateway)) continue;
      apply(rule, draft, gateway);
      if (!rule.continues) return;
    }
  };
}
