// Has the spool folder listed, and hands its files to the readers in order.

import { setTimeout as sleep } from "node:timers/promises";
import { systemClock as clock } from "../../base/clock.ts";
import { errorText } from "../../base/errors.ts";
import { startThread, type Thread } from "../../base/threads.ts";
import { NotAccepting, type Source, type SourceContext, type SourceStatus } from "../../contracts/source.ts";
import { FileReader } from "../../formats/file/reader.ts";
import type { Setback, SpoolDisk } from "./disk/disk.ts";
import type { DiskSettings } from "./disk/listing.ts";
import type { Taken } from "./disk/opening.ts";
import { prepareFolders } from "./folders.ts";
import { Handlers } from "./handlers.ts";
import type { SpoolOptions } from "./options.ts";
import { Progress } from "./progress.ts";
import { forget, type Spool, takeBatch } from "./taking.ts";

/** How long status shows a problem that has not come again. Longer than the wait before a retry. */
const PROBLEM_SHOWN_MS = 15_000;
/** While files wait, a new listing comes no sooner than this many times what the last one took. */
const RELISTING_FACTOR = 20;
const LONG_LISTING_MS = 1000;
/** A larger file starts in its turn, but the files after it do not wait for its end. */
const OVERTAKEN_ABOVE_BYTES = 16 * 2 ** 20;

class SpoolSource implements Source {
  private readonly stopping = new AbortController();
  private readonly options: SpoolOptions;
  private readonly spool: Spool;
  private readonly reading = new Set<Promise<void>>();
  private readonly running: Promise<void>;
  private lastTurn = Promise.resolve();
  private problem: { text: string; atMs: number } | undefined;
  private canList = true;

  constructor(
    { options, folders }: DiskSettings,
    private readonly context: SourceContext,
    private readonly thread: Thread<SpoolDisk>,
    reader: FileReader,
  ) {
    this.options = options;
    this.spool = {
      folders,
      reader,
      clock,
      disk: thread.remote,
      handlers: new Handlers(folders),
      intake: context.intake,
      log: context.log,
      progress: new Progress(context.state),
      signal: this.stopping.signal,
      report: (problem) => this.report(problem),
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
    await Promise.all(this.reading);
    await this.spool.handlers.shrink(0);
    await this.thread.stop();
    await this.running;
  }

  /** Resolves once no file that has a mark is left. */
  async emptied(): Promise<void> {
    const { disk, progress } = this.spool;
    while ((await disk.absent(progress.names())).length < progress.names().length) {
      if (this.problem) throw new Error(this.problem.text);
      await sleep(this.options.poll.min);
    }
  }

  private report(text: string | undefined): void {
    if (text === undefined) return;
    this.problem = { text, atMs: clock.monotonicMs() };
    this.context.log.warnRarely("spool", text);
  }

  private fail(action: string, error: unknown): void {
    const isStopping = error instanceof NotAccepting || this.stopping.signal.aborted;
    if (!isStopping) this.report(`cannot ${action}: ${errorText(error)}`);
  }

  private async run(): Promise<void> {
    const { signal, disk, progress } = this.spool;
    const { poll } = this.options;
    // These were removed just before the last run ended.
    const forgetting = disk.absent(progress.finishedNames()).then((names) => forget(names, this.spool));
    await forgetting.catch((error) => this.fail("look for finished files", error));
    let delayMs = poll.min;
    while (!signal.aborted) {
      const { taken, listingMs } = await this.listAndTake().catch((error) => {
        this.canList = false;
        this.fail("list the spool folder", error);
        return { taken: 0, listingMs: 0 };
      });
      delayMs = taken > 0 ? poll.min : Math.min(delayMs * 2, poll.max);
      // A long listing takes much memory, which idle threads should not add to.
      if ((taken === 0 && delayMs === poll.max) || listingMs > LONG_LISTING_MS) await this.spool.handlers.shrink(1);
      await sleep(taken > 0 ? delayMs : Math.max(delayMs, listingMs), undefined, { signal }).catch(() => {});
    }
  }

  private async listAndTake(): Promise<{ taken: number; listingMs: number }> {
    const { signal, disk } = this.spool;
    const { order, poll, readers } = this.options;
    const startedMs = clock.monotonicMs();
    const listing = await disk.list();
    const listedMs = clock.monotonicMs();
    const listingMs = listedMs - startedMs;
    if (!this.canList) this.problem = undefined;
    this.canList = true;
    this.report(listing.problem);

    // With the oldest first, nothing that arrives meanwhile belongs ahead of what is listed.
    const lifeMs = order === "oldest" ? Number.POSITIVE_INFINITY : Math.max(poll.max, listingMs * RELISTING_FACTOR);
    let taken = 0;
    for (let { queued } = listing; queued > 0 && (taken === 0 || clock.monotonicMs() < listedMs + lifeMs); ) {
      const batch = await disk.take();
      if (signal.aborted) break;
      queued = batch.queued;
      taken += batch.files.length;
      this.start(batch.files);
      while (this.reading.size >= readers) await Promise.race(this.reading);
    }
    return { taken, listingMs };
  }

  private start(files: readonly Taken[]): void {
    const { promise, resolve } = Promise.withResolvers<void>();
    const turn = { comes: this.lastTurn, pass: resolve };
    if (files.every(({ size }) => size <= OVERTAKEN_ABOVE_BYTES)) this.lastTurn = promise;
    const names = files.map(({ name }) => name);
    const reading = takeBatch(files, turn, this.spool)
      .catch((error): Setback[] => {
        this.fail("take files from the spool", error);
        return files.map((file) => ({ name: file.name, stamp: file, cause: "fault" }));
      })
      .then((setbacks) => {
        // A batch that failed before its turn must not let the next overtake the last.
        turn.comes.then(turn.pass);
        return this.spool.disk.handBack(names, setbacks);
      })
      .catch((error) => this.fail("take files from the spool", error))
      .finally(() => this.reading.delete(reading));
    this.reading.add(reading);
  }
}

export async function startSpool(options: SpoolOptions, context: SourceContext, only?: string[]): Promise<SpoolSource> {
  const folders = await prepareFolders(options, context.baseFolder);
  const settings: DiskSettings = { options, folders, replica: context.replica, only };
  const reader = await FileReader.create(options.inputs);
  return new SpoolSource(settings, context, await startThread<SpoolDisk>("spool", settings), reader);
}

/** Reads the files that were begun to their end, since their next owner would start them over. */
export async function finishSpool(options: SpoolOptions, context: SourceContext): Promise<void> {
  const begun = new Progress(context.state).names();
  if (begun.length === 0) return;
  const source = await startSpool(options, context, begun);
  await source.emptied().finally(() => source.stop());
}
