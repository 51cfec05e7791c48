import type { DecodedPart, Intake } from "../../contracts/source.ts";
import type { Reading } from "../../event/event.ts";
import { Refusal } from "../../event/message.ts";
import { attributesBytes } from "../../event/size.ts";
import type { Entry } from "../../formats/file/entries.ts";
import type { Mark, Progress } from "./progress.ts";
import type { Snapshot } from "./snapshot.ts";

/** Estimated as they lie in memory. */
const MAX_PART_BYTES = 2 ** 21;
const ITEM_BYTES = 300;

/** A file on its way through. */
export interface Job {
  file: Snapshot;
  /** As last committed. */
  mark: Mark;
  refusal?: Refusal;
  /** No line end follows its last line. */
  mayBeCut?: boolean;
}

/** Without an entry, the end of the file. */
interface Item {
  job: Job;
  entry?: Entry;
}

/** Gathers the entries of one or many files into commits, each with the marks that say how far it reaches. */
export class PartWriter {
  private items: Item[] = [];
  private bytes = 0;
  private committing: Promise<void> = Promise.resolve();

  constructor(
    private readonly intake: Intake,
    private readonly progress: Progress,
  ) {}

  async add(job: Job, entries: readonly Entry[]): Promise<void> {
    for (const entry of entries) {
      this.items.push({ job, entry });
      this.bytes +=
        ITEM_BYTES + ("message" in entry ? entry.message.body.length : attributesBytes(entry.reading.attrs));
      if (this.bytes > MAX_PART_BYTES) await this.send();
    }
  }

  end(job: Job): void {
    this.items.push({ job });
  }

  /** Resolves once all that was added is synced. */
  async flush(): Promise<void> {
    await this.send();
    await this.committing;
  }

  /** One commit runs while the next is being read. No more, since a part that is too large must be split in its place. */
  private async send(): Promise<void> {
    await this.committing;
    this.committing = this.store(this.items);
    // The next `send` or `flush` meets a failure.
    this.committing.catch(() => {});
    this.items = [];
    this.bytes = 0;
  }

  private async store(all: readonly Item[]): Promise<void> {
    const items = all.filter(({ job }) => !job.refusal);
    const [first] = items;
    if (!first) return;
    try {
      await this.commit(items);
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      if (items.length === 1) first.job.refusal = error;
      else {
        await this.store(items.slice(0, items.length >> 1));
        await this.store(items.slice(items.length >> 1));
      }
    }
  }

  private async commit(items: readonly Item[]): Promise<void> {
    const readings: Reading[] = [];
    const unreadable: DecodedPart["unreadable"] = [];
    const lastEntries = new Map<Job, Entry>();
    const marks = new Map<string, Mark>();
    for (const [index, { job, entry }] of items.entries()) {
      if (entry && "reading" in entry) readings.push(entry.reading);
      else if (entry) unreadable.push({ message: entry.message, reason: entry.refusal.message });
      if (entry) lastEntries.set(job, entry);
      if (items[index + 1]?.job === job) continue;
      const reached = lastEntries.get(job) ?? job.mark;
      marks.set(job.file.name, {
        ...job.mark,
        line: reached.line,
        index: reached.index,
        isDone: !entry,
        mayBeCut: entry ? undefined : job.mayBeCut,
      });
    }
    await this.intake.room();
    await this.progress.commit(marks, (state) => this.intake.submitPart({ readings, unreadable, state }));
    for (const job of new Set(items.map((item) => item.job))) job.mark = marks.get(job.file.name) ?? job.mark;
  }
}
