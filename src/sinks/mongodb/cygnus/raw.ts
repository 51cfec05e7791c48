// The documents of Cygnus's MongoDB sink.
import { createHash } from "node:crypto";
import { ObjectId } from "mongodb";
import type { Verdict } from "../../../contracts/sink.ts";
import type { Attribute, Event, Value } from "../../../event/event.ts";
import { stringifyJson } from "../../../event/json.ts";
import { metadataItems } from "../../cygnus/metadata.ts";
import { defaultType } from "../../sql/cygnus/values.ts";
import { type Insert, insertOnce, outcomeOf } from "../insert.ts";
import type { MongoLayout } from "../layout.ts";
import { isMemberName, type Members, toBson } from "../values.ts";
import { type CollectionNames, mappedName } from "./names.ts";
import type { CygnusMongoModel } from "./options.ts";
import { arrivalOf, cygnusDate, timeOf } from "./times.ts";

/** What a document must say because its collection's name does not. */
export const NAMING_MEMBERS = {
  "by-service-path": ["entityId", "entityType", "attrName"],
  "by-entity": ["attrName"],
  "by-attribute": [],
} as const;

const ATTRIBUTE_BITS = 20n;

/**
 * Readers of these collections expect an ObjectId that rises with time. After the arrival's seconds, this one counts
 * sequence numbers and attributes up from a point that the epoch picks, so it is the same on a retry and never
 * repeats within an epoch.
 */
function objectIds(event: Event, starts: Map<string, bigint>): (attributeIndex: number) => ObjectId {
  const [, epoch = event.eventId, sequence = "0"] = /^(.+)-(\d+)$/.exec(event.eventId) ?? [];
  const start = starts.get(epoch) ?? createHash("sha256").update(epoch).digest().readBigUInt64BE() >> 1n;
  starts.set(epoch, start);
  const seconds = Math.floor(arrivalOf(event).getTime() / 1000) >>> 0;
  return (attributeIndex) => {
    const bytes = Buffer.alloc(12);
    bytes.writeUInt32BE(seconds);
    bytes.writeBigUInt64BE(
      BigInt.asUintN(64, start + (BigInt(sequence) << ATTRIBUTE_BITS) + BigInt(attributeIndex)),
      4,
    );
    return new ObjectId(bytes);
  };
}

/** These layouts have no `extra`, so what BSON can't hold is kept as its JSON text. */
function stored(value: Value): unknown {
  return value === null ? null : (toBson(value) ?? stringifyJson(value));
}

function attributeValue({ type, value }: Attribute): unknown {
  return ((type === "DateTime" || type === "ISO8601") && cygnusDate(value)) || stored(value);
}

export interface RawSettings {
  model: CygnusMongoModel;
  isColumn: boolean;
  hasMetadata: boolean;
}

export function rawLayout({ model, isColumn, hasMetadata }: RawSettings, names: CollectionNames): MongoLayout {
  function rowDocument(id: ObjectId, event: Event, attribute: Attribute): Members {
    const { entityId, entityType } = event.original ?? event;
    const naming = { entityId, entityType, attrName: mappedName(attribute) };
    const document: Members = new Map([["_id", id]]);
    document.set("recvTime", timeOf(attribute, event));
    for (const member of NAMING_MEMBERS[model]) document.set(member, naming[member]);
    document
      .set("attrType", attribute.type ?? defaultType(attribute.value))
      .set("attrValue", attributeValue(attribute));
    return hasMetadata ? document.set("attrMd", stored(metadataItems(attribute))) : document;
  }

  function columnDocument(id: ObjectId, event: Event, attrs: readonly Attribute[]): Members {
    const { entityId, entityType, servicePath } = event.original ?? event;
    const document: Members = new Map([["_id", id]]);
    document.set("recvTime", arrivalOf(event));
    if (model === "by-attribute") document.set("fiwareServicePath", servicePath);
    if (model !== "by-entity") document.set("entityId", entityId).set("entityType", entityType);
    function put(name: string, value: unknown): void {
      let member = isMemberName(name) ? name : JSON.stringify(name);
      while (document.has(member)) member = `attr_${member}`;
      document.set(member, value);
    }
    for (const attribute of attrs) put(attribute.name, attributeValue(attribute));
    if (hasMetadata) for (const attribute of attrs) put(`${attribute.name}_md`, stored(metadataItems(attribute)));
    return document;
  }

  const rowMembers = [...NAMING_MEMBERS[model], "attrType", "attrValue"];
  return {
    index: { name: "cyg_raw_opt", members: ["recvTime", ...rowMembers] },
    expiry: { name: "cyg_raw_exp", member: "recvTime" },
    destination: names.destination,
    async write({ destination, events }, open) {
      const starts = new Map<string, bigint>();
      const byCollection = new Map<string, Insert[]>();
      events.forEach((event, eventIndex) => {
        const idAt = objectIds(event, starts);
        let count = 0;
        for (const { collection, attrs } of event.attrs.length ? names.partsOf(event) : []) {
          const documents = isColumn
            ? [columnDocument(idAt(count++), event, attrs)]
            : attrs.map((attribute) => rowDocument(idAt(count++), event, attribute));
          const inserts = byCollection.get(collection) ?? [];
          byCollection.set(collection, inserts);
          for (const document of documents) inserts.push({ eventIndex, document });
        }
      });
      const refusals = new Map<number, Verdict>();
      for (const [name, inserts] of byCollection) {
        await insertOnce(await open(String(destination.names.database), name), inserts, refusals);
      }
      return outcomeOf(events.length, refusals);
    },
  };
}
