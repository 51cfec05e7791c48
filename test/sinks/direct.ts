// Drives a sink without a gateway, for tests that must choose each batch and see each outcome.
import assert from "node:assert/strict";
import * as v from "valibot";
import { createLog } from "../../src/base/log.ts";
import { createSink, sinkOptions } from "../../src/config/sinks.ts";
import type { Event } from "../../src/event/event.ts";

export const TIME = "2026-03-14T09:26:53.589Z";

const deadline = () => AbortSignal.timeout(60_000);

/** Use it with `await using`. */
export async function directSink(options: object, { epoch = crypto.randomUUID(), drainedEpochs = [] } = {}) {
  const logged: string[] = [];
  const log = createLog({ level: "info", write: (line) => logged.push(line) });
  const context = { name: "store", baseFolder: "/", log, drainedEpochs: async () => drainedEpochs };
  const sink = await createSink(v.parse(sinkOptions, options), context);
  let sequence = 0;

  /** Makes an event of each `{name: value}`. `fields` replaces parts of them all. */
  function events(readings: object[], fields: Partial<Event> = {}): Event[] {
    const identity = { service: "default", servicePath: "/", entityId: "dev1", entityType: "Probe" };
    return readings.map((reading) => ({
      ...identity,
      sequence: ++sequence,
      eventId: `${epoch}-${sequence}`,
      gateway: "test",
      time: TIME,
      receivedAt: TIME,
      attrs: Object.entries(reading).map(([name, value]) => ({ name, value })),
      ...fields,
    }));
  }

  function subBatch(list: Event[]) {
    const destination = sink.destination(list[0]);
    return { destination, stream: { epoch, sink: "store", destination: destination.key }, events: list };
  }

  /** Writes each list as one sub-batch, and gives the outcomes. */
  const write = (lists: Event[][], signal = deadline()) => sink.write(lists.map(subBatch), signal);

  return {
    sink,
    logged,
    events,
    write,
    /** Gives the outcome of one sub-batch. */
    attempt: async (readings: object[], fields?: Partial<Event>) => (await write([events(readings, fields)]))[0],
    /** Writes one sub-batch, which must succeed. */
    async store(readings: object[], fields?: Partial<Event>) {
      assert.deepEqual(await write([events(readings, fields)]), [{ kind: "written" }]);
    },
    readMark: (list: Event[]) => sink.readMark(subBatch(list).stream, deadline()),
    maintain: () => sink.maintain(deadline()),
    [Symbol.asyncDispose]: () => sink.close(),
  };
}

/** Runs `work` with this thread's wall clock ten years ahead. */
export async function withClockAhead(work: () => Promise<unknown>) {
  const { now } = Date;
  Date.now = () => now() + 10 * 365 * 86_400_000;
  try {
    await work();
  } finally {
    Date.now = now;
  }
}
