// What `explain` can tell of processing, with no channel and no connection.
import type { Log } from "../base/log.ts";
import { instantToMs } from "../event/time.ts";
import { isPending } from "../rules/extension.ts";
import { DROPPED, type Routed } from "../rules/rules.ts";
import { RULE_EXTENSIONS, STEPS, type StepsConfig } from "./registry.ts";
import type { PreviewedEvent } from "./step.ts";

/** The function takes the events of one message, in order. Throws a UsageError if a step can't read one of its files. */
export async function createPreview(config: StepsConfig, log: Log) {
  const previews = await Promise.all(STEPS.map((step) => step.preview?.(config, log)));
  return ({ reading, to, filters }: Routed, receivedAtMs: number) => {
    const timeMs = reading.time ? instantToMs(reading.time) : receivedAtMs;
    const event: PreviewedEvent = { reading, to, timeMs, receivedAtMs, steps: [], alarms: [], problems: [] };
    if (to === DROPPED)
      return { ...event, reading: { ...reading, attrs: reading.attrs.filter((each) => !isPending(each)) } };
    for (const { name } of RULE_EXTENSIONS) if (filters?.[name]) event.steps.push(name);
    for (const preview of previews) preview?.(event);
    return event;
  };
}
