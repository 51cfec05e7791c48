// Cygnus's STH sink. A lone MongoDB has no transactions, so each document carries its own progress marks: the update
// that counts samples also raises the mark, and applies only while the mark is the one that was read.
import { createHash } from "node:crypto";
import type { AnyBulkWriteOperation, Collection, Document } from "mongodb";
import { type Stream, WRITTEN } from "../../../contracts/sink.ts";
import type { Event } from "../../../event/event.ts";
import { Halt } from "../../chunks.ts";
import { defaultType } from "../../sql/cygnus/values.ts";
import { verdictOfCode } from "../errors.ts";
import { isSameId, refusedOf } from "../insert.ts";
import type { MongoLayout } from "../layout.ts";
import { newPoints, placeInRange, pointChanges, type Sample, sampleValue } from "./aggregate.ts";
import type { CollectionNames } from "./names.ts";
import type { CygnusMongoModel, CygnusMongoOptions, Resolution } from "./options.ts";
import { NAMING_MEMBERS } from "./raw.ts";
import { timeOf } from "./times.ts";

const MARKS = "cygnet_progress";
const DOCUMENTS_AT_ONCE = 2000;
const MOST_ROUNDS = 5;

interface Aggregate {
  id: Document;
  attrType: string;
  resolution: Resolution;
  samples: Sample[];
}

function markName({ epoch, sink, destination }: Stream): string {
  const hash = createHash("sha256").update(JSON.stringify([epoch, sink, destination]));
  return hash.digest("hex").slice(0, 20);
}

/** `found` is the stored document, with only this stream's mark. */
function operationFor(aggregate: Aggregate, found: Document | undefined, mark: string): AnyBulkWriteOperation[] {
  const { id: _id, attrType, resolution } = aggregate;
  const counted: number | undefined = found?.[MARKS]?.[mark];
  const samples = aggregate.samples.filter(({ sequence }) => counted === undefined || sequence > counted);
  const last = samples.at(-1)?.sequence;
  if (last === undefined) return [];
  if (!found) {
    const document: Document = { _id, attrType, points: newPoints(resolution, samples), [MARKS]: { [mark]: last } };
    return [{ insertOne: { document } }];
  }
  const filter: Document = { _id, [`${MARKS}.${mark}`]: counted ?? { $exists: false } };
  return [
    { updateOne: { filter, update: { ...pointChanges(resolution, samples), $set: { [`${MARKS}.${mark}`]: last } } } },
  ];
}

/** Tells whether it is done. It is not if another writer, or an earlier attempt of ours, came between read and write. */
async function tryToCount(collection: Collection, aggregates: readonly Aggregate[], mark: string): Promise<boolean> {
  const filter: Document = { _id: { $in: aggregates.map(({ id }) => id) } };
  const stored = await collection.find(filter, { projection: { [`${MARKS}.${mark}`]: 1 } }).toArray();
  const byId = new Map(stored.map((document) => [JSON.stringify(document._id), document]));
  const operations = aggregates.flatMap((one) => operationFor(one, byId.get(JSON.stringify(one.id)), mark));
  // What an earlier attempt counted may not be in the journal yet. Any write waits for that, even one that changes nothing.
  const nothing: Document = { _id: aggregates[0]?.id, [MARKS]: "never" };
  const waitOnly = [{ updateOne: { filter: nothing, update: { $set: { [MARKS]: "never" } } } }];
  const written = collection.bulkWrite(operations.length ? operations : waitOnly, { ordered: false });
  const refused = await refusedOf(written);
  const error = refused.find((candidate) => !isSameId(candidate));
  if (error) throw new Halt(verdictOfCode(error.code, error.errmsg ?? ""));
  if (refused.length > 0) return false;
  const { insertedCount, matchedCount } = await written;
  return insertedCount + matchedCount === operations.length;
}

async function count(collection: Collection, aggregates: readonly Aggregate[], mark: string): Promise<void> {
  for (let round = 0; round < MOST_ROUNDS; round++) if (await tryToCount(collection, aggregates, mark)) return;
  throw new Halt({ kind: "failed", reason: `another writer keeps changing ${collection.namespace}` });
}

export function sthLayout(model: CygnusMongoModel, options: CygnusMongoOptions, names: CollectionNames): MongoLayout {
  const resolutions = [...new Set(options.resolutions)];

  function addSamples(event: Event, byCollection: Map<string, Map<string, Aggregate>>): void {
    const { entityId, entityType } = event.original ?? event;
    for (const { collection, attrs } of names.partsOf(event)) {
      for (const attribute of attrs) {
        const value = sampleValue(attribute.value);
        if (options.ignoreWhiteSpaces && typeof value === "string" && value.trim() === "") continue;
        const { name: attrName, type: attrType = defaultType(attribute.value) } = attribute.original ?? attribute;
        const all = { entityId, entityType, attrName };
        const naming = NAMING_MEMBERS[model].map((member) => [member, all[member].toWellFormed()]);
        const [time, prefix] = [timeOf(attribute, event).toISOString(), JSON.stringify(naming)];
        const aggregates = byCollection.get(collection) ?? new Map<string, Aggregate>();
        byCollection.set(collection, aggregates);
        for (const resolution of resolutions) {
          const { origin, range, offset } = placeInRange(time, resolution);
          const key = prefix + origin + resolution;
          if (!aggregates.has(key)) {
            // MongoDB compares `_id` as a whole, so the order of its members matters.
            const id = { ...Object.fromEntries(naming), origin: new Date(origin), resolution, range };
            aggregates.set(key, { id, attrType, resolution, samples: [] });
          }
          aggregates.get(key)?.samples.push({ sequence: event.sequence, offset, value });
        }
      }
    }
  }

  const indexed = [...NAMING_MEMBERS[model], "resolution", "origin"];
  return {
    index: { name: "cyg_agg_opt", members: indexed.map((member) => `_id.${member}`) },
    expiry: { name: "cyg_agg_exp", member: "_id.origin" },
    destination: names.destination,
    async write({ destination, stream, events }, open) {
      const byCollection = new Map<string, Map<string, Aggregate>>();
      for (const event of events) addSamples(event, byCollection);
      for (const [name, byKey] of byCollection) {
        const collection = await open(String(destination.names.database), name);
        const aggregates = [...byKey.values()];
        while (aggregates.length) await count(collection, aggregates.splice(0, DOCUMENTS_AT_ONCE), markName(stream));
      }
      return WRITTEN;
    },
  };
}
