// A query with its names resolved: what each store's compiler starts from.
import type { KeyPath, Mistake } from "../../base/document/document.ts";
import { Mistakes } from "../../base/document/mistakes.ts";
import { suggestion } from "../../base/document/nearest.ts";
import { checkBound, type Operand, type Parameter, readArgument, readLiteral, type Signature } from "./arguments.ts";
import { AGGREGATES, PLACEHOLDER, type QueryOptions, type Tests } from "./options.ts";

export type Aggregate = (typeof AGGREGATES)[number];
export type Comparison = "gt" | "gte" | "lt" | "lte";

/** The field of a count may be `*`. */
export interface Term {
  readonly field: string;
  readonly aggregate?: Aggregate | undefined;
}

export interface Output extends Term {
  readonly name: string;
}

export type Condition = { readonly term: Term } & (
  | { readonly test: "null" | "present" }
  | { readonly test: "in" | "notIn"; readonly operands: readonly Operand[] }
  | { readonly test: Comparison; readonly operand: Operand }
);

export interface QueryPlan extends Signature, Pick<QueryOptions, "from" | "schema" | "groupBy"> {
  readonly where: readonly Condition[];
  /** Also true of aggregates without `groupBy`, which give one row. */
  readonly isGrouped: boolean;
  /** Empty for all fields. */
  readonly outputs: readonly Output[];
  readonly having: readonly Condition[];
  readonly order: readonly { term: Term; isDescending: boolean }[];
  readonly timeoutMs: number;
}

/** Gathers the parameters as the query uses them. */
class Operands {
  readonly parameters = new Map<string, Parameter>();

  constructor(
    private readonly declared: QueryOptions["parameters"],
    private readonly mistakes: Mistakes,
  ) {}

  private use(written: unknown, least?: number): string | undefined {
    const name = typeof written === "string" ? PLACEHOLDER.exec(written)?.[1] : undefined;
    if (name === undefined) return undefined;
    const known = this.parameters.get(name);
    this.parameters.set(name, { ...this.declared[name], ...known, least: known?.least ?? least });
    return name;
  }

  private operand(path: KeyPath, written: string | number | boolean): Operand {
    const parameter = this.use(written);
    if (parameter !== undefined) return { parameter };
    if (typeof written === "number" && Number.isInteger(written) && !Number.isSafeInteger(written)) {
      this.mistakes.add(path, "a number this large is not exact: write it in double quotes");
    }
    if (typeof written !== "string") return { literal: readLiteral(written) };
    if (/\{[\p{L}_][^{}]*\}/u.test(written.replace(/\{\{|\}\}/g, ""))) {
      this.mistakes.add(path, 'a parameter must be the whole value, such as "{name}"; for a plain brace, double it');
    }
    return { literal: readLiteral(written.replace(/([{}])\1/g, "$1")) };
  }

  private asBound(path: KeyPath, operand: Operand): Operand {
    if ("literal" in operand) this.mistakes.attempt(path, operand.literal.text, () => checkBound(operand.literal));
    else this.parameters.set(operand.parameter, { ...this.parameters.get(operand.parameter), isBound: true });
    return { ...operand, isBound: true };
  }

  count(written: number | string, least: number): number | string {
    return this.use(written, least) ?? written;
  }

  conditions(path: KeyPath, term: Term, tests: Tests): Condition[] {
    return (Object.keys(tests) as (keyof Tests)[]).flatMap((test): Condition[] => {
      const written = tests[test];
      if (written === undefined) return [];
      if (written === null) return [{ term, test: test === "eq" ? "null" : "present" }];
      const operands = [written].flat().map((item) => this.operand([...path, test], item));
      if (test === "eq" || test === "in") return [{ term, test: "in", operands }];
      if (test === "ne" || test === "notIn") return [{ term, test: "notIn", operands }];
      return operands.map((operand) => ({ term, test, operand: this.asBound([...path, test], operand) }));
    });
  }

  checkDeclared(): void {
    for (const [name, { default: fallback }] of Object.entries(this.declared)) {
      const parameter = this.parameters.get(name);
      if (!parameter) this.mistakes.add(["parameters", name], `the query has no value "{${name}}": remove this`);
      const read = (given: string) => readArgument(name, given, parameter ?? {});
      this.mistakes.attempt(["parameters", name, "default"], fallback?.toString(), read);
    }
  }
}

function selected({ select }: QueryOptions): { path: KeyPath; output: Output }[] {
  if (Array.isArray(select)) {
    return select.map((field, index) => ({ path: ["select", index], output: { name: field, field } }));
  }
  return Object.entries(select).map(([name, written]) => {
    const path = ["select", name];
    if (typeof written === "string") return { path, output: { name, field: written } };
    const aggregate = AGGREGATES.find((known) => written[known] !== undefined) ?? "count";
    return { path, output: { name, field: written[aggregate] ?? "*", aggregate } };
  });
}

function outputsOf(options: QueryOptions, groupBy: string[], mistakes: Mistakes) {
  const chosen = selected(options);
  const isGrouped = groupBy.length > 0 || chosen.some(({ output }) => output.aggregate);
  const plain = chosen.flatMap(({ output }) => (output.aggregate ? [] : output.field));
  const keys = groupBy.filter((field) => !plain.includes(field)).map((field): Output => ({ name: field, field }));
  for (const { path, output } of chosen) {
    const { name, field, aggregate } = output;
    if (field === "*" && aggregate !== "count") {
      mistakes.add(path, 'only "count" takes "*": for all fields, leave "select" out');
    } else if (isGrouped && !aggregate && !groupBy.includes(field)) {
      mistakes.add(path, `a group has many values of "${field}": add it to "groupBy", or use an aggregate`);
    } else if (keys.some((key) => key.name === name)) {
      mistakes.add(path, 'a field of "groupBy" has this name in the result: choose another');
    }
  }
  return { isGrouped, outputs: [...keys, ...chosen.map(({ output }) => output)] };
}

/** The mistakes' paths start within the query. */
export function planQuery(options: QueryOptions): { plan: QueryPlan; mistakes: Mistake[] } {
  const { from, schema, maxRows, limit } = options;
  const mistakes = new Mistakes();
  const operands = new Operands(options.parameters, mistakes);
  const groupBy = [...new Set(options.groupBy)];
  const { isGrouped, outputs } = outputsOf(options, groupBy, mistakes);

  function termNamed(path: KeyPath, name: string): Term {
    const output = outputs.find((known) => known.name === name);
    const isField = isGrouped ? groupBy.includes(name) : !/(^|\.)(\$|\.|$)/.test(name);
    if (!output && !isField) {
      const names = outputs.map((known) => known.name);
      mistakes.add(path, `the result has no "${name}": ${suggestion(name, names, "names")}`);
    }
    return output ?? { field: name };
  }

  const where = Object.entries(options.where).flatMap(([field, tests]) =>
    operands.conditions(["where", field], { field }, tests),
  );
  const having = Object.entries(options.having).flatMap(([name, tests]) =>
    operands.conditions(["having", name], termNamed(["having", name], name), tests),
  );
  if (having.length > 0 && !isGrouped) mistakes.add(["having"], 'the query makes no groups: use "where"');
  const asked = options.orderBy.flatMap((entry, index) =>
    Object.entries(entry).map(([name, way]) => ({
      term: termNamed(["orderBy", index, name], name),
      isDescending: way === "desc",
    })),
  );
  // The keys settle ties, so that every store cuts a page at the same row.
  const order = [...asked, ...groupBy.map((field) => ({ term: { field }, isDescending: false }))].filter(
    ({ term }, index, all) => all.findIndex((other) => isSameTerm(other.term, term)) === index,
  );
  if (typeof limit === "number" && limit > maxRows) {
    mistakes.add(["limit"], `this is more than "maxRows", which is ${maxRows}: raise that too`);
  }
  const page = { limit: limit && operands.count(limit, 1), offset: operands.count(options.offset, 0) };
  operands.checkDeclared();
  const { parameters } = operands;
  const plan = { from, schema, maxRows, parameters, where, groupBy, isGrouped, outputs, having, order, ...page };
  return { plan: { ...plan, timeoutMs: options.timeout }, mistakes: mistakes.all };
}

export const isSameTerm = (a: Term, b: Term) => a.field === b.field && a.aggregate === b.aggregate;
