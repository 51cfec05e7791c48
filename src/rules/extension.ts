// Lets a processing step have options in a rule. The rules remember nothing, so they only carry its settings to it.
import type * as v from "valibot";
import type { KeyPath } from "../base/document/document.ts";
import type { Mistakes } from "../base/document/mistakes.ts";
import type { Attribute } from "../event/event.ts";

/** By the extension's name. Where several rules set one, the last counts. */
export type StepSettings = Readonly<Record<string, unknown>>;

export interface MarkedAttribute extends Attribute {
  settings?: StepSettings | undefined;
}

export interface RulePlace {
  path: KeyPath;
  mistakes: Mistakes;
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
