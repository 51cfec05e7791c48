// A rule's `compute`. What needs only the event is worked out at once, so that later rules see it. What looks back at
// the entity's last event stays pending: it goes through the later rules without a value, and processing gives it one.
import type { Attribute } from "../event/event.ts";
import { type Expression, type Outcome, Unfit } from "./expressions/expression.ts";
import { type MarkedAttribute, mergeSettings, type Pending, type StepSettings } from "./extension.ts";
import type { AttributeStep } from "./rule-set.ts";

export interface Formula {
  name: string;
  expression: Expression;
}

const named = (attrs: readonly MarkedAttribute[], wanted: string) => attrs.find(({ name }) => name === wanted);

/** The rule's `attributes` come first, but an attribute that they renamed or dropped can still be read. */
function inputsOf({ inputs }: Expression, attrs: readonly Attribute[], before: readonly Attribute[]) {
  const found: MarkedAttribute[] = [];
  for (const { attribute } of inputs) {
    const input = named(attrs, attribute) ?? named(before, attribute);
    if (input) found.push(input);
  }
  return found;
}

function pendingOf({ name, expression }: Formula, inputs: readonly Attribute[], replaced?: Attribute): Pending {
  // In `"energy": "delta(energy)"`, the counter's reading must not pass for the first delta.
  const fallback = expression.inputs.some((input) => input.lookBack && input.attribute === name) ? undefined : replaced;
  return (past) => {
    const outcome = past.evaluate(name, expression, inputs);
    return outcome ?? (fallback && past.valueOf(fallback));
  };
}

function computed(
  formula: Formula,
  attrs: readonly Attribute[],
  before: readonly Attribute[],
): MarkedAttribute | undefined {
  const { name, expression } = formula;
  const inputs = inputsOf(expression, attrs, before);
  const mustWait = expression.looksBack || inputs.some((input) => input.pending);
  const value: Outcome = mustWait ? undefined : expression.evaluate(inputs);
  // One that failed is tried again in processing, which counts and logs such things.
  if (mustWait || value instanceof Unfit) {
    return { name, value: null, pending: pendingOf(formula, inputs, named(attrs, name)) };
  }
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
      const attribute = computed(formula, attrs, before);
      if (!attribute) continue;
      const index = attrs.findIndex(({ name }) => name === attribute.name);
      const merged = mergeSettings(attrs[index]?.settings, settings);
      if (merged) attribute.settings = merged;
      attrs[index < 0 ? attrs.length : index] = attribute;
    }
    return attrs;
  };
}
