// Reads all that waits for a sink, in the streams in which delivery would offer it.
import type { Channel } from "../channel/channel.ts";
import { MAIN_LANE, type Queue } from "../channel/holds.ts";
import type { DeliveryOptions } from "../contracts/delivery-options.ts";
import type { Sink } from "../contracts/sink.ts";
import { BatchReader } from "./batch.ts";
import { storedRuns } from "./live-stream.ts";
import { type Part, splitBatch } from "./parts.ts";

const STEP = { maxEvents: 5000, maxBytes: 4_000_000 };
/** As on a link. A hub allows for urgent and live events that come early, and would take late ones for the newest. */
const FIRST_TO_LAST = ["urgent", "live", undefined] as const;

/**
 * Gives each stream's events in rising order, up to those that are there at the call. For the streams to be final, no
 * runner may be at work, or it must be paused and told to `fixStreams` first. Not for a sink where the last write wins.
 */
export async function* backlogOf(
  channel: Channel,
  name: string,
  sink: Sink,
  { names }: DeliveryOptions,
  through = channel.ledger.nextSequence - 1,
): AsyncGenerator<{ queue: Queue; parts: Part[] }> {
  const reader = new BatchReader(channel);
  const runs = await storedRuns(channel, name);
  for (const lane of [...(await channel.store.parkedLanes(name)), MAIN_LANE]) {
    const queue = { sink: name, lane };
    for (let after = 0; after < through; ) {
      const batch = await reader.read(queue, { ...STEP, after, through });
      if (!batch) break;
      after = batch.events.at(-1)?.sequence ?? through;
      const groups = Map.groupBy(batch.events, ({ sequence, urgent }) => {
        if (lane !== MAIN_LANE) return undefined;
        if (urgent) return "urgent";
        return runs.some((run) => sequence > run.after && sequence <= run.through) ? "live" : undefined;
      });
      const parts = FIRST_TO_LAST.flatMap((priority) =>
        splitBatch({ ...batch, events: groups.get(priority) ?? [], priority }, sink, names),
      );
      yield { queue, parts };
    }
  }
}
