// The steps that remember. They run while a commit is put together, so their state lands with its events or not at all.

import { Alarm } from "../base/clock.ts";
import { errorText, UsageError } from "../base/errors.ts";
import type { Processor, RoutedEntry, Submission } from "../channel/group.ts";
import { noTotals } from "../channel/ledger.ts";
import type { Config } from "../config/load.ts";
import { NotAccepting } from "../contracts/source.ts";
import type { Reading, Via } from "../event/event.ts";
import { instantFromMs } from "../event/time.ts";
import type { Queries } from "../queries/queries.ts";
import type { Routed, Rules } from "../rules/rules.ts";
import { Deadbands } from "./deadband.ts";
import { Deduplicator } from "./dedupe.ts";
import { type EnrichConfig, Enricher, type EnricherParts } from "./enrich/enricher.ts";
import { QueryLookup } from "./enrich/query-lookup.ts";
import { Marks } from "./marks.ts";
import { Memory, type MemoryParts } from "./memory.ts";
import { Rollups } from "./rollups.ts";
import { processingStatus } from "./status.ts";

export type ProcessingConfig = EnrichConfig &
  Pick<Config, "rollups" | "gatewayId" | "sinks" | "redact"> & { rules: Rules };

export interface ProcessingParts extends MemoryParts {
  /** Resolves once the submission is synced, however long the channel is blocked. */
  commit(submission: Submission): Promise<void>;
  /** Where the last good version of each `enrich` file is kept. */
  copyFolder?: string | undefined;
}

const TICK_MS = 1000;
const MARKS_AT_ONCE = 200;
/** While something waits on the running time, a restart loses at most this much of it. */
const SAVE_TIME_EVERY_MS = 60_000;

export class Processing implements Processor {
  private readonly marks: Marks;
  private readonly deduplicator: Deduplicator;
  private readonly deadbands: Deadbands;
  private readonly rollups: Rollups;
  private enricher = new Enricher();
  /** The rollups' results for the commit in the making. */
  private results: { reading: Reading; to: readonly string[] }[] = [];
  private readonly alarm: Alarm;
  private readonly stopping = new AbortController();

  private constructor(
    private config: ProcessingConfig,
    private readonly memory: Memory,
    private readonly parts: ProcessingParts,
  ) {
    this.marks = new Marks(memory);
    this.deduplicator = new Deduplicator(memory);
    this.deadbands = new Deadbands(memory);
    this.rollups = new Rollups(memory, (reading, to) => this.results.push({ reading, to }));
    this.rollups.configure(config.rollups);
    this.alarm = new Alarm(parts.clock);
  }

  /** Reads the stored state. It enriches nothing until `configure` has been called. */
  static async open(config: ProcessingConfig, parts: ProcessingParts): Promise<Processing> {
    return new Processing(config, await Memory.load(parts), parts);
  }

  private get isStopped(): boolean {
    return this.stopping.signal.aborted;
  }

  /** Every intake asks for them anew for each message. */
  get rules(): Rules {
    return this.config.rules;
  }

  /**
   * Swaps in new rules, rollups and enrichment, and keeps all state. The windows of a rollup that is gone, or has
   * another length, close as partial. Rejects with a UsageError, having changed nothing, if a file can't be read.
   */
  async configure(config: ProcessingConfig, queries?: Queries): Promise<void> {
    const { log, clock, copyFolder } = this.parts;
    const shared = {
      memory: this.memory,
      clock,
      stopped: this.stopping.signal,
      redact: config.redact,
      chore: this.chore.bind(this),
    };
    const queryLookup: EnricherParts["queryLookup"] = (query, options, log) => {
      if (!queries?.parametersOf(query)) throw new UsageError(`"enrich": there is no query "${query}"`);
      return new QueryLookup(query, options, { ...shared, queries, log });
    };
    const onMiss = (name: string) => this.memory.count(`missed:${name}`);
    this.enricher = await Enricher.open(config, { log, copyFolder, queryLookup, onMiss });
    this.rollups.configure(config.rollups);
    this.config = config;
  }

  /** Closes every open window as partial, and resolves once the results are in the channel. Stop the sources first. */
  async closeWindows(): Promise<void> {
    let hasMore = true;
    const step = () => {
      this.rollups.cutShort();
      hasMore = this.rollups.hasOpenWindows;
    };
    while (hasMore) await this.chore(step);
  }

  /** Takes over marks from another replica. */
  async recall(marks: readonly Via[]): Promise<void> {
    for (let start = 0; start < marks.length; start += MARKS_AT_ONCE) {
      await this.chore(() => {
        for (const mark of marks.slice(start, start + MARKS_AT_ONCE)) this.marks.raise(mark);
      });
    }
  }

  /** Comes before the sources start. What was remembered for a larger channel might fill this one for good. */
  async fitChannel(): Promise<void> {
    const step = { entries: [], bytes: 0, needsProcessing: true, makesRoom: true };
    while (this.memory.isOverLimit) await this.parts.commit(step);
  }

  /** Until `stop`, sees to what falls due with no event arriving. */
  async run(): Promise<void> {
    while (!this.isStopped) {
      await this.tend().catch((error: unknown) => {
        if (!(error instanceof NotAccepting)) this.parts.log.warnRarely("chore", errorText(error));
      });
      if (!this.isStopped) await this.alarm.sleep(TICK_MS);
    }
  }

  stop(): void {
    this.stopping.abort();
    this.alarm.ring();
  }

  status() {
    return processingStatus(this.memory, this.rollups.names, this.enricher);
  }

  /** Whether a rollup or an enrichment wants it. */
  selects(reading: Reading): boolean {
    return this.rollups.selects(reading) || this.enricher.selects(reading);
  }

  process(submissions: readonly Submission[]): Submission[] {
    this.memory.begin();
    this.rollups.begin();
    const processed = submissions.map((each) => (each.needsProcessing ? this.processOne(each) : each));
    // After the events, which may show that an entity is not silent after all.
    for (const { chore } of submissions) chore?.();
    this.rollups.seal();
    const results = this.storeResults();
    return [...processed, { ...results, state: this.memory.seal() }];
  }

  end(isStored: boolean): void {
    this.results = [];
    this.deduplicator.end(isStored);
    this.memory.end(isStored);
  }

  private processOne(submission: Submission): Submission {
    const entries: RoutedEntry[] = [];
    for (const entry of submission.entries) {
      const reading = this.pass(entry);
      if (reading) entries.push(reading === entry.reading ? entry : { ...entry, reading });
    }
    const totals = { ...(submission.totals ?? noTotals()) };
    totals.filtered += submission.entries.length - entries.length;
    return { ...submission, entries, totals };
  }

  /** Rollups come before deadbands, which would skew their counts and averages. */
  private pass({ reading, receivedAt, to, via, filters }: RoutedEntry & Pick<Routed, "filters">): Reading | undefined {
    if (via && this.marks.isRepeat(via)) return undefined;
    if (filters?.dedupe && this.deduplicator.isDuplicate(reading, filters.dedupe)) return undefined;
    this.rollups.add(reading, receivedAt);
    if (to.length === 0) return undefined;
    const changed = filters?.hasDeadband ? this.deadbands.filter(reading, receivedAt) : reading;
    return changed && this.enricher.apply(changed);
  }

  private storeResults(): Submission {
    const { gatewayId: gateway, sinks } = this.config;
    const receivedAt = instantFromMs(this.memory.wallMs);
    const entries = this.results.flatMap(({ reading, to: wanted }) => {
      const to = wanted.filter((sink) => Object.hasOwn(sinks, sink));
      return to.length > 0 ? [{ reading: this.enricher.apply(reading), gateway, receivedAt, to }] : [];
    });
    const accepted = this.results.length;
    return { entries, totals: { ...noTotals(), accepted, filtered: accepted - entries.length }, bytes: 0 };
  }

  private chore(chore: () => void): Promise<void> {
    return this.parts.commit({ entries: [], bytes: 0, needsProcessing: true, chore });
  }

  private async tend(): Promise<void> {
    const nowMs = this.memory.readRunningMs();
    for (const { lookup } of this.enricher.joins) lookup.refresh(nowMs);
    const isDue = () => this.memory.nextDueMs(nowMs) <= nowMs || this.rollups.hasRetired;
    const isWaiting = Number.isFinite(this.memory.nextDueMs(nowMs));
    if (!isDue() && !(isWaiting && nowMs - this.memory.nowMs >= SAVE_TIME_EVERY_MS)) return;
    do {
      await this.chore(() => {
        this.deduplicator.expire();
        // One or the other, since each may change as much of the table as a commit should.
        if (this.rollups.hasRetired) this.rollups.retire();
        else this.rollups.closeSilent();
      });
    } while (isDue() && !this.isStopped);
  }
}
