import { Binary, BSON, Decimal128, type MongoClient, UUID } from "mongodb";
import { errorText } from "../../base/errors.ts";
import { readNumber } from "../../contracts/query/arguments.ts";
import type { QueryPlan } from "../../contracts/query/plan.ts";
import type { PreparedQuery } from "../../contracts/query/prepared.ts";
import type { Value, ValueObject } from "../../event/event.ts";
import { compilePipeline } from "./pipeline.ts";

const membersOf = (document: object): ValueObject =>
  Object.fromEntries(Object.entries(document).map(([name, member]) => [name, fromBson(member)]));

function fromBson(bson: unknown): Value {
  if (bson === null || bson === undefined) return null;
  if (typeof bson === "string" || typeof bson === "boolean") return bson;
  if (typeof bson === "number") return Number.isFinite(bson) ? bson : null;
  if (typeof bson === "bigint" || bson instanceof Decimal128) return readNumber(String(bson)) ?? null;
  if (bson instanceof Date) return bson.toJSON();
  if (Array.isArray(bson)) return bson.map(fromBson);
  if (bson instanceof Binary && !(bson instanceof UUID)) return bson.toString("base64");
  return Object.getPrototypeOf(bson) === Object.prototype ? membersOf(bson) : String(bson);
}

export function preparePipeline(plan: QueryPlan, database: string, connect: () => Promise<MongoClient>): PreparedQuery {
  const { from: collection, outputs } = plan;
  const pipelineFor = compilePipeline(plan);
  const options = {
    maxTimeMS: plan.timeoutMs,
    // More than any result has, so that one reply brings all the rows and closes the cursor.
    batchSize: plan.maxRows + 2,
    collation: { locale: "simple" },
    // A query must not fill the disk that delivery writes to. Debug builds would also spill every group, at great cost.
    allowDiskUse: false,
    useBigInt64: true,
  };
  return {
    explain: async (args) => ({ database, collection, pipeline: BSON.EJSON.serialize(pipelineFor(args)) }),
    async run(args, signal) {
      try {
        const source = (await connect()).db(database).collection(collection);
        const documents = await source.aggregate(pipelineFor(args), { ...options, signal }).toArray();
        if (outputs.length === 0) return documents.map(membersOf);
        return documents.map((row) =>
          Object.fromEntries(outputs.map(({ name }, index) => [name, fromBson(row[`c${index}`])])),
        );
      } catch (error) {
        throw new Error(`cannot query MongoDB: ${errorText(error)}`);
      }
    },
  };
}
