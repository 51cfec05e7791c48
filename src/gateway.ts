// Wires the parts together, and starts and stops them in the order that loses nothing.
import { createAdminApp } from "./admin/app.ts";
import { Heartbeat } from "./admin/heartbeat.ts";
import { cannotListen, hostAndPort } from "./config/listener.ts";
import type { Config } from "./config/load.ts";
import { type Core, openCore } from "./core.ts";
import { Courier } from "./delivery/courier.ts";
import { errorText } from "./errors.ts";
import { sourceSpace } from "./intake/intake.ts";
import { createLog, type Log, type LogSettings } from "./log.ts";
import { Alarm, systemClock as clock, waitAtMost } from "./runtime/clock.ts";
import { type HttpServer, serveHttp } from "./runtime/http-server.ts";
import { createSink } from "./sinks/registry.ts";
import { startSource } from "./sources/registry.ts";
import type { Source } from "./sources/source.ts";

const UPKEEP_INTERVAL_MS = 1500;
/** For each step of a stop. Together they stay within the ten seconds that Docker allows. */
const GRACE_MS = 2000;

export class Gateway {
  readonly sources = new Map<string, Source>();
  readonly couriers = new Map<string, Courier>();
  readonly startedAtMs = clock.monotonicMs();
  isStopping = false;
  private admin: HttpServer | undefined;
  private readonly upkeepAlarm = new Alarm(clock);
  private upkeep: Promise<void> | undefined;

  private constructor(
    readonly core: Core,
    readonly log: Log,
    /** Changing its `level` takes effect at once. */
    readonly logSettings: LogSettings,
  ) {}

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

  async start(): Promise<void> {
    await this.startCouriers();
    await this.core.processing.fitChannel();
    await this.startSources();
    this.startAdmin();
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
    const sourcesStopped = Promise.allSettled(this.sources.values().map((source) => source.stop()));
    await waitAtMost(clock, GRACE_MS, sourcesStopped);
    await committer.close(GRACE_MS);
    const couriersStopped = Promise.all(this.couriers.values().map((courier) => courier.stop(GRACE_MS)));
    const othersStopped = Promise.allSettled([sourcesStopped, this.upkeep, this.admin?.close()]);
    await Promise.all([couriersStopped, waitAtMost(clock, GRACE_MS, othersStopped)]);
    await this.core.close();
  }

  private async startCouriers(): Promise<void> {
    const { config, channel } = this.core;
    const { baseFolder, redact } = config;
    const onAnswer = this.core.traffic.countWrites.bind(this.core.traffic);
    for (const [name, options] of Object.entries(config.sinks)) {
      const log = this.log.child(`sink ${name}`);
      const sink = await createSink(options, { name, baseFolder, log, drainedEpochs: channel.store.drainedEpochs });
      const courier = new Courier({ name, sink, options, channel, clock, log, random: Math.random, redact, onAnswer });
      this.couriers.set(name, courier);
      await courier.start();
    }
    for (const [name, { queued, parked }] of channel.ledger.sinks) {
      if (this.couriers.has(name) || queued + parked === 0) continue;
      this.log.warn(
        `sink "${name}" is no longer configured, and its ${queued + parked} events are kept: ` +
          'see "cygnet channel move" and "cygnet channel forget"',
      );
    }
  }

  private async startSources(): Promise<void> {
    const { config, channel, intakes } = this.core;
    for (const [name, intake] of intakes) {
      const options = config.sources[name];
      if (!options) continue;
      const state = await channel.store.state(sourceSpace(name));
      const context = { name, baseFolder: config.baseFolder, log: this.log.child(`source ${name}`), intake, state };
      const source = await startSource(options, context).catch((error: unknown) => {
        throw new Error(`source "${name}": ${config.redact(errorText(error))}`);
      });
      this.sources.set(name, source);
    }
  }

  private startAdmin(): void {
    const options = this.core.config.admin;
    try {
      this.admin = serveHttp({ host: options.host, port: options.port, fetch: createAdminApp(this).fetch });
    } catch (error) {
      throw new Error(`admin: ${cannotListen("admin", options, error).message}`);
    }
    this.log.info(`the console is at http://${hostAndPort(options.host, this.admin.port)}/`);
  }

  private async keepUp(): Promise<void> {
    const heartbeat = new Heartbeat(this);
    while (!this.isStopping) {
      heartbeat.tick();
      this.core.pollRuleFiles();
      await this.core.upkeep(() => this.isStopping);
      if (!this.isStopping) await this.upkeepAlarm.sleep(UPKEEP_INTERVAL_MS);
    }
  }
}
