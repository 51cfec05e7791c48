// Puts a new configuration in force. All that can fail comes first, and then everything changes in one step.

import { systemClock as clock, waitAtMost } from "../../base/clock.ts";
import { createRedactor, secretsIn } from "../../base/document/secrets.ts";
import { errorText } from "../../base/errors.ts";
import type { Log } from "../../base/log.ts";
import { Mutex } from "../../base/mutex.ts";
import { type Config, loadConfig } from "../../config/load.ts";
import { codecFiles } from "../../config/sources.ts";
import { instantFromMs } from "../../event/time.ts";
import { reloadCodec } from "../../formats/codec/codec.ts";
import type { Drain } from "../drain.ts";
import { claimChannel } from "../membership.ts";
import type { GatewayParts } from "../parts.ts";
import { changedKeys, withinReach } from "./changes.ts";
import { LastGood } from "./last-good.ts";
import { preflight } from "./preflight.ts";
import { watchedFiles, watchRuleFiles } from "./rule-watcher.ts";

export interface ReloadReport {
  changed: string[];
  /** The keys that differ in the file, and keep their running values. */
  needsRestart: string[];
  warnings: string[];
}

export interface ReloadStatus {
  /** Of the latest try. */
  time: string;
  ok: boolean;
  /** Why the files on disk are not in force. */
  error: string | undefined;
  needsRestart: string[];
}

/** How long a reload waits for sources to be replaced, before it leaves them to it. */
const SOURCES_WAIT_MS = 8000;

const oneLine = (text: string) => text.replace(/\n\s*/g, " ");

export class Reloader {
  private readonly mutex = new Mutex();
  private readonly log: Log;
  /** The one that has not begun. It will read the files as they are then, so it serves all who ask meanwhile. */
  private upcoming: Promise<ReloadReport> | undefined;
  private editedRuleFiles: () => string[];
  /** Hides the secrets of the file in force alone. */
  private redactOwn: Config["redact"];
  private lastMs: number | undefined;
  /** By the rules file that was refused, or under "" for a whole reload. */
  private readonly errors = new Map<string, string>();
  private readonly lastGood: LastGood;
  private needsRestart: string[] = [];

  constructor(
    private readonly gateway: GatewayParts & { drain: Drain },
    private readonly onConfigured: () => void,
  ) {
    const { config } = gateway.core;
    this.log = gateway.log.child("reload");
    this.editedRuleFiles = watchRuleFiles(config);
    this.redactOwn = config.redact;
    this.lastGood = new LastGood(config, this.log);
  }

  /** Call it once the gateway runs. `standIns` are the files in whose place it started on their last good texts. */
  async started(standIns: readonly string[]): Promise<void> {
    const { config } = this.gateway.core;
    if (config.file && standIns.includes(config.file)) await this.reload().catch(() => {});
    else for (const path of watchedFiles(config)) if (standIns.includes(path)) await this.readAgain(path);
    this.lastGood.save();
  }

  status(): ReloadStatus | undefined {
    if (this.lastMs === undefined) return undefined;
    const error = [...this.errors.values()].join("\n") || undefined;
    return { time: instantFromMs(this.lastMs), ok: !error, error, needsRestart: this.needsRestart };
  }

  /** Rejects, having changed nothing, if the files can't be used. The outcome is logged either way. */
  reload(): Promise<ReloadReport> {
    this.upcoming ??= this.mutex.run(async () => {
      this.upcoming = undefined;
      try {
        return await this.apply();
      } catch (error) {
        this.lastGood.noteRefusal();
        throw new Error(this.noteFailure("", "keeping the running configuration", error));
      } finally {
        this.lastGood.save();
      }
    });
    return this.upcoming;
  }

  /** Runs the work while no reload does. */
  between(work: () => Promise<void>): Promise<void> {
    return this.mutex.run(work);
  }

  /** Takes up edited rules files and codecs, and leaves the configuration's own file alone: it may be in the middle of an edit. */
  pollRuleFiles(): void {
    for (const path of this.editedRuleFiles()) void this.readAgain(path);
  }

  private async readAgain(path: string): Promise<void> {
    const { rules, sources } = this.gateway.core.config;
    const isCodec = codecFiles(sources).has(path);
    try {
      if (isCodec) await reloadCodec(path);
      const warnings = isCodec ? [] : rules.reload(path).warnings;
      this.lastMs = clock.wallMs();
      this.errors.delete(path);
      this.lastGood.noteFile(path);
      this.lastGood.save();
      this.log.info(`read ${path} again`);
      for (const warning of warnings) this.log.warn(oneLine(warning));
    } catch (error) {
      this.noteFailure(path, `keeping the last good ${isCodec ? "codec" : "rules"}`, error);
    }
  }

  private noteFailure(key: string, consequence: string, error: unknown): string {
    const text = this.gateway.core.config.redact(errorText(error));
    this.lastMs = clock.wallMs();
    this.errors.set(key, text);
    this.log.error(`${consequence}: ${oneLine(text)}`);
    return text;
  }

  private async apply(): Promise<ReloadReport> {
    const running = this.gateway.core.config;
    const wanted = loadConfig(running.file);
    const editedRuleFiles = watchRuleFiles(wanted);
    const { config, needsRestart } = withinReach(running, wanted);
    // Parts that are on their way out, and an admin section that waits for a restart, still have the old secrets.
    const earlier = [this.redactOwn, createRedactor(secretsIn({ admin: config.admin }))];
    config.redact = (text) => earlier.reduce((hidden, redact) => redact(hidden), wanted.redact(text));
    const changed = changedKeys(running, config);

    const sourcesReplaced = await this.swap(running, config).catch((error: unknown) => {
      throw new Error(wanted.redact(errorText(error)));
    });
    Object.assign(this, { editedRuleFiles, needsRestart, redactOwn: wanted.redact, lastMs: clock.wallMs() });
    this.errors.clear();
    this.lastGood.noteConfig(config);
    for (const path of codecFiles(config.sources)) await this.readAgain(path);
    this.log.info(changed.length > 0 ? `reloaded: ${changed.join(", ")}` : "reloaded: nothing has changed");
    for (const key of needsRestart) this.log.warn(`"${key}" stays as it was until a restart`);
    for (const warning of config.warnings) this.log.warn(oneLine(warning));

    let problems = ["some sources are still being replaced: see the status"];
    const replaced = sourcesReplaced.problems.then((found) => (problems = found));
    await waitAtMost(clock, SOURCES_WAIT_MS, replaced);
    return { changed, needsRestart, warnings: [...config.warnings, ...problems] };
  }

  private async swap(running: Config, config: Config): Promise<{ problems: Promise<string[]> }> {
    const { core, logSettings, sinks, sources } = this.gateway;
    await preflight(running, config);
    const runners = await sinks.prepare(config, running);
    // A first kafka source makes the channel one that must be drained before it serves another replica.
    if (!this.gateway.drain.hasBegun) await claimChannel(core.channel, config);
    if (this.gateway.isStopping) throw new Error("the gateway is stopping");
    await core.configure(config);
    // A level that was set through the admin API stays, unless the file's own has changed.
    if (config.log.level !== running.log.level) logSettings.level = config.log.level;
    Object.assign(logSettings, { format: config.log.format, redact: config.redact });
    this.onConfigured();
    if (!this.gateway.isStopping) sinks.swap(runners);
    return { problems: sources.swap() };
  }
}
