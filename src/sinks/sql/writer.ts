// Writes sub-batches to one database: together where they all succeed, and apart to find the one that does not.
import { errorText } from "../../base/errors.ts";
import { type Outcome, type SubBatch, type Verdict, WRITTEN } from "../../contracts/sink.ts";
import type { Event } from "../../event/event.ts";
import type { Catalog } from "./catalog.ts";
import type { Dialect, Fault, Mark, Partitioning, Session, Step } from "./dialect.ts";
import { type Change, type Layout, OutcomeError, outcomeError, REVISION_COLUMN, type TableLookup } from "./layout.ts";
import { type Progress, ProgressError } from "./progress.ts";
import { tableLabel } from "./statements.ts";

export interface Job {
  readonly batch: SubBatch;
  outcome?: Outcome;
  /** Set from when its COMMIT may be on the way until the store answers. */
  isInDoubt?: boolean;
  /** Set once it has failed. The cause may have been a table that changed, so it is planned once more. */
  isReplanned?: boolean;
}

export interface WriterParts {
  readonly dialect: Dialect;
  readonly layout: Layout;
  readonly progress: Progress | undefined;
  readonly partitioning: Partitioning | undefined;
  /** Shared by all the sink's writers. */
  readonly newTables: { left: number };
  /** Until then a table is likely to be locked, and waiting for it would hold up the others. Shared too. */
  readonly locks: { likelyUntilMs: number };
  /** The sessions whose last write went well, so that their next is unlikely to be a repeat. */
  readonly steady: WeakSet<Session>;
  /** Delivery reads a mark before it gives up, and a whole transaction still on its way could raise it after that. */
  readonly mayGiveUp: boolean;
}

interface Prepared {
  readonly job: Job;
  readonly lookUp: TableLookup;
  readonly steps: readonly Step[];
  /** Gives the steps that follow, for those of the events that are new to the store. */
  readonly merged?: (events: readonly Event[]) => Step[];
}

/** Each table in a transaction takes room in the server's lock table. */
const MOST_JOBS_TOGETHER = 200;
/** A round is lost only to another gateway that made some of the same changes. */
const MOST_PLANNING_ROUNDS = 10;
const IMPATIENT_FOR_MS = 60_000;

export class Writer {
  private isLikelyNew = false;

  constructor(
    private readonly parts: WriterParts,
    private readonly catalog: Catalog,
    private readonly session: Session,
  ) {}

  /** Gives each job its outcome. Throws when the store is unavailable, and leaves the remaining jobs without. */
  async write(jobs: readonly Job[]): Promise<void> {
    const { steady } = this.parts;
    this.isLikelyNew = steady.delete(this.session);
    if (this.session.isImpatient !== undefined)
      this.session.isImpatient = performance.now() < this.parts.locks.likelyUntilMs;
    await this.writeTogether(jobs);
    if (jobs.every((job) => job.outcome === WRITTEN)) steady.add(this.session);
  }

  private async writeTogether(jobs: readonly Job[]): Promise<void> {
    if (jobs.length > MOST_JOBS_TOGETHER) return await this.writeHalves(jobs);
    const prepared = await this.prepareAll(jobs);
    try {
      const ready = await this.readForMerging(prepared);
      if (ready.length > 0 && !(await this.transactUnseen(ready))) await this.transact(ready);
    } catch (error) {
      const outcome = this.outcomeOf(error);
      this.noticeLock(error);
      for (const { job } of prepared) job.isInDoubt = false;
      await this.session.rollback();
      if (prepared.length === 1 && prepared[0]) this.fail(prepared[0].job, outcome, error);
    }
    await this.writeHalves(jobs.filter((job) => !job.outcome));
  }

  private async writeHalves(jobs: readonly Job[]): Promise<void> {
    const middle = Math.ceil(jobs.length / 2);
    for (const half of [jobs.slice(0, middle), jobs.slice(middle)]) if (half.length > 0) await this.writeTogether(half);
  }

  private fail(job: Job, outcome: Outcome, error: unknown): void {
    const tables = this.parts.layout.tables(job.batch);
    if (this.parts.dialect.fault(error) === "too-wide" && this.catalog.markCrowded(tables)) return;
    if (this.noticeLock(error) || job.isReplanned) job.outcome = outcome;
    else this.catalog.forget(tables);
    job.isReplanned = true;
  }

  /** Tells whether the error is a locked table. */
  private noticeLock(error: unknown): boolean {
    const cause = error instanceof OutcomeError ? error.cause : error;
    if (this.session.isImpatient === undefined || !cause || this.parts.dialect.fault(cause) !== "busy") return false;
    this.parts.locks.likelyUntilMs = performance.now() + IMPATIENT_FOR_MS;
    this.session.isImpatient = true;
    return true;
  }

  /** Throws the error again if it concerns the whole sink. */
  private outcomeOf(error: unknown): Outcome {
    if (error instanceof OutcomeError) return error.outcome;
    const fault = error instanceof ProgressError ? "unavailable" : this.parts.dialect.fault(error);
    if (fault === "unavailable") throw error;
    const reason = errorText(error);
    const isOvertaken = fault === "rejected" && reason.includes(REVISION_COLUMN);
    return isOvertaken
      ? verdictOf("busy", `another writer keeps changing the latest values: ${reason}`)
      : verdictOf(fault, reason);
  }

  /** It goes in rounds, so that on a slow link all the tables that changed are read again in one round trip. */
  private async prepareAll(jobs: readonly Job[]): Promise<Prepared[]> {
    const prepared = new Map<Job, Prepared>();
    for (let round = 0, pending = jobs; pending.length > 0; round++) {
      const tables = pending.flatMap((job) => this.parts.layout.tables(job.batch));
      const lookUp = await this.catalog.load(this.session, tables);
      const changed: Job[] = [];
      for (const job of pending) {
        try {
          if (round === MOST_PLANNING_ROUNDS)
            throw outcomeError("failed", "the table keeps changing while columns are added to it");
          const steps = await this.stepsOrChange(job, lookUp);
          if (steps) prepared.set(job, { job, lookUp, steps });
          else changed.push(job);
        } catch (error) {
          this.fail(job, this.outcomeOf(error), error);
        }
      }
      pending = changed;
    }
    return jobs.flatMap((job) => prepared.get(job) ?? []);
  }

  /** Gives no steps if it had to change tables. That comes before the transaction, since some stores commit at each change. */
  private async stepsOrChange(job: Job, lookUp: TableLookup): Promise<readonly Step[] | undefined> {
    const { layout, partitioning } = this.parts;
    const { steps, changes } = layout.plan(job.batch, lookUp);
    for (const change of changes) {
      if (lookUp(change.table)) await this.catalog.extend(this.session, change);
      else await this.create(job, change);
    }
    if (changes.length > 0) return undefined;
    for (const step of steps) if (typeof step !== "string") await partitioning?.cover(this.session, step);
    return steps;
  }

  private async create({ batch }: Job, change: Change): Promise<void> {
    const { newTables, layout } = this.parts;
    if (change.isCompanion) return void (await this.createWhole(change));
    if (newTables.left <= 0) {
      const reason = `cannot create the table ${tableLabel(change.table)}: the sink has reached its "maxNewTables"`;
      const verdict = verdictOf("rejected", reason);
      const concernsAll = layout.tables(batch).length === 1;
      throw new OutcomeError(
        reason,
        concernsAll ? { kind: "each", verdicts: batch.events.map(() => verdict) } : verdict,
      );
    }
    let isCreated = false;
    newTables.left--;
    try {
      isCreated = await this.createWhole(change);
    } finally {
      if (!isCreated) newTables.left++;
    }
  }

  /**
   * With all its columns at once, since SQLite reads every table's definition again after each ALTER. If they are too
   * many for the store, it starts with the fixed ones.
   */
  private async createWhole({ table, columns, fixedColumns, designs }: Change): Promise<boolean> {
    try {
      return await this.catalog.create(this.session, table, columns, designs);
    } catch (error) {
      if (!(error instanceof OutcomeError) || !fixedColumns) throw error;
      return await this.catalog.create(this.session, table, fixedColumns, designs);
    }
  }

  private async readForMerging(prepared: readonly Prepared[]): Promise<readonly Prepared[]> {
    const { merge } = this.parts.layout;
    if (!merge || prepared.length === 0) return prepared;
    const merges = prepared.map((each) => ({ each, merge: merge(each.job.batch, each.lookUp) }));
    const results = await this.session.select(merges.flatMap(({ merge }) => merge.selects));
    return merges.map(({ each, merge: { selects, steps } }) => {
      const selected = results.splice(0, selects.length).flat();
      return { ...each, merged: (events) => steps(selected, events) };
    });
  }

  /** Takes all events for new, which spares a round trip. After any outcomeError, `transact` finds out what is what. */
  private async transactUnseen(prepared: readonly Prepared[]): Promise<boolean> {
    const { session } = this;
    const { progress, dialect, mayGiveUp } = this.parts;
    const isLikelyNew = this.isLikelyNew;
    this.isLikelyNew = false;
    if (!isLikelyNew || mayGiveUp || !session.commitUnseen) return false;
    const advances = prepared.map(({ job: { batch } }) => ({
      stream: batch.stream,
      first: batch.events[0]?.sequence ?? 0,
      sequence: batch.events.at(-1)?.sequence ?? 0,
    }));
    const steps = prepared.flatMap(({ job, steps, merged }) => [...steps, ...(merged?.(job.batch.events) ?? [])]);
    for (const { job } of prepared) job.isInDoubt = true;
    try {
      await session.commitUnseen(steps, progress ? advances : []);
    } catch (error) {
      if (dialect.fault(error) === "unavailable") throw error;
      this.noticeLock(error);
      for (const { job } of prepared) job.isInDoubt = false;
      await session.rollback();
      return false;
    }
    for (const { job } of prepared) job.outcome = WRITTEN;
    return true;
  }

  private async transact(prepared: readonly Prepared[]): Promise<void> {
    const { session, catalog } = this;
    const { progress, layout } = this.parts;
    const streams = prepared.map(({ job }) => job.batch.stream);
    const stored = await (progress?.reading(session, catalog, () => session.begin(streams)) ?? session.begin([]));
    const marks: Mark[] = [];
    const steps = prepared.flatMap(({ job: { batch }, lookUp, steps, merged }, index) => {
      const mark = stored[index] ?? -1;
      const events = batch.events.filter((event) => event.sequence > mark);
      const last = events.at(-1);
      if (!last) return [];
      if (progress) marks.push({ stream: batch.stream, sequence: last.sequence });
      const planned = events.length === batch.events.length ? steps : layout.plan({ ...batch, events }, lookUp).steps;
      return [...planned, ...(merged?.(events) ?? [])];
    });
    for (const { job } of prepared) job.isInDoubt = true;
    await session.commit(steps, marks);
    for (const { job } of prepared) job.outcome = WRITTEN;
  }
}

function verdictOf(fault: Exclude<Fault, "unavailable">, reason: string): Verdict {
  if (fault === "too-large") return { kind: "rejected", reason, tooLarge: true };
  return { kind: fault === "rejected" || fault === "too-wide" ? "rejected" : "failed", reason };
}
