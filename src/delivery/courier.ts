// Carries one sink's events from the channel to its store, one batch at a time.
import type { Parcel } from "../channel/settling.ts";
import { errorText } from "../errors.ts";
import { Alarm, waitAtMost } from "../runtime/clock.ts";
import { Turns } from "../runtime/turns.ts";
import type { Sink, Unavailable } from "../sinks/sink.ts";
import { Attempt, type DeliveryParts, type Leftover } from "./attempt.ts";
import { type Batch, BatchReader } from "./batch.ts";
import { withDeadline } from "./deadline.ts";
import { FixedBatches } from "./fixed-batches.ts";
import { giveUp } from "./giving-up.ts";
import { freshLane, type Lane, Lanes } from "./lanes.ts";
import { BatchSize, retryDelayMs } from "./pacing.ts";
import { parcelsOf } from "./parcels.ts";
import { laneKey, splitBatch } from "./parts.ts";
import { pausedSinks } from "./pauses.ts";
import { type CourierStatus, courierStatus } from "./status.ts";

const MAINTENANCE_INTERVAL_MS = 5000;
const CHANNEL_RETRY_MS = 1000;

export class Courier {
  private readonly lanes = new Lanes();
  private readonly reader: BatchReader;
  private readonly fixed: FixedBatches | undefined;
  private readonly size: BatchSize;
  private readonly alarm: Alarm;
  private readonly turns = new Turns();
  private readonly aborter = new AbortController();
  private running: Promise<void> = Promise.resolve();
  private isStopping = false;
  private isRetiring = false;
  private closing: Promise<void> | undefined;
  private isPaused = false;
  private isHurried = false;
  /** Why the whole sink waits. */
  private outage: string | undefined;
  private notBeforeMs = 0;
  private maintainAtMs = 0;
  /** When the main lane's oldest event was first seen, and the channel's `appendedBytes` at that time. */
  private gathering: { sinceMs: number; sinceBytes: number } | undefined;
  /** An earlier run may have written any event of its backlog just before it ended. */
  private doubtThrough: number;

  constructor(private readonly parts: DeliveryParts) {
    const { channel, clock, name, options } = parts;
    this.reader = new BatchReader(channel);
    this.fixed = parts.sink.needsFixedBatches ? new FixedBatches(channel, name) : undefined;
    this.size = new BatchSize(options);
    this.alarm = new Alarm(clock);
    this.doubtThrough = channel.ledger.nextSequence - 1;
    if (channel.counts(name).queued > 0) this.gathering = { sinceMs: Number.NEGATIVE_INFINITY, sinceBytes: 0 };
  }

  async start(): Promise<void> {
    await this.load();
    this.running = this.run();
  }

  /** Starts once the sink's earlier courier has gone. */
  startAfter(predecessorGone: Promise<unknown>): void {
    const loaded = this.turns.take(async () => {
      await predecessorGone;
      this.doubtThrough = this.parts.channel.ledger.nextSequence - 1;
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

  status(): CourierStatus {
    const { lanes, outage, isPaused, notBeforeMs } = this;
    return courierStatus({ lanes, outage, isPaused, notBeforeMs }, this.parts);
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
    return this.turns.take(async () => {
      const result = await change();
      await this.fixed?.load();
      for (const id of await this.parts.channel.store.parkedLanes(this.parts.name)) {
        this.lanes.parked.set(id, Object.assign(this.lanes.parked.get(id) ?? freshLane(id), { dueAtMs: 0 }));
      }
      this.notBeforeMs = this.lanes.main.dueAtMs = 0;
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
   * unavailable. Resolves once what was written is recorded, so that nothing of this courier touches the channel again.
   */
  async retire(graceMs: number): Promise<void> {
    this.isRetiring = true;
    this.alarm.ring();
    if (this.outage === undefined) await waitAtMost(this.parts.clock, graceMs, this.running);
    this.aborter.abort(new Error("the sink's options have changed"));
    await this.close(graceMs);
  }

  private close(graceMs: number): Promise<void> {
    const { clock, sink } = this.parts;
    const closeSink = async () => await sink.close();
    this.closing ??= this.running.then(() => this.turns.take(() => waitAtMost(clock, graceMs, closeSink())));
    return this.closing;
  }

  private async load(): Promise<void> {
    const { channel, name } = this.parts;
    for (const id of await channel.store.parkedLanes(name)) this.lanes.parked.set(id, freshLane(id));
    await this.fixed?.load();
    this.isPaused = (await pausedSinks(channel)).has(name);
    if (this.isPaused) this.parts.log.warn(`is paused, so its events wait: see "cygnet resume ${name}"`);
  }

  private async run(): Promise<void> {
    const { clock, log, channel } = this.parts;
    const unwatch = channel.watch(() => this.alarm.ring());
    while (!this.aborter.signal.aborted && !this.isRetiring) {
      const nowMs = clock.monotonicMs();
      const { lane, dueAtMs } = this.lanes.next(nowMs, this.mainDueAtMs(nowMs));
      const waitMs = Math.max(dueAtMs, this.notBeforeMs) - nowMs;
      try {
        if (this.isStopping && (waitMs > 0 || this.isPaused)) break;
        if (this.isPaused) await this.alarm.sleep(Number.POSITIVE_INFINITY);
        else if (this.parts.sink.maintain && nowMs >= this.maintainAtMs) await this.maintain();
        else if (waitMs <= 0) await this.turns.take(async () => this.isPaused || (await this.deliver(lane)));
        else await this.alarm.sleep(this.parts.sink.maintain ? Math.min(waitMs, this.maintainAtMs - nowMs) : waitMs);
      } catch (error) {
        log.warnRarely("channel", `cannot read the channel: ${errorText(error)}`);
        this.notBeforeMs = clock.monotonicMs() + CHANNEL_RETRY_MS;
      }
    }
    unwatch();
  }

  private mainDueAtMs(nowMs: number): number {
    const { channel, name, options } = this.parts;
    const { queued } = channel.counts(name);
    const { main } = this.lanes;
    if (queued === 0) {
      this.gathering = undefined;
      Object.assign(main, freshLane(main.id));
      return Number.POSITIVE_INFINITY;
    }
    this.gathering ??= { sinceMs: nowMs, sinceBytes: channel.appendedBytes };
    const isFull =
      queued >= this.size.enoughToLeave || channel.appendedBytes - this.gathering.sinceBytes >= options.batch.maxBytes;
    const mustGo = isFull || main.failures > 0 || this.isStopping || channel.blockedBy !== undefined;
    return mustGo || this.isHurried ? main.dueAtMs : this.gathering.sinceMs + options.batch.timeout;
  }

  private async maintain(): Promise<void> {
    const { clock, sink, options, log } = this.parts;
    await withDeadline(
      clock,
      options.timeout,
      this.aborter.signal,
      async (signal) => await sink.maintain?.(signal),
    ).catch(
      (error: unknown) => this.outage === undefined && log.warnRarely("upkeep", `upkeep failed: ${errorText(error)}`),
    );
    this.maintainAtMs = clock.monotonicMs() + MAINTENANCE_INTERVAL_MS;
  }

  private async deliver(lane: Lane): Promise<void> {
    const { name, sink, options, clock, channel } = this.parts;
    const { maxBytesPerSecond = Number.POSITIVE_INFINITY } = options;
    const startedMs = clock.monotonicMs();
    const maxBytes = Math.min(options.batch.maxBytes, maxBytesPerSecond);
    const queuedBefore = channel.counts(name).queued;
    const fixedLimits = this.fixed?.limitsOf(lane.id);
    const limits = fixedLimits ?? { maxEvents: this.size.most, maxBytes, through: lane.through };
    const batch = await this.reader.read({ sink: name, lane: lane.id }, limits);
    if (!batch) {
      // With a bound, it only means that the batch being retried is gone.
      this.finishBatch(lane, !fixedLimits && lane.failures === 0);
      return;
    }
    if (!fixedLimits) await this.fixed?.fix([{ lane: lane.id, events: batch.events }]);
    const isMain = lane === this.lanes.main;
    if (isMain && batch.events.length >= queuedBefore)
      this.gathering = { sinceMs: startedMs, sinceBytes: channel.appendedBytes };

    const parts = splitBatch(batch, sink, options.names);
    const isBehindParked = ({ lane: id }: { lane: string }) => isMain && this.lanes.parked.has(id);
    const behindParked = parts.filter(isBehindParked).map((part) => ({ part, events: part.events }));
    const attempt = new Attempt(batch, this.parts, this.aborter.signal);
    await attempt.write(parts.filter((part) => !isBehindParked(part)));
    this.doubtThrough = Math.max(this.doubtThrough, attempt.doubtThrough);
    if (attempt.wasTooMuch) this.size.wasTooMuch(batch.events.length);
    else if (attempt.leftovers.length === 0) this.size.wentWell(batch.events.length, clock.monotonicMs() - startedMs);
    this.notBeforeMs = startedMs + (1000 * batch.bytes) / maxBytesPerSecond;
    await this.conclude(lane, batch, attempt, behindParked);
  }

  /** Records what the attempt achieved, and decides when the rest is tried again. */
  private async conclude(lane: Lane, batch: Batch, attempt: Attempt, behindParked: Omit<Leftover, "why">[]) {
    const { options, clock, random } = this.parts;
    const { intervals, maxRetries } = options.retry;
    const outage = attempt.leftovers
      .map(({ why }) => why)
      .find((why): why is Unavailable => why.kind === "unavailable");
    if (!this.aborter.signal.aborted && (outage || attempt.written.length > 0 || attempt.leftovers.length > 0))
      this.noteOutage(outage?.reason);
    const hasRunOut = maxRetries >= 0 && lane.failures >= maxRetries && !this.aborter.signal.aborted;
    const left = hasRunOut
      ? await giveUp(attempt, this.doubtThrough, this.parts, this.aborter.signal)
      : attempt.leftovers;

    // A destination with events that stay in the main lane can't park later ones ahead of them.
    const staying = new Set(left.filter(({ why }) => why.kind === "unavailable").map(({ part }) => part.lane));
    const failed = lane === this.lanes.main ? left.filter(({ part }) => !staying.has(part.lane)) : [];
    await this.fixed?.fix(failed.map(({ part, events }) => ({ lane: part.lane, events })));
    const parcels = parcelsOf([...failed, ...behindParked], batch, attempt);
    const { hasParked, isEmpty } = await this.settle(batch, attempt.written, parcels);
    const retryAtMs = (failures: number) => clock.monotonicMs() + retryDelayMs(intervals, failures, random);
    if (hasParked) for (const leftover of failed) this.park(leftover, retryAtMs(1));

    const isAllParked = failed.length === left.length && (hasParked || parcels.length === 0);
    if (isAllParked) return this.finishBatch(lane, isEmpty);
    lane.failures++;
    lane.reason = left[0]?.why.reason ?? "there is no room to park more events until the parked ones are delivered";
    lane.firstEventId = left[0]?.events[0]?.eventId;
    lane.dueAtMs = retryAtMs(lane.failures);
    if (left.length > 0) lane.through = batch.events.at(-1)?.sequence ?? lane.through;
    if (outage) this.notBeforeMs = Math.max(lane.dueAtMs, clock.monotonicMs() + (outage.retryAfterMs ?? 0));
  }

  /** Keeps trying, since forgetting what was written would repeat it. */
  private async settle({ queue }: Batch, written: number[], parcels: Parcel[]) {
    while (written.length > 0 || parcels.length > 0) {
      try {
        return await this.parts.channel.store.settle(queue, written, parcels);
      } catch (error) {
        if (this.isStopping) throw error;
        this.parts.log.warnRarely("settle", `cannot record its progress in the channel: ${errorText(error)}`);
        await this.alarm.sleep(CHANNEL_RETRY_MS);
      }
    }
    return { hasParked: false, isEmpty: false };
  }

  private park({ part, events, why }: Leftover, dueAtMs: number): void {
    const through = events.at(-1)?.sequence ?? 0;
    this.lanes.parked.set(part.lane, {
      id: part.lane,
      failures: 1,
      through,
      dueAtMs,
      reason: why.reason,
      firstEventId: events[0]?.eventId,
    });
    this.parts.log.warnRarely("parked", `parked the events for ${laneKey(part.lane)}: ${why.reason}`);
  }

  private finishBatch(lane: Lane, isEmpty: boolean): void {
    Object.assign(lane, freshLane(lane.id));
    this.fixed?.finish(lane.id);
    if (!isEmpty || !this.lanes.parked.delete(lane.id)) return;
    this.lanes.main.dueAtMs = 0;
    this.parts.log.info(`no events are parked for ${laneKey(lane.id)} any more`);
  }

  private noteOutage(reason: string | undefined): void {
    const { log } = this.parts;
    if (reason === undefined && this.outage !== undefined) log.info("delivering again");
    else if (reason !== undefined && this.outage === undefined) log.warn(`unavailable, so its events wait: ${reason}`);
    else if (reason !== this.outage) log.warnRarely("outage", `still unavailable: ${reason}`);
    this.outage = reason;
  }
}
