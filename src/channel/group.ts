// Turns the submissions that gathered during one commit into the next.
import type { Commit } from "./appending.ts";
import type { MessageLetter } from "./dead-letters.ts";
import { addUp, noTotals, type Totals } from "./ledger.ts";
import { type Entry, encodeSegment } from "./segment-text.ts";
import type { SpacedChange } from "./state.ts";

export interface RoutedEntry extends Entry {
  /** Never empty. */
  to: readonly string[];
  /** For `tap` and `trace`, and not stored: where it came in, and the rules that applied. */
  source?: string | undefined;
  rules?: readonly string[] | undefined;
}

/** What must land together, such as all that one message gave. */
export interface Submission {
  entries: readonly RoutedEntry[];
  letters?: readonly MessageLetter[] | undefined;
  state?: readonly SpacedChange[] | undefined;
  /** The dead letters that the entries come from. */
  replayed?: readonly number[] | undefined;
  totals?: Totals | undefined;
  /** Roughly the memory that it holds. */
  bytes: number;
}

export function groupCommit(submissions: readonly Submission[], epoch: string, totals: Totals): Commit {
  const entries: Entry[] = [];
  const commit: Commit = {
    epoch,
    text: "",
    count: 0,
    routes: new Map(),
    letters: [],
    state: [],
    replayed: [],
    totals: noTotals(),
    wantedBytes: 0,
    isIndivisible: submissions.length <= 1,
  };
  addUp(commit.totals, totals);
  for (const submission of submissions) {
    for (const entry of submission.entries) {
      for (const sink of entry.to) {
        const indexes = commit.routes.get(sink);
        if (indexes) indexes.push(entries.length);
        else commit.routes.set(sink, [entries.length]);
      }
      entries.push(entry);
    }
    for (const letter of submission.letters ?? []) commit.letters.push(letter);
    for (const change of submission.state ?? []) commit.state.push(change);
    for (const id of submission.replayed ?? []) commit.replayed.push(id);
    if (submission.totals) addUp(commit.totals, submission.totals);
  }
  commit.count = entries.length;
  if (entries.length > 0) commit.text = encodeSegment(entries);
  return commit;
}
