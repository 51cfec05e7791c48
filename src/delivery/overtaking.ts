// Reads the batches that go ahead of the oldest events.
import { BoundedCache } from "../base/cache.ts";
import { MAIN_LANE, type Queue } from "../channel/holds.ts";
import type { ReadLimits } from "../channel/reading.ts";
import type { Event } from "../event/event.ts";
import type { DeliveryParts } from "./attempt.ts";
import { type Batch, type BatchReader, batchOf } from "./batch.ts";
import type { Run } from "./live-stream.ts";
import { slotOf } from "./parts.ts";
import type { Schedule } from "./schedule.ts";

/** A search of the backlog for the older events of some slots. */
interface Search extends Run {
  slots: Set<string>;
  isUrgent: boolean;
}

const SEARCH_STEP = { maxEvents: 5000, maxBytes: 4_000_000 };
const noneSearched = () => new BoundedCache<number>(1_000_000, 100);

export class Overtaking {
  private readonly queue: Queue;
  private search: Search | undefined;
  /** Urgent events up to here could not be written early, and keep their place. */
  private passedThrough = 0;
  /** For each slot, a sequence up to which the main lane has none of its events. It spares reading a backlog twice. */
  private searched = noneSearched();

  constructor(
    private readonly parts: DeliveryParts,
    private readonly schedule: Pick<Schedule, "liveStream" | "heartbeat" | "size" | "isLiveFirst">,
    private readonly reader: BatchReader,
  ) {
    this.queue = { sink: parts.name, lane: MAIN_LANE };
  }

  /** Call it when someone else has changed the lanes. */
  forget(): void {
    this.search = undefined;
    this.passedThrough = 0;
    this.searched = noneSearched();
  }

  async readUrgent(limits: ReadLimits): Promise<Batch | undefined> {
    const { channel, name, lastWriteWins } = this.parts;
    if (this.search && !this.search.isUrgent) this.search = undefined;
    if (this.search) return await this.searchOn(this.search, limits);
    const only = await channel.store.nextUrgent(name, limits.maxEvents, this.passedThrough);
    const batch = only.length > 0 ? await this.reader.read(this.queue, { ...limits, only }) : undefined;
    if (!batch || !lastWriteWins) return batch && { ...batch, priority: "urgent" };
    return await this.searchOn(this.startSearch(batch.events, true), limits);
  }

  /** No urgent event may be waiting up to `newest`. */
  async readLive(limits: ReadLimits, newest: number): Promise<Batch | undefined> {
    const { liveStream, size, isLiveFirst } = this.schedule;
    if (liveStream.unstored) await liveStream.start(liveStream.unstored);
    if (!liveStream.run && isLiveFirst) await liveStream.startNewest(newest, size.linkEvents);
    else if (!liveStream.run) {
      const beat = this.search ? undefined : await this.findHeartbeat(newest);
      if (beat && this.parts.lastWriteWins) this.startSearch([beat], false);
      else if (beat) await liveStream.start({ after: beat.sequence - 1, through: beat.sequence });
      if (this.search) return await this.searchOn(this.search, limits);
      this.schedule.heartbeat = undefined;
    }
    const { run } = liveStream;
    if (!run) return undefined;
    const through = Math.min(limits.through, run.through);
    const batch = await this.reader.read(this.queue, { ...limits, after: run.after, through });
    if (!batch && through === run.through) liveStream.finishRun();
    return batch && { ...batch, priority: "live" };
  }

  /** Whether the last batch was found by a search. Its events can't be parked, since older ones may follow them. */
  get isSearching(): boolean {
    return this.search !== undefined;
  }

  /** Leaves what the search was for to go in its turn. */
  giveUpSearch(): void {
    if (this.search?.isUrgent) this.passedThrough = this.search.through;
    else this.schedule.heartbeat = undefined;
    this.search = undefined;
  }

  private async findHeartbeat(newest: number): Promise<Event | undefined> {
    const { heartbeat, liveStream } = this.schedule;
    if (!heartbeat) return undefined;
    const through = Math.min(heartbeat.through, newest);
    for (let after = Math.max(heartbeat.after, liveStream.closedThrough); after < through; ) {
      const events = (await this.reader.read(this.queue, { ...SEARCH_STEP, after, through }))?.events ?? [];
      const found = events.find(heartbeat.matches);
      if (found) return found;
      after = events.at(-1)?.sequence ?? through;
    }
    return undefined;
  }

  /** Where the last write wins, an event overtakes only together with the older ones that it would replace. */
  private startSearch(events: Event[], isUrgent: boolean): Search {
    const slots = new Set(events.map((event) => slotOf(event, this.parts)));
    const after = slots.values().reduce((least, slot) => Math.min(least, this.searched.get(slot) ?? 0), Infinity);
    this.search = { slots, isUrgent, after, through: events.at(-1)?.sequence ?? 0 };
    return this.search;
  }

  /** Takes one step. It passes events only once they are gone, so that a retry finds them again. */
  private async searchOn(search: Search, { maxEvents, maxBytes }: ReadLimits): Promise<Batch | undefined> {
    const { slots, after, through } = search;
    const step = await this.reader.read(this.queue, { ...SEARCH_STEP, after, through });
    if (!step) {
      for (const slot of slots) this.searched.set(slot, through);
      if (!search.isUrgent) this.schedule.heartbeat = undefined;
      this.search = undefined;
      return undefined;
    }
    const found = step.events.filter((event) => slots.has(slotOf(event, this.parts)));
    search.after = found[0] ? found[0].sequence - 1 : (step.events.at(-1)?.sequence ?? through);
    if (found.length === 0) return undefined;
    // A slot that is a whole destination keeps the order of its stream.
    const detour = this.parts.sink.slotOf && ` (ahead, up to ${through})`;
    return batchOf({ ...step, detour }, found.slice(0, maxEvents), maxBytes);
  }
}
