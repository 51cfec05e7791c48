// Lets a processing step have options in a rule. The rules remember nothing, so they only carry its settings to it.
import type * as v from "valibot";
import type { KeyPath } from "../base/document/document.ts";
import type { Mistakes } from "../base/document/mistakes.ts";
import type { Attribute, Value } from "../event/event.ts";
import type { Expression } from "./expressions/expression.ts";

/** By the extension's name. Where several rules set one, the last counts. */
export type StepSettings = Readonly<Record<string, unknown>>;

/** What processing knows of the entity, for one event. */
export interface Past {
  /** The attribute's value, which it works out once if it is pending. */
  valueOf(attribute: MarkedAttribute): Value | undefined;
  /** `owner` names the expression, since each has its own memory of the last event. */
  evaluate(owner: string, expression: Expression, inputs: readonly Attribute[]): Value | undefined;
}

/** Gives a computed value that the rules could not, or undefined if there is none. */
export type Pending = (past: Past) => Value | undefined;

export interface MarkedAttribute extends Attribute {
  settings?: StepSettings | undefined;
  /** While this is set, `value` is null and means nothing. */
  pending?: Pending | undefined;
}

export const isPending = (attribute: MarkedAttribute) => attribute.pending !== undefined;

export interface RulePlace {
  path: KeyPath;
  mistakes: Mistakes;
  sinks: readonly string[];
}

export interface RuleExtension<Entries extends v.ObjectEntries = v.ObjectEntries, Setting = unknown> {
  name: string;
  /** An attribute's setting is on that attribute, and the event's is then `true`. */
  level: "rule" | "attribute";
  options: Entries;
  /** Undefined if the options don't ask for the step. */
  compile(
    options: v.InferOutput<v.ObjectSchema<Entries, undefined>> & { drop: boolean },
    place: RulePlace,
  ): Setting | undefined;
}

/** Gives the extension a typed way to read its setting back. */
export function ruleExtension<Entries extends v.ObjectEntries, Setting>(extension: RuleExtension<Entries, Setting>) {
  return { ...extension, settingIn: (settings?: StepSettings) => settings?.[extension.name] as Setting | undefined };
}

export function mergeSettings(first: StepSettings | undefined, second: StepSettings | undefined) {
  return first && second ? { ...first, ...second } : (first ?? second);
}
