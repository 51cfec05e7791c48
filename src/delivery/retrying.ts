// When a store that failed is asked again.
import type { Unavailable } from "../contracts/sink.ts";
import type { DeliveryParts } from "./attempt.ts";

/** What a failed attempt cost. */
export interface Cost {
  bytes: number;
  /** False where nothing came back, as on a dead link. */
  wasAnswered: boolean;
}

const REFUSED_WAIT_MS = 600_000;
const LONGEST_WAIT_MS = 6 * 3_600_000;
/** 1.2 MB a day. Urgent events may spend as much again on early retries. */
const RETRY_BYTES_A_MS = 1_200_000 / 86_400_000;

type RetryParts = Pick<DeliveryParts, "options" | "random">;

/**
 * `failures` counts from 1. Past the last interval, `backOff` doubles the wait: up to ten minutes if the store
 * answers, and further if its retries would cost too many bytes. A dead link costs next to none, and is not spared.
 */
export function retryDelayMs({ options, random }: RetryParts, failures: number, cost: Cost): number {
  const { intervals, backOff } = options.retry;
  let waitMs = intervals[Math.min(failures, intervals.length) - 1] ?? 0;
  if (backOff && failures > intervals.length) {
    const longestMs = Math.max(waitMs, cost.wasAnswered ? REFUSED_WAIT_MS : 0, cost.bytes / RETRY_BYTES_A_MS);
    waitMs = Math.min(waitMs * 2 ** (failures - intervals.length), longestMs, Math.max(waitMs, LONGEST_WAIT_MS));
  }
  // Gateways that lost a store together would otherwise all come back to it in the same moment.
  return waitMs * (0.8 + 0.4 * random());
}

/** The state of a sink whose whole store is unavailable. */
export class Outage {
  /** Unset while the store is there. */
  reason: string | undefined;
  retryAtMs = 0;
  /** Whether to find out cheaply if the store is back, before a whole batch is sent. */
  wantsProbe = false;
  /** Attempts in a row that delivered nothing but a probe, in whichever lane. */
  private failures = 0;
  private cost: Cost = { bytes: 0, wasAnswered: false };
  /** From the store's own Retry-After. */
  private askedUntilMs = 0;
  private early = { count: 0, notBeforeMs: 0 };

  constructor(private readonly parts: DeliveryParts) {}

  /** Whether the last attempt failed, or was only a probe. */
  get isRecent(): boolean {
    return this.failures > 0;
  }

  /** Call it for each attempt that found the store unavailable. */
  begin({ reason }: Unavailable, cost: Cost): void {
    const { log } = this.parts;
    if (this.reason === undefined) log.warn(`unavailable, so its events wait: ${reason}`);
    else if (reason !== this.reason) log.warnRarely("outage", `still unavailable: ${reason}`);
    this.reason = reason;
    this.cost = cost;
    this.failures++;
  }

  /** Sets the time of the next attempt, after the batch in front has failed so many times. */
  wait(batchFailures: number, { retryAfterMs = 0 }: Unavailable): void {
    const { options, clock } = this.parts;
    const isForSink = options.retry.backOff && options.retry.maxRetries < 0;
    const delayMs = retryDelayMs(this.parts, isForSink ? this.failures : batchFailures, this.cost);
    this.askedUntilMs = clock.monotonicMs() + retryAfterMs;
    this.retryAtMs = Math.max(clock.monotonicMs() + delayMs, this.askedUntilMs);
  }

  /** The store has answered. */
  end(): void {
    if (this.reason !== undefined) this.parts.log.info("delivering again");
    this.reason = undefined;
    this.wantsProbe = false;
  }

  /** The store has taken more than a probe, so the waits start afresh. */
  noteProgress(): void {
    this.failures = 0;
    this.early = { count: 0, notBeforeMs: 0 };
  }

  /** Brings the next attempt forward for a new urgent event. Such attempts grow rarer just as the others do. */
  retryEarly(nowMs: number): void {
    const atMs = Math.max(nowMs, this.early.notBeforeMs, this.askedUntilMs);
    if (atMs >= this.retryAtMs) return;
    this.retryAtMs = atMs;
    this.early.notBeforeMs = atMs + retryDelayMs(this.parts, ++this.early.count, this.cost);
  }
}
