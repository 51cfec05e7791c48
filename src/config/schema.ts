import * as v from "valibot";
import { LOG_FORMATS, LOG_LEVELS } from "../base/log.ts";
import { componentName, described, duration, text } from "../base/options.ts";
import { channelOptions } from "../channel/options.ts";
import { queryOptions } from "../contracts/query/options.ts";
import { stepEntries } from "../processing/registry.ts";
import { rulesOption } from "../rules/options.ts";
import { adminOptions, heartbeatOptions } from "./admin-options.ts";
import { commandsOptions } from "./command-options.ts";
import { sinkOptions } from "./sinks.ts";
import { sourceOptions } from "./sources.ts";

export const configSchema = v.strictObject({
  $schema: v.optional(v.string()),
  gatewayId: described("Names this gateway in every event. By default the host name.", v.optional(text)),
  channel: v.optional(channelOptions, {}),
  admin: v.optional(adminOptions, {}),
  log: v.optional(
    v.strictObject({
      level: described("The least that is logged.", v.optional(v.picklist(LOG_LEVELS), "info")),
      format: described("`json` writes each line as an object.", v.optional(v.picklist(LOG_FORMATS), "text")),
    }),
    {},
  ),
  clock: v.optional(
    v.strictObject({
      wait: described(
        "How long after a boot events are held back while the clock is not set.",
        v.optional(duration, "10m"),
      ),
    }),
    {},
  ),
  heartbeat: described("Sends the status upstream as an event. Unset, none is sent.", v.optional(heartbeatOptions)),
  commands: described("Passes commands to devices. Unset, none is.", v.optional(commandsOptions)),
  sources: described("Where messages come from, by name.", v.optional(v.record(componentName, sourceOptions), {})),
  rules: described("A rules file, or several that are applied in turn.", v.optional(rulesOption, [])),
  ...stepEntries,
  queries: described("Questions that a store answers, by name.", v.optional(v.record(componentName, queryOptions), {})),
  sinks: described("Where events go, by name.", v.optional(v.record(componentName, sinkOptions), {})),
});

export type ConfigOptions = v.InferOutput<typeof configSchema>;
