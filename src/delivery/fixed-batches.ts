import type { Channel } from "../channel/channel.ts";
import { MAIN_LANE } from "../channel/holds.ts";
import type { ReadLimits } from "../channel/reading.ts";
import { boundsSpace } from "../channel/state.ts";
import type { Event } from "../event/event.ts";
import type { Lane } from "./lanes.ts";

type Bounds = [through: number, count: number];

/** The stored bounds of the batch in front of each lane, for a sink that needs fixed batches. */
export class FixedBatches {
  private readonly bounds = new Map<string, Bounds>();
  /** Lanes whose batch is done. Their stored bounds are harmless, and are removed with the next note. */
  private readonly finished = new Set<string>();

  constructor(
    private readonly channel: Channel,
    private readonly sink: string,
  ) {}

  async load(): Promise<void> {
    const stored = await this.channel.store.state(boundsSpace(this.sink));
    for (const [lane, json] of stored) this.bounds.set(lane, JSON.parse(json));
  }

  /** What reads the lane's unfinished batch again, if it may have one. */
  limitsOf({ id, priority }: Lane): ReadLimits | undefined {
    const bounds = this.bounds.get(priority ?? id);
    return bounds && { through: bounds[0], maxEvents: bounds[1], maxBytes: Number.POSITIVE_INFINITY };
  }

  /** `lane` is the priority of a lane that has one, and otherwise its id. */
  async fix(batches: { lane: string; events: readonly Event[] }[]): Promise<void> {
    if (batches.length === 0) return;
    const space = boundsSpace(this.sink);
    const fixed = batches.map(({ lane, events }): [string, Bounds] => [
      lane,
      [events.at(-1)?.sequence ?? 0, events.length],
    ]);
    await this.channel.store.note([
      ...[...this.finished].map((key) => ({ space, key, value: null })),
      ...fixed.map(([key, bounds]) => ({ space, key, value: JSON.stringify(bounds) })),
    ]);
    this.finished.clear();
    for (const [lane, bounds] of fixed) this.bounds.set(lane, bounds);
  }

  finish({ id, priority }: Lane): void {
    if (this.bounds.delete(priority ?? id) && id !== MAIN_LANE) this.finished.add(id);
  }
}
