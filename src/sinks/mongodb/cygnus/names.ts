// Cygnus's names for MongoDB's databases and collections.

import type { Destination } from "../../../contracts/sink.ts";
import type { Attribute, Event } from "../../../event/event.ts";
import { checkedName, encodeEntity, joinAfterPath, NEW_ENCODINGS, OLD_ENCODINGS } from "../../cygnus/encoding.ts";
import { destinationKey } from "../../names.ts";
import { SYSTEM_DATABASE } from "../layout.ts";
import type { CygnusMongoModel, CygnusMongoOptions } from "./options.ts";

const LONGEST_NAME = 113;

/** The attributes of one event that go to one collection. */
export interface Part {
  collection: string;
  attrs: readonly Attribute[];
}

export interface CollectionNames {
  destination(event: Event): Destination;
  partsOf(event: Event): Part[];
}

/** Where two attributes were mapped to one name, Cygnus uses it for both. */
export const mappedName = ({ name, wantedName }: Attribute) => wantedName ?? name;

export function collectionNames(model: CygnusMongoModel, options: CygnusMongoOptions, isSth: boolean): CollectionNames {
  const { mongoDatabase, mongoCollection } = options.encoding ? NEW_ENCODINGS : OLD_ENCODINGS;
  const cased = (name: string) => (options.lowercase && !isSth ? name.toLowerCase() : name);
  const [databasePrefix, collectionPrefix] = [
    mongoDatabase.encode(options.databasePrefix),
    mongoCollection.encode(options.collectionPrefix),
  ];

  function databaseOf({ service }: Event): string {
    const name = cased(checkedName("database", databasePrefix + mongoDatabase.encode(service), LONGEST_NAME));
    if (SYSTEM_DATABASE.test(name)) throw new Error(`cannot name the database "${name}": it is MongoDB's own`);
    return name;
  }

  function collectionOf(event: Event, ...attributeNames: string[]): string {
    const entity = model === "by-service-path" ? [] : [encodeEntity(mongoCollection, event)];
    const parts = [...entity, ...attributeNames.map(mongoCollection.encode)];
    const name = collectionPrefix + joinAfterPath(mongoCollection, event.servicePath, ...parts);
    checkedName("collection", name, LONGEST_NAME, Buffer.byteLength(name));
    if (name.includes("\0")) throw new Error("cannot name the collection: the event puts a NUL in its name");
    return isSth ? `${name}.aggr` : cased(name);
  }

  function partsOf(event: Event): Part[] {
    if (model !== "by-attribute") return [{ collection: collectionOf(event), attrs: event.attrs }];
    return event.attrs.map((attribute) => ({
      collection: collectionOf(event, mappedName(attribute)),
      attrs: [attribute],
    }));
  }

  return {
    partsOf,
    destination(event) {
      const database = databaseOf(event);
      const collection = partsOf(event)
        .map((part) => part.collection)
        .join(", ");
      // With a collection for each attribute, it is the entity's events that keep their order.
      const key = destinationKey(
        `cygnus-${model}`,
        database,
        model === "by-attribute" ? collectionOf(event) : collection,
      );
      return { key, names: { database, collection } };
    },
  };
}
