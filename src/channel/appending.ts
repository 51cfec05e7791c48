// The one way in: events, dead letters and state changes land in one transaction, or not at all.

import { sequencesFrom } from "../event/sequences.ts";
import type { ChannelDb } from "./channel-db.ts";
import { insertLetter, letterRow, type MessageLetter, makeRoomForLetter, removeLetter } from "./dead-letters.ts";
import { dropOldest } from "./dropping.ts";
import { noteEpoch } from "./epochs.ts";
import { addHold, MAIN_LANE } from "./holds.ts";
import type { SegmentText } from "./huge-text.ts";
import { addUp, countsOf, type Totals } from "./ledger.ts";
import { buildSegment, insertSegment, type SegmentRow } from "./segments.ts";
import type { SpacePlan } from "./space.ts";
import { advanceSlice, type NewSlice, type SliceProgress, stageSlice } from "./staging.ts";
import { type SpacedChange, storeState } from "./state.ts";
import { listUrgent } from "./urgent.ts";

export interface Commit {
  epoch: string;
  /** A segment text of `count` events. */
  text: SegmentText;
  count: number;
  /** For each sink, the indexes of its events. */
  routes: Map<string, number[]>;
  /** The indexes of the urgent events. */
  urgent: number[];
  letters: MessageLetter[];
  state: SpacedChange[];
  /** Dead letters that this commit's events replace. */
  replayed: number[];
  /** Slices of large messages to keep. */
  staged: NewSlice[];
  /** The slices that this commit's events come from. */
  unstaged: SliceProgress[];
  totals: Totals;
  /** Fail as full unless there is this much room, however small the commit. */
  wantedBytes: number;
  /** False lets a group that exceeds one transaction be split. */
  isIndivisible: boolean;
  /** It deletes more state than it adds data, so it needs no free room. */
  makesRoom?: boolean;
}

export interface Shortage {
  kind: "full";
  /** Whether the disk is the limit, and not `maxBytes`. */
  isDisk: boolean;
  wantedBytes: number;
  freeBytes: number;
}

export type CommitResult = { kind: "stored" } | Shortage | { kind: "refused"; reason: string };

export function tooLargeReason(sizes: string): string {
  return `the message is too large for this channel: ${sizes}. Send less at once, or raise "channel.maxBytes"`;
}

/** Two pages: a row rarely fills its last one, and its holds need room too. */
const SLACK_BYTES = 8192;

function storeEvents(channelDb: ChannelDb, segment: SegmentRow, commit: Commit): void {
  const { ledger } = channelDb;
  const urgent = commit.urgent.map((index) => ledger.nextSequence + index);
  insertSegment(channelDb, segment);
  noteEpoch(channelDb.db, segment.epoch, segment.id);
  for (const [sink, indexes] of commit.routes) {
    const sequences = indexes.map((index) => ledger.nextSequence + index);
    addHold(channelDb, { sink, lane: MAIN_LANE }, sink, segment, sequences);
    listUrgent(channelDb, sink, sequences, urgent);
    countsOf(ledger, sink).accepted += indexes.length;
  }
  ledger.nextSequence += segment.count;
  ledger.nextSegment++;
}

/** Each step is a transaction of its own, to keep the WAL within its share. */
function dropToFit(channelDb: ChannelDb, plan: SpacePlan, droppable: readonly string[], wantedBytes: number): void {
  // Dropping a little more than is needed spares the next commits a transaction each.
  const targetBytes = wantedBytes + plan.workBytes / 16;
  for (let dropped = droppable.length; dropped > 0 && channelDb.freeBytes(plan) < wantedBytes; ) {
    const stepTarget = Math.min(targetBytes, channelDb.freeBytes(plan) + plan.transactionBytes / 2);
    dropped = channelDb.transact(() => dropOldest(channelDb, droppable, () => channelDb.freeBytes(plan) >= stepTarget));
  }
}

/** To make room it calls `merge`, while that says that another step could help, and then discards from `droppable` sinks. */
export function append(
  channelDb: ChannelDb,
  commit: Commit,
  droppable: readonly string[],
  merge: () => boolean,
): CommitResult {
  const { epoch, text, count } = commit;
  const { nextSegment, nextSequence } = channelDb.ledger;
  const sequences = sequencesFrom(nextSequence, count);
  const segment = count > 0 ? buildSegment(nextSegment, { epoch, sequences, text }) : undefined;
  const letters = commit.letters.map(letterRow);
  const stateBytes = commit.state.reduce((sum, { key, value }) => sum + key.length + (value?.length ?? 0), 0);
  const dataBytes = commit.staged.reduce((sum, { data }) => sum + data.length, segment?.data.length ?? 0);
  const bytes = letters.reduce((sum, letter) => sum + letter.bytes, stateBytes + dataBytes);

  const { configured } = channelDb.disk;
  const plan = channelDb.disk.plan();
  const limitBytes = (commit.isIndivisible ? configured : plan).transactionBytes;
  if (bytes > limitBytes) {
    const sizes = `it takes ${bytes} bytes there, and one commit holds ${Math.floor(limitBytes)}`;
    return { kind: "refused", reason: tooLargeReason(sizes) };
  }

  // A message that was accepted in slices must not be held up halfway, so it may dip into the reserve.
  const reserveBytes = commit.unstaged.length > 0 ? plan.workBytes / 4 : 0;
  const creditBytes = commit.unstaged.reduce((sum, slice) => sum + slice.bytes, reserveBytes);
  const neededBytes = dataBytes > 0 ? dataBytes + stateBytes + SLACK_BYTES : 0;
  const wantedBytes = Math.max(commit.wantedBytes, neededBytes) - creditBytes;
  const isShort = () =>
    !commit.makesRoom && neededBytes + commit.wantedBytes > 0 && channelDb.freeBytes(plan) < wantedBytes;
  if (isShort()) {
    while (merge() && isShort());
    // On a disk that is too full for even an empty channel, dropping would lose the backlog and gain nothing.
    const couldFit =
      channelDb.freeBytes(plan) + channelDb.usedBytes() - channelDb.ledger.letters.bytes > 2 * wantedBytes;
    if (couldFit) dropToFit(channelDb, plan, droppable, wantedBytes);
    const isDisk = plan.fileBytes < configured.fileBytes;
    if (isShort()) return { kind: "full", isDisk, wantedBytes, freeBytes: channelDb.freeBytes(plan) };
  }

  const store = () => {
    for (const progress of commit.unstaged) advanceSlice(channelDb, progress);
    if (segment) storeEvents(channelDb, segment, commit);
    for (const slice of commit.staged) stageSlice(channelDb, slice);
    for (const id of commit.replayed) {
      const sink = removeLetter(channelDb, id)?.sink;
      // The event was counted when it first came.
      if (typeof sink === "string") countsOf(channelDb.ledger, sink).accepted--;
    }
    for (const letter of letters) {
      if (makeRoomForLetter(channelDb, letter.bytes, configured.letterBytes)) insertLetter(channelDb, letter);
      else channelDb.ledger.letters.discarded++;
    }
    storeState(channelDb.db, commit.state);
    addUp<Totals>(channelDb.ledger, commit.totals);
  };
  // Even an empty commit is synced: its caller may be about to acknowledge what an earlier run left unsynced.
  channelDb.transact(store, { alwaysWrite: true });
  return { kind: "stored" };
}
