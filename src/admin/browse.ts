// Pages through what waits for a sink: the main queue in order, then each parked destination.
import * as v from "valibot";
import { described } from "../base/options.ts";
import type { Channel } from "../channel/channel.ts";
import { MAIN_LANE } from "../channel/holds.ts";
import { peekedEvents } from "../channel/peeking.ts";
import { laneKey } from "../delivery/parts.ts";
import { publicEvent } from "../event/json.ts";
import type { GatewayApi } from "../gateway/api.ts";
import { count, type Query } from "../protocols/http/request.ts";
import { compileEventFilter, eventFilterEntries } from "./event-filter.ts";

const MOST_LISTED = 1000;
const MOST_ATTRIBUTES = 50_000;
/** After this many looks into the channel a page ends, even an empty one. */
const MOST_STEPS = 20;
const EVENTS_A_STEP = 5000;

export const browseQuery = {
  ...eventFilterEntries,
  after: described(
    "`nextAfter` of the last page.",
    v.optional(v.pipe(v.string(), v.regex(/^\d{1,15}(\.[\w-]+)?$/, '"nextAfter" of an earlier page'))),
  ),
  limit: described(`The most events on the page, up to ${MOST_LISTED}.`, v.optional(count, "100")),
};

export async function lanesOf({ store }: Channel, sink: string): Promise<string[]> {
  return [MAIN_LANE, ...(await store.parkedLanes(sink))];
}

export function placeIn(lane: string, redact: (text: string) => string) {
  return lane === MAIN_LANE
    ? { state: "queued" as const }
    : { state: "parked" as const, destination: redact(laneKey(lane)) };
}

const cursorAt = (lane: string, sequence: number) =>
  lane === MAIN_LANE ? String(sequence) : `${sequence}.${Buffer.from(lane).toString("base64url")}`;

export async function browse({ channel, config }: GatewayApi, sink: string, query: Query<typeof browseQuery>) {
  const passes = compileEventFilter(query);
  const limit = Math.min(query.limit || MOST_LISTED, MOST_LISTED);
  const [afterSequence = "0", encodedLane = ""] = query.after?.split(".") ?? [];
  const firstLane = Buffer.from(encodedLane, "base64url");
  const events: (ReturnType<typeof placeIn> & { event: ReturnType<typeof publicEvent> })[] = [];
  let [steps, attributes] = [0, 0];
  for (const lane of await lanesOf(channel, sink)) {
    // The channel orders lanes by their bytes.
    const order = Buffer.from(lane).compare(firstLane);
    if (order < 0) continue;
    for (let from: number | undefined = order === 0 ? Number(afterSequence) + 1 : 1; from !== undefined; ) {
      if (steps++ === MOST_STEPS) return { events, nextAfter: cursorAt(lane, from - 1) };
      const peek = await channel.store.peek({ sink, lane }, { from: from as number, events: EVENTS_A_STEP });
      for (const event of peekedEvents(peek).filter(passes)) {
        if (events.length >= limit || attributes >= MOST_ATTRIBUTES) {
          return { events, nextAfter: cursorAt(lane, event.sequence - 1) };
        }
        attributes += event.attrs.length;
        events.push({ ...placeIn(lane, config.redact), event: publicEvent(event) });
      }
      from = peek.nextFrom;
    }
  }
  return { events, nextAfter: null };
}

export type BrowsePage = Awaited<ReturnType<typeof browse>>;
