// Reads the front of a lane as events.
import type { Channel } from "../channel/channel.ts";
import type { Queue } from "../channel/holds.ts";
import type { QueueHead, ReadLimits } from "../channel/reading.ts";
import type { Event } from "../event/event.ts";
import { decodeSegment } from "../event/segment-text.ts";
import { risingLookup } from "../event/sequences.ts";
import { attributesBytes } from "../event/size.ts";

export interface Batch {
  queue: Queue;
  epoch: string;
  routedAs: string;
  /** In order, and never empty. */
  events: Event[];
  bytes: number;
}

/** The fixed members of an event, as JSON. */
const EVENT_BYTES = 220;

/** Roughly the event's size as JSON. */
function eventBytes(event: Event): number {
  return EVENT_BYTES + event.entityId.length + attributesBytes(event.attrs);
}

export class BatchDecoder {
  /** The last segment decoded, since small batches come from the same one many times over. */
  known: { version: string; events: Event[] } | undefined;

  /** `known` is what the channel was told that the reader has. */
  batchOf(queue: Queue, front: QueueHead, maxBytes: number, known = this.known): Batch {
    const batch: Batch = { queue, epoch: front.epoch, routedAs: front.routedAs, events: [], bytes: 0 };
    for (const { version, content, held } of front.slices) {
      const events = content ? decodeSegment(content.text, content.epoch, content.sequences) : (known?.events ?? []);
      this.known = { version, events };
      const isHeld = risingLookup(held);
      for (const event of events) {
        if (!isHeld(event.sequence)) continue;
        const bytes = eventBytes(event);
        if (batch.events.length > 0 && batch.bytes + bytes > maxBytes) return batch;
        batch.events.push(event);
        batch.bytes += bytes;
      }
    }
    return batch;
  }
}

export class BatchReader {
  private readonly decoder = new BatchDecoder();

  constructor(private readonly channel: Channel) {}

  async read(queue: Queue, limits: ReadLimits): Promise<Batch | undefined> {
    const { known } = this.decoder;
    const front = await this.channel.store.read(queue, limits, known?.version);
    return front && this.decoder.batchOf(queue, front, limits.maxBytes, known);
  }

  /** The batch that follows one in hand. A failure is left for an ordinary read to meet. */
  readAfter({ queue, events }: Batch, maxEvents: number, maxBytes: number): Promise<Batch | undefined> {
    const limits = { maxEvents, maxBytes, through: Number.MAX_SAFE_INTEGER, after: events.at(-1)?.sequence ?? 0 };
    return this.read(queue, limits).catch(() => undefined);
  }
}
