import type { Collection } from "mongodb";
import type { Destination, Outcome, SubBatch } from "../../contracts/sink.ts";
import type { Event } from "../../event/event.ts";

/** Makes the collection and its indexes if they are not there yet. */
export type OpenCollection = (database: string, name: string) => Promise<Collection>;

/** One shape of documents, and the way to store them so that a retry repeats nothing. */
export interface MongoLayout {
  /** Made with each new collection. */
  readonly index: { name: string; members: readonly string[] };
  /** The TTL index. */
  readonly expiry: { name: string; member: string };
  destination(event: Event): Destination;
  write(batch: SubBatch, open: OpenCollection): Promise<Outcome>;
}

/** MongoDB's own databases, which a sender's service name must never reach. */
export const SYSTEM_DATABASE = /^(admin|local|config)$/i;
