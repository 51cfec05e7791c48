// Takes the events of each commit through the steps, and wakes the steps when something of theirs is due.

import { Alarm } from "../base/clock.ts";
import { errorText } from "../base/errors.ts";
import type { Processor, Submission } from "../channel/group.ts";
import { noTotals } from "../channel/ledger.ts";
import { NotAccepting } from "../contracts/source.ts";
import type { Reading, Via } from "../event/event.ts";
import { instantFromMs } from "../event/time.ts";
import type { Queries } from "../queries/queries.ts";
import type { Rules } from "../rules/rules.ts";
import { STEPS, type StepsConfig } from "./registry.ts";
import { Memory, type MemoryParts } from "./state/memory.ts";
import type { Step, StepContext, StepEvent } from "./step.ts";
import { raiseMarks } from "./steps/repeats.ts";

export type ProcessingConfig = StepsConfig & { rules: Rules };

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

function passAll(steps: readonly Step[], events: readonly StepEvent[]): StepEvent[] {
  const passed: StepEvent[] = [];
  for (const given of events) {
    let event: StepEvent | undefined = given;
    for (const step of steps) event &&= step.pass(event);
    if (event && event.to.length > 0) passed.push(event);
  }
  return passed;
}

export class Processing implements Processor {
  private readonly steps: Step[];
  /** What the steps have emitted for the commit in the making. */
  private results: { reading: Reading; to: readonly string[] }[] = [];
  private readonly alarm: Alarm;
  private readonly stopping = new AbortController();

  private constructor(
    private config: ProcessingConfig,
    private readonly memory: Memory,
    private readonly parts: ProcessingParts,
  ) {
    const context: StepContext = {
      ...parts,
      memory,
      stopped: this.stopping.signal,
      emit: (reading, to) => this.results.push({ reading, to }),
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
  status(): Record<string, unknown> {
    const { counts } = this.memory.committed();
    const count = (name: string) => counts[name] ?? 0;
    return Object.assign({}, ...this.steps.map((step) => step.status(count)), { memory: this.memory.usage(count) });
  }

  /** Whether a step wants an event for which the rules set nothing. */
  selects(reading: Reading): boolean {
    for (const step of this.steps) if (step.selects?.(reading)) return true;
    return false;
  }

  process(submissions: readonly Submission[]): Submission[] {
    this.memory.begin();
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
    for (const step of this.steps) step.end?.(isStored);
    this.memory.end(isStored);
  }

  private processOne(submission: Submission): Submission {
    const entries = passAll(this.steps, submission.entries);
    const totals = { ...(submission.totals ?? noTotals()) };
    totals.filtered += submission.entries.length - entries.length;
    return { ...submission, entries, totals };
  }

  private storeResults(): Submission {
    const { gatewayId: gateway, sinks } = this.config;
    const receivedAt = instantFromMs(this.memory.wallMs);
    const isConfigured = (sink: string) => Object.hasOwn(sinks, sink);
    const entries = passAll(
      this.steps.filter((_, index) => STEPS[index]?.takesResults),
      this.results.map(({ reading, to }) => ({ reading, gateway, receivedAt, to: to.filter(isConfigured) })),
    );
    const accepted = this.results.length;
    return { entries, totals: { ...noTotals(), accepted, filtered: accepted - entries.length }, bytes: 0 };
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
