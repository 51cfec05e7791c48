// The steps that remember. They run while a commit is put together, so their state lands with its events or not at all.
import type { Processor, RoutedEntry, Submission } from "../channel/group.ts";
import { noTotals } from "../channel/ledger.ts";
import { Marks } from "./marks.ts";
import { Memory, type MemoryParts } from "./memory.ts";

export class Processing implements Processor {
  private readonly marks: Marks;

  private constructor(private readonly memory: Memory) {
    this.marks = new Marks(memory);
  }

  static async open(parts: MemoryParts): Promise<Processing> {
    return new Processing(await Memory.load(parts));
  }

  process(submissions: readonly Submission[]): Submission[] {
    this.memory.begin();
    const processed = submissions.map((each) => (each.needsProcessing ? this.filter(each) : each));
    return [...processed, { entries: [], state: this.memory.seal(), bytes: 0 }];
  }

  end(isStored: boolean): void {
    this.memory.end(isStored);
  }

  private filter(submission: Submission): Submission {
    const entries: RoutedEntry[] = submission.entries.filter(({ via }) => !(via && this.marks.isRepeat(via)));
    const totals = { ...(submission.totals ?? noTotals()) };
    totals.filtered += submission.entries.length - entries.length;
    return { ...submission, entries, totals };
  }
}
