import { append, type Commit } from "./appending.ts";
import { forgetBacklog, moveBacklog } from "./backlogs.ts";
import type { ChannelDb } from "./channel-db.ts";
import { discardLetter, findLetters, type LetterFilter, restateLetter } from "./dead-letters.ts";
import { countOverflow } from "./dropping.ts";
import { drainedEpochs } from "./epochs.ts";
import { isEmpty, newestHeld, parkedLanes, type Queue } from "./holds.ts";
import { mergeMainLane, mergeParkedLane } from "./merging.ts";
import { outlook, peek } from "./peeking.ts";
import { readHead } from "./reading.ts";
import { deadLetter, type ParkedBatch, settle, skip } from "./settling.ts";
import { discardSlice, nextSlice, stagedMessages } from "./staging.ts";
import { loadState, type SpacedChange, storeState } from "./state.ts";
import { nextUrgent } from "./urgent.ts";
import { noteUsage } from "./usage.ts";
import { verifyStep } from "./verifying.ts";

const MOST_MERGED_BYTES = 500_000;
const MOST_LETTER_PAGE_BYTES = 1_000_000;

/** Everything that can be asked of the channel's database. Each method blocks, and does a bounded amount of work. */
export class ChannelStore {
  readonly read = this.onDb(readHead);
  readonly nextUrgent = this.onDb(nextUrgent);
  readonly newestHeld = this.onDb(newestHeld);
  readonly noteUsage = this.onDb(noteUsage);
  readonly peek = this.onDb(peek);
  readonly outlook = this.onDb(outlook);
  readonly deadLetter = this.onDb(deadLetter);
  readonly skip = this.onDb(skip);
  readonly parkedLanes = this.onDb(parkedLanes);
  readonly state = (space: string) => loadState(this.channelDb.db, space);
  readonly move = this.onDb(moveBacklog);
  readonly forgetStep = this.onDb(forgetBacklog);
  readonly verifyStep = this.onDb(verifyStep);
  readonly stagedMessages = this.onDb(stagedMessages);
  readonly nextSlice = this.onDb(nextSlice);
  readonly discardSlice = this.onDb(discardSlice);
  /** The most that one commit holds, whatever room the disk has at present. */
  readonly commitBytes = () => this.channelDb.disk.configured.transactionBytes;
  private mergeFrom = 0;
  /** Segments below this id were already there at the last upkeep, so they are a backlog. */
  private backlogBefore = 0;
  private readonly grownLanes = new Map<string, Queue>();

  constructor(
    private readonly channelDb: ChannelDb,
    public droppable: readonly string[],
  ) {}

  append(commit: Commit) {
    const merge = () => this.mergeStep(this.channelDb.ledger.nextSegment);
    return append(this.channelDb, commit, this.droppable, merge);
  }

  settle(queue: Queue, written: readonly number[], parkedBatches: readonly ParkedBatch[]) {
    const { sink } = queue;
    const hasParked = settle(this.channelDb, queue, written, parkedBatches);
    for (const { lane } of parkedBatches) this.grownLanes.set(lane + sink, { sink, lane });
    return { hasParked, isEmpty: isEmpty(this.channelDb, queue) };
  }

  drainedEpochs(): string[] {
    return this.channelDb.transact(() => drainedEpochs(this.channelDb.db));
  }

  /** For the changes that must be possible while the channel is full. */
  note(changes: readonly SpacedChange[]): void {
    this.channelDb.transact(() => storeState(this.channelDb.db, changes));
  }

  letters(filter: LetterFilter, after: number) {
    const maxBytes = Math.min(MOST_LETTER_PAGE_BYTES, this.channelDb.disk.plan().transactionBytes / 4);
    return findLetters(this.channelDb, filter, after, maxBytes);
  }

  /** Gives a dead letter the reason for which its latest replay failed. */
  restate(id: number, reason: string): void {
    this.channelDb.transact(() => restateLetter(this.channelDb, id, reason));
  }

  /** An operator has seen that so many of a sink's events were dropped. */
  noteSeen(sink: string, events: number): void {
    this.channelDb.transact(() => countOverflow(this.channelDb.ledger, sink, -events));
  }

  purge(ids: readonly number[]): number {
    return this.channelDb.transact(() => ids.filter((id) => discardLetter(this.channelDb, id)).length);
  }

  /** Takes one step at merging what waits, and tells whether there is more to do now. */
  upkeepStep(): boolean {
    if (this.mergeStep(this.backlogBefore)) return true;
    this.backlogBefore = this.channelDb.ledger.nextSegment;
    return false;
  }

  private onDb<A extends unknown[], R>(work: (channelDb: ChannelDb, ...args: A) => R) {
    return (...args: A) => work(this.channelDb, ...args);
  }

  private mergeStep(before: number): boolean {
    const { channelDb } = this;
    const maxBytes = Math.min(MOST_MERGED_BYTES, channelDb.disk.plan().transactionBytes / 2);
    for (const [key, queue] of this.grownLanes) {
      this.grownLanes.delete(key);
      channelDb.transact(() => mergeParkedLane(channelDb, queue, maxBytes));
      return true;
    }
    const { from, hasMore } = channelDb.transact(() => mergeMainLane(channelDb, this.mergeFrom, before, maxBytes));
    this.mergeFrom = from;
    return hasMore;
  }
}
