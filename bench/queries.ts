// The top customers of a country, from MongoDB: as one pipeline, against filtering there and grouping here.
import assert from "node:assert/strict";
import { cpus, loadavg } from "node:os";
import { parseArgs } from "node:util";
import { MongoClient } from "mongodb";
import { TOP_CUSTOMERS } from "../test/queries/cases.ts";
import { openQuery } from "../test/queries/stores.ts";
import { seededRandom } from "../test/support/basics.ts";
import { TestMongodb, withoutMongodb } from "../test/support/mongodb.ts";

const { values } = parseArgs({ options: { rounds: { type: "string", default: "5" } } });
const rounds = Number(values.rounds);
if (!Number.isInteger(rounds) || rounds < 1 || rounds > 50) throw new Error("--rounds takes a number from 1 to 50");
if (withoutMongodb) throw new Error(withoutMongodb);

const SIZES = [100, 1000, 10_000, 100_000];
const CUSTOMERS = 1000;
const WARM_RUNS = 5;
/** `siddhi` has the ratios published for Siddhi's MongoDB store at 100,000 documents. */
const SHARES = [
  { label: "all", countries: ["LK"], siddhi: { cold: 4.25, warm: 2.2 } },
  { label: "a third", countries: ["LK", "SE", "BR"], siddhi: { cold: 3.6, warm: 1.83 } },
];

function purchases(size: number, countries: string[]) {
  const random = seededRandom(size);
  return Array.from({ length: size }, (_, index) => ({
    purchaseId: `purchase-${index}`,
    customerId: `customer-${Math.floor(random() * CUSTOMERS)}`,
    country: countries[index % countries.length],
    quantity: 1 + Math.floor(random() * 9),
    // Quarters add up exactly in any order, so the two ways must agree to the last digit.
    totalAmount: Math.floor(random() * 4000) / 4,
  }));
}

/** It fetches only the two fields that it needs, and keeps only the totals. */
async function inGateway(url: string, from: string) {
  const client = new MongoClient(url);
  async function run({ country }: { country: string }) {
    const totals = new Map<string, number>();
    const projection = { _id: 0, customerId: 1, totalAmount: 1 };
    for (const { customerId, totalAmount } of await client
      .db()
      .collection(from)
      .find({ country }, { projection })
      .toArray()) {
      totals.set(customerId, (totals.get(customerId) ?? 0) + totalAmount);
    }
    return Array.from(totals, ([customerId, total]) => ({ customerId, total }))
      .filter(({ total }) => total > 0)
      .sort((a, b) => b.total - a.total || (a.customerId < b.customerId ? -1 : 1))
      .slice(0, TOP_CUSTOMERS.limit);
  }
  return { run, [Symbol.asyncDispose]: () => client.close() };
}

const inStore = (url: string, from: string) =>
  openQuery({ type: "mongodb", url }, { ...TOP_CUSTOMERS, from, timeout: "1m" });

const median = (numbers: number[]) => numbers.toSorted((a, b) => a - b)[numbers.length >> 1];

/** A cold run is the first on a new connection. The ways take turns, so that other load falls on both. */
async function measure(url: string, from: string) {
  const ways = [inStore, inGateway].map((open) => ({ open, cold: [] as number[], warm: [] as number[] }));
  let expected: unknown;
  for (let round = 0; round < rounds; round++) {
    for (const { open, cold, warm } of round % 2 ? ways.toReversed() : ways) {
      await using query = await open(url, from);
      for (let run = 0; run <= WARM_RUNS; run++) {
        const startMs = performance.now();
        const rows = await query.run({ country: "LK" });
        (run === 0 ? cold : warm).push(performance.now() - startMs);
        expected ??= rows;
        assert.equal(rows.length, TOP_CUSTOMERS.limit);
        assert.deepEqual(rows, expected);
      }
    }
  }
  return ways.map(({ cold, warm }) => ({ cold: median(cold), warm: median(warm) }));
}

await using server = await TestMongodb.start();
const { version, debug } = await server.use((client) => client.db("admin").command({ buildInfo: 1 }));
console.log(
  `MongoDB ${version}${debug ? " (a debug build)" : ""} on loopback, ${cpus().length} x ${cpus()[0]?.model}, load ${loadavg()[0].toFixed(1)}`,
);
console.log(`${CUSTOMERS} customers, no index. Medians of ${rounds} cold and ${rounds * WARM_RUNS} warm runs.`);
console.log("Cold is the first run on a new connection, with the documents in the server's cache.");
console.log("Siddhi's ratios are as published, from another machine and another baseline.\n");
console.log("| Documents | Matching | Run | In the store, ms | Grouped in the gateway, ms | Ratio | Siddhi's ratio |");
console.log("|---|---|---|---|---|---|---|");
for (const { label, countries, siddhi } of SHARES) {
  for (const size of SIZES) {
    const from = `Purchase-${size}-${countries.length}`;
    await server.use((client) => client.db("shop").collection(from).insertMany(purchases(size, countries)));
    const [store, gateway] = await measure(server.urlOf("shop"), from);
    for (const run of ["cold", "warm"] as const) {
      const times = [store[run].toFixed(1), gateway[run].toFixed(1), (gateway[run] / store[run]).toFixed(2)];
      const cells = [size.toLocaleString("en"), label, run, ...times, size === 100_000 ? siddhi[run] : ""];
      console.log(`| ${cells.join(" | ")} |`);
    }
  }
}
