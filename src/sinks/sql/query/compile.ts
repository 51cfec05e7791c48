// A plan as one SELECT, for a table whose columns are known.
import { sql } from "kysely";
import { suggestion } from "../../../base/document/nearest.ts";
import { type Condition, isSameTerm, type QueryPlan, type Term } from "../../../contracts/query/plan.ts";
import type { ColumnType, TableName } from "../dialect.ts";
import { tableId } from "../statements.ts";
import { conditionSql, type Kind, Slot, type Typed } from "./conditions.ts";
import type { Flavour, QueryColumn, Sql } from "./flavour.ts";

export interface Select {
  readonly statement: Sql;
  /** In the order of the statement's columns. */
  readonly outputs: readonly { name: string; kind: Kind }[];
}

const KINDS: Record<ColumnType["kind"], Kind> = {
  text: "text",
  other: "text",
  double: "double",
  float: "double",
  integer: "exact",
  decimal: "exact",
  bool: "boolean",
  time: "time",
  json: "json",
  any: "any",
  computed: "any",
};

const clause = (words: Sql, parts: readonly Sql[], between = sql`, `) =>
  parts.length > 0 ? sql` ${words} ${sql.join(parts, between)}` : sql``;

export function compileSelect(
  plan: QueryPlan,
  table: TableName,
  columns: readonly QueryColumn[],
  flavour: Flavour,
): Select {
  function field(name: string): Typed {
    // PostgreSQL lower-cases a name that was not quoted, and the other SQL stores ignore a column's case.
    const column =
      columns.find((known) => known.name === name) ??
      columns.find((known) => known.name.toLowerCase() === name.toLowerCase());
    const names = columns.map((known) => known.name);
    if (!column) throw new Error(`"${plan.from}" has no column "${name}": ${suggestion(name, names, "columns")}`);
    const { type, isNullable } = column;
    const kind = KINDS[type.kind];
    // With its table, a column is never taken for a result of the same name.
    const value = flavour.value(sql.id("t", column.name), column);
    if (kind === "text") return { kind, isNullable, value: flavour.exact(value), indexed: value };
    return { kind, isNullable, value, isInt64: type.kind === "integer" && type.below === 2n ** 63n };
  }

  function comparable(name: string): Typed {
    const typed = field(name);
    if (typed.kind !== "json") return typed;
    throw new Error(`the column "${name}" holds JSON, which a query can only select, count or test for null`);
  }

  function typedTerm({ field: name, aggregate }: Term): Typed {
    if (!aggregate) return comparable(name);
    if (aggregate === "count") {
      const counted = name === "*" ? undefined : field(name);
      return { kind: "exact", value: sql`count(${counted?.indexed ?? counted?.value ?? sql`*`})` };
    }
    const { kind, value } = comparable(name);
    if (aggregate === "countDistinct") return { kind: "exact", value: sql`count(distinct ${value})` };
    if (aggregate === "min" || aggregate === "max") {
      return { kind, value: sql`${sql.raw(aggregate)}(${value})`, isNullable: true };
    }
    if (kind !== "double" && kind !== "exact" && kind !== "any") {
      throw new Error(`the column "${name}" holds no numbers, so it has no ${aggregate}`);
    }
    if (aggregate === "avg") return { kind: "double", value: flavour.average(value), isNullable: true };
    return { kind, value: sql`sum(${value})`, isNullable: true };
  }

  const shown = (term: Term) => (term.aggregate || plan.isGrouped ? typedTerm(term) : field(term.field));
  const tests = (conditions: readonly Condition[], typedOf: (condition: Condition) => Typed) =>
    conditions.map((condition) => conditionSql(flavour, typedOf(condition), condition));
  const outputs = plan.outputs.length > 0 ? plan.outputs : columns.map(({ name }) => ({ name, field: name }));
  const where = tests(plan.where, ({ term, test }) =>
    test === "null" || test === "present" ? field(term.field) : comparable(term.field),
  );
  let source = sql`${tableId(table)} as t${clause(sql`where`, where, sql` and `)}`;
  let outer = { shown, compared: typedTerm };

  if (plan.isGrouped) {
    // Groups are made in a subquery, since the stores differ in what HAVING may refer to.
    const made = outputs.map((term, index) => sql`${typedTerm(term).value} as ${sql.id(`c${index}`)}`);
    const keys = plan.groupBy.map((name) =>
      sql.lit(1 + outputs.findIndex((term) => isSameTerm(term, { field: name }))),
    );
    const groups = sql`(select ${sql.join(made)} from ${source}${clause(sql`group by`, keys)}) as g`;
    const ofGroup = (term: Term): Typed => {
      const { kind, isNullable } = typedTerm(term);
      return { kind, isNullable, value: sql.id("g", `c${outputs.findIndex((known) => isSameTerm(known, term))}`) };
    };
    const having = tests(plan.having, ({ term }) => ofGroup(term));
    source = sql`${groups}${clause(sql`where`, having, sql` and `)}`;
    outer = { shown: ofGroup, compared: ofGroup };
  }

  const order = plan.order.map(({ term, isDescending }) => {
    const { value, isNullable } = outer.compared(term);
    const nulls = flavour.sortsNullsHigh && isNullable ? (isDescending ? " nulls last" : " nulls first") : "";
    return sql`${value} ${sql.raw((isDescending ? "desc" : "asc") + nulls)}`;
  });
  const results = outputs.map((output) => ({ name: output.name, ...outer.shown(output) }));
  const list = results.map(({ value, indexed }, index) => sql`${indexed ?? value} as ${sql.id(`r${index}`)}`);
  const count = (key: "limit" | "offset") => new Slot((args) => flavour.exactNumber(args[key]));
  const page = sql`limit ${count("limit")} offset ${count("offset")}`;
  const select = sql`select ${sql.join(list)} from ${source}${clause(sql`order by`, order)} ${page}`;
  return { statement: flavour.wrap?.(select) ?? select, outputs: results };
}
