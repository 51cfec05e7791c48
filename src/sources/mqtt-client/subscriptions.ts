// Which filters to ask an outside broker for.
import { subscriptionFilter } from "../../formats/match.ts";
import { disjointFilters, matches } from "../../protocols/mqtt/topics.ts";
import type { MqttClientOptions } from "./options.ts";

export interface SubscriptionPlan {
  /** As they go into SUBSCRIBE. */
  filters: string[];
  /** True for a topic that comes only because overlapping filters were merged into a wider one. */
  isBycatch(topic: string): boolean;
  receives(topic: string): boolean;
}

export function planSubscriptions({ topics, inputs, shareGroup }: MqttClientOptions): SubscriptionPlan {
  const wanted = topics ?? inputs.filter(({ ignore }) => !ignore).map(({ match }) => subscriptionFilter(match));
  const disjoint = disjointFilters(wanted);
  const widened = disjoint.filter((filter) => !wanted.includes(filter));
  return {
    filters: disjoint.map((filter) => (shareGroup === undefined ? filter : `$share/${shareGroup}/${filter}`)),
    receives: (topic) => wanted.some((filter) => matches(filter, topic)),
    isBycatch: (topic) =>
      widened.some((filter) => matches(filter, topic)) && !wanted.some((filter) => matches(filter, topic)),
  };
}
