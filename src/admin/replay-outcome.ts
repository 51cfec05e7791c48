// A replay only queues rejected events again. This follows them until their stores have answered.
import { sleep, systemClock } from "../base/clock.ts";
import type { Channel } from "../channel/channel.ts";
import type { LetterFilter } from "../channel/dead-letters.ts";
import { peekedEvents } from "../channel/peeking.ts";
import { eventOf, letterPages } from "../intake/replay.ts";
import { lanesOf } from "./browse.ts";

export interface ReplayOutcome {
  delivered: number;
  /** Still in their queues when the wait ended. */
  waiting: number;
  /** Dead letters once more, with the first one's reason and new id. */
  rejected: number;
  reason?: string | undefined;
  firstLetterId?: number | undefined;
}

const MOST_FOLLOWED = 100_000;
const POLL_MS = 250;
const EVENTS_A_STEP = 5000;

/** The ids of the events that the filter's letters hold, by sink. Undefined if they are too many to follow. */
async function eventIdsIn(channel: Channel, filter: LetterFilter): Promise<Map<string, Set<string>> | undefined> {
  const bySink = new Map<string, Set<string>>();
  let count = 0;
  for await (const letters of letterPages(channel, filter)) {
    for (const letter of letters.filter((each) => "sink" in each)) {
      if (++count > MOST_FOLLOWED) return undefined;
      bySink.set(letter.sink, (bySink.get(letter.sink) ?? new Set<string>()).add(eventOf(letter).eventId));
    }
  }
  return bySink;
}

async function countWaiting(channel: Channel, sink: string, ids: Set<string>, first: number, end: number) {
  let waiting = 0;
  for (const lane of await lanesOf(channel, sink)) {
    for (let from: number | undefined = first; from !== undefined && from < end; ) {
      const peek = await channel.store.peek({ sink, lane }, { from: from as number, events: EVENTS_A_STEP });
      waiting += peekedEvents(peek).filter(({ eventId }) => ids.has(eventId)).length;
      from = peek.nextFrom;
    }
  }
  return waiting;
}

/** Call it before the replay, and what it gives afterwards. */
export async function followReplay(channel: Channel, filter: LetterFilter) {
  const followed = await eventIdsIn(channel, filter);
  const { nextSequence: first, nextLetter } = channel.ledger;

  return async (waitMs: number): Promise<ReplayOutcome | undefined> => {
    if (!followed) return undefined;
    const [end, untilMs] = [channel.ledger.nextSequence, systemClock.monotonicMs() + waitMs];
    const outcome: ReplayOutcome = { delivered: 0, waiting: 0, rejected: 0 };
    do {
      if (outcome.waiting > 0) await sleep(systemClock, POLL_MS);
      outcome.waiting = 0;
      for (const [sink, ids] of followed) outcome.waiting += await countWaiting(channel, sink, ids, first, end);
    } while (outcome.waiting > 0 && systemClock.monotonicMs() < untilMs);

    let gone = followed.values().reduce((sum, ids) => sum + ids.size, 0);
    for await (const letters of letterPages(channel, {})) {
      for (const letter of letters) {
        if (!("sink" in letter && followed.get(letter.sink)?.has(eventOf(letter).eventId))) continue;
        gone--;
        // An older one was never replayed.
        if (letter.id < nextLetter) continue;
        outcome.rejected++;
        outcome.reason ??= letter.reason;
        outcome.firstLetterId ??= letter.id;
      }
    }
    return { ...outcome, delivered: Math.max(0, gone - outcome.waiting) };
  };
}
