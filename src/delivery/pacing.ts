// How large a batch is.
import type { DeliveryOptions } from "../contracts/delivery-options.ts";

const FIRST_SIZE = 1000;
const LARGEST_SIZE = 10_000;
/** Where even the quickest write takes this long, the round trip sets the rate, and is worth a larger batch's memory. */
const FAR_WRITE_MS = 100;
const LARGEST_FAR_SIZE = 20_000;
/** An adaptive batch leaves at this size without waiting, and is only larger when there is a backlog. */
const ENOUGH_TO_LEAVE = 2000;
const QUICK_WRITE_MS = 2000;

/** As JSON. About a second of a 64 kbit/s link, for a sink that does not compress. */
export const SMALL_BATCH_BYTES = 16_000;
const LEAST_BATCH_BYTES = 8000;
/** How much longer than the quickest write a batch may hold the link, when other events may have to get past it. */
const LINK_TURN_MS = 2000;

export interface BatchMeasure {
  events: number;
  bytes: number;
}

export class BatchSize {
  /** What the link carries in one turn, as JSON. */
  linkBytes = SMALL_BATCH_BYTES;
  /** The time that a write takes whatever its size, as far as is known. */
  quickestMs: number | undefined;
  /** It starts low, since a destination's first write may take many round trips to set it up. */
  linkDestinations = 1;
  private adapted = FIRST_SIZE;
  private eventBytes = 300;

  constructor(private readonly options: DeliveryOptions) {}

  get most(): number {
    return this.options.batch.size ?? this.adapted;
  }

  get enoughToLeave(): number {
    return this.options.batch.size ?? Math.min(this.adapted, ENOUGH_TO_LEAVE);
  }

  /** About how many events a batch has when it is sized to the link. */
  get linkEvents(): number {
    return Math.min(this.most, Math.ceil(this.linkBytes / this.eventBytes));
  }

  wentWell({ events, bytes }: BatchMeasure, tookMs: number): void {
    const wasQuick = tookMs < Math.min(QUICK_WRITE_MS, this.options.timeout / 4);
    this.quickestMs = Math.min(this.quickestMs ?? tookMs, tookMs);
    const largest = this.quickestMs < FAR_WRITE_MS ? LARGEST_SIZE : LARGEST_FAR_SIZE;
    if (wasQuick && events >= this.adapted) this.adapted = Math.min(largest, this.adapted * 2);

    this.linkDestinations *= 2;
    this.eventBytes = bytes / events;
    const growth = tookMs < LINK_TURN_MS / 4 ? 4 : Math.min(2, LINK_TURN_MS / (tookMs - this.quickestMs));
    // A small batch says nothing against a large one: if it was slow, it had to connect or to make a table.
    const isTelling = growth < 1 && bytes >= this.linkBytes / 2;
    const fitting = isTelling ? bytes * growth : Math.max(this.linkBytes, bytes * growth);
    this.linkBytes = Math.max(LEAST_BATCH_BYTES, Math.min(fitting, this.options.batch.maxBytes));
  }

  wasTooMuch(events: number): void {
    this.adapted = Math.ceil(Math.min(this.adapted, events) / 2);
  }

  /** The link may come back slower than it was. */
  forgetLink(): void {
    this.linkBytes = Math.min(this.linkBytes, SMALL_BATCH_BYTES);
    this.quickestMs = undefined;
  }
}
