// What a processing step promises. Steps run while a commit is put together, so their state lands with its events.
import type * as v from "valibot";
import type { Mistakes } from "../base/document/mistakes.ts";
import type { Log } from "../base/log.ts";
import type { RoutedEntry } from "../channel/group.ts";
import type { Origin, Reading } from "../event/event.ts";
import type { Queries } from "../queries/queries.ts";
import type { RuleExtension, StepSettings } from "../rules/extension.ts";
import type { SinkRouting } from "../rules/rules.ts";
import type { ArrivalClock } from "./arrival-clock.ts";
import type { Links } from "./links.ts";
import type { Memory, MemoryParts } from "./state/memory.ts";

/** An event on its way through the steps, with what the rules set for them. */
export type StepEvent = RoutedEntry & { filters?: StepSettings | undefined };

/** What every step may read of the configuration, beside its own keys. */
export interface CommonConfig {
  gatewayId: string;
  baseFolder: string;
  sinks: SinkRouting;
  redact(text: string): string;
}

export interface StepContext extends Pick<MemoryParts, "clock" | "log"> {
  memory: Memory;
  arrivals: ArrivalClock;
  links: Links;
  stopped: AbortSignal;
  /** A folder beside the channel, for the last good version of each file that a step reads. */
  copyFolder?: string | undefined;
  /** Adds an event of the step's own making to the commit. `owner` is set when it tells of another gateway's entity. */
  emit(reading: Reading, to: readonly string[], owner?: Pick<Origin, "gateway" | "site">): void;
  /** Runs the work as part of a commit, and resolves once that is synced. */
  chore(work: () => void): Promise<void>;
}

/** A commit that fails is built again, so a step keeps its state in `memory`, which takes such changes back. */
export interface Step<Config = CommonConfig> {
  /** Gives the event that goes on, a form of it for each group of sinks, or undefined. Never changes the one given. */
  pass(event: StepEvent): StepEvent | StepEvent[] | undefined;
  /** Its part of the status. */
  status(count: (name: string) => number): object;
  /** At the start and at each reload. Does all that can fail, and gives the function that puts the result in force. */
  prepare?(config: Config, queries: Queries | undefined): Promise<() => void> | (() => void);
  /** Whether it wants an event for which the rules set nothing. */
  selects?(reading: Reading): boolean;
  /** Before the first event of each commit. */
  begin?(): void;
  /** Every second, outside any commit. True asks for `tend`, as a row that is due does. */
  tick?(nowMs: number): boolean;
  /** Sees to what is due, as much of it as one commit holds. */
  tend?(): void;
  /** Gives out a part of what it holds back, when the gateway is drained. True if there is more. */
  flush?(): boolean;
}

/** What `explain` shows of an event. `steps` names those whose effect depends on what a running gateway remembers. */
export interface PreviewedEvent {
  reading: Reading;
  to: readonly string[];
  readonly timeMs: number;
  readonly receivedAtMs: number;
  readonly steps: string[];
  /** The alarms whose `raise` is true for it. */
  readonly alarms: string[];
  /** The expressions that its attributes don't suit. */
  readonly problems: string[];
}

export type ConfigWith<Entries extends v.ObjectEntries> = CommonConfig &
  v.InferOutput<v.ObjectSchema<Entries, undefined>>;

/** The configuration while it is still being checked. */
type OptionsWith<Entries extends v.ObjectEntries> = Omit<ConfigWith<Entries>, Exclude<keyof CommonConfig, "sinks">>;

export interface StepDescriptor<Entries extends v.ObjectEntries = Record<never, never>> {
  /** Its tables, each with its share of the memory in eighths. Their names are stored, so they never change. */
  tables: Readonly<Record<string, number>>;
  /** Its keys in the configuration. */
  options?: Entries;
  /** Its keys in a rule. */
  inRules?: RuleExtension;
  /** It also gets the events that steps emit. */
  takesResults?: boolean;
  /** It also gets the readings that a source observes, which are never stored. */
  takesObservations?: boolean;
  /** The sinks that its options name for the events that it emits. */
  routesTo?(config: OptionsWith<Entries>): string[];
  /** Notes the mistakes that its options' schema cannot see. */
  check?(config: OptionsWith<Entries>, mistakes: Mistakes): void;
  /** For `explain` and `check`, which open no channel. Throws a UsageError if a file can't be read. */
  preview?(config: ConfigWith<Entries>, log: Log): Promise<(event: PreviewedEvent) => void>;
  open(context: StepContext): Step<ConfigWith<Entries>>;
}
