// Takes a batch of files: reads them, stores their events, and only then removes them.
import { lstat, unlink } from "node:fs/promises";
import { dirname } from "node:path";
import { errorCode, errorText } from "../../errors.ts";
import { FILE_HEADERS } from "../../formats/conventions.ts";
import { START } from "../../formats/file/entries.ts";
import type { FileReader } from "../../formats/file/reader.ts";
import { asRefusal, type Message, Refusal } from "../../formats/message.ts";
import type { Clock } from "../../runtime/clock.ts";
import { type Intake, NotAccepting } from "../source.ts";
import { type Folders, moveInto, orAbsent, syncPath } from "./folders.ts";
import { inParallel } from "./parallel.ts";
import { type Job, PartWriter } from "./parts.ts";
import { blankMark, type Progress } from "./progress.ts";
import type { Readiness } from "./readiness.ts";
import { FileChanged, Snapshot } from "./snapshot.ts";

export interface Spool {
  folders: Folders;
  reader: FileReader;
  progress: Progress;
  readiness: Readiness;
  intake: Intake;
  clock: Clock;
  signal: AbortSignal;
  problem(text: string): void;
}

/** Keeps the commits of batches in the order of the queue, though they are read at once. */
export interface Turn {
  comes: Promise<void>;
  pass(): void;
}

/** Sorts what went wrong with one file: it can't be read, it changed, or the disk has a fault that may pass. */
function setBack(job: Job, error: unknown, spool: Spool): void {
  const code = errorCode(error);
  if (error instanceof NotAccepting || error instanceof FileChanged || code === "ENOENT" || spool.signal.aborted)
    return;
  if (code === "EACCES") job.refusal = new Refusal("the file cannot be opened: permission denied");
  else if (error instanceof Error && "errno" in error) {
    spool.readiness.retryLater(job.file.name, job.file.stats);
    spool.problem(`cannot read "${job.file.name}": ${errorText(error)}`);
  } else if (!spool.readiness.waitsLonger(job.file.name, job.file.stats)) job.refusal = asRefusal(error);
}

async function openJob(name: string, spool: Spool): Promise<Job | undefined> {
  const path = `${spool.folders.spool}/${name}`;
  // The next listing reports a file that can't be looked at.
  const stats = await lstat(path).catch(() => undefined);
  if (!stats?.isFile() || !spool.readiness.isReady(name, stats)) return undefined;
  const file = new Snapshot(name, path, stats, spool.signal);
  const failed = spool.progress.failedMark(file);
  const job: Job = { file, mark: failed ?? blankMark(file) };
  if (failed) return job;
  try {
    await file.loadHead();
    job.mark = await spool.progress.markFor(file);
    return job;
  } catch (error) {
    setBack(job, error, spool);
    return job.refusal && job;
  }
}

async function readJob(job: Job, writer: PartWriter, spool: Spool): Promise<void> {
  const { file, mark } = job;
  const after = mark.line === START.line ? START : mark;
  try {
    for await (const batch of spool.reader.read(file, { receivedAtMs: spool.clock.wallMs() }, after)) {
      if (job.refusal || (batch.mayBeCutOff && spool.readiness.waitsLonger(file.name, file.stats))) return;
      await writer.add(job, batch.entries);
    }
    writer.end(job);
  } catch (error) {
    setBack(job, error, spool);
  }
}

async function storeRefusal(job: Job, refusal: Refusal, { folders, intake, progress }: Spool): Promise<void> {
  const { file, mark } = job;
  const isPartlyStored = mark.line !== START.line;
  const failure = refusal.message + (isPartlyStored ? ` (the file is stored up to line ${mark.line})` : "");
  const message: Message = { kind: "file", address: file.name, body: file.head };
  if (isPartlyStored || file.head.length !== file.size) {
    Object.assign(message, { body: new Uint8Array(), headers: { [FILE_HEADERS.keptIn]: folders.failed } });
  }
  const failed = { ...mark, isDone: true, failure };
  await progress.commit(new Map([[file.name, failed]]), (state) =>
    intake.submitRefused(message, new Refusal(failure, refusal.kind), state),
  );
  job.mark = failed;
}

/** Gives the paths whose folders changed, or undefined if the file is still there. */
async function remove({ file, mark }: Job, spool: Spool): Promise<string[] | undefined> {
  try {
    const isUnchanged = await file.isUnchanged();
    if (isUnchanged === undefined) return [file.path];
    if (!isUnchanged || !mark.isDone) return undefined;
    const folder = mark.failure === undefined ? spool.folders.done : spool.folders.failed;
    if (folder !== undefined) return [await moveInto(folder, file.path, file.name, mark.failure), file.path];
    await orAbsent(unlink(file.path));
    return [file.path];
  } catch (error) {
    spool.readiness.retryLater(file.name, file.stats);
    spool.problem(`cannot take "${file.name}" out of the spool: ${errorText(error)}`);
    return undefined;
  }
}

export async function forget(names: readonly string[], { progress, intake }: Spool): Promise<void> {
  if (names.length > 0) await progress.commit(new Map(names.map((name) => [name, null])), (s) => intake.remember(s));
}

export async function takeBatch(names: readonly string[], turn: Turn, spool: Spool): Promise<void> {
  const opening = inParallel(names, (name) => openJob(name, spool));
  await turn.comes;
  const jobs = (await opening).filter((job) => job !== undefined);
  const writer = new PartWriter(spool.intake, spool.progress);
  for (const job of jobs) if (!job.mark.isDone && !job.refusal) await readJob(job, writer, spool);
  await writer.flush();
  turn.pass();
  await Promise.all(jobs.map((job) => job.refusal && storeRefusal(job, job.refusal, spool)));

  const removed = await inParallel(jobs, (job) => remove(job, spool));
  // A file that came back after a power cut would be read again if its mark had gone before its removal was on disk.
  for (const folder of new Set(removed.flatMap((paths) => paths?.map(dirname) ?? []))) await syncPath(folder);
  await forget(
    jobs.filter((_, index) => removed[index]).map(({ file }) => file.name),
    spool,
  );
}
