import type * as v from "valibot";
import type { Mistake } from "../base/document/document.ts";
import { Mistakes } from "../base/document/mistakes.ts";
import type { ConfigWith, StepDescriptor } from "./step.ts";
import { alarms } from "./steps/alarms/step.ts";
import { compute } from "./steps/compute.ts";
import { deadband } from "./steps/deadband.ts";
import { dedupe } from "./steps/dedupe/step.ts";
import { enrich } from "./steps/enrich/step.ts";
import { repeats } from "./steps/repeats.ts";
import { rollups } from "./steps/rollups/step.ts";

/** In the order in which an event meets them. Alarms and rollups must see what the deadband leaves out. */
const REGISTRY = [
  repeats, //
  dedupe,
  compute,
  alarms,
  rollups,
  deadband,
  enrich,
] as const;

type Intersection<Union> = (Union extends unknown ? (each: Union) => void : never) extends (all: infer All) => void
  ? All
  : never;
type StepEntries = Intersection<NonNullable<(typeof REGISTRY)[number]["options"]>>;
export type StepsConfig = ConfigWith<StepEntries>;

export const STEPS = REGISTRY as readonly StepDescriptor<v.ObjectEntries>[] as readonly StepDescriptor[];

/** The steps' keys in the configuration, and in a rule. */
export const stepEntries: StepEntries = Object.assign({}, ...STEPS.map(({ options }) => options));
export const RULE_EXTENSIONS = STEPS.flatMap(({ inRules }) => inRules ?? []);

type StepOptions = Pick<StepsConfig, "sinks" | keyof StepEntries>;

export const processingRoutes = (options: StepOptions) => STEPS.flatMap((step) => step.routesTo?.(options) ?? []);

export function processingMistakes(options: StepOptions): Mistake[] {
  const mistakes = new Mistakes();
  for (const step of STEPS) step.check?.(options, mistakes);
  return mistakes.all;
}
