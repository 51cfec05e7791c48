// Tumbling windows of event time. Each entity's own events say how far its time has come.
import type { Reading } from "../../../event/event.ts";
import { instantFromMs } from "../../../event/time.ts";
import { isTimedByArrival } from "../../arrival-clock.ts";
import { FAR_AHEAD_MS, ownerOf } from "../../entities.ts";
import { compileSelection, matcherOf } from "../../selection.ts";
import type { Memory } from "../../state/memory.ts";
import type { StateTable } from "../../state/table.ts";
import type { Step, StepContext, StepEvent } from "../../step.ts";
import { addEnd, carryOn } from "./ends.ts";
import { HeldReadings } from "./held.ts";
import type { RollupOptions } from "./options.ts";
import { newWindow, type Series, type SeriesKey, windowAt } from "./series.ts";
import { addValue, isSummable, resultAttributes } from "./summary.ts";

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
  needsEnds: boolean;
}

const OUTPUTS = "rollups";
const LOOK_AGAIN_MS = 1000;
const EARLIEST_MS = Date.parse("0000-01-01T00:00:00Z");

function compileRollup(name: string, options: RollupOptions, gatewayId: string): Rollup {
  const { window: windowMs, to, entityType = `{entityType}_${name}` } = options;
  return {
    id: `${name}/${windowMs}`,
    options,
    output: { name, windowMs, entityType, functions: [...new Set(options.functions)], to: [...new Set(to)] },
    selects: compileSelection(options.when, gatewayId),
    needsEnds: options.functions.some((each) => each === "first" || each === "delta"),
    takes: options.attributes ? matcherOf(options.attributes) : () => true,
  };
}

type RollupsConfig = { gatewayId: string; rollups: Readonly<Record<string, RollupOptions>> };

export class Rollups implements Step<RollupsConfig> {
  private rollups: Rollup[] = [];
  private readonly series: StateTable<Series>;
  private readonly held: HeldReadings;
  private readonly memory: Memory;

  constructor(private readonly context: StepContext) {
    const { memory } = context;
    this.memory = memory;
    this.held = new HeldReadings(memory, context.arrivals, (reading, timeMs) => this.add(reading, timeMs));
    this.series = memory.table<Series>("rollups", "some windows close early, as partial", (key, series) => {
      const wasOpen = series.open.length > 0;
      this.close(key, series, Number.POSITIVE_INFINITY, true);
      return wasOpen;
    });
    this.series.hooks.dueMs = ({ open, silentMs, site, quietMs }, _, nowMs) => {
      if (open.length === 0) return Number.POSITIVE_INFINITY;
      // A reading that is held may belong to one of these windows.
      if (this.held.size > 0) return Math.max(silentMs, nowMs + LOOK_AGAIN_MS);
      if (site === undefined || quietMs === undefined) return silentMs;
      return Math.max(silentMs, context.links.quietSinceMs(site, nowMs) + quietMs);
    };
  }

  /** The windows of a rollup that is gone, or has another length now, stay until `retire` closes them. */
  prepare({ rollups, gatewayId }: RollupsConfig): () => void {
    const next = Object.entries(rollups).map(([name, each]) => compileRollup(name, each, gatewayId));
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
    return {
      rollups: Object.fromEntries(this.rollups.map(({ output: { name } }) => [name, countsOf(name)])),
      heldForClock: this.held.size,
      rolledUpUncorrected: count("rollups:uncorrected"),
    };
  }

  selects(reading: Reading): boolean {
    for (const rollup of this.rollups) if (rollup.selects(reading)) return true;
    return false;
  }

  begin(): void {
    const current = Object.fromEntries(this.rollups.map(({ id, output }) => [id, output]));
    const outputs = { ...this.outputs, ...current };
    if (JSON.stringify(outputs) !== JSON.stringify(this.outputs)) this.memory.notes.set(OUTPUTS, outputs);
    if (this.held.size > 0 && !this.context.arrivals.isWaiting) this.held.release();
  }

  pass(event: StepEvent): StepEvent {
    const { reading, receivedAt } = event;
    if (this.rollups.length === 0) return event;
    const { arrivals } = this.context;
    const timeMs = arrivals.timeOf(reading, receivedAt);
    // Once some are held, later ones queue behind them, or they would close those readings' windows.
    const mustWait = (arrivals.isWaiting || this.held.size > 0) && isTimedByArrival(reading) && !reading.origin;
    if (!mustWait) this.add(reading, timeMs);
    else if (this.selects(reading)) this.held.add(reading, timeMs);
    return event;
  }

  tick(): boolean {
    return this.hasRetired || (this.held.size > 0 && !this.context.arrivals.isWaitingNow);
  }

  /** One or the other, since each may change as much of the table as a commit should. */
  tend(): void {
    if (this.hasRetired) this.retire();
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
    if (this.held.size > 0) {
      this.held.release();
      return true;
    }
    for (const [key, series] of this.series.waiting(this.memory.nowMs)) {
      const endMs = this.close(key, series, Number.POSITIVE_INFINITY, true);
      series.cutMs = Math.max(series.cutMs ?? endMs, endMs);
      this.series.set(key, series);
    }
    return this.series.waiting(this.memory.nowMs).length > 0;
  }

  /** Takes a step at closing and forgetting what belongs to no configured rollup. */
  private retire(): void {
    const retired = this.series.some((key) => !this.isConfigured((JSON.parse(key) as SeriesKey)[0]));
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

  /** Whether a rollup that is no longer configured has left something. */
  private get hasRetired(): boolean {
    return Object.keys(this.outputs).some((id) => !this.isConfigured(id));
  }

  private add(reading: Reading, timeMs: number): void {
    for (const rollup of this.rollups) if (rollup.selects(reading)) this.addTo(rollup, reading, timeMs);
  }

  private isConfigured(id: string): boolean {
    return this.rollups.some((rollup) => rollup.id === id);
  }

  private addTo({ id, options, output, takes, needsEnds }: Rollup, reading: Reading, timeMs: number): void {
    const attrs = reading.attrs.filter(({ name, value }) => isSummable(value) && takes(name));
    if (attrs.length === 0) return;
    const { window, grace, closeAfter = window + grace } = options;
    const { service, servicePath, entityId, entityType, time = "" } = reading;
    const startMs = Math.floor(timeMs / window) * window;
    // Times from the future have a series of their own, or one of them would make all the entity's later events late.
    // An unset clock cannot tell which those are.
    const futureMs =
      time && !this.context.arrivals.isSet ? Number.POSITIVE_INFINITY : this.memory.wallMs + FAR_AHEAD_MS;
    const ahead = Number(timeMs > futureMs);
    const names: SeriesKey = [id, ahead, service, servicePath, entityId, entityType];
    const owner = ownerOf(reading);
    const key = JSON.stringify(owner === undefined ? names : [...names, owner]);
    // An event that overtook a backlog says nothing of how far the entity's time has come.
    const reachedMs = reading.origin?.overtook ? EARLIEST_MS : timeMs - grace;
    const series = this.series.get(key) ?? { open: [], closedMs: reachedMs, silentMs: 0 };
    if (owner !== undefined) {
      series.site = reading.origin?.site;
      if (this.context.links.linkOf(series.site) !== undefined) series.quietMs = closeAfter;
    }
    // The gateway's own clock was put back, so what it took for the present lies in the future.
    if (!ahead && series.closedMs > futureMs + window) {
      this.close(key, series, Number.POSITIVE_INFINITY, true);
      Object.assign(series, { closedMs: reachedMs, cutMs: undefined });
    }

    const isLate = startMs + window <= series.closedMs;
    if (isLate) this.memory.count(`late:${output.name}`);
    if (isLate && options.late === "skip") return;
    const open = isLate ? newWindow(startMs, needsEnds) : windowAt(series, startMs, needsEnds);
    const atMs = timeMs - startMs + (time.length > 24 ? Number(`0.${time.slice(23, -1)}`) : 0);
    for (const attribute of attrs) {
      addValue(open[1], attribute, atMs);
      if (open[2]) addEnd(open[2], attribute, atMs);
    }
    if (isLate) {
      this.close(key, { ...series, open: [open], carried: undefined }, Number.POSITIVE_INFINITY, true);
      return;
    }
    series.closedMs = Math.max(series.closedMs, reachedMs);
    series.silentMs = this.memory.nowMs + closeAfter;
    if ((series.open[0]?.[0] ?? startMs) + window <= series.closedMs) this.close(key, series, series.closedMs, false);
    this.series.set(key, series);
  }

  /** Makes results of the windows that end by `untilMs`, and gives the end of the last. */
  private close(key: string, series: Series, untilMs: number, isEarly: boolean): number {
    const [id, , service, servicePath, entityId, ownType, gateway] = JSON.parse(key) as SeriesKey;
    const { name, windowMs, entityType: template, functions, to } = this.outputs[id] as Output;
    const entityType = template.replaceAll("{entityType}", () => ownType);
    const closing = series.open.filter(([startMs]) => startMs + windowMs <= untilMs);
    series.open = series.open.slice(closing.length);
    for (const window of closing) {
      const [startMs, , ends] = window;
      const attrs = resultAttributes(window, functions, series.carried);
      series.carried = ends && carryOn(series.carried, ends);
      if (attrs.length === 0) continue;
      const isPartial = isEarly || startMs < (series.cutMs ?? startMs);
      attrs.push({ name: "partial", value: isPartial });
      this.memory.count(`results:${name}`);
      if (isPartial) this.memory.count(`partial:${name}`);
      const time = instantFromMs(Math.max(startMs, EARLIEST_MS));
      this.context.emit(
        { service, servicePath, entityId, entityType, time, attrs },
        to,
        gateway === undefined ? undefined : { gateway, site: series.site },
      );
    }
    return (closing.at(-1)?.[0] ?? EARLIEST_MS) + windowMs;
  }
}
