import type { Trace, Whereabouts } from "../admin/trace/trace.ts";
import { UsageError } from "../base/errors.ts";
import { withGateway } from "./admin-client.ts";
import { CONFIG_FLAG, JSON_FLAG, parseCall, report, TEXT_FLAG } from "./command.ts";
import { eventLine } from "./listing.ts";
import { withProgress } from "./progress.ts";

export const help = `Usage: cygnet trace EVENT_ID [--config FILE] [--json]
       cygnet trace --entity ID [--type TYPE] [--time TIME] [--within 1m] [--config FILE] [--json]

Shows an event's rules, and for each sink whether it is queued, parked, dead or delivered. With --entity it shows the
20 latest events of that entity, or those nearest to --time. The channel keeps nothing of an event that every sink
has, so such an event is found only while it is among the latest thousand or so.

  --search N    the most waiting events to examine for each sink; by default 1000000

Exits with 1 if no event is found.

Example: cygnet trace --entity pump7 --time 2026-03-14T09:26:00Z --within 5m`;

const OWN_FLAGS = { entity: TEXT_FLAG, type: TEXT_FLAG, time: TEXT_FLAG, within: TEXT_FLAG, search: TEXT_FLAG };

function placeText({ state, destination, letterId, reason }: Whereabouts): string {
  if (state === "parked") return `parked for ${destination}`;
  if (state === "dead") return `dead letter ${letterId}: ${reason}`;
  if (state === "unknown") return `unknown: ${reason}`;
  return reason ?? state.replace("-", " ");
}

function describe({ event, source, rules, rulesAre, sinks }: Trace["events"][number]): string[] {
  return [
    eventLine(event),
    `  received: ${event.receivedAt}${source === undefined ? "" : ` by source ${source}`}`,
    `  rules: ${rules.join(", ") || "none"}${rulesAre === "recomputed" ? " (going by today's rules)" : ""}`,
    ...Object.entries(sinks).map(([sink, place]) => `  sink ${sink}: ${placeText(place)}`),
  ];
}

export async function run(args: string[]): Promise<number> {
  const { values, positionals } = parseCall(args, { ...CONFIG_FLAG, ...JSON_FLAG, ...OWN_FLAGS }, ["[EVENT_ID]"]);
  const { entity: entityId, type: entityType, time, within, search } = values;
  const [eventId] = positionals;
  if ((eventId ?? entityId) === undefined) throw new UsageError("give an event's id, or --entity");
  const query = { eventId, entityId, entityType, time, within, search };
  const trace = await withGateway(values.config, (ask) =>
    withProgress(() => "searching the channel", ask<Trace>("GET", "/v1/trace", query)),
  );
  const nothing = trace.complete ? "no such event is waiting or a dead letter" : "no such event was found";
  const lines = trace.events.length > 0 ? trace.events.flatMap(describe) : [nothing];
  report(values.json, trace, [...lines, ...trace.notes.map((note) => `note: ${note}`)]);
  return trace.events.length > 0 ? 0 : 1;
}
