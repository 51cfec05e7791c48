// A rule's `compute`. What needs only the event is worked out at once, so that later rules see it. What looks back at
// the entity's last event stays pending: it goes through the later rules without a value, and processing gives it one.
import type { Attribute } from "../event/event.ts";
import { type Expression, type Outcome, Unfit } from "./expressions/expression.ts";
import { isPending, type MarkedAttribute, mergeSettings, type Pending, type StepSettings } from "./extension.ts";
import type { AttributeStep } from "./rule-set.ts";

export interface Formula {
  name: string;
  expression: Expression;
}

function pendingOf({ name, expression }: Formula, inputs: readonly Attribute[], replaced?: Attribute): Pending {
  // In `"energy": "delta(energy)"`, the counter's reading must not pass for the first delta.
  const fallback = expression.inputs.some((input) => input.lookBack && input.attribute === name) ? undefined : replaced;
  return (past) => {
    const outcome = past.evaluate(name, expression, inputs);
    return outcome ?? (fallback && past.valueOf(fallback));
  };
}

/** Undefined if it has no value. Of two attributes with one name in `readable`, the first counts. */
function computed(
  formula: Formula,
  readable: MarkedAttribute[],
  replaced: Attribute | undefined,
): MarkedAttribute | undefined {
  const { name, expression } = formula;
  const inputs = () =>
    expression.inputs.flatMap(({ attribute }) => readable.find((each) => each.name === attribute) ?? []);
  const mustWait = expression.looksBack || (readable.some(isPending) && inputs().some(isPending));
  const value: Outcome = mustWait ? undefined : expression.evaluate(readable);
  // One that failed is tried again in processing, which counts and logs such things.
  if (mustWait || value instanceof Unfit) return { name, value: null, pending: pendingOf(formula, inputs(), replaced) };
  return value === undefined ? undefined : { name, value };
}

/** `settingsOf` gives what the rule's `attributes` set for a name, such as a deadband. */
export function compileCompute(
  formulas: readonly Formula[],
  settingsOf: (name: string) => StepSettings | undefined,
): NonNullable<AttributeStep["compute"]> {
  const all = formulas.map((formula) => ({ formula, settings: settingsOf(formula.name) }));
  return (given, before) => {
    const attrs: MarkedAttribute[] = given.slice();
    for (const { formula, settings } of all) {
      const index = attrs.findIndex(({ name }) => name === formula.name);
      const replaced = index < 0 ? undefined : attrs[index];
      // The rule's `attributes` come first, but one that they renamed or dropped can still be read.
      const attribute = computed(formula, given === before ? attrs : [...attrs, ...before], replaced);
      if (!attribute) continue;
      const merged = mergeSettings(replaced?.settings, settings);
      if (merged) attribute.settings = merged;
      attrs[index < 0 ? attrs.length : index] = attribute;
    }
    return attrs;
  };
}
