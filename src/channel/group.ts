// Turns the submissions that gathered during one commit into the next.
import { HUGE_BYTES, restAfterCopies } from "../base/collector.ts";
import type { Via } from "../event/event.ts";
import { type Entry, encodeSegment } from "../event/segment-text.ts";
import type { Commit } from "./appending.ts";
import type { MessageLetter } from "./dead-letters.ts";
import { type CompressedSegment, compressedSegment, type SegmentText } from "./huge-text.ts";
import { addUp, noTotals, type Totals } from "./ledger.ts";
import type { NewSlice, SliceProgress } from "./staging.ts";
import type { SpacedChange } from "./state.ts";

export interface RoutedEntry extends Entry {
  /** Never empty, once it is processed. */
  to: readonly string[];
  /** For `tap` and `trace`, and not stored: where it came in, and the rules that applied. */
  source?: string | undefined;
  rules?: readonly string[] | undefined;
  /** For processing, and not stored. */
  via?: Via | undefined;
}

/** What must land together, such as all that one message gave. */
export interface Submission {
  entries: readonly RoutedEntry[];
  letters?: readonly MessageLetter[] | undefined;
  state?: readonly SpacedChange[] | undefined;
  /** The dead letters that the entries come from. */
  replayed?: readonly number[] | undefined;
  /** A slice of a large message to keep, and the room that this slice and the later ones need. */
  staged?: { slice: NewSlice; wantedBytes: number } | undefined;
  /** The slice that the entries come from. */
  unstaged?: SliceProgress | undefined;
  totals?: Totals | undefined;
  /** Roughly the memory that it holds. */
  bytes: number;
  /** Set by `prepared`: the segment text of just these entries. */
  compressed?: { entries: readonly Entry[]; text: CompressedSegment } | undefined;
  needsProcessing?: boolean | undefined;
  /** It is urgent, or a step such as an alarm is looking out for it. */
  isPressing?: boolean | undefined;
  /** It deletes more than it adds, so a full channel takes it too. */
  makesRoom?: boolean | undefined;
  /** Work that the processor does for itself, each time that the group is built. */
  chore?: (() => void) | undefined;
}

/** A commit that is synced. */
export interface StoredGroup extends Pick<Commit, "epoch" | "text" | "count"> {
  submissions: readonly Submission[];
  /** The same before processing, which may have left out events and values. */
  arrived?: readonly Submission[];
  /** The sequence of its first entry. */
  first: number;
}

/** Filters and adds to a group by what it remembers. A group may be processed many times before it is stored. */
export interface Processor {
  /** Gives what to store in its place, with the changes of state. Leaves the submissions as they are. */
  process(submissions: readonly Submission[]): readonly Submission[];
  /** Follows each `process`, even one that threw. Unless the result was stored, all that it changed is taken back. */
  end(isStored: boolean): void;
}

/** Compresses a huge submission before it takes its place in the queue, where all behind it would wait for that. */
export async function prepared<T extends Submission>(submission: T): Promise<T> {
  const { entries, bytes } = submission;
  if (bytes < HUGE_BYTES || entries.length === 0) return submission;
  const text = await compressedSegment(entries);
  await restAfterCopies(text.data.length);
  return { ...submission, compressed: { entries, text } };
}

/** The text of a group that begins with a prepared submission. Processing may have changed its entries since. */
export async function preparedText({ compressed }: Submission, group: readonly Submission[]): Promise<SegmentText> {
  const entries = group.flatMap((submission) => submission.entries);
  const isSame =
    compressed?.entries.length === entries.length && compressed.entries.every((one, at) => one === entries[at]);
  return isSame ? compressed.text : await compressedSegment(entries);
}

const NONE: readonly never[] = [];

export function groupCommit(
  submissions: readonly Submission[],
  epoch: string,
  totals: Totals,
  text?: SegmentText,
): Commit {
  const entries: Entry[] = [];
  const commit: Commit = {
    epoch,
    text: "",
    count: 0,
    routes: new Map(),
    urgent: [],
    letters: [],
    state: [],
    replayed: [],
    staged: [],
    unstaged: [],
    totals: noTotals(),
    wantedBytes: 0,
    isIndivisible: false,
  };
  addUp(commit.totals, totals);
  for (const submission of submissions) {
    for (const entry of submission.entries) {
      for (const sink of entry.to) {
        const indexes = commit.routes.get(sink);
        if (indexes) indexes.push(entries.length);
        else commit.routes.set(sink, [entries.length]);
      }
      if (entry.reading.urgent) commit.urgent.push(entries.length);
      entries.push(entry);
    }
    for (const letter of submission.letters ?? NONE) commit.letters.push(letter);
    for (const change of submission.state ?? NONE) {
      // A source that moves one offset with every message would otherwise be charged the room for each.
      const last = commit.state.at(-1);
      if (last?.key === change.key && last.space === change.space) commit.state.pop();
      commit.state.push(change);
    }
    for (const id of submission.replayed ?? NONE) commit.replayed.push(id);
    if (submission.staged) {
      commit.staged.push(submission.staged.slice);
      commit.wantedBytes += submission.staged.wantedBytes;
    }
    if (submission.unstaged) commit.unstaged.push(submission.unstaged);
    if (submission.totals) addUp(commit.totals, submission.totals);
  }
  commit.count = entries.length;
  if (entries.length > 0) commit.text = text ?? encodeSegment(entries);
  return commit;
}
