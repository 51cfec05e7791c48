// A condition as SQL. Its text depends only on the column's type, and never on a value.
import { sql } from "kysely";
import type { Arguments, Operand, Readings } from "../../../contracts/query/arguments.ts";
import type { Comparison, Condition } from "../../../contracts/query/plan.ts";
import { type Bound, type Flavour, int64Of, type Sql } from "./flavour.ts";

/** `exact` is an integer or a decimal, and `any` is an untyped column of libSQL. */
export type Kind = "text" | "double" | "exact" | "boolean" | "time" | "json" | "any";

export interface Typed {
  readonly kind: Kind;
  readonly value: Sql;
  /** The form for which the store may have an index, where that is not `value`. */
  readonly indexed?: Sql | undefined;
  readonly isInt64?: boolean;
  readonly isNullable?: boolean;
}

/** Stands in the compiled statement for a value that each run binds. */
export class Slot {
  constructor(readonly fill: (args: Arguments) => Bound | undefined) {}
}

const SIGNS = { eq: sql`=`, gt: sql`>`, gte: sql`>=`, lt: sql`<`, lte: sql`<=` };

/** An operand without the reading is NULL, with which nothing compares. */
function slot<K extends keyof Readings>(
  operand: Operand,
  key: K,
  bind: (read: NonNullable<Readings[K]>) => Bound,
): Sql {
  const fill = (args: Arguments) => {
    const read = args.read(operand)[key];
    return read === undefined ? null : bind(read);
  };
  return sql`${new Slot(fill)}`;
}

/** Times compare by the millisecond, as in MongoDB, and in a way that an index can serve. */
function compareTime(flavour: Flavour, value: Sql, test: Comparison | "eq", operand: Operand): Sql {
  const at = (laterMs: number) => slot(operand, "time", (ms) => flavour.timeText(new Date(ms + laterMs).toISOString()));
  if (test === "eq") return sql`(${value} >= ${at(0)} and ${value} < ${at(1)})`;
  const bound = at(test === "gt" || test === "lte" ? 1 : 0);
  return test === "gt" || test === "gte" ? sql`${value} >= ${bound}` : sql`${value} < ${bound}`;
}

function compare(flavour: Flavour, typed: Typed, test: Comparison | "eq", operand: Operand): Sql {
  const { kind, value, indexed, isInt64 } = typed;
  const against = (other: Sql) => sql`${value} ${SIGNS[test]} ${other}`;
  const text = slot(operand, "text", String);
  const exact = flavour.number(slot(operand, "number", flavour.exactNumber), "exact");
  switch (kind) {
    case "time":
      return compareTime(flavour, value, test, operand);
    case "boolean":
      return against(slot(operand, "boolean", Number));
    case "double":
      return against(flavour.number(slot(operand, "number", Number), "double"));
    case "exact": {
      if (!isInt64 || test !== "eq") return against(exact);
      const whole = (number: number | bigint) => (int64Of(number) === undefined ? null : flavour.exactNumber(number));
      return against(flavour.number(slot(operand, "number", whole), "int64"));
    }
    case "any":
      return against(sql`case typeof(${value}) when 'text' then ${text} else ${exact} end`);
    default:
      return test === "eq" && indexed ? sql`(${indexed} = ${text} and ${against(text)})` : against(text);
  }
}

export function conditionSql(flavour: Flavour, typed: Typed, condition: Condition): Sql {
  const present = sql`${typed.indexed ?? typed.value} is not null`;
  switch (condition.test) {
    case "null":
      return sql`${typed.indexed ?? typed.value} is null`;
    case "present":
      return present;
    case "in":
    case "notIn": {
      const isAny = anyOf(condition.operands.map((operand) => compare(flavour, typed, "eq", operand)));
      return condition.test === "in" ? isAny : sql`(${present} and (${isAny}) is not true)`;
    }
    default:
      return compare(flavour, typed, condition.test, condition.operand);
  }
}

/** In halves, since SQLite refuses a chain of a thousand. */
function anyOf(tests: readonly Sql[]): Sql {
  if (tests.length <= 1) return tests[0] ?? sql`false`;
  const half = tests.length >> 1;
  return sql`(${anyOf(tests.slice(0, half))} or ${anyOf(tests.slice(half))})`;
}
