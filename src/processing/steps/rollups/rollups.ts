// Tumbling windows of event time. Each entity's own events say how far its time has come.
import type { Reading } from "../../../event/event.ts";
import { type Instant, instantFromMs, instantToMs } from "../../../event/time.ts";
import { compileSelection, matcherOf } from "../../selection.ts";
import type { Memory } from "../../state/memory.ts";
import type { StateTable } from "../../state/table.ts";
import type { Step, StepContext, StepEvent } from "../../step.ts";
import type { RollupOptions } from "./options.ts";
import { addValue, isSummable, resultAttributes, type Summaries } from "./summary.ts";

/** What it takes to make a result. It is stored, for the windows that outlive their rollup's configuration. */
interface Output extends Pick<RollupOptions, "functions" | "to"> {
  name: string;
  windowMs: number;
  entityType: string;
}

interface Rollup {
  /** Windows of another length are another rollup's. */
  id: string;
  options: RollupOptions;
  output: Output;
  selects(reading: Reading): boolean;
  takes(attribute: string): boolean;
}

type SeriesKey = [id: string, ahead: number, service: string, servicePath: string, entityId: string, type: string];

/** One entity in one rollup. */
interface Series {
  /** In the order of their starts. */
  open: [startMs: number, summaries: Summaries][];
  /** A window that ends at or before this event time has closed. */
  closedMs: number;
  /** A window that starts before this event time has already given a part of its result. */
  cutMs?: number;
  /** The running time at which the entity counts as silent. */
  silentMs: number;
}

const OUTPUTS = "rollups";
const EARLIEST_MS = Date.parse("0000-01-01T00:00:00Z");
/** More than any time zone explains. */
const FAR_AHEAD_MS = 86_400_000;

function compileRollup(name: string, options: RollupOptions): Rollup {
  const { window: windowMs, to, entityType = `{entityType}_${name}` } = options;
  return {
    id: `${name}/${windowMs}`,
    options,
    output: { name, windowMs, entityType, functions: [...new Set(options.functions)], to: [...new Set(to)] },
    selects: compileSelection(options.when),
    takes: options.attributes ? matcherOf(options.attributes) : () => true,
  };
}

type RollupsConfig = { rollups: Readonly<Record<string, RollupOptions>> };

export class Rollups implements Step<RollupsConfig> {
  private rollups: Rollup[] = [];
  private readonly series: StateTable<Series>;
  private readonly memory: Memory;

  constructor(private readonly context: StepContext) {
    const { memory } = context;
    this.memory = memory;
    this.series = memory.table<Series>("rollups", "some windows close early, as partial", (key, series) => {
      const wasOpen = series.open.length > 0;
      this.close(key, series, Number.POSITIVE_INFINITY, true);
      return wasOpen;
    });
    this.series.hooks.dueMs = ({ open, silentMs }) => (open.length > 0 ? silentMs : Number.POSITIVE_INFINITY);
  }

  /** The windows of a rollup that is gone, or has another length now, stay until `retire` closes them. */
  prepare({ rollups }: RollupsConfig): () => void {
    const next = Object.entries(rollups).map(([name, each]) => compileRollup(name, each));
    return () => {
      this.rollups = next;
    };
  }

  status(count: (name: string) => number) {
    const countsOf = (name: string) => ({
      results: count(`results:${name}`),
      partial: count(`partial:${name}`),
      late: count(`late:${name}`),
    });
    return { rollups: Object.fromEntries(this.rollups.map(({ output: { name } }) => [name, countsOf(name)])) };
  }

  selects(reading: Reading): boolean {
    for (const rollup of this.rollups) if (rollup.selects(reading)) return true;
    return false;
  }

  begin(): void {
    const current = Object.fromEntries(this.rollups.map(({ id, output }) => [id, output]));
    const outputs = { ...this.outputs, ...current };
    if (JSON.stringify(outputs) !== JSON.stringify(this.outputs)) this.memory.notes.set(OUTPUTS, outputs);
  }

  pass(event: StepEvent): StepEvent {
    const { reading, receivedAt } = event;
    for (const rollup of this.rollups) if (rollup.selects(reading)) this.addTo(rollup, reading, receivedAt);
    return event;
  }

  /** Whether a rollup that is no longer configured has left something. */
  tick(): boolean {
    return Object.keys(this.outputs).some((id) => !this.isConfigured(id));
  }

  /** One or the other, since each may change as much of the table as a commit should. */
  tend(): void {
    if (this.tick()) this.retire();
    else this.closeSilent();
  }

  private closeSilent(): void {
    for (const [key, series] of this.series.due(this.memory.nowMs)) {
      const endMs = this.close(key, series, Number.POSITIVE_INFINITY, false);
      series.closedMs = Math.max(series.closedMs, endMs);
      this.series.set(key, series);
    }
  }

  /** What comes later for the same windows is not late, and gives more parts. */
  flush(): boolean {
    for (const [key, series] of this.series.some(({ open }) => open.length > 0)) {
      const endMs = this.close(key, series, Number.POSITIVE_INFINITY, true);
      series.cutMs = Math.max(series.cutMs ?? endMs, endMs);
      this.series.set(key, series);
    }
    return this.series.entries().some(([, { open }]) => open.length > 0);
  }

  /** Takes a step at closing and forgetting what belongs to no configured rollup. */
  private retire(): void {
    const retired = this.series.some((_, key) => !this.isConfigured((JSON.parse(key) as SeriesKey)[0]));
    for (const [key, series] of retired) {
      this.close(key, series, Number.POSITIVE_INFINITY, true);
      this.series.delete(key);
    }
    if (retired.length > 0) return;
    const outputs = Object.entries(this.outputs).filter(([id]) => this.isConfigured(id));
    this.memory.notes.set(OUTPUTS, Object.fromEntries(outputs));
  }

  private get outputs(): Readonly<Record<string, Output>> {
    return (this.memory.notes.get(OUTPUTS) as Record<string, Output> | undefined) ?? {};
  }

  private isConfigured(id: string): boolean {
    return this.rollups.some((rollup) => rollup.id === id);
  }

  private addTo({ id, options, output, takes }: Rollup, reading: Reading, receivedAt: Instant): void {
    const attrs = reading.attrs.filter(({ name, value }) => isSummable(value) && takes(name));
    if (attrs.length === 0) return;
    const { window, grace, closeAfter = window + grace } = options;
    const { service, servicePath, entityId, entityType, time = receivedAt } = reading;
    const timeMs = instantToMs(time);
    const startMs = Math.floor(timeMs / window) * window;
    // Times from the future have a series of their own, or one of them would make all the entity's later events late.
    const futureMs = this.memory.wallMs + FAR_AHEAD_MS;
    const ahead = Number(timeMs > futureMs);
    const key = JSON.stringify([id, ahead, service, servicePath, entityId, entityType] satisfies SeriesKey);
    const series = this.series.get(key) ?? { open: [], closedMs: timeMs - grace, silentMs: 0 };
    // The gateway's own clock was put back, so what it took for the present lies in the future.
    if (!ahead && series.closedMs > futureMs + window) {
      this.close(key, series, Number.POSITIVE_INFINITY, true);
      Object.assign(series, { closedMs: timeMs - grace, cutMs: undefined });
    }

    const isLate = startMs + window <= series.closedMs;
    if (isLate) this.memory.count(`late:${output.name}`);
    if (isLate && options.late === "skip") return;
    const summaries = isLate ? {} : this.windowAt(series, startMs);
    const atMs = timeMs - startMs + (time.length > 24 ? Number(`0.${time.slice(23, -1)}`) : 0);
    for (const attribute of attrs) addValue(summaries, attribute, atMs);
    if (isLate) {
      this.close(key, { ...series, open: [[startMs, summaries]] }, Number.POSITIVE_INFINITY, true);
      return;
    }
    series.closedMs = Math.max(series.closedMs, timeMs - grace);
    series.silentMs = this.memory.nowMs + closeAfter;
    if ((series.open[0]?.[0] ?? startMs) + window <= series.closedMs) this.close(key, series, series.closedMs, false);
    this.series.set(key, series);
  }

  private windowAt({ open }: Series, startMs: number): Summaries {
    const index = open.findLastIndex(([start]) => start <= startMs);
    const found = open[index];
    if (found?.[0] === startMs) return found[1];
    const summaries = {};
    open.splice(index + 1, 0, [startMs, summaries]);
    return summaries;
  }

  /** Makes results of the windows that end by `untilMs`, and gives the end of the last. */
  private close(key: string, series: Series, untilMs: number, isEarly: boolean): number {
    const [id, , service, servicePath, entityId, ownType] = JSON.parse(key) as SeriesKey;
    const { name, windowMs, entityType: template, functions, to } = this.outputs[id] as Output;
    const entityType = template.replaceAll("{entityType}", () => ownType);
    const closing = series.open.filter(([startMs]) => startMs + windowMs <= untilMs);
    series.open = series.open.slice(closing.length);
    for (const [startMs, summaries] of closing) {
      const attrs = resultAttributes(summaries, functions);
      if (attrs.length === 0) continue;
      const isPartial = isEarly || startMs < (series.cutMs ?? startMs);
      attrs.push({ name: "partial", value: isPartial });
      this.memory.count(`results:${name}`);
      if (isPartial) this.memory.count(`partial:${name}`);
      const time = instantFromMs(Math.max(startMs, EARLIEST_MS));
      this.context.emit({ service, servicePath, entityId, entityType, time, attrs }, to);
    }
    return (closing.at(-1)?.[0] ?? EARLIEST_MS) + windowMs;
  }
}
