import { append, type Commit } from "./appending.ts";
import { forgetBacklog, moveBacklog } from "./backlogs.ts";
import type { Keeper } from "./channel-db.ts";
import { discardLetter, findLetters, type LetterFilter } from "./dead-letters.ts";
import { drainedEpochs } from "./epochs.ts";
import { isEmpty, parkedLanes, type Queue } from "./holds.ts";
import { mergeMainLane, mergeParkedLane } from "./merging.ts";
import { outlook, type PeekLimits, peek } from "./peeking.ts";
import { type ReadLimits, readFront } from "./reading.ts";
import { type Burial, bury, type ParkedBatch, settle, skip } from "./settling.ts";
import { loadState, type SpacedChange, storeState } from "./state.ts";
import { verifyStep } from "./verifying.ts";

const MOST_MERGED_BYTES = 500_000;
const MOST_LETTER_PAGE_BYTES = 1_000_000;

/** Everything that can be asked of the channel's database. Each method blocks, and does a bounded amount of work. */
export class ChannelStore {
  private mergeFrom = 0;
  /** Segments below this id were already there at the last upkeep, so they are a backlog. */
  private backlogBefore = 0;
  private readonly grownLanes = new Map<string, Queue>();

  constructor(
    private readonly keeper: Keeper,
    public droppable: readonly string[],
  ) {}

  append(commit: Commit) {
    const merge = () => this.mergeStep(this.keeper.ledger.nextSegment);
    return append(this.keeper, commit, { droppable: this.droppable, merge });
  }

  read(queue: Queue, limits: ReadLimits, knownVersion?: string) {
    return readFront(this.keeper, queue, limits, knownVersion);
  }

  peek(queue: Queue, limits: PeekLimits) {
    return peek(this.keeper, queue, limits);
  }

  outlook() {
    return outlook(this.keeper);
  }

  settle(queue: Queue, written: readonly number[], parkedBatches: readonly ParkedBatch[]) {
    const { sink } = queue;
    const hasParked = settle(this.keeper, queue, written, parkedBatches);
    for (const { lane } of parkedBatches) this.grownLanes.set(lane + sink, { sink, lane });
    return { hasParked, isEmpty: isEmpty(this.keeper, queue) };
  }

  bury(queue: Queue, burials: readonly Burial[]) {
    return bury(this.keeper, queue, burials);
  }

  skip(sink: string, eventId: string) {
    return skip(this.keeper, sink, eventId);
  }

  parkedLanes(sink: string) {
    return parkedLanes(this.keeper, sink);
  }

  drainedEpochs(): string[] {
    return this.keeper.transact(() => drainedEpochs(this.keeper.db));
  }

  state(space: string) {
    return loadState(this.keeper.db, space);
  }

  /** For the changes that must be possible while the channel is full. */
  note(changes: readonly SpacedChange[]): void {
    this.keeper.transact(() => storeState(this.keeper.db, changes));
  }

  letters(filter: LetterFilter, after: number) {
    const maxBytes = Math.min(MOST_LETTER_PAGE_BYTES, this.keeper.disk.plan().transactionBytes / 4);
    return findLetters(this.keeper, filter, after, maxBytes);
  }

  purge(ids: readonly number[]): number {
    return this.keeper.transact(() => ids.filter((id) => discardLetter(this.keeper, id)).length);
  }

  move(from: string, to: string) {
    return moveBacklog(this.keeper, from, to);
  }

  forgetStep(sink: string) {
    return forgetBacklog(this.keeper, sink);
  }

  verifyStep(after: number) {
    return verifyStep(this.keeper, after);
  }

  /** Takes one step at merging what waits, and tells whether there is more to do now. */
  upkeepStep(): boolean {
    if (this.mergeStep(this.backlogBefore)) return true;
    this.backlogBefore = this.keeper.ledger.nextSegment;
    return false;
  }

  private mergeStep(before: number): boolean {
    const { keeper } = this;
    const maxBytes = Math.min(MOST_MERGED_BYTES, keeper.disk.plan().transactionBytes / 2);
    for (const [key, queue] of this.grownLanes) {
      this.grownLanes.delete(key);
      keeper.transact(() => mergeParkedLane(keeper, queue, maxBytes));
      return true;
    }
    const { from, hasMore } = keeper.transact(() => mergeMainLane(keeper, this.mergeFrom, before, maxBytes));
    this.mergeFrom = from;
    return hasMore;
  }
}
