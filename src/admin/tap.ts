// Live events by long polling. The gateway keeps nothing for a watcher, so a slow one costs it no memory.
import * as v from "valibot";
import { systemClock } from "../base/clock.ts";
import { described, duration, text } from "../base/options.ts";
import { publicEvent } from "../event/json.ts";
import type { GatewayApi } from "../gateway/api.ts";
import { count, knownName, type Query } from "../protocols/http/request.ts";
import { compileEventFilter, eventFilterEntries } from "./event-filter.ts";

const MOST_EVENTS = 1000;
const MOST_ATTRIBUTES = 50_000;
const LONGEST_WAIT_MS = 30_000;

export const tapQuery = {
  ...eventFilterEntries,
  source: described("The source that took the message.", v.optional(text)),
  sink: described("A sink that the event goes to.", v.optional(text)),
  after: described("`nextAfter` of the last reply. Unset, it starts from now.", v.optional(count)),
  wait: described("How long to wait for an event, up to 30s.", v.optional(duration, "10s")),
};

export async function tap(gateway: GatewayApi, query: Query<typeof tapQuery>) {
  const { channel, activity, config } = gateway;
  const { source, sink } = query;
  if (sink !== undefined) knownName("sink", sink, gateway.sinks.names());
  if (source !== undefined) knownName("source", source, [...Object.keys(config.sources), "heartbeat"]);
  const passes = compileEventFilter(query);
  const latest = channel.ledger.nextSequence - 1;
  const page = {
    events: [] as ReturnType<typeof publicEvent>[],
    /** Events that went by unseen, because the watcher fell behind. They may or may not have matched. */
    missed: 0,
    nextAfter: Math.min(query.after ?? latest, latest),
  };

  function collect(): void {
    let attributes = 0;
    for (const { event, to, source: from } of activity.recent.after(page.nextAfter)) {
      page.missed += event.sequence - page.nextAfter - 1;
      page.nextAfter = event.sequence;
      if ((source && from !== source) || (sink && !to.includes(sink)) || !passes(event)) continue;
      attributes += event.attrs.length;
      if (page.events.push(publicEvent(event)) >= MOST_EVENTS || attributes >= MOST_ATTRIBUTES) return;
    }
  }

  const timer = new AbortController();
  const cancel = systemClock.after(Math.min(query.wait, LONGEST_WAIT_MS), () => timer.abort());
  for (collect(); page.events.length === 0 && !timer.signal.aborted && !gateway.isStopping; collect()) {
    await activity.recent.next(timer.signal);
  }
  cancel();
  return page;
}

export type TapPage = Awaited<ReturnType<typeof tap>>;
