// The counters of the last quarter of an hour, for rates and charts. It needs no timer: counters change only with an
// answer of the channel, so the samples of a quiet stretch are filled in when it ends.

import type { Clock } from "../../base/clock.ts";
import type { Channel } from "../../channel/channel.ts";
import type { SinkCounts } from "../../channel/ledger.ts";
import type { Activity } from "./activity.ts";

export interface Sample {
  accepted: number;
  sinks: ReadonlyMap<string, SinkCounts>;
  messages: ReadonlyMap<string, number>;
}

export const SAMPLE_SECONDS = 2;
const STEP_MS = SAMPLE_SECONDS * 1000;
const MOST_SAMPLES = 451;

export function waitingIn({ sinks }: Pick<Sample, "sinks">, sink: string): number {
  const counts = sinks.get(sink);
  return counts ? counts.queued + counts.parked : 0;
}

export class History {
  private readonly past: Sample[];
  private lastSampleMs: number;
  private present: Sample;

  constructor(
    private readonly channel: Channel,
    private readonly activity: Activity,
    private readonly clock: Clock,
  ) {
    this.present = this.snapshot();
    this.past = [this.present];
    this.lastSampleMs = clock.monotonicMs();
    channel.watch(() => {
      this.catchUp();
      this.present = this.snapshot();
    });
  }

  /** Oldest first, SAMPLE_SECONDS apart. */
  samples(): readonly Sample[] {
    this.catchUp();
    return this.past;
  }

  /** How much a figure rose in a second, on average over about the last `seconds`. */
  perSecond(figure: (sample: Sample) => number, seconds: number): number {
    const samples = this.samples();
    const steps = Math.min(samples.length - 1, Math.floor(seconds / SAMPLE_SECONDS));
    const elapsedMs = steps * STEP_MS + this.clock.monotonicMs() - this.lastSampleMs;
    const rise = figure(this.present) - figure(samples.at(-1 - steps) ?? this.present);
    return (1000 * rise) / Math.max(1000, elapsedMs);
  }

  private catchUp(): void {
    const steps = Math.floor((this.clock.monotonicMs() - this.lastSampleMs) / STEP_MS);
    if (steps === 0) return;
    this.lastSampleMs += steps * STEP_MS;
    for (let step = 0; step < Math.min(steps, MOST_SAMPLES); step++) this.past.push(this.present);
    this.past.splice(0, Math.max(0, this.past.length - MOST_SAMPLES));
  }

  /** Each answer brings a new ledger, so its parts can be kept as they are. */
  private snapshot(): Sample {
    const { accepted, sinks } = this.channel.ledger;
    return { accepted, sinks, messages: this.activity.messageCounts() };
  }
}
