// A rule's tests on the values of attributes.
import type { Attribute, Value } from "../event/event.ts";
import { compileExpression } from "./expressions/expression.ts";
import { attributeValue } from "./fields.ts";
import type { ValueTestOptions } from "./options.ts";
import type { Condition } from "./rule-set.ts";
import { isNumber } from "./values.ts";

type Test = (value: Value) => boolean;

const ORDERINGS = {
  gt: (limit: number) => (value: Value) => isNumber(value) && value > limit,
  gte: (limit: number) => (value: Value) => isNumber(value) && value >= limit,
  lt: (limit: number) => (value: Value) => isNumber(value) && value < limit,
  lte: (limit: number) => (value: Value) => isNumber(value) && value <= limit,
};

function compileTest(options: ValueTestOptions): (value: Value | undefined) => boolean {
  const { eq, ne, in: among, exists = true } = options;
  const tests: Test[] = Object.entries(ORDERINGS).flatMap(([key, ordering]) => {
    const limit = options[key as keyof typeof ORDERINGS];
    return limit === undefined ? [] : [ordering(limit)];
  });
  if (eq !== undefined) tests.push((value) => value === eq);
  if (ne !== undefined) tests.push((value) => value !== ne);
  if (among) tests.push((value) => (among as Value[]).includes(value));
  return (value) => (value === undefined ? !exists : exists && tests.every((test) => test(value)));
}

function compileTests(options: Readonly<Record<string, ValueTestOptions>>): Condition {
  const tests = Object.entries(options).map(([name, test]) => ({ name, holds: compileTest(test) }));
  return (attrs) => tests.every(({ name, holds }) => holds(attributeValue({ attrs }, name)));
}

/** Throws the reason if the expression is not valid. */
export function compileIf(source: string): Condition {
  const { inputs, evaluate } = compileExpression(source, "condition");
  const late = inputs.find(({ lookBack }) => lookBack);
  if (late) throw new Error(`${late.lookBack}() is worked out after the rules: use it in "compute" or in an alarm`);
  return (attrs) => evaluate(attrs) === true;
}

export function compileCondition(tests: Parameters<typeof compileTests>[0] | undefined, test: Condition | undefined) {
  const all = tests && compileTests(tests);
  return all && test ? (attrs: Attribute[]) => all(attrs) && test(attrs) : (all ?? test);
}
