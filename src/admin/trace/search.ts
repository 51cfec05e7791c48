// Looks for events in one sink's lanes and in the dead letters, with a limit on the work.
import type { Channel } from "../../channel/channel.ts";
import type { EventLetter } from "../../channel/dead-letters.ts";
import type { Queue } from "../../channel/holds.ts";
import { type Peek, peekedEvents } from "../../channel/peeking.ts";
import type { Event } from "../../event/event.ts";
import { instantToMs } from "../../event/time.ts";
import { eventOf, letterPages } from "../../intake/replay.ts";
import { lanesOf } from "../browse.ts";

export interface Wanted {
  matches(event: Event): boolean;
  /** A text that every match holds as an id, unless it is at `sequence`. */
  mentioning: string;
  /** Where the one event with a given id first arrived. */
  sequence?: number | undefined;
  /** Where to begin in a backlog that is too long to read whole. Unset, its newest part is read. */
  sinceMs?: number | undefined;
}

/** Decoding them holds up the main thread, so a step is no larger than a commit. */
const EVENTS_A_STEP = 5000;
/** A look into the channel, or a dead letter, costs about as much as this many events in a full segment. */
const [STEP_COST, LETTER_COST] = [500, 10];

async function firstFrom({ store }: Channel, queue: Queue, from: number): Promise<Event | undefined> {
  return peekedEvents(await store.peek(queue, { from, events: 1 }))[0];
}

/** Halves the lane. Times of arrival rise along it but for replays and clock steps, so this is only a good start. */
async function sequenceAt(channel: Channel, queue: Queue, timeMs: number): Promise<number> {
  let [low, high] = [0, channel.ledger.nextSequence];
  while (low < high) {
    const middle = Math.floor((low + high) / 2);
    const event = await firstFrom(channel, queue, middle);
    if (event && instantToMs(event.receivedAt) < timeMs) low = event.sequence + 1;
    else high = middle;
  }
  return low;
}

/** Examines about `budget` events at most, and tells whether that settled it. */
export async function searchLanes(
  channel: Channel,
  sink: string,
  { matches, mentioning, sequence, sinceMs }: Wanted,
  budget: number,
  found: (event: Event, lane: string) => void,
): Promise<boolean> {
  const { queued, parked } = channel.counts(sink);
  const fits = queued + parked <= budget;
  const lanes = await lanesOf(channel, sink);
  let left = budget;
  if (sequence !== undefined) {
    for (const lane of lanes.slice(0, Math.ceil(budget / STEP_COST))) {
      const event = await firstFrom(channel, { sink, lane }, sequence);
      if (!event || !matches(event)) continue;
      found(event, lane);
      return true;
    }
  }
  for (const lane of lanes) {
    const queue = { sink, lane };
    let from: number | undefined = 0;
    if (!fits) from = sinceMs ? await sequenceAt(channel, queue, sinceMs) : channel.ledger.nextSequence - budget;
    while (from !== undefined) {
      if (left <= 0) return false;
      const peek: Peek = await channel.store.peek(queue, { from, events: Math.min(left, EVENTS_A_STEP), mentioning });
      for (const event of peekedEvents(peek).filter(matches)) found(event, lane);
      left -= Math.max(peek.examined, STEP_COST);
      from = peek.nextFrom;
    }
  }
  return fits;
}

/** Tells whether it read them all. */
export async function searchLetters(
  channel: Channel,
  { matches }: Wanted,
  budget: number,
  found: (event: Event, letter: EventLetter & { id: number }) => void,
): Promise<boolean> {
  if (channel.ledger.sinks.values().every(({ dead }) => dead === 0)) return true;
  let left = budget;
  for await (const letters of letterPages(channel, {})) {
    if (left <= 0) return false;
    left -= letters.length * LETTER_COST;
    for (const letter of letters) {
      if (!("sink" in letter)) continue;
      const event = eventOf(letter);
      if (matches(event)) found(event, letter);
    }
  }
  return true;
}
