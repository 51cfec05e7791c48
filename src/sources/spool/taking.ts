// Takes a batch of files: reads them, stores their events, and only then has them removed.

import { addAbortListener } from "node:events";
import { setImmediate } from "node:timers/promises";
import type { Clock } from "../../base/clock.ts";
import { errorCode, errorText } from "../../base/errors.ts";
import { HUGE_CLAIM_BYTES, HugeTurn } from "../../base/huge-turn.ts";
import type { Log } from "../../base/log.ts";
import { intakeBudget } from "../../base/memory-budget.ts";
import type { Remote } from "../../base/threads.ts";
import { type Intake, NotAccepting } from "../../contracts/source.ts";
import { asRefusal, type Message, Refusal } from "../../event/message.ts";
import { FILE_HEADERS } from "../../formats/conventions.ts";
import { START } from "../../formats/file/entries.ts";
import type { FileReader } from "../../formats/file/reader.ts";
import type { Setback, SpoolDisk } from "./disk/disk.ts";
import type { Opened, Taken } from "./disk/opening.ts";
import { REST_FOR } from "./disk/readiness.ts";
import type { Folders } from "./folders.ts";
import type { Handlers } from "./handlers.ts";
import { type Job, PartWriter } from "./parts.ts";
import { blankMark, type Progress } from "./progress.ts";
import { FileChanged, Snapshot } from "./snapshot.ts";

/** How long reading may go on before sockets get their turn. */
const LONGEST_TURN_MS = 10;

export interface Spool {
  folders: Folders;
  disk: Remote<SpoolDisk>;
  handlers: Handlers;
  reader: FileReader;
  progress: Progress;
  intake: Intake;
  clock: Clock;
  signal: AbortSignal;
  log: Log;
  report(problem: string | undefined): void;
}

/** Keeps the commits of batches in the order of the queue, though several batches are in hand. */
export interface Turn {
  comes: Promise<void>;
  pass(): void;
}

function setbackFrom(error: unknown, job: Job, { rested }: Opened, spool: Spool): Setback["cause"] | undefined {
  const isInterrupted = error instanceof NotAccepting || spool.signal.aborted;
  if (isInterrupted || error instanceof FileChanged || errorCode(error) === "ENOENT") return undefined;
  if (error instanceof Error && "errno" in error) {
    spool.report(`cannot read "${job.file.name}": ${errorText(error)}`);
    return "fault";
  }
  if (rested >= REST_FOR.mayBeCut) job.refusal = asRefusal(error);
  return "mayBeCut";
}

async function readJob(
  job: Job,
  opened: Opened,
  writer: PartWriter,
  spool: Spool,
): Promise<Setback["cause"] | undefined> {
  const { file } = job;
  try {
    const failed = spool.progress.failedMark(file);
    if (!failed && !opened.head) throw new Refusal("the file cannot be opened: permission denied");
    job.mark = failed ?? (await spool.progress.markFor(file));
    if (job.mark.isDone) return undefined;
    using memory = intakeBudget.open("receiving");
    using hugeTurn = new HugeTurn();
    let turnMs = spool.clock.monotonicMs();
    for await (const { entries, ending, needsBytes } of spool.reader.read(
      file,
      { receivedAtMs: spool.clock.wallMs() },
      job.mark,
    )) {
      if (job.refusal) return "mayBeCut";
      if (ending && opened.rested < REST_FOR[ending]) return ending;
      if (ending && ending !== "empty") job.mayBeCut = true;
      if (needsBytes) {
        using _endsTheWait = addAbortListener(spool.signal, memory.release);
        await memory.resize(needsBytes);
        if (needsBytes >= HUGE_CLAIM_BYTES) await hugeTurn.take(spool.signal);
        spool.signal.throwIfAborted();
      }
      await writer.add(job, entries);
      if (hugeTurn.isHeld && entries.length > 0) await writer.flush().finally(() => hugeTurn.release());
      if (spool.clock.monotonicMs() - turnMs < LONGEST_TURN_MS) continue;
      await setImmediate();
      spool.signal.throwIfAborted();
      turnMs = spool.clock.monotonicMs();
    }
    writer.end(job);
    return undefined;
  } catch (error) {
    return setbackFrom(error, job, opened, spool);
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

/** Only for files whose removal is on disk: one that came back after a power cut would be read again. */
export async function forget(names: readonly string[], { progress, intake }: Spool): Promise<void> {
  if (names.length === 0) return;
  await progress.commit(new Map(names.map((name) => [name, null])), (state) => intake.forget(state));
}

/** Gives the files that are not to be listed again just yet. */
export async function takeBatch(files: readonly Taken[], turn: Turn, spool: Spool): Promise<Setback[]> {
  const { opened: openedFiles, faults } = await spool.handlers.use((handler) => handler.open(files));
  spool.report(faults[0]?.problem);
  await turn.comes;
  const writer = new PartWriter(spool.intake, spool.progress);
  const jobs: Job[] = [];
  const causes = new Map<string, Setback["cause"] | undefined>(faults.map(({ file }) => [file.name, "fault"]));
  for (const opened of openedFiles) {
    const file = new Snapshot(opened, spool.folders.spool, spool.signal);
    const job = { file, mark: blankMark(file) };
    jobs.push(job);
    causes.set(file.name, await readJob(job, opened, writer, spool));
  }
  await writer.flush();
  turn.pass();
  await Promise.all(jobs.map((job) => job.refusal && storeRefusal(job, job.refusal, spool)));

  const finished = jobs.filter(({ mark }) => mark.isDone);
  const removals = finished.map(({ file: { name, version }, mark }) => ({
    name,
    version,
    failure: mark.failure,
    mayBeCut: mark.mayBeCut,
  }));
  const unended = removals.find(({ mayBeCut }) => mayBeCut)?.name;
  if (unended) {
    const folder = spool.folders.done ?? spool.folders.kept;
    spool.log.warnRarely(
      "unended",
      `"${unended}" has no line end after its last line, which may be cut off: it is kept in "${folder}"`,
    );
  }
  const { gone, stuck } = await spool.handlers.use((handler) => handler.remove(removals));
  await forget(gone, spool);
  for (const { name } of removals) causes.delete(name);
  for (const { name } of stuck) causes.set(name, "fault");
  spool.report(stuck[0]?.problem);
  return files.flatMap((file) => {
    const cause = causes.get(file.name);
    return cause ? { name: file.name, stamp: file, cause } : [];
  });
}
