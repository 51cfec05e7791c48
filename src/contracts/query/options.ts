// What the configuration's `queries` may say.
import * as v from "valibot";
import { described, text, wholeNumber } from "../../base/options.ts";
import { someTime } from "../../rules/options.ts";

export const AGGREGATES = ["sum", "avg", "min", "max", "count", "countDistinct"] as const;
export const PARAMETER_TYPES = ["text", "number", "boolean", "time"] as const;
export const PLACEHOLDER = /^\{([\p{L}_][\p{L}\p{N}_.-]*)\}$/u;

const LONGEST_TIMEOUT_MS = 120_000;

/** MongoDB would take a name that starts with $ for an operator. */
const field = v.pipe(
  v.string(),
  v.regex(/^[^$.\0][^.\0]*(\.[^$.\0][^.\0]*)*$/, "a field's name, of which no part is empty or starts with $"),
);
const present = v.union([v.string(), v.number(), v.boolean()]);
const operand = (description: string) => described(description, v.optional(present));
const nullable = (description: string) =>
  described(description, v.optional(v.union([v.string(), v.number(), v.boolean(), v.null()])));
const list = (description: string) =>
  described(description, v.optional(v.pipe(v.array(present), v.nonEmpty("at least one value"))));

const tests = v.pipe(
  v.strictObject({
    eq: nullable("Equal to this. `null` finds the rows without a value."),
    ne: nullable("Has a value, and not this one. `null` finds all the rows with a value."),
    gt: operand("Above this."),
    gte: operand("This or above."),
    lt: operand("Below this."),
    lte: operand("This or below."),
    in: list("Equal to one of these."),
    notIn: list("Has a value, and none of these."),
  }),
  v.minEntries(1, 'a test such as { "eq": 1 }'),
);
export type Tests = v.InferOutput<typeof tests>;

const aggregate = v.pipe(
  v.strictObject({
    sum: described("The sum of this field.", v.optional(field)),
    avg: described("The mean of this field.", v.optional(field)),
    min: described("The least of this field.", v.optional(field)),
    max: described("The greatest of this field.", v.optional(field)),
    count: described("How many rows have a value in this field, or with `*` how many there are.", v.optional(field)),
    countDistinct: described("How many different values this field has.", v.optional(field)),
  }),
  v.entries(1, 'one function, such as { "sum": "amount" }'),
);

const placeholder = v.pipe(v.string(), v.regex(PLACEHOLDER, 'a whole number, or a parameter such as "{count}"'));

export const queryOptions = v.strictObject({
  sink: described("The `postgres`, `mysql`, `libsql` or `mongodb` sink whose store is asked.", text),
  from: described("The table, view or collection.", text),
  schema: described(
    "PostgreSQL's schema, or the database in MySQL and MongoDB. By default the URL's.",
    v.optional(text),
  ),
  parameters: described(
    "Types and defaults. A parameter is any value written as `{name}`, and needs no entry here.",
    v.optional(
      v.record(
        text,
        v.strictObject({
          type: described(
            "By default, that of the field it is compared with.",
            v.optional(v.picklist(PARAMETER_TYPES)),
          ),
          default: operand("Without one, the parameter must be given."),
        }),
      ),
      {},
    ),
  ),
  where: described("Tests by field, all of which a row must pass.", v.optional(v.record(field, tests), {})),
  groupBy: described("Gives a row for each combination of these fields.", v.optional(v.array(field), [])),
  select: described(
    "A list of fields, or names that each have a field or an aggregate. By default all fields, or those of `groupBy`.",
    v.optional(v.union([v.array(field), v.record(text, v.union([field, aggregate]))]), []),
  ),
  having: described(
    "Tests by the result's names, all of which a group must pass.",
    v.optional(v.record(text, tests), {}),
  ),
  orderBy: described(
    'Such as `[{ "total": "desc" }]`.',
    v.optional(
      v.array(v.pipe(v.record(text, v.picklist(["asc", "desc"])), v.entries(1, "one name in each object"))),
      [],
    ),
  ),
  limit: described("Gives only so many rows.", v.optional(v.union([wholeNumber(1), placeholder]))),
  offset: described("Leaves out so many rows first.", v.optional(v.union([wholeNumber(0), placeholder]), 0)),
  maxRows: described("A result with more rows is an error.", v.optional(wholeNumber(1, 100_000), 10_000)),
  timeout: described(
    "The store's work is stopped after this long.",
    v.optional(v.pipe(someTime, v.maxValue(LONGEST_TIMEOUT_MS, "a duration of at most 2m")), "10s"),
  ),
});
export type QueryOptions = v.InferOutput<typeof queryOptions>;
