// What a rules file of any kind compiles to. The engine caches the answers, so nothing here has to be quick.
import type { Identity } from "../event/event.ts";

export interface AttributeNames {
  name: string;
  type: string | undefined;
}

export interface AttributeStep {
  /** Steps with the same key give the same answers. */
  readonly key: string;
  change(attribute: AttributeNames): AttributeNames | "drop";
}

/** What happens to the events of one identity. Each rule set in turn adds to it. */
export interface Draft {
  readonly source: string;
  identity: Identity;
  /** The names that a Cygnus name-mappings file was given, if one has run. Cygnus's grouping rules test those. */
  notified?: Identity;
  isDropped: boolean;
  readonly matched: string[];
  readonly to: Set<string>;
  readonly steps: AttributeStep[];
}

export interface RuleSet {
  readonly kind: "rules" | "name-mappings" | "grouping-rules";
  readonly ruleCount: number;
  /** The sinks that its rules name. */
  readonly routesTo: readonly string[];
  /** What is allowed but probably not meant, each with its file and line. */
  readonly warnings: readonly string[];
  decide(draft: Draft): void;
}

export const IDENTITY_FIELDS = ["service", "servicePath", "entityId", "entityType"] as const;

let stepCount = 0;

/** A prefix for `AttributeStep.key` that no other rule has. */
export function newStepKey(): string {
  return `${stepCount++}/`;
}
