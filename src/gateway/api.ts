// What the admin routes may ask of the gateway. Starting, stopping and committing stay out of their reach.

import type { Log, LogSettings } from "../base/log.ts";
import type { LetterFilter } from "../channel/dead-letters.ts";
import { type ReplayOptions, replayLetters } from "../intake/replay.ts";
import type { Core } from "./core.ts";
import type { DrainStatus } from "./drain.ts";
import { confirmExport, exportBacklog } from "./exporting.ts";
import { Fleets } from "./fleets.ts";
import type { Gateway } from "./gateway.ts";
import type { ReloadReport } from "./reload/reloader.ts";
import type { Sinks } from "./sinks.ts";
import { type Status, statusOf } from "./status.ts";

/** A reload replaces `config` and `queries`, so ask for them anew each time. */
export interface GatewayApi extends Pick<Core, "config" | "channel" | "queries" | "activity" | "history" | "traffic"> {
  readonly log: Log;
  readonly commands: Pick<Core["commands"], "submit" | "get">;
  /** Changing its `level` takes effect at once. */
  readonly logSettings: LogSettings;
  readonly sinks: Pick<Sinks, "names" | "instances" | "setPaused" | "betweenBatches" | "gone">;
  readonly fleets: Fleets;
  /** False while it stops, and for a command that has only opened the channel. */
  readonly isRunning: boolean;
  readonly isStopping: boolean;
  isReady(): boolean;
  isSourceReady(name: string): boolean;
  status(): Promise<Status>;
  reload(): Promise<ReloadReport>;
  drain(): Promise<DrainStatus | undefined>;
  replayLetters(filter: LetterFilter, options?: ReplayOptions): ReturnType<typeof replayLetters>;
  exportBacklog(sink: string, path: string): ReturnType<typeof exportBacklog>;
  confirmExport(sink: string, receiptPath: string): ReturnType<typeof confirmExport>;
  /** Gives the size of the copy. */
  backUpChannel(path: string): Promise<number>;
}

export function apiOf(gateway: Gateway): GatewayApi {
  const { core, log, logSettings, sources, sinks, reloader, drain } = gateway;
  const { channel, activity, history, traffic, committer, intakes } = core;
  const isSourceReady = (name: string) => sources.current.get(name)?.status().ready ?? false;
  return {
    ...{ channel, activity, history, traffic, log, logSettings, sinks, isSourceReady },
    commands: core.commands,
    get config() {
      return core.config;
    },
    get queries() {
      return core.queries;
    },
    get isRunning() {
      return sinks.current.size > 0 && !gateway.isStopping;
    },
    get isStopping() {
      return gateway.isStopping;
    },
    isReady: () =>
      !gateway.isStopping &&
      !drain.hasBegun &&
      channel.blockedBy === undefined &&
      sources.current.keys().every(isSourceReady),
    status: () => statusOf(gateway),
    reload: () => reloader.reload(),
    drain: () => drain.request(),
    replayLetters(filter, options) {
      const { sinks, redact, rules } = core.config;
      return replayLetters({ channel, committer, intakes, sinks: Object.keys(sinks), redact, rules }, filter, options);
    },
    fleets: new Fleets(gateway),
    exportBacklog: (sink, path) => exportBacklog(gateway, sink, path),
    confirmExport: (sink, path) => confirmExport(gateway, sink, path),
    backUpChannel: (path) => core.file.backup(path),
  };
}
