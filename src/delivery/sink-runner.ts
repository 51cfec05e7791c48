// Carries one sink's events from the channel to its store, in rounds, and stops, pauses and retires between them.

import { Alarm, waitAtMost } from "../base/clock.ts";
import { withDeadline } from "../base/deadline.ts";
import { errorText } from "../base/errors.ts";
import { Mutex } from "../base/mutex.ts";
import type { Sink } from "../contracts/sink.ts";
import type { DeliveryParts } from "./attempt.ts";
import { pausedSinks } from "./pauses.ts";
import { CHANNEL_RETRY_MS, Rounds } from "./rounds.ts";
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
    const { lanes, outage, notBeforeMs } = this.rounds;
    return sinkStatus({ lanes, outage, isPaused: this.isPaused, notBeforeMs }, this.parts);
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
      this.rounds.forgetAhead();
      const result = await change();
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
    if (this.rounds.outage === undefined) await waitAtMost(this.parts.clock, graceMs, this.running);
    this.aborter.abort(new Error("the sink's options have changed"));
    await this.close(graceMs);
  }

  private close(graceMs: number): Promise<void> {
    const { clock, sink, helper } = this.parts;
    const closeSink = async () => await Promise.all([sink.close(), helper?.close()]);
    this.closing ??= this.running.then(() => this.mutex.run(() => waitAtMost(clock, graceMs, closeSink())));
    return this.closing;
  }

  private async load(): Promise<void> {
    const { channel, name } = this.parts;
    await this.rounds.load();
    this.isPaused = (await pausedSinks(channel)).has(name);
    if (this.isPaused) this.parts.log.warn(`is paused, so its events wait: see "cygnet resume ${name}"`);
  }

  private async run(): Promise<void> {
    const { clock, log, channel } = this.parts;
    const unwatch = channel.watch(() => this.alarm.ring());
    while (!this.aborter.signal.aborted && !this.isRetiring) {
      const nowMs = clock.monotonicMs();
      const { lane, waitMs } = this.rounds.next(nowMs, this.isHurried || this.isStopping);
      try {
        if (this.isStopping && (waitMs > 0 || this.isPaused)) break;
        if (this.isPaused) await this.alarm.sleep(Number.POSITIVE_INFINITY);
        else if (this.parts.sink.maintain && nowMs >= this.maintainAtMs) await this.maintain();
        else if (waitMs <= 0) await this.mutex.run(async () => this.isPaused || (await this.rounds.deliver(lane)));
        else await this.alarm.sleep(this.parts.sink.maintain ? Math.min(waitMs, this.maintainAtMs - nowMs) : waitMs);
      } catch (error) {
        log.warnRarely("channel", `cannot read the channel: ${errorText(error)}`);
        this.rounds.notBeforeMs = clock.monotonicMs() + CHANNEL_RETRY_MS;
      }
    }
    unwatch();
  }

  private async maintain(): Promise<void> {
    const { clock, sink, options, log } = this.parts;
    await withDeadline(
      clock,
      options.timeout,
      this.aborter.signal,
      async (signal) => await sink.maintain?.(signal),
    ).catch(
      (error: unknown) =>
        this.rounds.outage === undefined && log.warnRarely("upkeep", `upkeep failed: ${errorText(error)}`),
    );
    this.maintainAtMs = clock.monotonicMs() + MAINTENANCE_INTERVAL_MS;
  }
}
