// The entries of `rules` that come from a hub. Each is kept in a file beside the channel.
import { existsSync } from "node:fs";
import { readText } from "../base/document/document.ts";
import { errorText } from "../base/errors.ts";
import type { Reading } from "../event/event.ts";
import type { RuleSet } from "../rules/rule-set.ts";
import { createRules, type Rules, type SinkRouting, type Stage } from "../rules/rules.ts";

export interface HubEntry {
  /** Where it is kept. */
  path: string;
  /** Unset until a file is in force. */
  text?: string | undefined;
  problem?: string | undefined;
}

/** A file that no longer suits the configuration must not keep a site from starting: only the hub can mend it. */
export function readKept(path: string, compile: (text: string) => RuleSet): HubEntry & { ruleSet?: RuleSet } {
  try {
    if (!existsSync(path)) return { path };
    const text = readText(path);
    return { path, text, ruleSet: compile(text) };
  } catch (error) {
    return { path, problem: rulesProblem(path, error) };
  }
}

/** On one line, and without the site's own path. */
export const rulesProblem = (path: string, error: unknown) =>
  errorText(error).replaceAll(`${path}:`, "line ").replace(/\n\s*/g, " ");

function withoutUrgency(ruleSet: RuleSet): RuleSet {
  return {
    ...ruleSet,
    decide(draft) {
      const { isUrgent } = draft;
      ruleSet.decide(draft);
      draft.isUrgent = isUrgent;
    },
  };
}

/** Asks `mayHurry` about each event that only a hub's rules make urgent. */
export function applyWithHubs(
  stages: readonly (Stage & { from?: string | undefined })[],
  sinks: SinkRouting,
  mayHurry: (reading: Reading, to: readonly string[]) => boolean,
): Rules["apply"] {
  const { apply } = createRules(stages, sinks);
  if (!stages.some(({ from, ruleSet }) => from && ruleSet?.hasUrgent)) return apply;
  const calm = createRules(
    stages.map((stage) => (stage.from && stage.ruleSet ? { ...stage, ruleSet: withoutUrgency(stage.ruleSet) } : stage)),
    sinks,
  );
  return (reading, source) => {
    const routed = apply(reading, source);
    const ordinary = routed.reading.urgent ? calm.apply(reading, source) : routed;
    return ordinary === routed || ordinary.reading.urgent || !mayHurry(routed.reading, routed.to) ? ordinary : routed;
  };
}
