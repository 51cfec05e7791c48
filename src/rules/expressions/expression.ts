// Expressions over an event's attributes, for `compute`, `when.if` and alarms.
import { suggestion } from "../../base/document/nearest.ts";
import { errorText } from "../../base/errors.ts";
import type { Attribute, Value } from "../../event/event.ts";
import { exactInteger } from "../../event/values.ts";
import { withoutNoise } from "../decimals.ts";
import { celEnvironment, FUNCTION_NAMES } from "./environment.ts";
import { type Input, LOOK_BACKS, type LookBackName, rewrite } from "./rewrite.ts";

/** The attributes don't suit the expression, such as text where it needs a number. */
export class Unfit {
  constructor(readonly reason: string) {}
}

/** Undefined is "no value": an attribute is missing, or a number is not finite. */
export type Outcome = Value | undefined | Unfit;

export type LookBack = (name: LookBackName, attribute: Attribute) => Outcome;

export interface Expression {
  readonly inputs: readonly Input[];
  /** Whether it uses `previous` or its kin, which only processing can answer. */
  readonly looksBack: boolean;
  /** Never throws. */
  evaluate(attrs: readonly Attribute[], lookBack?: LookBack): Outcome;
}

interface CelError {
  code?: string;
  summary?: string;
  range?: { start: number };
}

const MISSING_PARTS = ["no_such_key", "index_out_of_bounds"];

/** The library's words, with the field's names for the types. */
const reasonOf = (error: unknown) =>
  ((error as CelError).summary ?? errorText(error)).replace(/dyn<(\w+)>/g, "$1").replace(/\bdouble\b/g, "number");

function parse(source: string) {
  try {
    return celEnvironment().parse(source);
  } catch (error) {
    const at = (error as CelError).range?.start;
    const hint = source[at ?? -1] === "^" || source.includes("**") ? "; a power is pow(x, y)" : "";
    const place = at === undefined ? "" : ` at character ${at + 1}`;
    throw new Error(`the expression can't be read${place}: ${reasonOf(error)}${hint}`);
  }
}

function typeMistake(error: unknown): Error {
  const reason = reasonOf(error);
  const [, name] = /overload for '(\w+)\(/.exec(reason) ?? [];
  const known = [...FUNCTION_NAMES, ...LOOK_BACKS, "has", "size", "int", "double", "string", "bool"];
  if (name === undefined || known.includes(name)) return new Error(`the expression can't be worked out: ${reason}`);
  return new Error(`there is no function ${name}(): ${suggestion(name, known, "functions")}`);
}

/** Undefined for what JSON cannot hold. */
function valueFrom(result: unknown): Value | undefined {
  if (typeof result === "number") return Number.isFinite(result) ? withoutNoise(result) : undefined;
  if (typeof result === "bigint") return exactInteger(result);
  if (typeof result !== "object" || result === null) return result as Value;
  if (result instanceof Date) return Number.isNaN(result.getTime()) ? undefined : result.toISOString();
  if (Array.isArray(result)) return result.map((item) => valueFrom(item) ?? null);
  if (Object.getPrototypeOf(result) !== Object.prototype) throw new Error("its result is no JSON value");
  return Object.fromEntries(Object.entries(result).map(([name, item]) => [name, valueFrom(item) ?? null]));
}

function inputValue(input: Input, attrs: readonly Attribute[], lookBack: LookBack | undefined): Outcome {
  const found = attrs.find(({ name }) => name === input.attribute);
  const isMissing = !found || found.value === null;
  const value = isMissing ? undefined : input.lookBack ? lookBack?.(input.lookBack, found) : found.value;
  if (input.isTest) return value !== undefined;
  return typeof value === "bigint" ? Number(value) : value;
}

/** Throws the reason if it is not valid. A `condition` must give true or false. */
export function compileExpression(source: string, kind: "value" | "condition"): Expression {
  const { text, inputs, needsAllInputs } = rewrite(source, parse(source).ast);
  const run = parse(text);
  const { valid, type, error } = run.check();
  if (!valid) throw typeMistake(error);
  if (kind === "condition" && type !== "bool" && type !== "dyn") {
    throw new Error("expected a condition that is true or false, such as level > 4");
  }

  function evaluate(attrs: readonly Attribute[], lookBack?: LookBack): Outcome {
    const variables: Record<string, Value> = {};
    let missing = 0;
    let unfit: Unfit | undefined;
    // Every input is read, even when the answer is plain, since looking back also notes the value for the next event.
    for (const input of inputs) {
      const value = inputValue(input, attrs, lookBack);
      if (value === undefined) missing++;
      else if (value instanceof Unfit) unfit = value;
      else variables[input.variable] = value;
    }
    // The library would throw, which is slow, and most events lack some rule's attributes.
    if (unfit || (missing > 0 && (needsAllInputs || missing === inputs.length))) return unfit;
    try {
      const value = valueFrom(run(variables)) ?? undefined;
      const isUnfit = kind === "condition" && value !== undefined && typeof value !== "boolean";
      return isUnfit ? new Unfit("it is neither true nor false") : value;
    } catch (error) {
      return missing > 0 || MISSING_PARTS.includes((error as CelError).code ?? "")
        ? undefined
        : new Unfit(reasonOf(error));
    }
  }

  return { inputs, looksBack: inputs.some((input) => input.lookBack), evaluate };
}
