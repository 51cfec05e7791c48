// The engine: asks the rule sets once for each identity, and applies the remembered answer to each event.
import { type Attribute, type Identity, isSameKind, type Reading } from "../event/event.ts";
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

/** It has the identity that the rules give. Each event reads it from cold memory, so it lies in as few objects as can be. */
interface Plan extends Identity {
  source: string;
  original: Identity;
  isRenamed: boolean;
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

const CACHE_BYTES = 24_000_000;
const LONGEST_USUAL = 300;
const NO_STEPS: readonly AttributeStep[] = [];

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
  const lists = new BoundedCache<readonly string[]>(1_000_000, 100);
  /** The first plan of an id that depends on no value. It spares building a key, as an id seldom has a second. */
  const byId = new BoundedCache<Plan>(CACHE_BYTES / 4, 200);
  const attributes = new AttributeChanger();

  function shared(names: readonly string[]): readonly string[] {
    const key = JSON.stringify(names);
    return lists.get(key) ?? lists.add(key, names);
  }

  function routeOf({ isDropped, to }: Draft): readonly string[] {
    if (isDropped) return DROPPED;
    if (to.size === 0) return byDefault;
    return shared(sinkNames.filter((name) => to.has(name)));
  }

  function afterSteps(steps: readonly AttributeStep[], given: Attribute[]): Attribute[] {
    let attrs = given;
    for (const step of steps) attrs = attributes.apply(step, attrs);
    return attrs;
  }

  function planOf(source: string, reading: Reading): Plan {
    const usual = byId.get(reading.entityId);
    if (usual?.source === source && isSameKind(usual.original, reading)) return usual;
    return lookUpPlan(source, reading, usual === undefined);
  }

  /** Follows the cached questions to the plan that this reading's values lead to. */
  function lookUpPlan(source: string, reading: Reading, isFirstOfId: boolean): Plan {
    let key = identityKey(source, reading);
    const first = plans.get(key);
    if (first && !first.condition && isFirstOfId && key.length <= LONGEST_USUAL) byId.add(reading.entityId, first);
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
    return {
      service: identity.service,
      servicePath: identity.servicePath,
      entityId: identity.entityId,
      entityType: identity.entityType,
      source,
      original,
      isRenamed,
      steps: steps.length > 0 ? steps : NO_STEPS,
      matched: shared(matched),
      to: routeOf(draft),
      filters,
    };
  }

  return {
    apply(reading, matched, source = "") {
      const plan = planOf(source, reading);
      const { filters } = plan;
      for (const name of plan.matched) matched?.push(name);
      const attrs = afterSteps(plan.steps, reading.attrs);
      // A reading that lost its last attribute has nothing left to store.
      const to = attrs.length === 0 && reading.attrs.length > 0 ? DROPPED : plan.to;
      if (!plan.isRenamed) return { reading: attrs === reading.attrs ? reading : { ...reading, attrs }, to, filters };
      // Spelt out, since spreading both objects would cost more than all else here.
      const { service, servicePath, entityId, entityType } = plan;
      const original = reading.original ?? plan.original;
      const renamed: Reading = { service, servicePath, entityId, entityType, attrs, original };
      if (reading.time) renamed.time = reading.time;
      if (reading.origin) renamed.origin = reading.origin;
      return { reading: renamed, to, filters };
    },
  };
}
