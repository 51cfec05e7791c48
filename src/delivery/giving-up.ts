import { type Attempt, callSink, type DeliveryParts, type Leftover } from "./attempt.ts";

/**
 * Makes dead letters of what has run out of retries, and gives what must stay all the same. Events up to
 * `doubtThrough` may be in the store already, and a replay would repeat them, so their mark is read first.
 */
export async function giveUp(
  attempt: Attempt,
  doubtThrough: number,
  parts: DeliveryParts,
  stopped: AbortSignal,
): Promise<Leftover[]> {
  const { sink, options } = parts;
  const readMark = sink.readMark?.bind(sink);
  const staying: Leftover[] = [];
  let canAsk = true;

  async function markOf({ part, events }: Leftover): Promise<number | undefined> {
    if (!readMark || events.every((event) => event.sequence > doubtThrough)) return 0;
    if (!canAsk) return undefined;
    return await callSink(parts, stopped, (signal) => readMark(part.stream, signal)).catch(() => {
      canAsk = false;
      return undefined;
    });
  }

  for (const leftover of attempt.leftovers) {
    const mark = await markOf(leftover);
    let { events } = leftover;
    if (mark !== undefined) {
      for (const { sequence } of events) if (sequence <= mark) attempt.written.push(sequence);
      const reason = `gave up after ${options.retry.maxRetries} retries: ${leftover.why.reason}`;
      events = await attempt.deadLetter(
        events.filter((event) => event.sequence > mark),
        reason,
      );
    }
    if (events.length > 0) staying.push({ ...leftover, events });
  }
  return staying;
}
