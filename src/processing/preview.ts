// What `explain` can tell of processing, with no channel and no connection.
import type { Log } from "../base/log.ts";
import { DROPPED, type Routed } from "../rules/rules.ts";
import { RULE_EXTENSIONS, STEPS, type StepsConfig } from "./registry.ts";

/** Throws a UsageError if a step can't read one of its files. */
export async function createPreview(config: StepsConfig, log: Log) {
  const previews = await Promise.all(STEPS.map((step) => step.preview?.(config, log)));
  return ({ reading, to, filters }: Routed) => {
    const event = { reading, to, steps: [] as string[] };
    if (to === DROPPED) return event;
    for (const { name } of RULE_EXTENSIONS) if (filters?.[name]) event.steps.push(name);
    for (const preview of previews) preview?.(event);
    return event;
  };
}
