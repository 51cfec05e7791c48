// Reads the front of a lane as events.
import { restAfterCopies } from "../base/collector.ts";
import type { Channel } from "../channel/channel.ts";
import type { Queue } from "../channel/holds.ts";
import { expanded } from "../channel/huge-text.ts";
import type { QueueHead, ReadLimits } from "../channel/reading.ts";
import type { Priority } from "../contracts/sink.ts";
import { attributesBytesOf } from "../event/column-event.ts";
import type { Event } from "../event/event.ts";
import { eventReader } from "../event/segment-text.ts";
import { risingLookup } from "../event/sequences.ts";

export interface Batch {
  queue: Queue;
  epoch: string;
  routedAs: string;
  /** In order, and never empty. */
  events: Event[];
  bytes: number;
  /** Set if it goes ahead of older events, and so in streams of its own. */
  priority?: Priority | undefined;
  /** Names a stream for this batch alone, where it passes older events of its destination and has no priority. */
  detour?: string | undefined;
  /** How many other events wait for the sink. */
  waiting?: number | undefined;
}

/** The fixed members of an event, as JSON. */
const EVENT_BYTES = 220;

/** Roughly the event's size as JSON. */
function eventBytes(event: Event): number {
  return EVENT_BYTES + event.entityId.length + attributesBytesOf(event);
}

/** A batch like `from`, with as many of the leading `events` as fit, and at least one. */
export function batchOf(from: Batch, events: readonly Event[], maxBytes: number): Batch {
  const batch: Batch = { ...from, events: [], bytes: 0 };
  for (const event of events) if (!addIfRoom(batch, event, maxBytes)) break;
  return batch;
}

function addIfRoom(batch: Batch, event: Event, maxBytes: number): boolean {
  const bytes = eventBytes(event);
  if (batch.events.length > 0 && batch.bytes + bytes > maxBytes) return false;
  batch.events.push(event);
  batch.bytes += bytes;
  return true;
}

/** The last segment decoded, since small batches come from the same one many times over. */
type Decoded = { version: string; events: Event[] };

/** `known` is the segment that the channel was told to leave out. The texts are expanded. */
function decodeBatch(queue: Queue, head: QueueHead, maxBytes: number, inColumns: boolean, known?: Decoded) {
  const batch: Batch = { queue, epoch: head.epoch, routedAs: head.routedAs, events: [], bytes: 0 };
  let last = known;
  for (const { version, content, held } of head.slices) {
    last = content
      ? { version, events: content.sequences.map(eventReader(content.text as string, content.epoch, inColumns)) }
      : known;
    const isHeld = risingLookup(held);
    for (const event of last?.events ?? []) {
      if (isHeld(event.sequence) && !addIfRoom(batch, event, maxBytes)) return { batch, last };
    }
  }
  return { batch, last };
}

export class BatchReader {
  private known: Decoded | undefined;

  constructor(
    private readonly channel: Channel,
    private readonly inColumns = false,
    private readonly beforeHuge?: () => Promise<void>,
  ) {}

  /** A batch that is read `ahead` of its turn is never a huge one. */
  async read(queue: Queue, limits: ReadLimits, ahead = false): Promise<Batch | undefined> {
    const { known } = this;
    const head = await this.channel.store.read(queue, limits, known?.version);
    let hasHuge = false;
    for (const { content } of head?.slices ?? []) {
      if (!content || typeof content.text === "string") continue;
      if (ahead) return undefined;
      hasHuge = true;
      await this.beforeHuge?.();
      content.text = await expanded(content.text);
    }
    const decoded = head && decodeBatch(queue, head, limits.maxBytes, this.inColumns, known);
    if (head && decoded && hasHuge) {
      head.slices.length = 0;
      await restAfterCopies(decoded.batch.bytes);
    }
    // No later batch comes from a segment of one event, which may be huge.
    this.known = decoded?.last?.events.length === 1 ? undefined : (decoded?.last ?? known);
    return decoded?.batch;
  }
}
