// Carries one sink's events from the channel to its store, in rounds, and stops, pauses and retires between them.

import { Alarm, waitAtMost } from "../base/clock.ts";
import { errorText } from "../base/errors.ts";
import { Mutex } from "../base/mutex.ts";
import type { SinkUsage } from "../channel/ledger.ts";
import type { Sink } from "../contracts/sink.ts";
import { callSink, type DeliveryParts } from "./attempt.ts";
import { CHANNEL_RETRY_MS } from "./concluding.ts";
import type { Heartbeat } from "./live-stream.ts";
import { pausedSinks } from "./pauses.ts";
import { Rounds } from "./rounds.ts";
import { type SinkStatus, sinkStatus } from "./status.ts";

const MAINTENANCE_INTERVAL_MS = 5000;

export class SinkRunner {
  private readonly rounds: Rounds;
  private readonly alarm: Alarm;
  private readonly mutex = new Mutex();
  private readonly aborter = new AbortController();
  private running: Promise<void> = Promise.resolve();
  private isStopping = false;
  private isRetiring = false;
  private closing: Promise<void> | undefined;
  private isPaused = false;
  private isHurried = false;
  private maintainAtMs = 0;

  constructor(private readonly parts: DeliveryParts) {
    this.alarm = new Alarm(parts.clock);
    this.rounds = new Rounds(parts, {
      aborted: this.aborter.signal,
      alarm: this.alarm,
      isStopping: () => this.isStopping,
    });
  }

  async start(): Promise<void> {
    await this.load();
    this.running = this.run();
  }

  /** Starts once the sink's earlier runner has gone. */
  startAfter(predecessorGone: Promise<unknown>): void {
    const loaded = this.mutex.run(async () => {
      await predecessorGone;
      this.rounds.doubtBacklog();
      while (!this.isStopping && !this.isRetiring) {
        try {
          return await this.load();
        } catch (error) {
          this.parts.log.warnRarely("channel", `cannot read the channel: ${errorText(error)}`);
          await this.alarm.sleep(CHANNEL_RETRY_MS);
        }
      }
      this.aborter.abort();
    });
    this.running = loaded.then(() => this.run());
  }

  get sink(): Sink {
    return this.parts.sink;
  }

  status(): SinkStatus {
    return sinkStatus(this.rounds, this.isPaused, this.parts);
  }

  /** Newer than what the channel has. Unset until it has started. */
  get usage(): SinkUsage | undefined {
    return this.rounds.usage.current;
  }

  /** Has it look again at what is due. */
  wake(): void {
    this.alarm.ring();
  }

  /** Ends the wait for the next retry. */
  retryNow(): void {
    this.rounds.schedule.retryNow();
    this.alarm.ring();
  }

  /** Lets this heartbeat pass a backlog. Earlier ones that still wait keep their place. */
  putFirst(heartbeat: Heartbeat): void {
    this.rounds.schedule.heartbeat = heartbeat;
    this.rounds.usage.hasLive = true;
    this.alarm.ring();
  }

  /** The events that now wait stay in the streams that they are in, so that they can be exported. */
  fixStreams(): void {
    this.rounds.doubtBacklog();
  }

  /** From now on no batch waits to fill. */
  hurry(): void {
    this.isHurried = true;
    this.alarm.ring();
  }

  /** Resolves once no batch is under way. Resuming retries at once. */
  async setPaused(isPaused: boolean): Promise<void> {
    if (isPaused !== this.isPaused) this.parts.log.info(isPaused ? "paused: its events wait" : "resumed");
    this.isPaused = isPaused;
    await this.betweenBatches(async () => {});
  }

  /** Runs an operator's change to this sink's lanes while no batch is under way, and then tries them all again. */
  betweenBatches<T>(change: () => Promise<T>): Promise<T> {
    return this.mutex.run(async () => {
      const { channel } = this.parts;
      this.rounds.forgetReads();
      // A backlog that is moved here may have been offered under its old name.
      const unwatch = channel.watch((method) => method === "move" && this.rounds.doubtBacklog());
      const result = await change().finally(unwatch);
      await this.rounds.load();
      this.alarm.ring();
      return result;
    });
  }

  /** Delivers what is waiting for as long as that goes well, up to `graceMs`. The rest stays in the channel. */
  async stop(graceMs: number): Promise<void> {
    const { clock } = this.parts;
    this.isStopping = true;
    this.alarm.ring();
    await waitAtMost(clock, graceMs, this.running);
    this.aborter.abort(new Error("the gateway is stopping"));
    await waitAtMost(clock, graceMs, this.close(graceMs));
  }

  /**
   * Makes way for a successor. A write that is under way gets `graceMs` to end, unless the store is known to be
   * unavailable. Resolves once what was written is recorded, so that nothing of this runner touches the channel again.
   */
  async retire(graceMs: number): Promise<void> {
    this.isRetiring = true;
    this.alarm.ring();
    if (this.rounds.schedule.outage.reason === undefined) await waitAtMost(this.parts.clock, graceMs, this.running);
    this.aborter.abort(new Error("the sink's options have changed"));
    await this.close(graceMs);
  }

  private close(graceMs: number): Promise<void> {
    const { clock, sink } = this.parts;
    const closeSink = async () => await Promise.all([sink.close(), this.rounds.usage.save("now")]);
    this.closing ??= this.running.then(() => this.mutex.run(() => waitAtMost(clock, graceMs, closeSink())));
    return this.closing;
  }

  private async load(): Promise<void> {
    const { channel, name } = this.parts;
    this.rounds.usage.load();
    await this.rounds.load();
    this.isPaused = (await pausedSinks(channel)).has(name);
    if (this.isPaused) this.parts.log.warn(`is paused, so its events wait: see "cygnet resume ${name}"`);
  }

  private async run(): Promise<void> {
    const { clock, log, channel } = this.parts;
    const unwatch = channel.watch(() => this.alarm.ring());
    let notBeforeMs = 0;
    while (!this.aborter.signal.aborted && !this.isRetiring) {
      const nowMs = clock.monotonicMs();
      const { lane, dueAtMs } = this.rounds.schedule.next(nowMs, this.isHurried || this.isStopping);
      const waitMs = Math.max(dueAtMs, notBeforeMs) - nowMs;
      try {
        if (this.isStopping && (waitMs > 0 || this.isPaused)) break;
        if (this.isPaused) await this.alarm.sleep(Number.POSITIVE_INFINITY);
        else if (this.parts.sink.maintain && nowMs >= this.maintainAtMs) await this.maintain();
        else if (waitMs <= 0) await this.mutex.run(async () => this.isPaused || (await this.rounds.deliver(lane)));
        else await this.alarm.sleep(this.parts.sink.maintain ? Math.min(waitMs, this.maintainAtMs - nowMs) : waitMs);
      } catch (error) {
        log.warnRarely("channel", `cannot read the channel: ${errorText(error)}`);
        notBeforeMs = clock.monotonicMs() + CHANNEL_RETRY_MS;
      }
    }
    unwatch();
  }

  private async maintain(): Promise<void> {
    const { clock, sink, log } = this.parts;
    await callSink(this.parts, this.aborter.signal, async (signal) => await sink.maintain?.(signal)).catch((error) => {
      if (this.rounds.schedule.outage.reason === undefined)
        log.warnRarely("upkeep", `upkeep failed: ${errorText(error)}`);
    });
    await this.rounds.usage.save("due");
    this.maintainAtMs = clock.monotonicMs() + MAINTENANCE_INTERVAL_MS;
  }
}
