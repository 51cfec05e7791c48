// The engine: asks the rule sets once for each identity, and applies the remembered answer to each event.

import { BoundedCache } from "../base/cache.ts";
import { type Attribute, type Identity, identityOf, type Reading } from "../event/event.ts";
import { AttributeChanger } from "./attributes.ts";
import { isPending, type StepSettings } from "./extension.ts";
import { originOf } from "./fields.ts";
import { type AttributeStep, type Condition, type Draft, IDENTITY_FIELDS, type RuleSet } from "./rule-set.ts";

export interface Routed {
  reading: Reading;
  /** The sinks that get it; empty when it is dropped or routed nowhere. Equal lists are the same array. */
  to: readonly string[];
  /** The names of the rules that applied. */
  matched: readonly string[];
  /** What the rules set for the processing steps. Unset if they left those nothing to do. */
  filters?: StepSettings | undefined;
}

export interface Rules {
  /**
   * Never changes the reading that it is given. `source` names the source that took the message. Throws a Refusal if a
   * Cygnus pattern runs past its limit. With `isRepeat`, the reading has been through rules before, so no value is
   * scaled, mapped or computed.
   */
  apply(reading: Reading, source?: string, isRepeat?: boolean): Routed;
}

/** One entry of the configuration's `rules`. */
export interface Stage {
  /** Unset, it applies to the events of every source. */
  sources?: readonly string[] | undefined;
  ruleSet?: RuleSet | undefined;
  to?: readonly string[] | undefined;
}

export type SinkRouting = Readonly<Record<string, { routedOnly: boolean }>>;

/** What the rules do to the events of one identity. */
interface RulePlan extends Omit<Routed, "reading"> {
  /** Unset if no part of it changes. */
  renamed: Identity | undefined;
  steps: readonly AttributeStep[];
  isUrgent: boolean;
  condition?: undefined;
}

/** Stands in the cache where the plan depends on values. Each answer leads to another key. */
interface Question {
  condition: Condition;
  /** What earlier rules do to the attributes before the test. */
  steps: readonly AttributeStep[];
}

const CACHE_BYTES = 30_000_000;
const NO_SETTINGS: StepSettings = {};
const NONE: readonly never[] = [];

/** The route of a dropped event. Unlike one that merely has no sink, it is in no rollup either. */
export const DROPPED: readonly string[] = Object.freeze([]);

/** The cache key that follows an answer. It can't be another identity's, since no source's name starts with + or !. */
const keyAfter = (key: string, answer: boolean) => (answer ? "+" : "!") + key;

/** Lengths keep names that hold the separator apart. */
export function identityKey(source: string, identity: Identity, entityId = identity.entityId): string {
  const { service, servicePath, entityType } = identity;
  const lengths = `${service.length},${servicePath.length},${entityType.length}`;
  return `${source},${lengths},${service}${servicePath}${entityType}${entityId}`;
}

export function createRules(stages: readonly Stage[], sinks: SinkRouting): Rules {
  const sinkNames = Object.keys(sinks);
  const byDefault = sinkNames.filter((name) => !sinks[name]?.routedOnly);
  if (stages.length === 0) return { apply: (reading) => ({ reading, to: byDefault, matched: NONE }) };

  const plans = new BoundedCache<RulePlan | Question>(CACHE_BYTES, 400);
  const ignoresIds = stages.every(({ ruleSet }) => !ruleSet || ruleSet.ignoresIds);
  const lists = new BoundedCache<readonly string[]>(1_000_000, 100);
  const attributes = new AttributeChanger();

  function shared(names: readonly string[]): readonly string[] {
    const key = JSON.stringify(names);
    return lists.get(key) ?? lists.add(key, names);
  }

  function routeOf({ isDropped, to }: Draft): readonly string[] {
    if (isDropped) return DROPPED;
    return to.size === 0 ? byDefault : shared(sinkNames.filter((name) => to.has(name)));
  }

  function afterSteps(steps: readonly AttributeStep[], given: Attribute[], isRepeat: boolean): Attribute[] {
    let attrs = given;
    for (const step of steps) attrs = isRepeat ? attributes.applyAgain(step, attrs) : attributes.apply(step, attrs);
    return attrs;
  }

  /** Follows the cached questions to the plan that this reading's values lead to. */
  function planOf(source: string, reading: Reading, isRepeat: boolean): RulePlan {
    const origin = originOf(reading);
    const sender = origin === undefined ? source : `@${origin.length},${origin}${source}`;
    const firstKey = identityKey(sender, reading, ignoresIds ? "" : reading.entityId);
    let key = firstKey;
    for (let found = plans.get(key); found; found = plans.get(key)) {
      if (!found.condition) return found;
      key = keyAfter(key, found.condition(afterSteps(found.steps, reading.attrs, isRepeat)));
    }
    key = firstKey;
    const plan = planFor(source, reading, (question) => {
      if (!plans.get(key)) plans.add(key, question);
      const answer = question.condition(afterSteps(question.steps, reading.attrs, isRepeat));
      key = keyAfter(key, answer);
      return answer;
    });
    return plans.get(key) ? plan : (plans.add(key, plan) as RulePlan);
  }

  function planFor(source: string, given: Reading, ask: (question: Question) => boolean): RulePlan {
    const original = identityOf(given);
    const draft: Draft = {
      source,
      origin: originOf(given),
      identity: original,
      isDropped: false,
      isUrgent: false,
      matched: [],
      to: new Set(),
      steps: [],
      holds: (condition) => ask({ condition, steps: [...draft.steps] }),
    };
    for (const { sources, ruleSet, to = [] } of stages) {
      if (draft.isDropped || (sources && !sources.includes(source))) continue;
      ruleSet?.decide(draft);
      for (const name of to) draft.to.add(name);
    }
    const { identity, steps, isUrgent, matched, settings: filters } = draft;
    const isRenamed = IDENTITY_FIELDS.some((field) => identity[field] !== original[field]);
    return {
      renamed: isRenamed ? identity : undefined,
      steps,
      isUrgent,
      matched: shared(matched),
      to: routeOf(draft),
      filters,
    };
  }

  return {
    apply(given, source = "", isRepeat = false) {
      const plan = planOf(source, given, isRepeat);
      const reading: Reading = plan.isUrgent ? { ...given, urgent: true } : given;
      const { matched } = plan;
      const attrs = afterSteps(plan.steps, reading.attrs, isRepeat);
      const filters = plan.filters ?? (attrs !== reading.attrs && attrs.some(isPending) ? NO_SETTINGS : undefined);
      // A reading that lost its last attribute has nothing left to store.
      const to = attrs.length === 0 && reading.attrs.length > 0 ? DROPPED : plan.to;
      if (!plan.renamed) {
        return { reading: attrs === reading.attrs ? reading : { ...reading, attrs }, to, matched, filters };
      }
      // Spelt out, since spreading both objects would cost more than all else here.
      const { service, servicePath, entityType } = plan.renamed;
      const { entityId } = ignoresIds ? reading : plan.renamed;
      const original = reading.original ?? identityOf(reading);
      const renamed: Reading = { service, servicePath, entityId, entityType, attrs, original };
      if (reading.time) renamed.time = reading.time;
      if (reading.isTimeRelative) renamed.isTimeRelative = true;
      if (reading.origin) renamed.origin = reading.origin;
      if (reading.urgent) renamed.urgent = true;
      return { reading: renamed, to, matched, filters };
    },
  };
}
