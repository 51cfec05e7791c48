// Wires the parts together, and starts and stops them in the order that loses nothing.

import { Alarm, systemClock as clock, waitAtMost } from "../base/clock.ts";
import { createLog, type Log, type LogSettings } from "../base/log.ts";
import { wallClock } from "../base/wall-clock.ts";
import type { Config } from "../config/load.ts";
import { type Core, openCore } from "./core.ts";
import { Drain } from "./drain.ts";
import { Heartbeat } from "./heartbeat.ts";
import { HubRules, type Judge } from "./hub-rules.ts";
import { claimChannel } from "./membership.ts";
import { Reloader } from "./reload/reloader.ts";
import { Sinks } from "./sinks.ts";
import { siteOf, type Wording } from "./site.ts";
import { Sources } from "./sources.ts";
import { statusOf } from "./status.ts";
import { DeviceFile } from "./watching/device-file.ts";

const UPKEEP_INTERVAL_MS = 1500;
/** For each step of a stop. Together they stay within the ten seconds that Docker allows. */
const GRACE_MS = 2000;

/** The admin port, which is built on the gateway and so is handed to it. */
export interface AdminPort extends Judge, Wording {
  start(): Promise<void>;
  /** Called when the configuration has changed. */
  refresh(): void;
  close(): Promise<void>;
}

export class Gateway {
  readonly sources: Sources;
  readonly sinks: Sinks;
  readonly reloader: Reloader;
  readonly hubRules = new HubRules(this);
  readonly drain = new Drain(this);
  readonly startedAtMs = clock.monotonicMs();
  isStopping = false;
  admin: AdminPort | undefined;
  private readonly upkeepAlarm = new Alarm(clock);
  private upkeep: Promise<void> | undefined;
  private readonly deviceFile: DeviceFile;

  private constructor(
    readonly core: Core,
    readonly log: Log,
    readonly logSettings: LogSettings,
  ) {
    this.deviceFile = new DeviceFile(`${core.config.channel.path}.devices`, core.activity.devices, log);
    this.sources = new Sources(core, log);
    this.sinks = new Sinks(core, log, (sink) => siteOf(this, sink, () => statusOf(this)));
    this.reloader = new Reloader(this, () => {
      this.admin?.refresh();
      this.hubRules.configured();
    });
  }

  /** Opens the channel, and starts nothing. */
  static async open(config: Config, { isForCommand = false } = {}): Promise<Gateway> {
    const logSettings: LogSettings = {
      level: isForCommand ? "off" : config.log.level,
      format: config.log.format,
      redact: config.redact,
    };
    const log = createLog(logSettings);
    return new Gateway(await openCore(config, log, isForCommand), log, logSettings);
  }

  async start(admin: AdminPort): Promise<void> {
    this.admin = admin;
    this.hubRules.configured();
    await claimChannel(this.core.channel, this.core.config);
    await Promise.all([this.startClock(), this.deviceFile.load()]);
    await this.sinks.start();
    await this.core.processing.fitChannel();
    await this.sources.start();
    await admin.start();
    this.upkeep = this.keepUp();
    void this.core.processing.run();
  }

  async stop(): Promise<void> {
    const { committer } = this.core;
    this.isStopping = true;
    this.upkeepAlarm.ring();
    this.core.activity.recent.wake();
    this.core.processing.stop();
    committer.drain();
    const sourcesStopped = this.sources.stop();
    await waitAtMost(clock, GRACE_MS, sourcesStopped);
    await committer.close(GRACE_MS);
    const runnersStopped = this.sinks.stop(GRACE_MS);
    const othersStopped = Promise.allSettled([
      sourcesStopped,
      this.upkeep,
      this.admin?.close(),
      this.upkeep && this.deviceFile.save(),
    ]);
    await Promise.all([runnersStopped, waitAtMost(clock, GRACE_MS, othersStopped)]);
    await waitAtMost(clock, GRACE_MS, this.core.ownClock.stop());
    await this.core.close();
  }

  private startClock(): Promise<void> {
    const { ownClock, committer } = this.core;
    const flush = () => committer.commit({ entries: [], bytes: 0 }, { canWait: true }, undefined);
    return ownClock.start(flush, () => committer.startEpoch());
  }

  private async keepUp(): Promise<void> {
    const heartbeat = new Heartbeat(this, () => statusOf(this));
    let wasWaiting = true;
    while (!this.isStopping) {
      // The clock may have been set, or a reload may have shortened the wait for it.
      if (wasWaiting) for (const runner of this.sinks.current.values()) runner.wake();
      wasWaiting = wallClock.waitMs > 0;
      heartbeat.tick();
      this.deviceFile.tick();
      this.reloader.pollRuleFiles();
      await this.core.upkeep(() => this.isStopping);
      if (!this.isStopping) await this.upkeepAlarm.sleep(UPKEEP_INTERVAL_MS);
    }
  }
}
