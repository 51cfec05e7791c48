// Chooses the new events that go ahead of a backlog. A mark only rises, so they travel in a stream of their own. Each
// run of them is stored before it is offered, and is finished before any other event of the main lane is read.
import { liveSpace } from "../channel/backlogs.ts";
import type { Channel } from "../channel/channel.ts";
import { MAIN_LANE } from "../channel/holds.ts";
import type { Event } from "../event/event.ts";

/** The events of the main lane with sequences in these bounds. */
export interface Run {
  after: number;
  through: number;
}

/** Where the gateway's newest heartbeat is, among whatever else was committed with it. */
export interface Heartbeat extends Run {
  matches(event: Event): boolean;
}

/** The runs that may be unfinished, oldest first. */
export async function storedRuns({ store }: Channel, sink: string): Promise<Run[]> {
  const stored = await store.state(liveSpace(sink));
  const runs = [...stored].map(([after, through]) => ({ after: Number(after), through: Number(through) }));
  return runs.sort((a, b) => a.after - b.after);
}

/** New events are all taken if they fill no more batches than this. Otherwise only the newest batch is. */
const MOST_BATCHES_A_RUN = 4;

export class LiveStream {
  /** Events up to here may have been offered in their ordinary stream, or passed by this one, so none can join it. */
  closedThrough = 0;
  /** A run whose note failed. It must be stored before the main lane goes on, or a restart could find it after all. */
  unstored: Run | undefined;
  private runs: Run[] = [];
  /** Their rows are harmless, and are removed when the next is stored. */
  private finished: Run[] = [];

  constructor(
    private readonly channel: Channel,
    private readonly sink: string,
  ) {}

  get run(): Run | undefined {
    return this.runs[0];
  }

  async load(): Promise<void> {
    this.runs = await storedRuns(this.channel, this.sink);
    this.finished = [];
  }

  close(through: number): void {
    this.closedThrough = Math.max(this.closedThrough, through);
  }

  /** Starts a run with the newest events, if there are any that may join. */
  async startNewest(through: number, batchEvents: number): Promise<void> {
    const most = MOST_BATCHES_A_RUN * batchEvents;
    const queue = { sink: this.sink, lane: MAIN_LANE };
    const newest = await this.channel.store.newestHeld(queue, this.closedThrough, through, most + 1);
    const first = newest.length > most ? newest.at(-batchEvents) : newest[0];
    if (first !== undefined) await this.start({ after: first - 1, through });
    this.close(through);
  }

  async start(run: Run): Promise<void> {
    const space = liveSpace(this.sink);
    this.close(run.through);
    this.unstored = run;
    await this.channel.store.note([
      ...this.finished.map(({ after }) => ({ space, key: String(after), value: null })),
      { space, key: String(run.after), value: String(run.through) },
    ]);
    this.unstored = undefined;
    this.finished = [];
    this.runs.push(run);
  }

  finishRun(): void {
    this.finished.push(...this.runs.splice(0, 1));
  }
}
