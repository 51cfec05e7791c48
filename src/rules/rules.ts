// The engine: asks the rule sets once for each identity, and applies the remembered answer to each event.
import type { Identity, Reading } from "../event/event.ts";
import { AttributeChanger } from "./attributes.ts";
import { BoundedCache } from "./cache.ts";
import { type AttributeStep, type Draft, IDENTITY_FIELDS, type RuleSet } from "./rule-set.ts";

export interface Routed {
  reading: Reading;
  /** The sinks that get it; empty when it is dropped or routed nowhere. Equal lists are the same array. */
  to: readonly string[];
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
}

const CACHE_BYTES = 24_000_000;
const NOWHERE: readonly string[] = Object.freeze([]);

/** Lengths keep names that hold the separator apart. */
function identityKey(source: string, { service, servicePath, entityId, entityType }: Identity): string {
  const lengths = `${service.length},${servicePath.length},${entityType.length}`;
  return `${source},${lengths},${service}${servicePath}${entityType}${entityId}`;
}

export function createRules(stages: readonly Stage[], sinks: SinkRouting): Rules {
  const sinkNames = Object.keys(sinks);
  const byDefault = sinkNames.filter((name) => !sinks[name]?.routedOnly);
  if (stages.length === 0) return { apply: (reading) => ({ reading, to: byDefault }) };

  const plans = new BoundedCache<Plan>(CACHE_BYTES, 300);
  const routes = new BoundedCache<readonly string[]>(1_000_000, 100);
  const attributes = new AttributeChanger();

  function routeOf({ isDropped, to }: Draft): readonly string[] {
    if (isDropped) return NOWHERE;
    if (to.size === 0) return byDefault;
    const names = sinkNames.filter((name) => to.has(name));
    const key = JSON.stringify(names);
    return routes.get(key) ?? routes.add(key, names);
  }

  function planFor(source: string, { service, servicePath, entityId, entityType }: Identity): Plan {
    const original = { service, servicePath, entityId, entityType };
    const draft: Draft = { source, identity: original, isDropped: false, matched: [], to: new Set(), steps: [] };
    for (const { sources, ruleSet, to = [] } of stages) {
      if (draft.isDropped || (sources && !sources.includes(source))) continue;
      ruleSet?.decide(draft);
      for (const name of to) draft.to.add(name);
    }
    const { identity, steps, matched } = draft;
    const isRenamed = IDENTITY_FIELDS.some((field) => identity[field] !== original[field]);
    return { renaming: isRenamed ? { identity, original } : undefined, steps, matched, to: routeOf(draft) };
  }

  return {
    apply(reading, matched, source = "") {
      const key = identityKey(source, reading);
      const plan = plans.get(key) ?? plans.add(key, planFor(source, reading));
      matched?.push(...plan.matched);
      let { attrs } = reading;
      for (const step of plan.steps) attrs = attributes.apply(step, attrs);
      // A reading that lost its last attribute has nothing left to store.
      const to = attrs.length === 0 && reading.attrs.length > 0 ? NOWHERE : plan.to;
      if (!plan.renaming) return { reading: attrs === reading.attrs ? reading : { ...reading, attrs }, to };
      const { identity, original } = plan.renaming;
      return { reading: { ...reading, ...identity, attrs, original: reading.original ?? original }, to };
    },
  };
}
