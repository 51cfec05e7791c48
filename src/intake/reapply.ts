// Takes a rejected event through today's rules, from the names that it had before any.
import { type Event, identityOf, type Reading, withOriginalNames } from "../event/event.ts";
import { stringifyJson } from "../event/json.ts";
import { DROPPED, type Rules } from "../rules/rules.ts";

/**
 * An event does not remember its source. So the rules are asked for each of `sources`, and must agree for those whose
 * events reach the sink. Throws if they don't, or if they drop it.
 */
export function reapplyRules(event: Event, sink: string, rules: Rules, sources: readonly string[]): Event {
  const { eventId, gateway, receivedAt } = event;
  const reading: Reading = { ...withOriginalNames(event), origin: { eventId, gateway, receivedAt } };
  const kept = (sources.length > 0 ? sources : [""])
    .map((source) => rules.apply(reading, source, true))
    .filter(({ to }) => to !== DROPPED);
  const routed = kept.filter(({ to }) => to.includes(sink));
  // A rollup's or an alarm's event is routed by no rule.
  const results = (routed.length > 0 ? routed : kept).map(({ reading }) => ({
    ...identityOf(reading),
    original: reading.original,
    attrs: reading.attrs,
  }));
  const [result] = results;
  if (!result) throw new Error("today's rules drop it: purge it, or replay it as it is");
  if (new Set(results.map(stringifyJson)).size > 1) {
    throw new Error("today's rules treat the sources differently: name the one that it came from, with --from");
  }
  return { ...event, ...result };
}
