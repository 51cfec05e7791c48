// Keeps one runner at work for each configured sink, and never two.

import { isDeepStrictEqual } from "node:util";
import { systemClock as clock } from "../base/clock.ts";
import { errorText } from "../base/errors.ts";
import type { Log } from "../base/log.ts";
import { Meter } from "../base/meter.ts";
import { wallClock } from "../base/wall-clock.ts";
import type { Config } from "../config/load.ts";
import { createSink, isLocalSink, type SinkOptions, sinkDescriptor } from "../config/sinks.ts";
import type { Site } from "../contracts/fleet.ts";
import type { Sink } from "../contracts/sink.ts";
import { storePause } from "../delivery/pauses.ts";
import { SinkRunner } from "../delivery/sink-runner.ts";
import { correctTimesFor } from "../delivery/time-corrections.ts";
import type { Core } from "./core.ts";

/** How long a replaced sink may take over the write that it has begun. */
const HANDOVER_GRACE_MS = 5000;

/** Whether events may come that go ahead of a backlog. */
const canOvertake = ({ rules, heartbeat, alarms }: Config) =>
  heartbeat !== undefined || Object.keys(alarms).length > 0 || rules.files.some(({ ruleSet }) => ruleSet.hasUrgent);

export class Sinks {
  readonly current = new Map<string, SinkRunner>();
  /** Those that still finish a write, each with its sink's name. */
  private readonly leaving = new Map<SinkRunner, { name: string; gone: Promise<void> }>();
  private readonly local = new WeakSet<SinkRunner>();

  constructor(
    private readonly core: Core,
    private readonly log: Log,
    private readonly siteOf: (sink: string) => Site,
  ) {}

  async start(): Promise<void> {
    for (const [name, runner] of await this.prepare(this.core.config, undefined)) {
      this.current.set(name, runner);
      await runner.start();
    }
    this.warnOfBacklogs([...this.core.channel.ledger.sinks.keys()]);
  }

  /** Makes the runners of the sinks that are new or changed. Nothing is opened or started, so they can be dropped. */
  async prepare(next: Config, running: Config | undefined): Promise<Map<string, SinkRunner>> {
    const runners = new Map<string, SinkRunner>();
    for (const [name, options] of Object.entries(next.sinks)) {
      if (!isDeepStrictEqual(options, running?.sinks[name])) runners.set(name, await this.create(name, options, next));
    }
    return runners;
  }

  private async create(name: string, options: SinkOptions, { baseFolder, gatewayId, redact: ownRedact }: Config) {
    const { core } = this;
    const { channel, traffic } = core;
    const log = this.log.child(`sink ${name}`);
    const meter = isLocalSink(options) ? undefined : new Meter();
    const { drainedEpochs } = channel.store;
    const context = {
      name,
      baseFolder,
      gatewayId,
      site: this.siteOf(name),
      log,
      meter,
      drainedEpochs,
      retryNow: () => runner.retryNow(),
    };
    const sink = await createSink(options, context).catch((error: unknown) => {
      throw new Error(`sink "${name}": ${ownRedact(errorText(error))}`);
    });
    correctTimesFor(sink, name, core.ownClock);
    const runner: SinkRunner = new SinkRunner({
      channel,
      log,
      meter,
      name,
      sink,
      options,
      clock,
      lastWriteWins: sinkDescriptor(options).lastWriteWins?.(options),
      random: Math.random,
      redact: (text) => core.config.redact(ownRedact(text)),
      expectsUrgent: () => meter !== undefined && canOvertake(core.config),
      isClockSet: () => wallClock.isSet,
      heldBackMs: () => wallClock.waitMs,
      onAnswer: traffic.addWrites.bind(traffic),
    });
    if (isLocalSink(options)) this.local.add(runner);
    return runner;
  }

  /** Call it once the new configuration is in force. The handovers go on in the background. */
  swap(prepared: ReadonlyMap<string, SinkRunner>): void {
    const removed = [...this.current.keys()].filter((name) => !Object.hasOwn(this.core.config.sinks, name));
    for (const name of [...removed, ...prepared.keys()]) this.dismiss(name);
    // A local store has one writer, and may have passed from one name to another.
    const localOnes = [...this.leaving].flatMap(([runner, { gone }]) => (this.local.has(runner) ? [gone] : []));
    for (const [name, runner] of prepared) {
      this.current.set(name, runner);
      runner.startAfter(Promise.all([this.gone(name), ...(this.local.has(runner) ? localOnes : [])]));
    }
    void Promise.all(removed.map((name) => this.gone(name))).then(() => this.warnOfBacklogs(removed));
  }

  /** The configured ones, and those that left with a backlog or counts. */
  names(): string[] {
    return [...new Set([...Object.keys(this.core.config.sinks), ...this.core.channel.ledger.sinks.keys()])];
  }

  instances(): Map<string, Sink> {
    return new Map(this.current.entries().map(([name, { sink }]) => [name, sink]));
  }

  async setPaused(name: string, isPaused: boolean): Promise<void> {
    await storePause(this.core.channel, name, isPaused);
    await this.current.get(name)?.setPaused(isPaused);
  }

  /** Changes a sink's queue while none of its batches is under way. */
  betweenBatches<T>(name: string, change: () => Promise<T>): Promise<T> {
    return this.current.get(name)?.betweenBatches(change) ?? change();
  }

  /** Resolves once no former runner of this sink touches its events any more. */
  async gone(sink: string): Promise<void> {
    await Promise.all([...this.leaving.values()].flatMap(({ name, gone }) => (name === sink ? [gone] : [])));
  }

  async stop(graceMs: number): Promise<void> {
    await Promise.all([...this.leaving.keys(), ...this.current.values()].map((runner) => runner.stop(graceMs)));
  }

  private dismiss(name: string): void {
    const runner = this.current.get(name);
    if (!runner) return;
    this.current.delete(name);
    const gone = runner.retire(HANDOVER_GRACE_MS).then(() => void this.leaving.delete(runner));
    this.leaving.set(runner, { name, gone });
  }

  private warnOfBacklogs(names: readonly string[]): void {
    for (const name of names) {
      const { queued, parked } = this.core.channel.counts(name);
      if (this.current.has(name) || queued + parked === 0) continue;
      this.log.warn(
        `sink "${name}" is no longer configured, and its ${queued + parked} events are kept: ` +
          'see "cygnet channel move" and "cygnet channel forget"',
      );
    }
  }
}
