// Keeps count of a sink's bytes across restarts, and spreads its budget over the month.
import type { ByteCounts } from "../base/meter.ts";
import type { SinkUsage } from "../channel/ledger.ts";
import { usageOf } from "../channel/usage.ts";
import type { DeliveryOptions } from "../contracts/delivery-options.ts";
import type { Priority } from "../contracts/sink.ts";
import { instantFromMs } from "../event/time.ts";
import type { DeliveryParts } from "./attempt.ts";
import type { Cost } from "./retrying.ts";

const HOUR_MS = 3_600_000;
const DAY_MS = 24 * HOUR_MS;
/** Kept back for the urgent events of the month's last day, when no later day can make up for them. */
const URGENT_SHARE = 0.03;
/** A wait for the budget is looked at again this often, in case the clock was set. */
const LONGEST_WAIT_MS = 600_000;
/** Bytes that no transaction takes along, such as those of failed attempts, are written this seldom. */
const WRITE_EVERY_MS = 600_000;
const MOST_UNWRITTEN_BYTES = 50_000;
/** A month that began this far in the future was counted on a wrong clock. */
const WRONG_CLOCK_MS = 62 * DAY_MS;

export const noUsage = (): SinkUsage => ({
  sentBytes: 0,
  receivedBytes: 0,
  monthBytes: 0,
  day: 0,
  bytesBeforeDay: 0,
  superseded: 0,
});

/** The bounds of the budget's month that holds this time. */
function monthAround(timeMs: number, { budget }: DeliveryOptions): { startMs: number; endMs: number } {
  const date = new Date(timeMs);
  const startOf = (offset: number) => {
    const [year, month] = [date.getUTCFullYear(), date.getUTCMonth() + offset];
    return Math.min(Date.UTC(year, month, budget?.resetDay ?? 1), Date.UTC(year, month + 1, 0));
  };
  const offset = startOf(0) <= timeMs ? 0 : -1;
  return { startMs: startOf(offset), endMs: startOf(offset + 1) };
}

export function linkStatus(usage: SinkUsage, options: DeliveryOptions, nowMs: number) {
  const { sentBytes, receivedBytes, monthSinceMs } = usage;
  const monthBytes = Math.round(usage.monthBytes);
  const counts = { sentBytes, receivedBytes, monthBytes, budgetBytes: options.budget?.maxBytes };
  if (monthSinceMs === undefined) return { ...counts, monthEndsAt: undefined, forecastBytes: undefined };
  const { endMs } = monthAround(monthSinceMs, options);
  // The first minutes are mostly the cost of connecting, and would give a wild figure.
  const bytesAMs = monthBytes / Math.max(nowMs - monthSinceMs, HOUR_MS / 6);
  const forecastBytes = Math.round(monthBytes + bytesAMs * Math.max(0, endMs - Math.max(nowMs, monthSinceMs)));
  return { ...counts, monthEndsAt: instantFromMs(endMs), forecastBytes };
}

export class LinkUsage {
  /** Whether a backlog leaves a part of each day's bytes for newer events. */
  hasLive: boolean;
  private usage = noUsage();
  private isLoaded = false;
  /** The meter's counts as of the last update. */
  private seen: ByteCounts = { sent: 0, received: 0, headers: 0 };
  /** While the clock is unset or has been set back, days pass by the time that the gateway has run. */
  private runningFromMs = 0;
  private noted = { atMs: 0, bytes: 0 };
  /** On the link, for each byte of JSON. */
  private expansion = 2;

  constructor(private readonly parts: DeliveryParts) {
    this.hasLive = parts.options.order === "live-first";
  }

  /** Call it once an earlier runner of the sink has gone. */
  load(): void {
    const { channel, name, clock } = this.parts;
    this.usage = { ...(usageOf(channel.ledger, name) ?? noUsage()) };
    this.runningFromMs = this.usage.day * DAY_MS - clock.monotonicMs();
    this.noted.atMs = clock.monotonicMs();
    this.isLoaded = true;
  }

  get current(): SinkUsage | undefined {
    if (!this.isLoaded) return undefined;
    this.update();
    return this.usage;
  }

  /** Gives a function that tells what has passed the link since this call. */
  measure(): () => Cost {
    const { meter } = this.parts;
    const [total, received] = [meter?.total ?? 0, meter?.counts.received ?? 0];
    return () => ({ bytes: (meter?.total ?? 0) - total, wasAnswered: (meter?.counts.received ?? 0) > received });
  }

  noteBatch(jsonBytes: number, { bytes }: Cost): void {
    if (bytes > 0) this.expansion = bytes / jsonBytes;
  }

  noteSuperseded(events: number): void {
    this.usage.superseded += events;
  }

  /** How large a batch the budget allows now, as JSON. */
  batchBytes(priority: Priority | undefined): number {
    return this.bytesLeft(priority) / this.expansion;
  }

  /** How long until the budget may allow a batch. The allowance grows on the hour. */
  waitMs(priority: Priority | undefined): number {
    if (this.bytesLeft(priority) > 0) return 0;
    return Math.min(LONGEST_WAIT_MS, HOUR_MS - (this.update() % HOUR_MS));
  }

  /** Hands the counts to the channel. With "carried" the caller is about to make a transaction, which stores them. */
  async save(when: "carried" | "due" | "now"): Promise<void> {
    const { channel, name, clock, meter, lastWriteWins } = this.parts;
    const unwritten = (meter?.total ?? 0) - this.noted.bytes;
    const isDue = unwritten > MOST_UNWRITTEN_BYTES || clock.monotonicMs() >= this.noted.atMs + WRITE_EVERY_MS;
    const hasChanged = unwritten > 0 || (lastWriteWins && when === "carried");
    if (!this.isLoaded || !hasChanged || (when === "due" && !isDue)) return;
    this.update();
    this.noted = { atMs: clock.monotonicMs(), bytes: meter?.total ?? 0 };
    // The counts are whole totals, so the next call makes up for one that fails.
    await channel.store.noteUsage(name, { ...this.usage }, when !== "carried").catch(() => {});
  }

  private bytesLeft(priority: Priority | undefined): number {
    const { options } = this.parts;
    if (!options.budget || priority === "urgent") return Number.POSITIVE_INFINITY;
    const nowMs = this.update();
    const { monthBytes, monthSinceMs, day, bytesBeforeDay } = this.usage;
    const daysLeft = monthSinceMs === undefined ? 31 : monthAround(monthSinceMs, options).endMs / DAY_MS - day;
    const dayBytes = (options.budget.maxBytes * (1 - URGENT_SHARE) - bytesBeforeDay) / Math.max(1, daysLeft);
    const hoursBegun = 1 + Math.floor((nowMs % DAY_MS) / HOUR_MS);
    const share = this.hasLive && priority === undefined ? 0.5 + hoursBegun / 48 : 1;
    return dayBytes * share - (monthBytes - bytesBeforeDay);
  }

  /** Turns the day and the month, adds what the meter has counted, and gives the time by which days are counted. */
  private update(): number {
    const { clock, meter, isClockSet } = this.parts;
    const { usage, seen } = this;
    if (isClockSet?.() ?? true) this.followClock(clock.wallMs());
    const nowMs = this.runningFromMs + clock.monotonicMs();
    const day = Math.floor(nowMs / DAY_MS);
    if (day > usage.day) Object.assign(usage, { day, bytesBeforeDay: usage.monthBytes });
    if (!meter) return nowMs;
    const { sent, received, headers } = meter.counts;
    usage.sentBytes += sent - seen.sent;
    usage.receivedBytes += received - seen.received;
    usage.monthBytes += sent + received + headers - (seen.sent + seen.received + seen.headers);
    this.seen = { sent, received, headers };
    return nowMs;
  }

  private followClock(wallMs: number): void {
    const { usage } = this;
    const { options, clock } = this.parts;
    const day = Math.floor(wallMs / DAY_MS);
    const fromMs = wallMs - clock.monotonicMs();
    this.runningFromMs = Math.max(this.runningFromMs, fromMs);
    if (usage.monthSinceMs === undefined || usage.monthSinceMs > wallMs + WRONG_CLOCK_MS) {
      Object.assign(usage, { monthSinceMs: wallMs, day });
      this.runningFromMs = fromMs;
    } else if (wallMs >= monthAround(usage.monthSinceMs, options).endMs) {
      const monthSinceMs = monthAround(wallMs, options).startMs;
      Object.assign(usage, { monthSinceMs, monthBytes: 0, day, bytesBeforeDay: 0 });
      this.runningFromMs = fromMs;
    }
  }
}
