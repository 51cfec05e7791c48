// Where an event is. The channel keeps nothing of what was delivered, so an answer also says what it can't know.
import * as v from "valibot";
import { described, duration, text } from "../../base/options.ts";
import { type Event, withOriginalNames } from "../../event/event.ts";
import { publicEvent } from "../../event/json.ts";
import { instantToMs } from "../../event/time.ts";
import type { GatewayApi } from "../../gateway/api.ts";
import type { RecentEvent } from "../../gateway/watching/recent.ts";
import { count, type Query, refuse } from "../../protocols/http/request.ts";
import { placeIn } from "../browse.ts";
import { searchLanes, searchLetters, type Wanted } from "./search.ts";

export interface Whereabouts {
  /** `absent`: neither waiting nor dead, and its routing is forgotten. `unknown`: the search reached its limit. */
  state: "queued" | "parked" | "dead" | "delivered" | "not-routed" | "absent" | "unknown";
  destination?: string;
  letterId?: number;
  reason?: string | undefined;
}

interface Finding {
  event: Event;
  /** The findings with the lowest are shown. */
  distance: number;
  places: Map<string, Whereabouts>;
  /** As it first came in, if that is still remembered. */
  arrival?: RecentEvent;
}

const MOST_SHOWN = 20;
const MOST_SEARCHED = 10_000_000;

const instant = v.pipe(
  v.string(),
  v.check(
    (input) => /^\d{4}-\d\d-\d\dT.+(Z|[+-]\d\d:\d\d)$/.test(input) && Number.isFinite(Date.parse(input)),
    'a time with its offset, such as "2026-03-14T09:26:53Z"',
  ),
  v.transform(Date.parse),
);

export const traceQuery = {
  eventId: described(
    "The event's id.",
    v.optional(v.pipe(v.string(), v.regex(/^.+-\d{1,15}$/, 'an event id such as "9f3c51d2a07be614-1042"'))),
  ),
  entityId: described("An entity's id, from before or after the rules.", v.optional(text)),
  entityType: described("Its type.", v.optional(text)),
  time: described("When the event was measured or received. Unset, the latest are shown.", v.optional(instant)),
  within: described("How far from `time` it may be.", v.optional(duration, "1m")),
  search: described("The most waiting events to examine for each sink.", v.optional(count, "1000000")),
};

type TraceQuery = Query<typeof traceQuery>;

function distanceFrom(timeMs: number, { time, receivedAt }: Event): number {
  return Math.min(...[time, receivedAt].map((each) => Math.abs(instantToMs(each) - timeMs)));
}

function wantedBy({ eventId, entityId, entityType, time, within }: TraceQuery): Wanted {
  if (eventId !== undefined && (entityId ?? entityType ?? time) === undefined) {
    const sequence = Number(eventId.slice(eventId.lastIndexOf("-") + 1));
    return { matches: (event) => event.eventId === eventId, mentioning: eventId, sequence };
  }
  if (eventId !== undefined || entityId === undefined) refuse(400, "give either an event's id, or an entity's id");
  const isEntity = (names: Event["original"]) =>
    names?.entityId === entityId && (entityType === undefined || names.entityType === entityType);
  return {
    matches: (event) =>
      (isEntity(event) || isEntity(event.original)) && (time === undefined || distanceFrom(time, event) <= within),
    mentioning: entityId,
    sinceMs: time === undefined ? undefined : time - within,
  };
}

/** Keeps the best few. One that was pushed out can't come back, so those that stay have all their places. */
class Findings {
  hasMore = false;
  private readonly best: Finding[] = [];

  constructor(private readonly timeMs: number | undefined) {}

  of(event: Event): Finding {
    const known = this.best.find((finding) => finding.event.eventId === event.eventId);
    if (known) return known;
    const distance = this.timeMs === undefined ? -instantToMs(event.receivedAt) : distanceFrom(this.timeMs, event);
    const finding: Finding = { event, distance, places: new Map() };
    this.best.push(finding);
    this.best.sort((a, b) => a.distance - b.distance || byId(b, a));
    if (this.best.splice(MOST_SHOWN).length > 0) this.hasMore = true;
    return finding;
  }

  oldestFirst(): Finding[] {
    return this.best.toSorted((a, b) => a.event.receivedAt.localeCompare(b.event.receivedAt) || byId(a, b));
  }
}

/** Ids of one epoch differ only in their sequence, where the longer is the later. */
function byId({ event: { eventId: a } }: Finding, { event: { eventId: b } }: Finding): number {
  return a.length - b.length || (a < b ? -1 : Number(a > b));
}

function elsewhere({ arrival }: Finding, sink: string, isSettled: boolean, dropped: number): Whereabouts {
  if (arrival && !arrival.to.includes(sink)) return { state: "not-routed" };
  if (!isSettled) return { state: "unknown", reason: "it is not in the part that was searched" };
  if (arrival && dropped === 0) return { state: "delivered" };
  const causes = [
    "it was delivered",
    ...(arrival ? [] : ["it was never routed here"]),
    ...(dropped > 0 ? [`it is among the ${dropped} that were dropped or purged`] : []),
  ];
  return { state: "absent", reason: `neither waiting nor dead: ${causes.join(", or ")}` };
}

/** The channel stores neither an event's rules nor its source, so rules that test the source can't be told. */
function rulesOf({ config }: GatewayApi, { event, arrival }: Finding) {
  if (arrival?.rules) return { source: arrival.source, rules: arrival.rules, rulesAre: "recorded" };
  const sources = Object.keys(config.sources);
  const { matched } = config.rules.apply(withOriginalNames(event), sources.length === 1 ? sources[0] : undefined);
  return { source: undefined, rules: matched, rulesAre: "recomputed" };
}

export async function trace(gateway: GatewayApi, query: TraceQuery) {
  const { channel, activity, config } = gateway;
  const wanted = wantedBy(query);
  const budget = Math.min(Math.max(1, query.search), MOST_SEARCHED);
  const findings = new Findings(query.time);
  // What arrives during the search may be missed in a lane, and would then pass for delivered.
  const end = channel.ledger.nextSequence;
  for (const recent of activity.recent.after(0)) {
    if (!wanted.matches(recent.event)) continue;
    const finding = findings.of(recent.event);
    if (recent.source !== undefined) finding.arrival = recent;
  }
  // The order is that in which an event moves, so none slips past.
  const unsettled: string[] = [];
  for (const sink of gateway.sinks.names()) {
    const isSettled = await searchLanes(channel, sink, wanted, budget, (event, lane) => {
      if (event.sequence < end) findings.of(event).places.set(sink, placeIn(lane, config.redact));
    });
    if (!isSettled) unsettled.push(sink);
  }
  const hasAllLetters = await searchLetters(channel, wanted, budget, (event, { sink, id, reason }) => {
    findings.of(event).places.set(sink, { state: "dead", letterId: id, reason });
  });

  const events = findings.oldestFirst().map((finding) => {
    const sinks = gateway.sinks.names().map((sink) => {
      const { dead, dropped } = channel.counts(sink);
      const isSettled = !unsettled.includes(sink) && (hasAllLetters || dead === 0);
      return [sink, finding.places.get(sink) ?? elsewhere(finding, sink, isSettled, dropped)] as const;
    });
    return { event: publicEvent(finding.event), ...rulesOf(gateway, finding), sinks: Object.fromEntries(sinks) };
  });
  const notes = [
    ...unsettled.map((sink) => `only about ${budget} of the events that wait for sink "${sink}" were searched`),
    ...(hasAllLetters ? [] : ["only the oldest dead letters were searched"]),
    ...(findings.hasMore ? [`more than ${MOST_SHOWN} events match: give a time, or a narrower one`] : []),
  ];
  if (events.length === 0 && (wanted.sequence ?? 0) >= end) notes.push("this channel has not given out that id");
  else if (events.length === 0 || query.entityId !== undefined) {
    notes.push("an event that has left the channel is remembered only for a short while, and not over a restart");
  }
  return { events, complete: unsettled.length === 0 && hasAllLetters, notes };
}

export type Trace = Awaited<ReturnType<typeof trace>>;
