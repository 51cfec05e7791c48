// For stores that answer for each record, of which an event may have several.
import { type Outcome, type Verdict, WRITTEN } from "./sink.ts";

const GRAVITY = { written: 0, rejected: 1, failed: 2, unavailable: 3 };

/** An event is written when all of its records are, and dead only when none of them is worth another try. */
export function graver(earlier: Verdict | undefined, later: Verdict): Verdict {
  return earlier && GRAVITY[earlier.kind] >= GRAVITY[later.kind] ? earlier : later;
}

/** `verdicts` has one for each event. Where all were written, or all met one hindrance, that stands for them all. */
export function eachOutcome(verdicts: readonly Verdict[]): Outcome {
  const [first = WRITTEN] = verdicts;
  const isUniform = first.kind !== "rejected" && verdicts.every(({ kind }) => kind === first.kind);
  return isUniform ? first : { kind: "each", verdicts };
}
