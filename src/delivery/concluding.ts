// Records what an attempt achieved, parks what failed, and decides when the rest is tried again.
import type { Alarm } from "../base/clock.ts";
import { errorText } from "../base/errors.ts";
import { MAIN_LANE, type Queue } from "../channel/holds.ts";
import type { ParkedBatch } from "../channel/settling.ts";
import type { Attempt, DeliveryParts, Leftover } from "./attempt.ts";
import type { Batch } from "./batch.ts";
import type { FixedBatches } from "./fixed-batches.ts";
import { giveUp } from "./giving-up.ts";
import { freshLane, type Lane, resetLane } from "./lanes.ts";
import { laneKey, type Part } from "./parts.ts";
import { type Cost, retryDelayMs } from "./retrying.ts";
import type { Schedule } from "./schedule.ts";

export const CHANNEL_RETRY_MS = 1000;

/** The runner's part in a round. */
export interface Host {
  aborted: AbortSignal;
  alarm: Alarm;
  isStopping(): boolean;
}

export interface Round {
  lane: Lane;
  batch: Batch;
  /** The last sequence of the batch that was read, of which a probe is only the first event. */
  last: number;
  isProbe: boolean;
  attempt: Attempt;
  /** Parts that were not offered, since older events of their stream are parked. */
  behindParked: Part[];
  mayPark: boolean;
  cost: Cost;
}

export class Concluding {
  /** The store may have events up to here without having said so. */
  doubtThrough = 0;

  constructor(
    private readonly parts: DeliveryParts,
    private readonly host: Host,
    private readonly schedule: Schedule,
    private readonly fixed: FixedBatches | undefined,
  ) {}

  /** "stuck" means that events had to be parked, and may not be. */
  async conclude(round: Round): Promise<"gone" | "stays" | "stuck"> {
    const { lane, batch, attempt, behindParked, cost } = round;
    const { maxRetries } = this.parts.options.retry;
    this.doubtThrough = Math.max(this.doubtThrough, attempt.doubtThrough);
    if (attempt.wasBrokenOff) {
      this.schedule.size.forgetLink();
      await this.settle(batch.queue, attempt.written, []);
      return "stays";
    }
    if (!this.host.aborted.aborted) this.noteOutage(round);
    const hasRunOut = maxRetries >= 0 && lane.failures >= maxRetries && !this.host.aborted.aborted;
    const left = hasRunOut
      ? await giveUp(attempt, this.doubtThrough, this.parts, this.host.aborted)
      : attempt.leftovers;

    // A destination with events that stay in the main lane can't park later ones ahead of them.
    const staying = new Set(left.filter(({ why }) => why.kind === "unavailable").map(({ part }) => part.lane));
    const failed = lane.id === MAIN_LANE ? left.filter(({ part }) => !staying.has(part.lane)) : [];
    const toPark = [...failed, ...behindParked.map((part) => ({ part, events: part.events }))];
    if (toPark.length > 0 && !round.mayPark) {
      await this.settle(batch.queue, attempt.written, []);
      resetLane(lane);
      return "stuck";
    }
    await this.fixed?.fix(failed.map(({ part, events }) => ({ lane: part.lane, events })));
    const parkedBatches = toPark.length > 0 ? await attempt.parkedBatchesOf(toPark) : [];
    const { hasParked, isEmpty } = await this.settle(batch.queue, attempt.written, parkedBatches);
    if (hasParked) for (const leftover of failed) this.park(leftover, cost);
    if (hasParked && batch.priority === "urgent") for (const part of behindParked) this.hasten(part.lane);

    if (failed.length < left.length || (toPark.length > 0 && !hasParked)) {
      this.noteFailure(round, left[0]);
      return "stays";
    }
    // The rest of a probed batch keeps its count of failures.
    if (round.isProbe) Object.assign(lane, { dueAtMs: 0, reason: undefined, firstEventId: undefined });
    else this.finishBatch(lane, isEmpty);
    return "gone";
  }

  /** Keeps trying, since forgetting what was written would repeat it. */
  async settle(queue: Queue, written: number[], parkedBatches: ParkedBatch[]) {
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

  finishBatch(lane: Lane, isEmpty: boolean): void {
    const { clock, options, log } = this.parts;
    const { parked, main, urgent, live } = this.schedule;
    resetLane(lane);
    this.fixed?.finish(lane);
    if (lane.id === MAIN_LANE) return;
    if (!isEmpty) {
      parked.put(lane);
      return;
    }
    parked.delete(lane.id);
    parked.noteRecovery(clock.monotonicMs(), options.retry.intervals.at(-1) ?? 0);
    // They may have been waiting for room to park in.
    main.dueAtMs = urgent.dueAtMs = live.dueAtMs = 0;
    log.info(`no events are parked for ${laneKey(lane.id)} any more`);
  }

  private noteOutage({ attempt, batch, isProbe, cost }: Round): void {
    const { outage, size } = this.schedule;
    const hasProgress = attempt.written.length > 0 && !isProbe;
    if (!attempt.outage) {
      if (attempt.hasAnswer) outage.end();
      if (attempt.hasAnswer && !isProbe) outage.noteProgress();
      return;
    }
    // A store that took the probe and fails on the whole batch may take a smaller one.
    const followsProbe = outage.isRecent && outage.reason === undefined;
    if (followsProbe && !isProbe && !attempt.wasTooMuch) size.wasTooMuch(batch.events.length);
    if (hasProgress) outage.noteProgress();
    outage.begin(attempt.outage, cost);
    // After a time-out an adaptive batch is halved, which soon makes a probe of it.
    outage.wantsProbe = !hasProgress && !(attempt.wasTooMuch && this.parts.options.batch.size === undefined);
    size.forgetLink();
  }

  private noteFailure({ lane, attempt, last, cost }: Round, first: Leftover | undefined): void {
    const { outage, parked } = this.schedule;
    const nowMs = this.parts.clock.monotonicMs();
    lane.failures++;
    lane.reason = first?.why.reason ?? "there is no room to park more events until the parked ones are delivered";
    lane.firstEventId = first?.events[0]?.eventId;
    if (first) lane.through = last;
    if (attempt.outage) outage.wait(lane.failures, attempt.outage);
    // Parked destinations share what retries may cost.
    const shared = { ...cost, bytes: cost.bytes * Math.max(1, parked.size) };
    lane.dueAtMs = attempt.outage ? 0 : nowMs + retryDelayMs(this.parts, lane.failures, shared);
    if (lane.id === MAIN_LANE) return;
    parked.noteFailure(nowMs);
    parked.put(lane);
  }

  private park({ part, events, why }: Leftover, cost: Cost): void {
    this.schedule.parked.put({
      ...freshLane(part.lane),
      failures: 1,
      through: events.at(-1)?.sequence ?? 0,
      dueAtMs: this.parts.clock.monotonicMs() + retryDelayMs(this.parts, 1, cost),
      reason: why.reason,
      firstEventId: events[0]?.eventId,
    });
    this.parts.log.warnRarely("parked", `parked the events for ${laneKey(part.lane)}: ${why.reason}`);
  }

  /** A new urgent event does not wait out a retry that has backed off. */
  private hasten(id: string): void {
    const { parked } = this.schedule;
    const lane = parked.get(id);
    const soonMs = this.parts.clock.monotonicMs() + (this.parts.options.retry.intervals[0] ?? 0);
    if (lane) parked.put(Object.assign(lane, { dueAtMs: Math.min(lane.dueAtMs, soonMs) }));
  }
}
