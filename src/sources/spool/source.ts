// Lists the spool folder, and hands its files to the readers in order.
import { lstat } from "node:fs/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { errorText } from "../../errors.ts";
import { FileReader } from "../../formats/file/reader.ts";
import { systemClock as clock } from "../../runtime/clock.ts";
import { NotAccepting, type Source, type SourceContext, type SourceStatus } from "../source.ts";
import { type Folders, orAbsent, prepareFolders } from "./folders.ts";
import { createLister } from "./listing.ts";
import type { SpoolOptions } from "./options.ts";
import { inParallel } from "./parallel.ts";
import { Progress } from "./progress.ts";
import { FileQueue, type Listed } from "./queue.ts";
import { Readiness } from "./readiness.ts";
import { forget, type Spool, takeBatch } from "./taking.ts";

/** How long status shows a problem that has not come again. Longer than the wait before a retry. */
const PROBLEM_SHOWN_MS = 15_000;
/** While files wait, a new listing comes no sooner than this many times what the last one took. */
const RELISTING_FACTOR = 20;
/** A larger file starts in its turn, but the files after it do not wait for its end. */
const OVERTAKEN_ABOVE_BYTES = 16 * 2 ** 20;

class SpoolSource implements Source {
  private readonly stopping = new AbortController();
  private readonly spool: Spool;
  private readonly list: ReturnType<typeof createLister>;
  private readonly reading = new Set<Promise<void>>();
  private readonly namesInHand = new Set<string>();
  private readonly running: Promise<void>;
  private lastTurn = Promise.resolve();
  private problem: { text: string; atMs: number } | undefined;
  private canList = true;

  constructor(
    private readonly options: SpoolOptions,
    private readonly context: SourceContext,
    folders: Folders,
    reader: FileReader,
  ) {
    this.list = createLister(options, folders);
    this.spool = {
      folders,
      reader,
      clock,
      intake: context.intake,
      progress: new Progress(context.state),
      readiness: new Readiness(options.minAge, clock),
      signal: this.stopping.signal,
      problem: (text) => this.report(text),
    };
    this.running = this.run();
  }

  status(): SourceStatus {
    const shownMs = PROBLEM_SHOWN_MS + this.options.poll.max;
    const isRecent = this.problem && clock.monotonicMs() - this.problem.atMs < shownMs;
    return {
      ready: this.canList,
      address: this.spool.folders.spool,
      problem: isRecent ? this.problem?.text : undefined,
    };
  }

  async stop(): Promise<void> {
    this.stopping.abort();
    await this.running;
    await Promise.all(this.reading);
  }

  private report(text: string): void {
    this.problem = { text, atMs: clock.monotonicMs() };
    this.context.log.warnRarely("spool", text);
  }

  private fail(action: string, error: unknown): void {
    if (!(error instanceof NotAccepting)) this.report(`cannot ${action}: ${errorText(error)}`);
  }

  private async run(): Promise<void> {
    const { signal } = this.stopping;
    const { poll, order } = this.options;
    await this.forgetRemoved().catch((error) => this.fail("look for finished files", error));
    let delayMs = poll.min;
    while (!signal.aborted) {
      const startedMs = clock.monotonicMs();
      const queue = await this.listReady();
      const listingMs = clock.monotonicMs() - startedMs;
      const hasWork = queue.length > 0;
      // With the oldest first, nothing that arrives meanwhile belongs ahead of what is listed.
      const lifeMs = order === "oldest" ? Number.POSITIVE_INFINITY : Math.max(poll.max, listingMs * RELISTING_FACTOR);
      await this.drain(queue, clock.monotonicMs() + lifeMs);
      delayMs = hasWork ? poll.min : Math.min(delayMs * 2, poll.max);
      await sleep(hasWork ? delayMs : Math.max(delayMs, listingMs), undefined, { signal }).catch(() => {});
    }
  }

  /** Drops the marks of files that were removed just before the last run ended. */
  private async forgetRemoved(): Promise<void> {
    const names = this.spool.progress.finishedNames();
    const isGone = async (name: string) => !(await orAbsent(lstat(`${this.spool.folders.spool}/${name}`)));
    const gone = await inParallel(names, (name) => isGone(name).catch(() => false));
    await forget(
      names.filter((_, index) => gone[index]),
      this.spool,
    );
  }

  private async listReady(): Promise<FileQueue> {
    const { reader, readiness, signal, problem } = this.spool;
    const queue = new FileQueue(this.options.order);
    readiness.startRound();
    try {
      await this.list({
        signal,
        problem,
        file: (name, stats) => {
          const isWanted = !reader.ignores(name) && readiness.isReady(name, stats) && !this.namesInHand.has(name);
          if (isWanted) queue.add(name, stats.size, stats.mtimeMs);
        },
      });
      if (!this.canList) this.problem = undefined;
      this.canList = true;
    } catch (error) {
      this.canList = false;
      this.fail("list the spool folder", error);
    }
    return queue;
  }

  private async drain(queue: FileQueue, untilMs: number): Promise<void> {
    while (queue.length > 0 && !this.stopping.signal.aborted && clock.monotonicMs() < untilMs) {
      this.start(queue.takeBatch());
      while (this.reading.size >= this.options.readers) await Promise.race(this.reading);
    }
  }

  private start(batch: readonly Listed[]): void {
    const names = batch.map(({ name }) => name);
    const { promise, resolve } = Promise.withResolvers<void>();
    const turn = { comes: this.lastTurn, pass: resolve };
    if (batch.every(({ size }) => size <= OVERTAKEN_ABOVE_BYTES)) this.lastTurn = promise;
    for (const name of names) this.namesInHand.add(name);
    const reading = takeBatch(names, turn, this.spool)
      .catch((error) => this.fail("take files from the spool", error))
      .finally(() => {
        turn.pass();
        for (const name of names) this.namesInHand.delete(name);
        this.reading.delete(reading);
      });
    this.reading.add(reading);
  }
}

export async function startSpool(options: SpoolOptions, context: SourceContext): Promise<Source> {
  const folders = await prepareFolders(options, context.baseFolder);
  return new SpoolSource(options, context, folders, await FileReader.create(options.inputs));
}
