import type { Failed, Rejected, Unavailable } from "../../contracts/sink.ts";
import { errorName, errorReason } from "../../protocols/kafka/errors.ts";

const TOO_LARGE = ["MESSAGE_TOO_LARGE", "RECORD_LIST_TOO_LARGE"];
const OF_ONE_TOPIC = [
  "TOPIC_AUTHORIZATION_FAILED",
  "UNKNOWN_TOPIC_OR_PARTITION",
  "INVALID_TOPIC_EXCEPTION",
  "INVALID_PARTITIONS",
  "INVALID_REPLICATION_FACTOR",
  "INVALID_TIMESTAMP",
  "NOT_ENOUGH_REPLICAS",
  "POLICY_VIOLATION",
  "UNSUPPORTED_COMPRESSION_TYPE",
];

/** What a broker's error code means. Only one that blames the records rejects them. */
export function refusalOf(code: number, action: string, detail?: string | null): Unavailable | Failed | Rejected {
  const name = errorName(code);
  const reason = errorReason(code, action, detail);
  if (TOO_LARGE.includes(name) || name === "INVALID_RECORD") return { kind: "rejected", reason };
  return { kind: OF_ONE_TOPIC.includes(name) ? "failed" : "unavailable", reason };
}
