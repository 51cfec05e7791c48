// The engine: asks the rule sets once for each identity, and applies the remembered answer to each event.
import type { Attribute, Identity, Reading } from "../event/event.ts";
import { BoundedCache } from "../runtime/cache.ts";
import { AttributeChanger } from "./attributes.ts";
import {
  type AttributeStep,
  type Condition,
  type Dedupe,
  type Draft,
  IDENTITY_FIELDS,
  type RuleSet,
} from "./rule-set.ts";

/** What the rules leave to processing, since it takes a memory. */
export interface Filters {
  dedupe: Dedupe | undefined;
  hasDeadband: boolean;
}

export interface Routed {
  reading: Reading;
  /** The sinks that get it; empty when it is dropped or routed nowhere. Equal lists are the same array. */
  to: readonly string[];
  filters?: Filters | undefined;
}

export interface Rules {
  /**
   * Never changes the reading that it is given. `matched` collects the names of the rules that applied, and `source`
   * names the source that took the message. Throws a Refusal if a Cygnus pattern runs past its limit.
   */
  apply(reading: Reading, matched?: string[], source?: string): Routed;
}

/** One entry of the configuration's `rules`. */
export interface Stage {
  /** Unset, it applies to the events of every source. */
  sources?: readonly string[] | undefined;
  ruleSet?: RuleSet | undefined;
  to?: readonly string[] | undefined;
}

export type SinkRouting = Readonly<Record<string, { routedOnly: boolean }>>;

interface Plan {
  renaming: { identity: Identity; original: Identity } | undefined;
  steps: readonly AttributeStep[];
  matched: readonly string[];
  to: readonly string[];
  filters: Filters | undefined;
  condition?: undefined;
}

/** Stands in the cache where the plan depends on values. Each answer leads to another key. */
interface Question {
  condition: Condition;
  /** What earlier rules do to the attributes before the test. */
  steps: readonly AttributeStep[];
}

/** The first identity that came with an id, if its plan depends on no value. */
interface Usual extends Omit<Identity, "entityId"> {
  source: string;
  plan: Plan;
}

const CACHE_BYTES = 24_000_000;
const LONGEST_USUAL = 300;

/** The route of a dropped event. Unlike one that merely has no sink, it is in no rollup either. */
export const DROPPED: readonly string[] = Object.freeze([]);

/** No source's name starts with either sign. */
const keyAfter = (key: string, answer: boolean) => (answer ? "+" : "!") + key;

/** Lengths keep names that hold the separator apart. */
export function identityKey(source: string, { service, servicePath, entityId, entityType }: Identity): string {
  const lengths = `${service.length},${servicePath.length},${entityType.length}`;
  return `${source},${lengths},${service}${servicePath}${entityType}${entityId}`;
}

export function createRules(stages: readonly Stage[], sinks: SinkRouting): Rules {
  const sinkNames = Object.keys(sinks);
  const byDefault = sinkNames.filter((name) => !sinks[name]?.routedOnly);
  if (stages.length === 0) return { apply: (reading) => ({ reading, to: byDefault }) };

  const plans = new BoundedCache<Plan | Question>(CACHE_BYTES, 300);
  const routes = new BoundedCache<readonly string[]>(1_000_000, 100);
  /** Spares building a key, since an id seldom has a second type, path, service or source. */
  const byId = new BoundedCache<Usual>(CACHE_BYTES / 4, 200);
  const attributes = new AttributeChanger();

  function routeOf({ isDropped, to }: Draft): readonly string[] {
    if (isDropped) return DROPPED;
    if (to.size === 0) return byDefault;
    const names = sinkNames.filter((name) => to.has(name));
    const key = JSON.stringify(names);
    return routes.get(key) ?? routes.add(key, names);
  }

  function afterSteps(steps: readonly AttributeStep[], given: Attribute[]): Attribute[] {
    let attrs = given;
    for (const step of steps) attrs = attributes.apply(step, attrs);
    return attrs;
  }

  /** Follows the cached questions to the plan that this reading's values lead to. */
  function planOf(source: string, reading: Reading): Plan {
    const { service, servicePath, entityId, entityType } = reading;
    const usual = byId.get(entityId);
    const isUsual = usual?.entityType === entityType && usual.servicePath === servicePath && usual.service === service;
    if (isUsual && usual.source === source) return usual.plan;
    let key = identityKey(source, reading);
    const first = plans.get(key);
    if (first && !first.condition && !usual && key.length <= LONGEST_USUAL) {
      byId.add(entityId, { source, service, servicePath, entityType, plan: first });
    }
    for (let found = first; found; found = plans.get(key)) {
      if (!found.condition) return found;
      key = keyAfter(key, found.condition(afterSteps(found.steps, reading.attrs)));
    }
    key = identityKey(source, reading);
    const plan = planFor(source, reading, (question) => {
      if (!plans.get(key)) plans.add(key, question);
      const answer = question.condition(afterSteps(question.steps, reading.attrs));
      key = keyAfter(key, answer);
      return answer;
    });
    return plans.get(key) ? plan : (plans.add(key, plan) as Plan);
  }

  function planFor(source: string, given: Identity, ask: (question: Question) => boolean): Plan {
    const { service, servicePath, entityId, entityType } = given;
    const original = { service, servicePath, entityId, entityType };
    const draft: Draft = {
      source,
      identity: original,
      isDropped: false,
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
    const { identity, steps, matched, dedupe, hasDeadband = false } = draft;
    const filters = dedupe || hasDeadband ? { dedupe, hasDeadband } : undefined;
    const isRenamed = IDENTITY_FIELDS.some((field) => identity[field] !== original[field]);
    return { renaming: isRenamed ? { identity, original } : undefined, steps, matched, to: routeOf(draft), filters };
  }

  return {
    apply(reading, matched, source = "") {
      const plan = planOf(source, reading);
      const { filters } = plan;
      for (const name of plan.matched) matched?.push(name);
      const attrs = afterSteps(plan.steps, reading.attrs);
      // A reading that lost its last attribute has nothing left to store.
      const to = attrs.length === 0 && reading.attrs.length > 0 ? DROPPED : plan.to;
      if (!plan.renaming) return { reading: attrs === reading.attrs ? reading : { ...reading, attrs }, to, filters };
      const { identity, original } = plan.renaming;
      // Spelt out, since spreading both objects would cost more than all else here.
      const { service, servicePath, entityId, entityType } = identity;
      const renamed: Reading = {
        service,
        servicePath,
        entityId,
        entityType,
        attrs,
        original: reading.original ?? original,
      };
      if (reading.time) renamed.time = reading.time;
      if (reading.origin) renamed.origin = reading.origin;
      return { reading: renamed, to, filters };
    },
  };
}
