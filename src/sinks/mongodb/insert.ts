import { type Collection, MongoBulkWriteError, type WriteError } from "mongodb";
import { type Outcome, type Verdict, WRITTEN } from "../../contracts/sink.ts";
import { Halt } from "../chunks.ts";
import { DUPLICATE_KEY, verdictOfCode } from "./errors.ts";
import type { Members } from "./values.ts";

/** A document whose `_id` follows from its event, which is at `eventIndex` in the sub-batch. */
export interface Insert {
  eventIndex: number;
  document: Members;
}

/** Waits for a bulk write, and gives the operations that the server refused. Throws if the others may not be stored. */
export async function refusedOf(bulkWrite: Promise<unknown>): Promise<WriteError[]> {
  try {
    await bulkWrite;
    return [];
  } catch (error) {
    if (!(error instanceof MongoBulkWriteError)) throw error;
    const unconfirmed = error.result.getWriteConcernError();
    if (unconfirmed) throw new Error(`the write was not confirmed: ${unconfirmed.errmsg}`);
    const refused = [error.writeErrors].flat();
    // When a later command of the same bulk write fails as a whole, the error lists no operation.
    if (refused.length === 0) throw error;
    return refused;
  }
}

/** A clustered collection has no index on `_id`, so its message names none. */
export function isSameId({ code, errmsg = "" }: WriteError): boolean {
  const [place = ""] = errmsg.split(" dup key: ", 1);
  return code === DUPLICATE_KEY && (/ index: _id_( |$)/.test(place) || !place.includes(" index: "));
}

/** A document that is already there counts as written. Notes in `refusals` the events of those that are refused. */
export async function insertOnce(collection: Collection, inserts: readonly Insert[], refusals: Map<number, Verdict>) {
  if (inserts.length === 0) return;
  const documents = inserts.map(({ document }) => document);
  const written = collection.insertMany(documents, { ordered: false, forceServerObjectId: true });
  for (const error of await refusedOf(written)) {
    if (isSameId(error)) continue;
    const verdict = verdictOfCode(error.code, error.errmsg ?? "");
    // The server stops at such an error, and says nothing of the documents after it.
    if (verdict.kind !== "rejected") throw new Halt(verdict);
    refusals.set(inserts[error.index]?.eventIndex ?? 0, { kind: "rejected", reason: verdict.reason });
  }
}

export function outcomeOf(eventCount: number, refusals: ReadonlyMap<number, Verdict>): Outcome {
  if (refusals.size === 0) return WRITTEN;
  return { kind: "each", verdicts: Array.from({ length: eventCount }, (_, index) => refusals.get(index) ?? WRITTEN) };
}
