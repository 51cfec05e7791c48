// Remembers a fingerprint of each event for its rule's window.
import * as v from "valibot";
import { described, text } from "../../../base/options.ts";
import type { Reading } from "../../../event/event.ts";
import { ruleExtension } from "../../../rules/extension.ts";
import { compileField } from "../../../rules/fields.ts";
import { someTime } from "../../../rules/options.ts";
import { entityKey } from "../../entities.ts";
import { fingerprint } from "../../fingerprint.ts";
import type { Memory } from "../../state/memory.ts";
import type { StateTable } from "../../state/table.ts";
import type { Step, StepDescriptor, StepEvent } from "../../step.ts";
import { RunIndex } from "./run-index.ts";

const dedupeOptions = v.strictObject({
  by: described(
    "The fields that are the same in a resend: `time`, attributes' names, or `attrs` for all of those.",
    v.optional(v.pipe(v.array(text), v.nonEmpty("at least one field")), ["time", "attrs"]),
  ),
  window: described("How long after its arrival an event is remembered.", v.optional(someTime, "10m")),
});

const inRules = ruleExtension({
  name: "dedupe",
  level: "rule",
  options: { dedupe: described("Stores once what an entity sends again.", v.optional(dedupeOptions)) },
  compile({ dedupe, drop }, { path, mistakes }) {
    if (drop && dedupe) {
      mistakes.add([...path, "drop"], 'every such event is dropped, not just the repeats: remove "drop", or "dedupe"');
    }
    return dedupe && { ...dedupe, readers: dedupe.by.map(compileField) };
  },
});

/** Fingerprints of one window length, oldest first. They are stored in runs, since a row each would be slow. */
type Run = [print: string, untilMs: number][];

/** Keeps a row short of the size at which the database gives it a page of its own. */
const RUN_LENGTH = 24;
/** Runs expire together, so that a trickle of events does not cause a commit each to forget them. */
const EXPIRY_STEP_MS = 10_000;

const lastMs = (run: Run) => run.at(-1)?.[1] ?? 0;

class Deduplicator implements Step {
  private readonly runs: StateTable<Run>;
  private readonly index = new RunIndex();
  /** For each window length, the key of the run that is being filled. */
  private readonly filling = new Map<number, string>();
  private nextKey = 0;

  constructor(private readonly memory: Memory) {
    this.runs = memory.table<Run>("dedupe", "the oldest events are forgotten before their window ends", (_, run) => {
      return lastMs(run) > memory.nowMs;
    });
    this.runs.hooks.dueMs = (run) => Math.ceil(lastMs(run) / EXPIRY_STEP_MS) * EXPIRY_STEP_MS;
    for (const [key, run] of this.runs.entries()) {
      this.nextKey = Math.max(this.nextKey, Number(key) + 1);
      for (const [print] of run) this.index.add(print, Number(key));
    }
  }

  pass(event: StepEvent): StepEvent | undefined {
    const setting = inRules.settingIn(event.filters);
    if (!setting) return event;
    const values = setting.readers.map((read) => read(event.reading) ?? undefined);
    if (values.includes(undefined)) return event;
    return this.isDuplicate(event.reading, [setting.by, values], setting.window) ? undefined : event;
  }

  /** Between commits, since a run that one of them removes may yet come back. */
  begin(): void {
    if (!this.index.isCrowded) return;
    const keys = new Set(this.runs.keys().map(Number));
    this.index.prune((key) => keys.has(key));
  }

  tend(): void {
    for (const [key] of this.runs.due(this.memory.nowMs)) this.runs.delete(key);
  }

  status(count: (name: string) => number) {
    return { duplicates: count("duplicates") };
  }

  private isDuplicate(reading: Reading, fields: unknown, windowMs: number): boolean {
    const { nowMs } = this.memory;
    const print = fingerprint([entityKey("", reading), fields]);
    const isRemembered = (key: number) =>
      this.runs.get(String(key))?.some(([known, untilMs]) => known === print && untilMs > nowMs) ?? false;
    const isDuplicate = this.index.some(print, isRemembered);
    if (isDuplicate) this.memory.count("duplicates");
    else this.append(print, windowMs);
    return isDuplicate;
  }

  private append(print: string, windowMs: number): void {
    let key = this.filling.get(windowMs) ?? "";
    let run = this.runs.get(key);
    if (!run || run.length >= RUN_LENGTH) {
      [key, run] = [String(this.nextKey++), []];
      this.filling.set(windowMs, key);
    }
    run.push([print, this.memory.nowMs + windowMs]);
    this.runs.set(key, run);
    this.index.add(print, Number(key));
  }
}

export const dedupe: StepDescriptor = {
  tables: { dedupe: 2 },
  inRules,
  open: ({ memory }) => new Deduplicator(memory),
};
