// What a rules file of any kind compiles to. The engine caches the answers, so nothing here has to be quick.
import type { Attribute, Identity, Value } from "../event/event.ts";
import type { StepSettings } from "./extension.ts";

export interface AttributeNames {
  name: string;
  type: string | undefined;
}

export interface AttributeChange extends AttributeNames {
  convert?: ((value: Value) => Value) | undefined;
  /** The part of `convert` that does no harm to a value which may have been through it before. */
  reconvert?: ((value: Value) => Value) | undefined;
  settings?: StepSettings | undefined;
}

export type Condition = (attrs: Attribute[]) => boolean;

export interface AttributeStep {
  /** Steps with the same key give the same answers. */
  readonly key: string;
  change?(attribute: AttributeNames): AttributeChange | "drop";
  /** Follows the changes. `before` is the attributes as they were without them. */
  compute?: ((attrs: Attribute[], before: Attribute[]) => Attribute[]) | undefined;
  /** The names that `compute` gives values. */
  computed?: readonly string[];
}

/** What happens to the events of one identity. Each rule set in turn adds to it. */
export interface Draft {
  readonly source: string;
  /** The site or gateway that it comes from. Unset if that is this one. */
  readonly origin?: string | undefined;
  identity: Identity;
  /** The names that a Cygnus name-mappings file was given, if one has run. Cygnus's grouping rules test those. */
  notified?: Identity;
  isDropped: boolean;
  isUrgent: boolean;
  readonly matched: string[];
  readonly to: Set<string>;
  readonly steps: AttributeStep[];
  settings?: StepSettings | undefined;
  /** Tests the event at hand, as the steps so far leave it. The engine keeps a draft for each way that this goes. */
  holds(condition: Condition): boolean;
}

export interface RuleSet {
  readonly kind: "rules" | "name-mappings" | "grouping-rules";
  readonly ruleCount: number;
  /** For status to list the rules that have not applied yet. */
  readonly ruleNames?: readonly string[];
  /** The sinks that its rules name. */
  readonly routesTo: readonly string[];
  /** Whether one of its rules makes events urgent. */
  readonly hasUrgent?: boolean;
  /** What is allowed but probably not meant, each with its file and line. */
  readonly warnings: readonly string[];
  /** True if no rule reads or sets an id, so that one answer serves all the entities of a kind. */
  readonly ignoresIds?: boolean;
  decide(draft: Draft): void;
}

export const IDENTITY_FIELDS = ["service", "servicePath", "entityId", "entityType"] as const;

let stepCount = 0;

/** A prefix for `AttributeStep.key` that no other rule has. */
export function newStepKey(): string {
  return `${stepCount++}/`;
}
