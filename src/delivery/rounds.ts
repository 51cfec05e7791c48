// One round of a runner: reads a batch from a lane, has it written, and records what became of it.

import { HugeTurn } from "../base/huge-turn.ts";
import type { ReadLimits } from "../channel/reading.ts";
import { lastUrgent } from "../channel/urgent.ts";
import { Attempt, type DeliveryParts, type Rejections } from "./attempt.ts";
import { type Batch, BatchReader, batchOf } from "./batch.ts";
import { Concluding, type Host } from "./concluding.ts";
import { FixedBatches } from "./fixed-batches.ts";
import type { Lane } from "./lanes.ts";
import { LinkUsage } from "./link-usage.ts";
import { Overtaking } from "./overtaking.ts";
import { SMALL_BATCH_BYTES } from "./pacing.ts";
import { type Part, splitBatch } from "./parts.ts";
import { Schedule } from "./schedule.ts";
import { Superseded } from "./superseded.ts";

/** As JSON. A smaller batch costs little more than a probe would. */
const WORTH_PROBING_BYTES = 4000;
/** How much longer than the quickest write a large one may keep an urgent event waiting. */
const PATIENCE_MS = 5000;

/** The channel as a round finds it. No urgent event waits up to `newest`, unless the round is for those. */
interface Outset {
  startedMs: number;
  queued: number;
  newest: number;
}

export class Rounds {
  readonly schedule: Schedule;
  readonly usage: LinkUsage;
  /** The one under way. */
  attempt: Attempt | undefined;
  /** How long the last write took that went well. */
  lastWriteMs = 0;
  /** Since an event was last written. */
  rejections: Rejections = { count: 0 };
  private readonly hugeTurn = new HugeTurn();
  private readonly reader: BatchReader;
  private readonly overtaking: Overtaking;
  private readonly concluding: Concluding;
  private readonly fixed: FixedBatches | undefined;
  private readonly superseded: Superseded | undefined;
  /** The main lane's next batch, which was read while the last was being written. */
  private ahead: Promise<Batch | undefined> | undefined;

  constructor(
    private readonly parts: DeliveryParts,
    private readonly host: Host,
  ) {
    const { channel, name, sink } = parts;
    this.usage = new LinkUsage(parts);
    this.schedule = new Schedule(parts, this.usage);
    this.reader = new BatchReader(channel, sink.readsColumns, () => this.hugeTurn.take(host.aborted));
    this.overtaking = new Overtaking(parts, this.schedule, this.reader);
    this.fixed = sink.needsFixedBatches ? new FixedBatches(channel, name) : undefined;
    this.superseded = parts.lastWriteWins ? new Superseded(parts) : undefined;
    this.concluding = new Concluding(parts, host, this.schedule, this.fixed);
    this.doubtBacklog();
  }

  /** Any event that now waits may have been offered by someone else, as by an earlier run just before it ended. */
  doubtBacklog(): void {
    const newest = this.parts.channel.ledger.nextSequence - 1;
    this.concluding.doubtThrough = newest;
    this.schedule.liveStream.close(newest);
  }

  /** Call it before anyone else changes the lanes. */
  forgetReads(): void {
    this.ahead = undefined;
    this.overtaking.forget();
  }

  /** Learns the lanes from the channel, and makes them all due. */
  async load(): Promise<void> {
    await this.fixed?.load();
    await this.superseded?.load();
    await this.schedule.load();
  }

  async deliver(lane: Lane): Promise<void> {
    const { channel, name, clock } = this.parts;
    const { schedule } = this;
    const { main, leading } = schedule;
    // An urgent event may have come since this lane was chosen.
    if (lane.id === main.id && leading && lane !== leading) return;
    const { queued } = channel.counts(name);
    const newest = schedule.respiteThrough ?? channel.ledger.nextSequence - 1;
    const outset = { startedMs: clock.monotonicMs(), queued, newest };
    if (lane === main) schedule.noteBacklogRound();
    using _hugeTurn = this.hugeTurn;
    await this.deliverBatch(lane, outset);
  }

  private limitsOf(lane: Lane, newest: number): ReadLimits {
    const { batch, maxBytesPerSecond = Number.POSITIVE_INFINITY } = this.parts.options;
    const { size, keepsLinkFree, main } = this.schedule;
    const linkBytes = keepsLinkFree ? size.linkBytes : Number.POSITIVE_INFINITY;
    const maxBytes = Math.min(batch.maxBytes, maxBytesPerSecond, linkBytes, this.usage.batchBytes(lane.priority));
    const through = lane === main ? Math.min(lane.through, newest) : lane.through;
    return { maxEvents: size.most, maxBytes, through };
  }

  private async read(lane: Lane, limits: ReadLimits, newest: number): Promise<Batch | undefined> {
    const { schedule, overtaking, ahead } = this;
    if (lane.id === schedule.main.id) this.ahead = undefined;
    if (lane === schedule.urgent) return await overtaking.readUrgent(limits);
    if (lane === schedule.live) {
      const batch = await overtaking.readLive(limits, newest);
      if (!batch && !schedule.leading && !overtaking.isSearching) schedule.noteLiveRun(this.parts.clock.monotonicMs());
      return batch;
    }
    const ready = lane === schedule.main && ahead ? await ahead : undefined;
    if (ready) return ready.bytes > limits.maxBytes ? batchOf(ready, ready.events, limits.maxBytes) : ready;
    return await this.reader.read({ sink: this.parts.name, lane: lane.id }, limits);
  }

  private async deliverBatch(lane: Lane, { startedMs, queued, newest }: Outset): Promise<void> {
    const { name, sink, options, channel } = this.parts;
    const { schedule, concluding } = this;
    const isMain = lane === schedule.main;
    const fixedLimits = this.fixed?.limitsOf(lane);
    const limits = fixedLimits ?? this.limitsOf(lane, newest);
    const newestUrgent = lastUrgent(channel.ledger, name) ?? 0;
    const read = await this.read(lane, limits, newest);
    const isBreak = lane === schedule.urgent ? !schedule.hasUrgent : isMain || (read && lane === schedule.live);
    if (isBreak) schedule.endUrgentRounds();
    // With a bound, it only means that the batch being retried is gone.
    if (!read) return concluding.finishBatch(lane, !fixedLimits && lane.failures === 0);
    const whole = fixedLimits || lane.failures > 0 ? read : this.withFewDestinations(read);
    if (!fixedLimits) await this.fixed?.fix([{ lane: lane.priority ?? lane.id, events: whole.events }]);
    const last = whole.events.at(-1)?.sequence ?? 0;
    if (isMain) schedule.liveStream.close(last);

    const probe = this.probeFor(lane, whole);
    const batch = probe === "event" ? batchOf(whole, whole.events, 0) : whole;
    const counts = channel.counts(name);
    const waiting = Math.max(0, counts.parked + (lane.priority ? counts.queued : queued) - batch.events.length);
    if (isMain && batch.events.length >= queued) schedule.noteCaughtUp(startedMs);
    const hasBacklog = isMain && lane.failures === 0 && !probe && queued - batch.events.length >= schedule.size.most;
    const aheadLimits = hasBacklog && { ...this.limitsOf(lane, newest), after: last };
    // A failure is left for an ordinary read to meet.
    const ahead = aheadLimits ? this.reader.read(batch.queue, aheadLimits, true).catch(() => undefined) : undefined;

    const parts = splitBatch({ ...batch, waiting }, sink, options.names);
    const isBehindParked = (part: Part) => lane.id === schedule.main.id && schedule.parked.get(part.lane) !== undefined;
    const spent = this.usage.measure();
    const attempt = await this.write(
      batch,
      parts.filter((part) => !isBehindParked(part)),
      probe === "request",
    );
    const cost = spent();
    this.learn(batch, attempt, startedMs);
    if (attempt.isComplete) this.usage.noteBatch(batch.bytes, cost);
    void this.usage.save(attempt.written.length > 0 ? "carried" : "due");

    const behindParked = parts.filter(isBehindParked);
    const isSearch = lane.priority !== undefined && this.overtaking.isSearching;
    const round = { lane, batch, last, attempt, behindParked, cost, isProbe: probe === "event", mayPark: !isSearch };
    const result = await concluding.conclude(round);
    if (result === "stuck" && isSearch) this.overtaking.giveUpSearch();
    if (result !== "gone") return;
    if (lane === schedule.urgent && !round.isProbe && last >= newestUrgent) schedule.noteUrgentRound(last);
    if (attempt.isComplete && behindParked.length === 0) this.superseded?.notePassed(batch.events);
    if (isMain && schedule.size.most === limits.maxEvents) this.ahead = ahead;
  }

  /** Keeps a runner's first batches short, where other events may have to get past them. */
  private withFewDestinations(batch: Batch): Batch {
    const { sink, options } = this.parts;
    const { keepsLinkFree, size } = this.schedule;
    if (!keepsLinkFree || batch.events.length <= size.linkDestinations) return batch;
    const end = splitBatch(batch, sink, options.names)[size.linkDestinations]?.events[0]?.sequence;
    if (end === undefined) return batch;
    const events = batch.events.filter(({ sequence }) => sequence < end);
    return batchOf(batch, events, batch.bytes);
  }

  /** After a failure: how to find out cheaply whether the batch would get through. */
  private probeFor(lane: Lane, batch: Batch): "request" | "event" | undefined {
    const { sink, options } = this.parts;
    const { outage, main } = this.schedule;
    const { maxRetries } = options.retry;
    const isLastTry = maxRetries >= 0 && lane.failures >= maxRetries;
    const isDoubtful = outage.wantsProbe || (lane.id !== main.id && lane.reason !== undefined);
    if (!isDoubtful || isLastTry || batch.bytes < WORTH_PROBING_BYTES) return undefined;
    if (sink.probe && outage.wantsProbe) return "request";
    return sink.needsFixedBatches || batch.events.length === 1 ? undefined : "event";
  }

  private async write(batch: Batch, parts: Part[], probesFirst: boolean): Promise<Attempt> {
    const sifted = await this.superseded?.sift(parts);
    const attempt = new Attempt(batch, this.parts, this.host.aborted);
    attempt.passOver(sifted?.skipped ?? []);
    this.usage.noteSuperseded(sifted?.skipped.length ?? 0);
    this.attempt = attempt;
    const stopWatching = this.yieldToUrgent(batch, attempt);
    try {
      if (probesFirst) await attempt.probe();
      await attempt.write(sifted?.left ?? parts);
      return attempt;
    } finally {
      stopWatching();
      this.attempt = undefined;
    }
  }

  /** Breaks off a large write for an urgent event, if the link has turned out slower than the batch was sized for. */
  private yieldToUrgent({ bytes, priority }: Batch, attempt: Attempt): () => void {
    const { clock, channel, meter, sink, lastWriteWins } = this.parts;
    // A write that was broken off may still land, later than those that follow it.
    const mayBreakOff = meter && !sink.needsFixedBatches && !lastWriteWins;
    if (!mayBreakOff || priority === "urgent" || bytes <= SMALL_BATCH_BYTES) return () => {};
    const look = () => this.schedule.hasUrgent && attempt.breakOff();
    let stop = clock.after((this.schedule.size.quickestMs ?? 0) + PATIENCE_MS, () => {
      stop = channel.watch(look);
      look();
    });
    return () => stop();
  }

  /** Adapts the next batches to how this one went. */
  private learn({ events, bytes }: Batch, attempt: Attempt, startedMs: number): void {
    const { options, clock } = this.parts;
    const { schedule } = this;
    const tookMs = clock.monotonicMs() - startedMs;
    if (attempt.wasTooMuch) schedule.size.wasTooMuch(events.length);
    else if (attempt.isComplete && attempt.hasAnswer) schedule.size.wentWell({ events: events.length, bytes }, tookMs);
    if (attempt.isComplete) this.lastWriteMs = tookMs;
    const { count, reason = this.rejections.reason } = attempt.rejections;
    this.rejections = attempt.written.length > 0 ? { count: 0 } : { count: this.rejections.count + count, reason };
    const { maxBytesPerSecond = Number.POSITIVE_INFINITY } = options;
    schedule.pacedUntilMs = Math.max(schedule.pacedUntilMs, startedMs) + (1000 * bytes) / maxBytesPerSecond;
  }
}
