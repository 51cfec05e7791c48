// The engine: asks the rule sets once for each identity, and applies the remembered answer to each event.

import { BoundedCache } from "../base/cache.ts";
import {
  type Attribute,
  type Identity,
  identityOf,
  isSameKind,
  type Kind,
  kindOf,
  type Reading,
} from "../event/event.ts";
import type { Memo } from "../event/message.ts";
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
  /** The names of the rules that applied. */
  matched: readonly string[];
  filters?: Filters | undefined;
}

export interface Rules {
  /**
   * Never changes the reading that it is given. `source` names the source that took the message. Throws a Refusal if a
   * Cygnus pattern runs past its limit.
   */
  apply(reading: Reading, source?: string, memo?: Memo): Routed;
}

/** One entry of the configuration's `rules`. */
export interface Stage {
  /** Unset, it applies to the events of every source. */
  sources?: readonly string[] | undefined;
  ruleSet?: RuleSet | undefined;
  to?: readonly string[] | undefined;
}

export type SinkRouting = Readonly<Record<string, { routedOnly: boolean }>>;

/** What many identities share, so that it stays in the processor's cache. */
interface Treatment {
  /** Tells its engine from those before and after a reload. */
  engine: symbol;
  source: string;
  given: Kind;
  kind: Kind;
  isRenamed: boolean;
  steps: readonly AttributeStep[];
  matched: readonly string[];
  to: readonly string[];
  filters: Filters | undefined;
}

/** Each event reads its plan from cold memory, so that holds no more than is the entity's own. */
interface Plan {
  givenId: string;
  entityId: string;
  treatment: Treatment;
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
const NONE: readonly never[] = [];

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
  if (stages.length === 0) return { apply: (reading) => ({ reading, to: byDefault, matched: NONE }) };

  const plans = new BoundedCache<Plan | Question>(CACHE_BYTES, 300);
  const lists = new BoundedCache<readonly string[]>(1_000_000, 100);
  /** The first plan of an id that depends on no value. It spares building a key, as an id seldom has a second. */
  const byId = new BoundedCache<Plan>(CACHE_BYTES / 4, 200);
  const treatments = new BoundedCache<Treatment>(CACHE_BYTES / 10, 400);
  const attributes = new AttributeChanger();
  const engine = Symbol();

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

  function fits(plan: Plan | undefined, source: string, reading: Reading): plan is Plan {
    if (plan?.givenId !== reading.entityId) return false;
    const { treatment } = plan;
    return treatment.engine === engine && treatment.source === source && isSameKind(treatment.given, reading);
  }

  function planOf(source: string, reading: Reading, memo: Memo | undefined): Plan {
    const noted = memo?.plan as Plan | undefined;
    if (fits(noted, source, reading)) return noted;
    const usual = byId.get(reading.entityId);
    if (!fits(usual, source, reading)) return lookUpPlan(source, reading, usual === undefined);
    if (memo) memo.plan = usual;
    return usual;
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
    const original = identityOf(given);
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
    return { givenId: given.entityId, entityId: draft.identity.entityId, treatment: treatmentOf(original, draft) };
  }

  function treatmentOf(original: Identity, draft: Draft): Treatment {
    const { source, identity, steps, matched, dedupe, hasDeadband = false } = draft;
    const treatment: Treatment = {
      engine,
      source,
      given: kindOf(original),
      kind: kindOf(identity),
      isRenamed: IDENTITY_FIELDS.some((field) => identity[field] !== original[field]),
      steps: steps.length > 0 ? steps : NONE,
      matched: shared(matched),
      to: routeOf(draft),
      filters: dedupe || hasDeadband ? { dedupe, hasDeadband } : undefined,
    };
    const key = JSON.stringify([
      treatment.given,
      treatment.kind,
      source,
      matched,
      treatment.to,
      treatment.isRenamed,
      draft.isDropped,
      steps.map((step) => step.key),
      dedupe?.key,
    ]);
    return treatments.get(key) ?? treatments.add(key, treatment);
  }

  return {
    apply(reading, source = "", memo) {
      const { entityId, treatment } = planOf(source, reading, memo);
      const { matched, filters } = treatment;
      const attrs = afterSteps(treatment.steps, reading.attrs);
      // A reading that lost its last attribute has nothing left to store.
      const to = attrs.length === 0 && reading.attrs.length > 0 ? DROPPED : treatment.to;
      if (!treatment.isRenamed) {
        return { reading: attrs === reading.attrs ? reading : { ...reading, attrs }, to, matched, filters };
      }
      // Spelt out, since spreading both objects would cost more than all else here.
      const { service, servicePath, entityType } = treatment.kind;
      const original = reading.original ?? identityOf(reading);
      const renamed: Reading = { service, servicePath, entityId, entityType, attrs, original };
      if (reading.time) renamed.time = reading.time;
      if (reading.origin) renamed.origin = reading.origin;
      return { reading: renamed, to, matched, filters };
    },
  };
}
