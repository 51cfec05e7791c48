// When a batch leaves, and how large it is.
import type { DeliveryOptions } from "../contracts/delivery-options.ts";

const FIRST_SIZE = 1000;
const LARGEST_SIZE = 10_000;
/** Where even the quickest write takes this long, the round trip sets the rate, and is worth a larger batch's memory. */
const FAR_WRITE_MS = 100;
const LARGEST_FAR_SIZE = 20_000;
/** An adaptive batch leaves at this size without waiting, and is only larger when there is a backlog. */
const ENOUGH_TO_LEAVE = 2000;
const QUICK_WRITE_MS = 2000;

export class BatchSize {
  private adapted = FIRST_SIZE;
  private quickestMs = Number.POSITIVE_INFINITY;

  constructor(private readonly options: DeliveryOptions) {}

  get most(): number {
    return this.options.batch.size ?? this.adapted;
  }

  get enoughToLeave(): number {
    return this.options.batch.size ?? Math.min(this.adapted, ENOUGH_TO_LEAVE);
  }

  wentWell(events: number, tookMs: number): void {
    const wasQuick = tookMs < Math.min(QUICK_WRITE_MS, this.options.timeout / 4);
    this.quickestMs = Math.min(this.quickestMs, tookMs);
    const largest = this.quickestMs < FAR_WRITE_MS ? LARGEST_SIZE : LARGEST_FAR_SIZE;
    if (wasQuick && events >= this.adapted) this.adapted = Math.min(largest, this.adapted * 2);
  }

  wasTooMuch(events: number): void {
    this.adapted = Math.ceil(Math.min(this.adapted, events) / 2);
  }
}

/** `failures` counts from 1. */
export function retryDelayMs(intervalsMs: readonly number[], failures: number, random: () => number): number {
  const intervalMs = intervalsMs[Math.min(failures, intervalsMs.length) - 1] ?? 0;
  // Gateways that lost a store together would otherwise all come back to it in the same moment.
  return intervalMs * (0.8 + 0.4 * random());
}
