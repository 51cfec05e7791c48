// Takes the events of each commit through the steps, and wakes the steps when something of theirs is due.

import { Alarm } from "../base/clock.ts";
import { errorText } from "../base/errors.ts";
import { type WallClock, wallClock } from "../base/wall-clock.ts";
import type { Processor, Submission } from "../channel/group.ts";
import { noTotals } from "../channel/ledger.ts";
import { NotAccepting } from "../contracts/source.ts";
import type { Reading, Via } from "../event/event.ts";
import { instantFromMs } from "../event/time.ts";
import type { Queries } from "../queries/queries.ts";
import type { Rules } from "../rules/rules.ts";
import { ArrivalClock } from "./arrival-clock.ts";
import { Links } from "./links.ts";
import { STEPS, type StepsConfig } from "./registry.ts";
import { Memory, type MemoryParts } from "./state/memory.ts";
import type { Step, StepContext, StepDescriptor, StepEvent } from "./step.ts";
import type { AlarmsStatus } from "./steps/alarms/status.ts";
import type { ComputeStatus } from "./steps/compute.ts";
import { raiseMarks } from "./steps/repeats.ts";

export type ProcessingConfig = StepsConfig & { rules: Rules; sources: Readonly<Record<string, object>> };

export interface ProcessingParts extends MemoryParts {
  /** Resolves once the submission is synced, however long the channel is blocked. */
  commit(submission: Submission): Promise<void>;
  /** Where the last good version of each `enrich` file is kept. */
  copyFolder?: string | undefined;
  wallClock?: WallClock;
}

const TICK_MS = 1000;
const MARKS_AT_ONCE = 200;
/** While something waits on the running time, a restart loses at most this much of it. */
const SAVE_TIME_EVERY_MS = 60_000;

/** Adds to `passed` what is left of the event after the steps from `first` on. */
function passOn(steps: readonly Step[], first: number, given: StepEvent, passed: StepEvent[]): void {
  let event = given;
  for (let index = first; index < steps.length; index++) {
    const result = (steps[index] as Step).pass(event);
    if (!result) return;
    if (Array.isArray(result)) {
      for (const each of result) passOn(steps, index + 1, each, passed);
      return;
    }
    event = result;
  }
  if (event.to.length > 0) passed.push(event);
}

/** Gives the entries to store, and the number of events of which nothing is left. */
function passAll(steps: readonly Step[], events: readonly StepEvent[]) {
  const entries: StepEvent[] = [];
  let filtered = 0;
  for (const event of events) {
    const before = entries.length;
    passOn(steps, 0, event, entries);
    if (entries.length === before) filtered++;
  }
  return { entries, filtered };
}

export class Processing implements Processor {
  private readonly steps: Step[];
  /** What the steps have emitted for the commit in the making. */
  private results: StepEvent[] = [];
  private readonly links = new Links();
  private readonly arrivals: ArrivalClock;
  private readonly alarm: Alarm;
  private readonly stopping = new AbortController();

  private constructor(
    private config: ProcessingConfig,
    private readonly memory: Memory,
    private readonly parts: ProcessingParts,
  ) {
    this.arrivals = new ArrivalClock(memory, parts.wallClock ?? wallClock);
    const context: StepContext = {
      ...parts,
      memory,
      arrivals: this.arrivals,
      links: this.links,
      stopped: this.stopping.signal,
      emit: (...result) => this.emit(...result),
      chore: (work) => this.chore(work),
    };
    this.steps = STEPS.map((step) => step.open(context));
    this.alarm = new Alarm(parts.clock);
  }

  /** Reads the stored state. Call `configure` next. */
  static async open(config: ProcessingConfig, parts: ProcessingParts): Promise<Processing> {
    const shares = Object.assign({}, ...STEPS.map(({ tables }) => tables));
    return new Processing(config, await Memory.load(parts, shares), parts);
  }

  private get isStopped(): boolean {
    return this.stopping.signal.aborted;
  }

  /** Every intake asks for them anew for each message. */
  get rules(): Rules {
    return this.config.rules;
  }

  /** Swaps in new rules and options, and keeps all state. If a file can't be read, rejects and changes nothing. */
  async configure(config: ProcessingConfig, queries?: Queries): Promise<void> {
    for (const apply of await Promise.all(this.steps.map((step) => step.prepare?.(config, queries)))) apply?.();
    this.config = config;
  }

  /** Closes every open window as partial, and resolves once the results are in the channel. Stop the sources first. */
  async closeWindows(): Promise<void> {
    let hasMore = true;
    const flush = () => {
      hasMore = this.steps.some((step) => step.flush?.());
    };
    while (hasMore) await this.chore(flush);
  }

  /** Takes over marks from another replica. */
  async recall(marks: readonly Via[]): Promise<void> {
    for (let start = 0; start < marks.length; start += MARKS_AT_ONCE) {
      await this.chore(() => raiseMarks(this.memory, marks.slice(start, start + MARKS_AT_ONCE)));
    }
  }

  /**
   * A site's link tells whether older events are still to come, which holds the site's windows open. That it has caught
   * up counts only once all that was submitted before is stored.
   */
  async backlog(site: string, isToCome: boolean, allStored: () => Promise<void>): Promise<void> {
    if (!isToCome && this.links.isCaughtUp(site)) return;
    const catchUp = this.links.fallBehind(site);
    if (isToCome) return;
    await allStored();
    catchUp(this.memory.readRunningMs());
  }

  /** Shows a reading to the alarms, without storing or counting it. */
  async observe(reading: Reading): Promise<void> {
    const steps = this.stepsThat("takesObservations");
    if (!steps.some((step) => step.selects?.(reading))) return;
    const receivedAt = instantFromMs(this.parts.clock.wallMs());
    await this.chore(() => passAll(steps, [{ reading, gateway: this.config.gatewayId, receivedAt, to: [] }]));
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

  /** The counts are those of synced commits, and go on from run to run. */
  status(): AlarmsStatus & ComputeStatus & Record<string, unknown> {
    const { counts } = this.memory.committed();
    const count = (name: string) => counts[name] ?? 0;
    return Object.assign({}, ...this.steps.map((step) => step.status(count)), { memory: this.memory.usage(count) });
  }

  /** Whether the gateways that forward to this source each have entities of their own. */
  isPerOrigin(source: string): boolean {
    return (this.config.sources[source] as { perOrigin?: boolean } | undefined)?.perOrigin === true;
  }

  /** Whether a step wants an event for which the rules set nothing. */
  selects(reading: Reading): boolean {
    for (const step of this.steps) if (step.selects?.(reading)) return true;
    return false;
  }

  process(submissions: readonly Submission[]): Submission[] {
    this.memory.begin();
    this.arrivals.begin();
    for (const step of this.steps) step.begin?.();
    const processed = submissions.map((each) => (each.needsProcessing ? this.processOne(each) : each));
    // After the events, which may show that an entity is not silent after all.
    for (const { chore } of submissions) chore?.();
    // A row that is evicted may still give a result.
    this.memory.evict();
    return [...processed, { ...this.storeResults(), state: this.memory.seal() }];
  }

  end(isStored: boolean): void {
    this.results = [];
    this.memory.end(isStored);
  }

  private processOne(submission: Submission): Submission {
    const { entries, filtered } = passAll(this.steps, submission.entries);
    const totals = { ...(submission.totals ?? noTotals()) };
    totals.filtered += filtered;
    return { ...submission, entries, totals };
  }

  private stepsThat(flag: keyof StepDescriptor): Step[] {
    return this.steps.filter((_, index) => STEPS[index]?.[flag]);
  }

  private emit(...[result, wanted, owner]: Parameters<StepContext["emit"]>): void {
    const { gatewayId, sinks } = this.config;
    const receivedAt = instantFromMs(this.memory.wallMs);
    const to = wanted.filter((sink) => Object.hasOwn(sinks, sink));
    // The origin is only for `when.origin` in later steps. The entry gets an id of its own when it is stored.
    const reading = owner ? { ...result, origin: { ...owner, eventId: "", receivedAt } } : result;
    this.results.push({ reading, gateway: owner?.gateway ?? gatewayId, receivedAt, to });
  }

  private storeResults(): Submission {
    const { entries, filtered } = passAll(this.stepsThat("takesResults"), this.results);
    return { entries, totals: { ...noTotals(), accepted: this.results.length, filtered }, bytes: 0 };
  }

  private chore(chore: () => void): Promise<void> {
    return this.parts.commit({ entries: [], bytes: 0, needsProcessing: true, chore });
  }

  private async tend(): Promise<void> {
    const nowMs = this.memory.readRunningMs();
    const isDue = () =>
      this.steps.map((step) => step.tick?.(nowMs)).includes(true) || this.memory.nextDueMs(nowMs) <= nowMs;
    const isWaiting = Number.isFinite(this.memory.nextDueMs(nowMs));
    if (!isDue() && !(isWaiting && nowMs - this.memory.nowMs >= SAVE_TIME_EVERY_MS)) return;
    do {
      await this.chore(() => {
        for (const step of this.steps) step.tend?.();
      });
    } while (isDue() && !this.isStopped);
  }
}
