// The bulk API's requests, and what it answers for each item.

import * as v from "valibot";
import { type Outcome, type Verdict, WRITTEN } from "../../contracts/sink.ts";
import { type HttpReply, replyObject } from "../../protocols/http/client.ts";
import { verdictOf } from "../http-verdict.ts";
import { joined, type Text } from "../text.ts";
import type { SearchDocument } from "./layout.ts";

/** The rest of the reply would be larger than a compressed request. */
export const BULK_PATH = "/_bulk?filter_path=items.*.status,items.*.error,items.*.failure_store,error";

const cause = v.object({ type: v.optional(v.string(), "error"), reason: v.nullish(v.string(), "") });
const item = v.object({
  status: v.number(),
  failure_store: v.optional(v.string()),
  error: v.optional(v.object({ ...cause.entries, caused_by: v.optional(cause) })),
});
const bulkReply = v.object({ items: v.array(v.object({ create: item })) });

const BLAMES_DOCUMENT = /mapper|mapping|pars(e|ing)|illegal_argument|x_content/;
/** Such an error would refuse any document. A node that is not the manager passes the limit on shards on like this. */
const OF_THE_INDEX =
  /write index|pipeline with id|Validation Failed|this action would add|timestamp field|routing is required/;

/** `create` leaves a document that is there alone, and is the only action that a data stream takes. */
export function bulkItem({ index, id, source }: SearchDocument): Text {
  return joined([`${JSON.stringify({ create: { _index: index, _id: id } })}\n`, source, "\n"]);
}

function itemVerdict({ status, error, failure_store }: v.InferOutput<typeof item>): Verdict {
  if (failure_store === "used") {
    return { kind: "rejected", reason: "the data stream refused the document, and its failure store has the cause" };
  }
  if (status < 300 || error?.type === "version_conflict_engine_exception") return WRITTEN;
  const causes = [error, error?.caused_by].flatMap((each) =>
    each ? [`${each.type}: ${each.reason}`.slice(0, 300)] : [],
  );
  const reason = [`the server answered ${status}`, ...causes].join(": ");
  if (status === 429 || status === 401) return { kind: "unavailable", reason };
  if (status === 400 && BLAMES_DOCUMENT.test(error?.type ?? "") && !OF_THE_INDEX.test(reason))
    return { kind: "rejected", reason };
  // A closed or blocked index, a missing right, a shard that is down, the cluster's limit on shards.
  return { kind: "failed", reason };
}

export const isOverFieldLimit = (verdict: Verdict | undefined) =>
  verdict?.kind === "rejected" && verdict.reason.includes("Limit of total fields");

export function bulkOutcome(reply: HttpReply, count: number): Outcome {
  const verdict = verdictOf(reply);
  // Documents are judged one by one, so only its size can be the fault of a whole request.
  if (verdict.kind === "rejected" && !verdict.tooLarge) return { kind: "unavailable", reason: verdict.reason };
  if (verdict.kind !== "written") return verdict;
  const parsed = v.safeParse(bulkReply, replyObject(reply));
  if (!parsed.success || parsed.output.items.length !== count) {
    return {
      kind: "unavailable",
      reason: 'the reply does not answer for each document: check that "url" is the server\'s',
    };
  }
  return { kind: "each", verdicts: parsed.output.items.map(({ create }) => itemVerdict(create)) };
}
