// Which lane of a sink goes next, and when: urgent events, then new ones that pass a backlog, then the oldest.
import { MAIN_LANE } from "../channel/holds.ts";
import { lastUrgent } from "../channel/urgent.ts";
import type { DeliveryParts } from "./attempt.ts";
import { freshLane, type Lane, ParkedLanes, resetLane, type Turn } from "./lanes.ts";
import type { LinkUsage } from "./link-usage.ts";
import { type Heartbeat, LiveStream } from "./live-stream.ts";
import { BatchSize } from "./pacing.ts";
import { Outage } from "./retrying.ts";

const NEVER = Number.POSITIVE_INFINITY;
/** Events count as a backlog once batches have been due for this long without a break. */
const BACKLOG_AFTER_MS = 2000;
/** While a backlog keeps the link busy, waiting longer for a fuller live batch would save little. */
const LONGEST_LIVE_WAIT_MS = 4000;
/** A chattering contact can give an urgent event during each write. After so many writes in a row, the others get one. */
const URGENT_ROUNDS_IN_A_ROW = 3;

export class Schedule {
  readonly main = freshLane(MAIN_LANE);
  readonly urgent = freshLane(MAIN_LANE, "urgent");
  readonly live = freshLane(MAIN_LANE, "live");
  readonly parked = new ParkedLanes();
  readonly liveStream: LiveStream;
  readonly size: BatchSize;
  readonly outage: Outage;
  /** Set by `maxBytesPerSecond`. */
  pacedUntilMs = 0;
  /** The newest heartbeat, until it is on its way. */
  heartbeat: Heartbeat | undefined;
  /** Set while other events have a turn between urgent ones. No urgent event waits up to this sequence. */
  respiteThrough: number | undefined;
  private urgentRounds = 0;
  /** When the main lane's oldest event was first seen, and the channel's `appendedBytes` at that time. */
  private gathering: { sinceMs: number; sinceBytes: number } | undefined;
  private dueSinceMs: number | undefined;
  private liveAtMs = 0;
  private isBacklogsTurn = false;
  private isParkedsTurn = false;
  private urgentSeen: number | undefined;

  constructor(
    private readonly parts: DeliveryParts,
    private readonly usage: LinkUsage,
  ) {
    const { channel, name, options } = parts;
    this.liveStream = new LiveStream(channel, name);
    this.size = new BatchSize(options);
    this.outage = new Outage(parts);
    if (channel.counts(name).queued > 0) {
      this.dueSinceMs = -NEVER;
      this.gathering = { sinceMs: -NEVER, sinceBytes: 0 };
    }
  }

  get hasUrgent(): boolean {
    return lastUrgent(this.parts.channel.ledger, this.parts.name) !== undefined;
  }

  get isLiveFirst(): boolean {
    return this.parts.options.order === "live-first";
  }

  /** Whether batches are sized to the link, because other events may have to get past them. */
  get keepsLinkFree(): boolean {
    return this.isLiveFirst || this.urgentSeen !== undefined || this.parts.expectsUrgent?.() === true;
  }

  /** The lane that must be finished before any other event of the main lane is read. */
  get leading(): Lane | undefined {
    if (this.hasUrgent && this.respiteThrough === undefined) return this.urgent;
    return this.liveStream.run || this.liveStream.unstored ? this.live : undefined;
  }

  /** Learns the lanes from the channel, and makes them all due. */
  async load(): Promise<void> {
    const { channel, name } = this.parts;
    await this.liveStream.load();
    for (const id of await channel.store.parkedLanes(name)) {
      this.parked.put(Object.assign(this.parked.get(id) ?? freshLane(id), { dueAtMs: 0 }));
    }
    this.size.forgetLink();
    this.endUrgentRounds();
    this.pacedUntilMs = 0;
    this.retryNow();
  }

  retryNow(): void {
    this.outage.retryAtMs = this.main.dueAtMs = this.urgent.dueAtMs = this.live.dueAtMs = 0;
  }

  /** The main lane's batch has all that was waiting, so the next one starts to gather. */
  noteCaughtUp(sinceMs: number): void {
    this.gathering = { sinceMs, sinceBytes: this.parts.channel.appendedBytes };
    this.dueSinceMs = undefined;
  }

  noteBacklogRound(): void {
    this.isBacklogsTurn = false;
  }

  /** A round has delivered all the urgent events that it found waiting, up to this one. */
  noteUrgentRound(through: number): void {
    if (++this.urgentRounds >= URGENT_ROUNDS_IN_A_ROW) this.respiteThrough = through;
  }

  endUrgentRounds(): void {
    this.urgentRounds = 0;
    this.respiteThrough = undefined;
  }

  noteLiveRun(nowMs: number): void {
    const { batch, budget } = this.parts.options;
    this.liveAtMs = nowMs + (budget ? batch.timeout : Math.min(batch.timeout, LONGEST_LIVE_WAIT_MS));
    this.isBacklogsTurn = true;
  }

  /** In a hurry no batch waits to fill. */
  next(nowMs: number, isHurried: boolean): Turn {
    const mainDueAtMs = this.mainDueAtMs(nowMs, isHurried);
    const own = this.gated(nowMs, this.ownTurn(nowMs, mainDueAtMs));
    const parked = this.parked.next(nowMs);
    if (this.respiteThrough !== undefined && own.dueAtMs > nowMs) {
      this.endUrgentRounds();
      const other = parked && this.gated(nowMs, parked);
      return other && other.dueAtMs <= nowMs ? other : this.next(nowMs, isHurried);
    }
    if (!parked || (own.lane === this.urgent && own.dueAtMs <= nowMs)) return own;
    const other = this.gated(nowMs, parked);
    if (Math.max(own.dueAtMs, other.dueAtMs) > nowMs) return own.dueAtMs <= other.dueAtMs ? own : other;
    // They take turns, so that neither starves the other.
    this.isParkedsTurn = !this.isParkedsTurn;
    return this.isParkedsTurn ? other : own;
  }

  /** Adds what holds up a lane besides its own state. */
  private gated(nowMs: number, { lane, dueAtMs }: Turn): Turn {
    const limitsMs = lane === this.urgent ? 0 : Math.max(this.pacedUntilMs, nowMs + this.usage.waitMs(lane.priority));
    const heldMs = nowMs + (this.parts.heldBackMs?.() ?? 0);
    return { lane, dueAtMs: Math.max(dueAtMs, limitsMs, heldMs, this.outage.retryAtMs) };
  }

  private ownTurn(nowMs: number, mainDueAtMs: number): Turn {
    const { channel, name } = this.parts;
    const newestUrgent = lastUrgent(channel.ledger, name);
    if (newestUrgent !== undefined && newestUrgent !== this.urgentSeen) {
      this.urgentSeen = newestUrgent;
      this.outage.retryEarly(nowMs);
    }
    const { leading, main, live } = this;
    if (leading) return { lane: leading, dueAtMs: leading.dueAtMs };

    const newest = this.newestLive();
    const backlog = { lane: main, dueAtMs: mainDueAtMs };
    if (newest <= this.liveStream.closedThrough || this.dueSinceMs === undefined) return backlog;
    const isOverBudget = this.usage.waitMs(undefined) > 0;
    if (!isOverBudget && channel.counts(name).queued <= this.size.linkEvents) return backlog;
    const liveAtMs = Math.max(this.liveAtMs, this.dueSinceMs + BACKLOG_AFTER_MS);
    const isBacklogFirst = this.isBacklogsTurn ? mainDueAtMs <= nowMs : liveAtMs > Math.max(nowMs, mainDueAtMs);
    return isBacklogFirst && !isOverBudget ? backlog : { lane: live, dueAtMs: liveAtMs };
  }

  /** The newest event that may pass the backlog now, or 0. */
  private newestLive(): number {
    const { respiteThrough, heartbeat, parts } = this;
    if (this.isLiveFirst) return respiteThrough ?? parts.channel.ledger.nextSequence - 1;
    // The search for a heartbeat's older events would start over after each urgent round.
    const mustWait =
      respiteThrough !== undefined && (parts.lastWriteWins || respiteThrough < (heartbeat?.through ?? 0));
    return mustWait ? 0 : (heartbeat?.through ?? 0);
  }

  private mainDueAtMs(nowMs: number, isHurried: boolean): number {
    const { channel, name, options } = this.parts;
    const { queued } = channel.counts(name);
    const { main } = this;
    if (queued === 0) {
      this.gathering = this.dueSinceMs = undefined;
      resetLane(main);
      return NEVER;
    }
    this.gathering ??= { sinceMs: nowMs, sinceBytes: channel.appendedBytes };
    const isFull =
      queued >= this.size.enoughToLeave || channel.appendedBytes - this.gathering.sinceBytes >= options.batch.maxBytes;
    const mustGo = isFull || isHurried || main.failures > 0 || channel.blockedBy !== undefined;
    const gatheredAtMs = this.gathering.sinceMs + options.batch.timeout;
    if (mustGo || gatheredAtMs <= nowMs) this.dueSinceMs ??= Math.min(nowMs, gatheredAtMs);
    return mustGo ? main.dueAtMs : gatheredAtMs;
  }
}
