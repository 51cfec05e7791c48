// A plan as one aggregation pipeline of MongoDB. Values appear only in $match, under an operator of ours, where
// nothing is read as a field or an expression.
import { Decimal128, type Document, ObjectId } from "mongodb";
import type { Arguments, Readings } from "../../contracts/query/arguments.ts";
import { type Comparison, type Condition, isSameTerm, type QueryPlan, type Term } from "../../contracts/query/plan.ts";
import { toBson } from "./values.ts";

const OBJECT_ID = /^[0-9a-f]{24}$/;

const orNull = (field: string) => ({ $ifNull: [`$${field}`, null] });
const joined = (operator: string, filters: Document[]) => (filters.length === 1 ? filters[0] : { [operator]: filters });

/** MongoDB compares a field only with values of its own type, so each reading finds the fields that it fits. */
function comparison(path: string, test: Comparison | "eq", { text, number, boolean, time }: Readings): Document[] {
  const against = (value: unknown, more?: Document) => ({ [path]: { [`$${test}`]: value, ...more } });
  const isFraction = typeof number === "number" && !Number.isInteger(number);
  const values = [
    text,
    number === undefined || isFraction ? undefined : toBson(number),
    boolean,
    time === undefined ? undefined : new Date(time),
    text !== undefined && OBJECT_ID.test(text) ? new ObjectId(text) : undefined,
  ];
  const filters = values.filter((value) => value !== undefined).map((value) => against(value));
  if (!isFraction) return filters;
  // As a double, 19.99 is not the decimal 19.99.
  const decimal = Decimal128.fromString(String(number));
  return [...filters, against(number, { $not: { $type: "decimal" } }), against(decimal, { $type: "decimal" })];
}

function filterOf(path: string, condition: Condition, args: Arguments): Document | undefined {
  const present = { [path]: { $ne: null } };
  switch (condition.test) {
    case "null":
      return { [path]: { $eq: null } };
    case "present":
      return present;
    case "in":
    case "notIn": {
      const equal = condition.operands.flatMap((operand) => comparison(path, "eq", args.read(operand)));
      return condition.test === "in" ? joined("$or", equal) : { ...present, $nor: equal };
    }
    default:
      return joined("$or", comparison(path, condition.test, args.read(condition.operand)));
  }
}

function matching(conditions: readonly Condition[], pathOf: (term: Term) => string): (args: Arguments) => Document[] {
  const tests = conditions.map((condition) => [pathOf(condition.term), condition] as const);
  if (tests.length === 0) return () => [];
  return (args) => [
    {
      $match: joined(
        "$and",
        tests.flatMap(([path, test]) => filterOf(path, test, args) ?? []),
      ),
    },
  ];
}

/** What `$group` gathers under `name`, and the expression that makes the result of it. */
function gathering(name: string, { field, aggregate }: Term): [Document, unknown] {
  const value = `$${field}`;
  switch (aggregate) {
    case "count": {
      const one = field === "*" ? 1 : { $cond: [{ $eq: [orNull(field), null] }, 0, 1] };
      return [{ [name]: { $sum: one } }, { $ifNull: [`$${name}`, 0] }];
    }
    case "countDistinct":
      return [{ [name]: { $addToSet: value } }, { $size: { $setDifference: [{ $ifNull: [`$${name}`, []] }, [null]] } }];
    case "sum":
      // The sum of no numbers is 0 here and null in SQL. Numbers sort first, so the least value tells if there was one.
      return [
        { [name]: { $sum: value }, [`${name}least`]: { $min: value } },
        { $cond: [{ $isNumber: `$${name}least` }, `$${name}`, null] },
      ];
    default:
      return [{ [name]: { [`$${aggregate}`]: value } }, orNull(name)];
  }
}

function groupStages({ groupBy, outputs }: QueryPlan): Document[] {
  const key = (field: string) => (groupBy.length === 1 ? "$_id" : `$_id.k${groupBy.indexOf(field)}`);
  const [only] = groupBy;
  const several = Object.fromEntries(groupBy.map((field, index) => [`k${index}`, orNull(field)]));
  const $group: Document = { _id: groupBy.length > 1 ? several : only === undefined ? null : `$${only}` };
  const $project: Document = { _id: 0 };
  outputs.forEach((output, index) => {
    const [gathered, result] = output.aggregate ? gathering(`c${index}`, output) : [{}, key(output.field)];
    Object.assign($group, gathered);
    $project[`c${index}`] = result;
  });
  if (groupBy.length > 0) return [{ $group }, { $project }];
  // Aggregates of no documents are still one row.
  const oneRow = { $replaceRoot: { newRoot: { $ifNull: [{ $arrayElemAt: ["$all", 0] }, { none: true }] } } };
  return [{ $facet: { all: [{ $group }] } }, oneRow, { $project }];
}

/** The plan's outputs come as `c0`, `c1` and so on, since a member's name can't be just any text. */
export function compilePipeline(plan: QueryPlan): (args: Arguments) => Document[] {
  const { isGrouped, outputs, order } = plan;
  const pathOf = (term: Term) => (isGrouped ? `c${outputs.findIndex((known) => isSameTerm(known, term))}` : term.field);
  const where = matching(plan.where, ({ field }) => field);
  const having = matching(plan.having, pathOf);
  const groups = isGrouped ? groupStages(plan) : [];
  // An object would put a field named like a number first.
  const $sort = new Map(order.map(({ term, isDescending }) => [pathOf(term), isDescending ? -1 : 1]));
  const chosen = Object.fromEntries(outputs.map(({ field }, index) => [`c${index}`, `$${field}`]));
  return (args) => [
    ...where(args),
    ...groups,
    ...having(args),
    ...(order.length > 0 ? [{ $sort }] : []),
    ...(args.offset > 0 ? [{ $skip: args.offset }] : []),
    { $limit: args.limit },
    ...(isGrouped ? [] : [{ $project: { _id: 0, ...chosen } }]),
  ];
}
