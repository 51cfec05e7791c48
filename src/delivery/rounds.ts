// One round of a runner: reads a batch from a lane, has it written, and records what became of it.

import type { Alarm } from "../base/clock.ts";
import { errorText } from "../base/errors.ts";
import type { Queue } from "../channel/holds.ts";
import type { ParkedBatch } from "../channel/settling.ts";
import type { Unavailable } from "../contracts/sink.ts";
import { Attempt, type DeliveryParts, type Leftover } from "./attempt.ts";
import { type Batch, BatchReader } from "./batch.ts";
import { FixedBatches } from "./fixed-batches.ts";
import { giveUp } from "./giving-up.ts";
import type { Helper } from "./helper/helper.ts";
import { freshLane, type Lane, Lanes } from "./lanes.ts";
import { BatchSize, retryDelayMs } from "./pacing.ts";
import { laneKey, splitBatch } from "./parts.ts";

export const CHANNEL_RETRY_MS = 1000;

/** The runner's part in a round. */
interface Host {
  aborted: AbortSignal;
  alarm: Alarm;
  isStopping(): boolean;
}

export class Rounds {
  readonly lanes = new Lanes();
  /** Why the whole sink waits. */
  outage: string | undefined;
  notBeforeMs = 0;
  private readonly reader: BatchReader;
  private readonly fixed: FixedBatches | undefined;
  private readonly size: BatchSize;
  /** When the main lane's oldest event was first seen, and the channel's `appendedBytes` at that time. */
  private gathering: { sinceMs: number; sinceBytes: number } | undefined;
  /** An earlier run may have written any event of its backlog just before it ended. */
  private doubtThrough = 0;
  /** The main lane's next batch, which was read while the last was being written. */
  private ahead: Promise<Batch | undefined> | undefined;

  constructor(
    private readonly parts: DeliveryParts,
    private readonly host: Host,
  ) {
    const { channel, name, options } = parts;
    this.reader = new BatchReader(channel);
    this.fixed = parts.sink.needsFixedBatches ? new FixedBatches(channel, name) : undefined;
    this.size = new BatchSize(options);
    this.doubtBacklog();
    if (channel.counts(name).queued > 0) this.gathering = { sinceMs: Number.NEGATIVE_INFINITY, sinceBytes: 0 };
  }

  doubtBacklog(): void {
    this.doubtThrough = this.parts.channel.ledger.nextSequence - 1;
  }

  /** Call it before anyone else changes the lanes. */
  forgetAhead(): void {
    this.ahead = undefined;
  }

  /** Learns the lanes from the channel, and makes them all due. */
  async load(): Promise<void> {
    const { channel, name } = this.parts;
    await this.fixed?.load();
    for (const id of await channel.store.parkedLanes(name)) {
      this.lanes.parked.set(id, Object.assign(this.lanes.parked.get(id) ?? freshLane(id), { dueAtMs: 0 }));
    }
    this.notBeforeMs = this.lanes.main.dueAtMs = 0;
  }

  /** The lane to work on next, and how long to wait first. In a hurry no batch waits to fill. */
  next(nowMs: number, isHurried: boolean): { lane: Lane; waitMs: number } {
    const { lane, dueAtMs } = this.lanes.next(nowMs, this.mainDueAtMs(nowMs, isHurried));
    return { lane, waitMs: Math.max(dueAtMs, this.notBeforeMs) - nowMs };
  }

  private mainDueAtMs(nowMs: number, isHurried: boolean): number {
    const { channel, name, options } = this.parts;
    const { queued } = channel.counts(name);
    const { main } = this.lanes;
    if (queued === 0) {
      this.gathering = this.ahead = undefined;
      Object.assign(main, freshLane(main.id));
      return Number.POSITIVE_INFINITY;
    }
    this.gathering ??= { sinceMs: nowMs, sinceBytes: channel.appendedBytes };
    const isFull =
      queued >= this.size.enoughToLeave || channel.appendedBytes - this.gathering.sinceBytes >= options.batch.maxBytes;
    const mustGo = isFull || isHurried || main.failures > 0 || channel.blockedBy !== undefined;
    return mustGo ? main.dueAtMs : this.gathering.sinceMs + options.batch.timeout;
  }

  async deliver(lane: Lane): Promise<void> {
    const { helper } = this.parts;
    // A write past a parked destination would raise its mark above the parked events.
    const isEasy = lane === this.lanes.main && lane.failures === 0 && this.lanes.parked.size === 0 && !this.outage;
    if (!isEasy || !helper?.isWanted() || !(await this.deliverThrough(helper))) await this.deliverHere(lane);
  }

  /** Tells whether anything was written. */
  private async deliverThrough(helper: Helper): Promise<boolean> {
    const { name, options, clock, channel } = this.parts;
    const { id, through } = this.lanes.main;
    const gathering = { sinceMs: clock.monotonicMs(), sinceBytes: channel.appendedBytes };
    const queuedBefore = channel.counts(name).queued;
    const queue = { sink: name, lane: id };
    this.ahead = undefined;
    const limits = { maxEvents: this.size.most, maxBytes: options.batch.maxBytes, through };
    const front = await channel.store.read(queue, limits);
    const helped = front && (await helper.write(queue, front, this.host.aborted));
    if (!helped?.written.length) return false;
    const { written, events } = helped;
    if (written.length >= queuedBefore) this.gathering = gathering;
    if (written.length === events) this.size.wentWell(events, clock.monotonicMs() - gathering.sinceMs);
    await this.settle(queue, written, []);
    return true;
  }

  private async deliverHere(lane: Lane): Promise<void> {
    const { name, sink, options, clock, channel } = this.parts;
    const { maxBytesPerSecond = Number.POSITIVE_INFINITY } = options;
    const startedMs = clock.monotonicMs();
    const maxBytes = Math.min(options.batch.maxBytes, maxBytesPerSecond);
    const queuedBefore = channel.counts(name).queued;
    const fixedLimits = this.fixed?.limitsOf(lane.id);
    const limits = fixedLimits ?? { maxEvents: this.size.most, maxBytes, through: lane.through };
    const isMain = lane === this.lanes.main;
    const ready = isMain ? this.ahead : undefined;
    if (isMain) this.ahead = undefined;
    const batch = (ready && (await ready)) ?? (await this.reader.read({ sink: name, lane: lane.id }, limits));
    if (!batch) {
      // With a bound, it only means that the batch being retried is gone.
      this.finishBatch(lane, !fixedLimits && lane.failures === 0);
      return;
    }
    if (!fixedLimits) await this.fixed?.fix([{ lane: lane.id, events: batch.events }]);
    if (isMain && batch.events.length >= queuedBefore)
      this.gathering = { sinceMs: startedMs, sinceBytes: channel.appendedBytes };
    const hasBacklog = isMain && lane.failures === 0 && queuedBefore - batch.events.length >= this.size.most;
    const ahead = hasBacklog ? this.reader.readAfter(batch, this.size.most, maxBytes) : undefined;

    const parts = splitBatch(batch, sink, options.names);
    const isBehindParked = ({ lane: id }: { lane: string }) => isMain && this.lanes.parked.has(id);
    const behindParked = parts.filter(isBehindParked).map((part) => ({ part, events: part.events }));
    const attempt = new Attempt(batch, this.parts, this.host.aborted);
    await attempt.write(parts.filter((part) => !isBehindParked(part)));
    this.doubtThrough = Math.max(this.doubtThrough, attempt.doubtThrough);
    if (attempt.wasTooMuch) this.size.wasTooMuch(batch.events.length);
    else if (attempt.leftovers.length === 0) this.size.wentWell(batch.events.length, clock.monotonicMs() - startedMs);
    this.notBeforeMs = startedMs + (1000 * batch.bytes) / maxBytesPerSecond;
    const isGone = await this.conclude(lane, batch, attempt, behindParked);
    if (isMain && isGone && this.size.most === limits.maxEvents) this.ahead = ahead;
  }

  /** Records what the attempt achieved, decides when the rest is tried again, and tells whether the batch is gone. */
  private async conclude(lane: Lane, batch: Batch, attempt: Attempt, behindParked: Omit<Leftover, "why">[]) {
    const { options, clock, random } = this.parts;
    const { intervals, maxRetries } = options.retry;
    const outage = attempt.leftovers
      .map(({ why }) => why)
      .find((why): why is Unavailable => why.kind === "unavailable");
    if (!this.host.aborted.aborted && (outage || attempt.written.length > 0 || attempt.leftovers.length > 0))
      this.noteOutage(outage?.reason);
    const hasRunOut = maxRetries >= 0 && lane.failures >= maxRetries && !this.host.aborted.aborted;
    const left = hasRunOut
      ? await giveUp(attempt, this.doubtThrough, this.parts, this.host.aborted)
      : attempt.leftovers;

    // A destination with events that stay in the main lane can't park later ones ahead of them.
    const staying = new Set(left.filter(({ why }) => why.kind === "unavailable").map(({ part }) => part.lane));
    const failed = lane === this.lanes.main ? left.filter(({ part }) => !staying.has(part.lane)) : [];
    await this.fixed?.fix(failed.map(({ part, events }) => ({ lane: part.lane, events })));
    const parkedBatches = attempt.parkedBatchesOf([...failed, ...behindParked]);
    const { hasParked, isEmpty } = await this.settle(batch.queue, attempt.written, parkedBatches);
    const retryAtMs = (failures: number) => clock.monotonicMs() + retryDelayMs(intervals, failures, random);
    if (hasParked) for (const leftover of failed) this.park(leftover, retryAtMs(1));

    const isAllParked = failed.length === left.length && (hasParked || parkedBatches.length === 0);
    if (isAllParked) {
      this.finishBatch(lane, isEmpty);
      return true;
    }
    lane.failures++;
    lane.reason = left[0]?.why.reason ?? "there is no room to park more events until the parked ones are delivered";
    lane.firstEventId = left[0]?.events[0]?.eventId;
    lane.dueAtMs = retryAtMs(lane.failures);
    if (left.length > 0) lane.through = batch.events.at(-1)?.sequence ?? lane.through;
    if (outage) this.notBeforeMs = Math.max(lane.dueAtMs, clock.monotonicMs() + (outage.retryAfterMs ?? 0));
    return false;
  }

  /** Keeps trying, since forgetting what was written would repeat it. */
  private async settle(queue: Queue, written: number[], parkedBatches: ParkedBatch[]) {
    while (written.length > 0 || parkedBatches.length > 0) {
      try {
        return await this.parts.channel.store.settle(queue, written, parkedBatches);
      } catch (error) {
        if (this.host.isStopping()) throw error;
        this.parts.log.warnRarely("settle", `cannot record its progress in the channel: ${errorText(error)}`);
        await this.host.alarm.sleep(CHANNEL_RETRY_MS);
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
