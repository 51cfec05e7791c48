import { BoundedCache } from "../base/cache.ts";
import type { Attribute } from "../event/event.ts";
import { type MarkedAttribute, mergeSettings, type Pending } from "./extension.ts";
import type { AttributeChange, AttributeStep } from "./rule-set.ts";
import type { Conversion } from "./values.ts";

const CACHE_BYTES = 4_000_000;

type Change = AttributeChange | "drop" | "keep";

/** An attribute, what a rule wants for it, and the name that it gets once clashes are settled. */
interface Claim {
  attribute: Attribute;
  wanted: AttributeChange;
  name: string;
}

/** For the usual short reading, comparing is cheaper than the Map that settling takes. */
function mayClash(claims: readonly Claim[]): boolean {
  const isContested = (claim: Claim) => claims.some((other) => other !== claim && other.name === claim.name);
  return claims.length > 16 || claims.some((claim) => claim.name !== claim.attribute.name && isContested(claim));
}

/** Attributes that keep their name hold it first, then the renamed ones in order. The others fall back. */
function settleNames(claims: readonly Claim[]): void {
  const holders = new Map<string, Claim>();
  for (const claim of claims) if (claim.name === claim.attribute.name) holders.set(claim.name, claim);
  for (const claim of claims) {
    if (claim.name === claim.attribute.name) continue;
    if (!holders.has(claim.name)) {
      holders.set(claim.name, claim);
      continue;
    }
    // Going back to its old name may push out one that had just taken it, and so on.
    for (let loser: Claim | undefined = claim; loser; ) {
      loser.name = loser.attribute.name;
      const next = holders.get(loser.name);
      holders.set(loser.name, loser);
      loser = next;
    }
  }
}

function converted(attribute: Attribute, convert: Conversion): Pending {
  return (past) => {
    const value = past.valueOf(attribute);
    return value === undefined ? undefined : convert(value);
  };
}

function granted({ attribute, wanted, name }: Claim): Attribute {
  if (wanted === attribute) return attribute;
  const result: MarkedAttribute = { ...attribute, name };
  const { convert } = wanted;
  if (convert && result.pending) result.pending = converted(attribute, convert);
  else if (convert) result.value = convert(attribute.value);
  if (wanted.settings) result.settings = mergeSettings(result.settings, wanted.settings);
  if (wanted.type !== undefined) result.type = wanted.type;
  if (name !== wanted.name) result.wantedName = wanted.name;
  else if (result.wantedName !== undefined && name !== attribute.name) delete result.wantedName;
  if (name !== attribute.name || wanted.type !== attribute.type) {
    const { name: oldName, type } = attribute;
    result.original ??= type === undefined ? { name: oldName } : { name: oldName, type };
  }
  return result;
}

/** Applies steps to attributes, and remembers what each step made of each name. */
export class AttributeChanger {
  private readonly changes = new BoundedCache<Change>(CACHE_BYTES, 150);

  /** Gives the same array if nothing changes. */
  apply(step: AttributeStep, attrs: Attribute[]): Attribute[] {
    const changed = step.change ? this.changed(step, attrs) : attrs;
    return step.compute ? step.compute(changed, attrs) : changed;
  }

  /** For attributes that rules have been through before: names, types and casts apply, and nothing is worked out twice. */
  applyAgain({ key, change, computed = [] }: AttributeStep, attrs: Attribute[]): Attribute[] {
    if (!change) return attrs;
    const again: AttributeStep = {
      key: `again/${key}`,
      change(attribute) {
        // Its value came after the changes the first time.
        if (computed.includes(attribute.name)) return attribute;
        const wanted = change(attribute);
        return wanted === "drop" ? wanted : { name: wanted.name, type: wanted.type, convert: wanted.reconvert };
      },
    };
    return this.changed(again, attrs);
  }

  private changed(step: AttributeStep, attrs: Attribute[]): Attribute[] {
    const claims: Claim[] = [];
    let isChanged = false;
    for (const attribute of attrs) {
      const change = this.changeOf(step, attribute);
      isChanged ||= change !== "keep";
      if (change === "drop") continue;
      const wanted = change === "keep" ? (attribute as AttributeChange) : change;
      claims.push({ attribute, wanted, name: wanted.name });
    }
    if (!isChanged) return attrs;
    if (mayClash(claims)) settleNames(claims);
    return claims.map(granted);
  }

  private changeOf(step: AttributeStep, { name, type }: Attribute): Change {
    const key = type === undefined ? `${step.key}:${name}` : `${step.key}${type.length}:${type}${name}`;
    const known = this.changes.get(key);
    if (known) return known;
    const change = step.change?.({ name, type }) ?? { name, type };
    const isSame = change !== "drop" && change.name === name && change.type === type;
    return this.changes.add(key, isSame && !change.convert && !change.settings ? "keep" : change);
  }
}
