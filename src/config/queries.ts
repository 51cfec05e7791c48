import type { Log } from "../base/log.ts";
import { NamedQueries } from "../queries/queries.ts";
import type { Config } from "./load.ts";
import { createSink, type SinkOptions } from "./sinks.ts";

/** Does no I/O. The cross-checks have made sure that each query's sink exists. */
export function openQueries({ queries, sinks, baseFolder, redact }: Config, log: Log): Promise<NamedQueries> {
  const create = (name: string) => createSink(sinks[name] as SinkOptions, { name, baseFolder, log });
  return NamedQueries.open({ queries, redact, createSink: create });
}
