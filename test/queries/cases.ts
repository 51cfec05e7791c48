// Queries on the purchases of stores.ts, and the rows that every store must give.
export const TOP_CUSTOMERS = {
  where: { country: { eq: "{country}" } },
  groupBy: ["customerId"],
  select: { total: { sum: "totalAmount" } },
  having: { total: { gt: 0 } },
  orderBy: [{ total: "desc" }],
  limit: 5,
  offset: 0,
};

export const TOP_IN_LK = [
  { customerId: "007", total: 30.5 },
  { customerId: "ann", total: 30.5 },
  { customerId: "Ann", total: 7 },
  { customerId: null, total: 2 },
];

/** A field, a test, the parameter as a URL gives it, and the ids of the rows that pass. */
export const FILTERS = [
  ["customerId", "eq", "ann", [1, 2]],
  ["customerId", "eq", "007", [6]],
  ["customerId", "eq", "7", [7]],
  ["customerId", "eq", "Zoe", []],
  ["customerId", "eq", "😀", [9]],
  ["customerId", "gt", "ann", [4, 9, 10]],
  ["customerId", "ne", "ann", [3, 4, 5, 6, 7, 9, 10]],
  ["country", "eq", "$country", [7]],
  ["country", "eq", '{"$gt":""}', []],
  ["country", "eq", "x' OR '1'='1", [9]],
  ["country", "eq", "\\' OR 1=1 -- ", []],
  ["country", "eq", "null", []],
  ["country", "eq", "", []],
  ["totalAmount", "gt", "9", [1, 2, 4, 6]],
  ["totalAmount", "lte", "-3e0", [5]],
  ["totalAmount", "eq", "abc", []],
  ["totalAmount", "lt", "abc", []],
  ["totalAmount", "ne", "abc", [1, 2, 3, 4, 5, 6, 8, 9]],
  ["id", "eq", "007", [7]],
  ["id", "eq", "1.5", []],
  ["id", "lt", "2.5", [1, 2]],
  ["id", "eq", "99999999999999999999", []],
  ["id", "gt", "1e300", []],
  ["price", "eq", "19.99", [1, 3]],
  ["price", "gt", "19.99", []],
  ["price", "lte", "0.1", [5]],
  ["serial", "eq", "9007199254740993", [1]],
  ["serial", "gt", "9007199254740992", [1]],
  ["paid", "eq", "true", [1, 3, 6]],
  ["paid", "ne", "true", [2, 5]],
  ["paid", "eq", "1", []],
  ["at", "gte", "2026-03-02", [3, 4, 6]],
  ["at", "gt", "2026-03-02T00:00:00Z", [4, 6]],
  ["at", "eq", "2026-03-01T15:30:00.250+05:30", [2]],
  ["at", "lte", "2026-03-01T11:00:00.25 01:00", [1, 2]],
  ["at", "lt", "2026-02-30", []],
  ["at", "lt", "yesterday", []],
];

const ids = (...list: number[]) => list.map((id) => ({ id }));
const idsWhere = (where: object) => ({ select: ["id"], orderBy: [{ id: "asc" }], where });
const SUMMARY = {
  rows: { count: "*" },
  amounts: { count: "totalAmount" },
  customers: { countDistinct: "customerId" },
  sum: { sum: "totalAmount" },
  mean: { avg: "id" },
  first: { min: "customerId" },
  last: { max: "at" },
  anyPaid: { max: "paid" },
  serials: { sum: "serial" },
};
const NOTHING = { sum: null, first: null, last: null, anyPaid: null, serials: null };

/** What is shown, the query, its parameters and its rows. */
export const CASES = [
  ["the top customers, with a tie", TOP_CUSTOMERS, { country: "LK" }, TOP_IN_LK],
  ["no groups", TOP_CUSTOMERS, { country: "SE" }, []],
  [
    "a page",
    { ...TOP_CUSTOMERS, limit: "{n}", offset: "{skip}" },
    { country: "LK", n: "2", skip: "1" },
    TOP_IN_LK.slice(1, 3),
  ],
  [
    "a parameter in having",
    { ...TOP_CUSTOMERS, having: { total: { gte: "{least}" } } },
    { country: "LK", least: "7" },
    TOP_IN_LK.slice(0, 3),
  ],
  ["a key in having", { ...TOP_CUSTOMERS, having: { customerId: { eq: "Ann" } } }, { country: "LK" }, [TOP_IN_LK[2]]],
  [
    "nulls first, then text by code point",
    { select: ["id"], orderBy: [{ customerId: "asc" }, { id: "desc" }] },
    {},
    ids(8, 6, 7, 3, 5, 2, 1, 4, 10, 9),
  ],
  [
    "nulls last when descending",
    { select: ["id"], orderBy: [{ at: "desc" }, { id: "asc" }], limit: 6 },
    {},
    ids(6, 4, 3, 2, 1, 5),
  ],
  ["null", idsWhere({ totalAmount: { eq: null } }), {}, ids(7, 10)],
  ["not null", idsWhere({ at: { ne: null }, id: { gt: 2, lt: 6 } }), {}, ids(3, 4)],
  [
    "lists",
    idsWhere({ country: { notIn: ["LK", "{other}"] }, id: { in: [1, 4, 7, "9", 10] } }),
    { other: "lk" },
    ids(7, 9),
  ],
  ["a written number is no text", idsWhere({ customerId: { eq: 7 } }), {}, []],
  ["an event's number finds text", idsWhere({ customerId: { eq: "{id}" } }), { id: 7 }, ids(7)],
  [
    "a default",
    { ...idsWhere({ id: { gt: "{after}" } }), parameters: { after: { type: "number", default: 9 } } },
    {},
    ids(10),
  ],
  [
    "every type, and all fields",
    { where: { id: { eq: 1 } } },
    {},
    [
      {
        id: 1,
        customerId: "ann",
        country: "LK",
        totalAmount: 10.5,
        price: 19.99,
        serial: 9007199254740993n,
        paid: true,
        at: "2026-03-01T00:00:00.000Z",
      },
    ],
  ],
  [
    "any name for a result",
    {
      select: { 'a.b "$`?': "at", id: "paid", paid: "id" },
      where: { id: { in: [2, 8] } },
      orderBy: [{ paid: "desc" }],
    },
    {},
    [
      { 'a.b "$`?': null, id: null, paid: 8 },
      { 'a.b "$`?': "2026-03-01T10:00:00.250Z", id: false, paid: 2 },
    ],
  ],
  [
    "aggregates",
    { select: SUMMARY, where: { id: { in: [1, 2, 3, 4, 7, 8] } } },
    {},
    [
      {
        rows: 6,
        amounts: 5,
        customers: 4,
        sum: 139.5,
        mean: 25 / 6,
        first: "7",
        last: "2026-03-03T00:00:00.000Z",
        anyPaid: true,
        serials: 18014398509481988n,
      },
    ],
  ],
  [
    "aggregates of no rows",
    { select: SUMMARY, where: { id: { lt: 0 } } },
    {},
    [{ ...NOTHING, rows: 0, amounts: 0, customers: 0, mean: null }],
  ],
  [
    "aggregates of nulls",
    { select: SUMMARY, where: { id: { eq: 10 } } },
    {},
    [{ ...NOTHING, rows: 1, amounts: 0, customers: 1, mean: 10, first: "bob" }],
  ],
  [
    "two keys, in their own order",
    { groupBy: ["paid", "price"], select: { n: { count: "*" } } },
    {},
    [
      { paid: null, price: null, n: 5 },
      { paid: false, price: 0.1, n: 1 },
      { paid: false, price: 5, n: 1 },
      { paid: true, price: 0.2, n: 1 },
      { paid: true, price: 19.99, n: 2 },
    ],
  ],
];
