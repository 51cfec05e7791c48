import type { Log, LogSettings } from "../base/log.ts";
import type { Core } from "./core.ts";
import type { Sinks } from "./sinks.ts";
import type { Sources } from "./sources.ts";

/** What the reload, the drain and the status work on. */
export interface GatewayParts {
  readonly core: Core;
  readonly sources: Sources;
  readonly sinks: Sinks;
  readonly log: Log;
  readonly logSettings: LogSettings;
  readonly isStopping: boolean;
}
