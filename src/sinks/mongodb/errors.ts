// Sorts MongoDB's errors into verdicts.
import { BSON, MongoInvalidArgumentError, MongoServerError, MongoWriteConcernError } from "mongodb";
import { errorText } from "../../base/errors.ts";
import type { Verdict, Written } from "../../contracts/sink.ts";
import { Halt } from "../chunks.ts";

const BAD_VALUE = 2;
export const DUPLICATE_KEY = 11000;

const TOO_LARGE = new Set([10334, 17419, 17420]);

/** A bad value, a type, a field's name, a namespace, a validator, an index that can't take the document, depth. */
const REJECTING = new Set([BAD_VALUE, 14, 15, 28, 52, 53, 56, 57, 73, 121, 171, 17280, 16755, DUPLICATE_KEY]);

/** The link, the login, a time limit, an election, a shutdown, a full disk, an overloaded server. */
const PASSING = new Set([
  6, 7, 18, 50, 64, 79, 89, 91, 100, 133, 134, 189, 262, 391, 462, 9001, 10107, 11600, 11601, 11602, 13435, 13436,
  14031,
]);

export function verdictOfCode(code: number, reason: string): Exclude<Verdict, Written> {
  if (TOO_LARGE.has(code)) return { kind: "rejected", reason, tooLarge: true };
  if (REJECTING.has(code)) return { kind: "rejected", reason };
  const isUnavailable = PASSING.has(code) || /requires authentication/.test(reason);
  return { kind: isUnavailable ? "unavailable" : "failed", reason };
}

export function verdictOf(error: unknown): Verdict {
  const reason = errorText(error);
  if (error instanceof Halt) return error.verdict;
  if (BSON.BSONError.isBSONError(error)) return { kind: "rejected", reason };
  // The driver's buffer overflows before the server can say so.
  const overflows =
    error instanceof RangeError || (error instanceof MongoInvalidArgumentError && /larger/.test(reason));
  if (overflows) return { kind: "rejected", reason: "a document is over MongoDB's limit of 16 MiB", tooLarge: true };
  if (
    error instanceof MongoServerError &&
    !(error instanceof MongoWriteConcernError) &&
    typeof error.code === "number"
  ) {
    // A bad value in the command as a whole, such as a `w` that the server can't meet, is no event's fault.
    return error.code === BAD_VALUE ? { kind: "unavailable", reason } : verdictOfCode(error.code, reason);
  }
  return { kind: "unavailable", reason };
}
