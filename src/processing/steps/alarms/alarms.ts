// Raises and clears each entity's alarms. A change and its event are in one commit, so a crash gives neither or both.
import type { Reading } from "../../../event/event.ts";
import { type Instant, instantFromMs, instantToMs } from "../../../event/time.ts";
import { originOf } from "../../../rules/fields.ts";
import { AHEAD_MS, isOlder } from "../../entities.ts";
import { EventPast } from "../../past.ts";
import type { Memory } from "../../state/memory.ts";
import type { StateTable } from "../../state/table.ts";
import type { Step, StepContext, StepEvent } from "../../step.ts";
import { ALARM_TYPE, type AlarmDefinition, type AlarmsConfig, compileAlarms } from "./definition.ts";
import { type AlarmsStatus, alarmsStatus } from "./status.ts";
import { keyOf, partsOf, type Watch } from "./watch.ts";

const NEVER = Number.POSITIVE_INFINITY;

export class Alarms implements Step<AlarmsConfig> {
  private definitions: AlarmDefinition[] = [];
  private readonly memory: Memory;
  /** The raised ones have a table of their own, so that a flood of new entities pushes none of them out. */
  private readonly active: StateTable<Watch>;
  private readonly watched: StateTable<Watch>;
  private isDrained = false;
  /** The configuration has changed, and some rows may belong to no alarm any more. */
  private mayHaveStale = false;
  private readonly problems = new Map<string, string>();

  constructor(private readonly context: StepContext) {
    const { memory } = context;
    this.memory = memory;
    this.active = memory.table("alarms", "some raised alarms are forgotten, and will not be cleared");
    this.watched = memory.table("watched", "the silence of some entities goes unnoticed");
    this.watched.hooks.dueMs = (watch, key, nowMs) => this.dueMs(watch, key, nowMs);
  }

  prepare(config: AlarmsConfig): () => void {
    const next = compileAlarms(config);
    return () => {
      this.definitions = next;
      this.mayHaveStale = true;
      this.problems.clear();
      this.watched.reschedule();
    };
  }

  selects(reading: Reading): boolean {
    for (const alarm of this.definitions) if (alarm.selects(reading)) return true;
    return false;
  }

  pass(event: StepEvent): StepEvent {
    for (const alarm of this.definitions) if (alarm.selects(event.reading)) this.see(alarm, event);
    return event;
  }

  tick(): boolean {
    this.mayHaveStale &&= this.staleIn(this.active).length > 0 || this.staleIn(this.watched).length > 0;
    return this.mayHaveStale;
  }

  tend(): void {
    if (this.mayHaveStale) {
      for (const [key] of this.staleIn(this.watched)) this.watched.delete(key);
      // Whoever was told of the alarm must not be left believing in it.
      for (const [key, watch] of this.staleIn(this.active)) {
        this.announce(key, watch, false, undefined);
        this.active.delete(key);
      }
      return;
    }
    for (const [key, watch] of this.watched.due(this.memory.nowMs)) {
      const alarm = this.definitionOf(key);
      if (alarm) this.change(alarm, key, watch, true, undefined);
    }
  }

  /** A drained gateway takes nothing in, which is no silence of the devices. */
  flush(): boolean {
    this.isDrained = true;
    return false;
  }

  status(count: (name: string) => number): AlarmsStatus {
    const names = this.definitions.map(({ name }) => name);
    return alarmsStatus(names, this.active, this.problems, count);
  }

  private see(alarm: AlarmDefinition, { reading, receivedAt }: StepEvent): void {
    const { nowMs, wallMs } = this.memory;
    const key = keyOf(alarm.name, reading);
    const raised = this.active.get(key);
    const known = raised ?? this.watched.get(key);
    const timeMs = this.context.arrivals.timeOf(reading, receivedAt);
    if (known && isOlder(reading, timeMs, known.lastMs, wallMs)) {
      this.memory.count(`alarm-older:${alarm.name}`);
      // It raises and clears nothing, but an entity that is sending its backlog is not about to fall silent.
      if (!alarm.raise && !raised) this.watched.set(key, { ...known, heardMs: nowMs });
      return;
    }
    const origin = originOf(reading);
    const link = this.context.links.linkOf(reading.origin?.site);
    const watch: Watch = { ...known, lastMs: timeMs, heardMs: nowMs, origin, link };
    const wanted = alarm.raise ? this.judge(alarm, reading, watch, known, raised !== undefined) : false;
    if (wanted === undefined) return;
    // Silence is judged by the gateway's clock, so both of its events go by that.
    if (wanted !== (raised !== undefined)) this.change(alarm, key, watch, wanted, alarm.raise && reading.time);
    else (raised ? this.active : this.watched).set(key, watch);
  }

  /** Whether the alarm should be active after this event, or undefined if the event says nothing of it. */
  private judge(alarm: AlarmDefinition, reading: Reading, watch: Watch, known: Watch | undefined, isActive: boolean) {
    const { raises, clears, samples } = this.conditions(alarm, reading, watch);
    if (samples) watch.samples = samples;
    const answer = isActive ? clears : raises;
    if (answer === undefined) {
      Object.assign(watch, { lastMs: known?.lastMs ?? watch.lastMs, heardMs: known?.heardMs ?? watch.heardMs });
      return samples && isActive;
    }
    if (isActive) return !answer;
    if (!answer) watch.heldMs = undefined;
    else if (known?.heldMs === undefined) watch.heldMs = 0;
    else if (!reading.time) watch.heldMs = known.heldMs + watch.heardMs - known.heardMs;
    else if (watch.lastMs > known.lastMs) watch.heldMs = known.heldMs + watch.lastMs - known.lastMs;
    // The device's clock stands still, so the gateway's own timer must run on.
    else watch.heardMs = known.heardMs;
    return watch.heldMs !== undefined && watch.heldMs >= alarm.waitMs;
  }

  /** Works out both, whichever is needed now, so that each has the last event to look back at. */
  private conditions({ name, raise, clear }: AlarmDefinition, reading: Reading, watch: Watch) {
    const past = new EventPast(reading, watch.lastMs, this.context.arrivals, watch.samples, (_, reason) => {
      this.memory.count(`alarm-failed:${name}`);
      this.problems.set(name, reason);
      this.context.log.warnRarely(`alarm ${name}`, `alarm "${name}" can't be judged: ${reason}`);
    });
    const raises = raise && (past.evaluate("", raise, reading.attrs) as boolean | undefined);
    const clears = clear ? past.evaluate("", clear, reading.attrs) : raises === undefined ? undefined : !raises;
    return { raises, clears, samples: past.next };
  }

  private change(alarm: AlarmDefinition, key: string, watch: Watch, isActive: boolean, time: Instant | undefined) {
    // Those who were told of the raising are told of the clearing, also if `to` has changed since.
    const next: Watch = { ...watch, heldMs: undefined, to: [...new Set([...alarm.to, ...(watch.to ?? [])])] };
    next.changedMs = this.announce(key, next, isActive, time);
    if (!isActive) next.to = undefined;
    (isActive ? this.watched : this.active).delete(key);
    (isActive ? this.active : this.watched).set(key, next);
  }

  /** Gives the event's time. With no `time` that is now. */
  private announce(key: string, watch: Watch, isActive: boolean, given: Instant | undefined): number {
    const { name, owner, entityType, ...names } = partsOf(key);
    const { wallMs } = this.memory;
    const givenMs = given ? instantToMs(given) : wallMs;
    // A store that keeps the latest by time must not take a clearing for older than its raising.
    const { changedMs = Number.NEGATIVE_INFINITY } = watch;
    const isBehind = givenMs <= changedMs && changedMs <= Math.max(wallMs, givenMs) + AHEAD_MS;
    // Under an unset clock it gets no time of its own, so that it is corrected like any arrival.
    const time = isBehind && (given || this.context.arrivals.isSet) ? instantFromMs(changedMs + 1) : given;
    const attrs = [
      { name: "alarm", value: name },
      { name: "active", value: isActive },
      { name: "deviceType", value: entityType },
    ];
    const reading: Reading = { ...names, entityType: ALARM_TYPE, time, attrs, urgent: true };
    this.context.emit(
      reading,
      watch.to ?? [],
      owner === undefined ? undefined : { gateway: owner, site: watch.origin },
    );
    this.memory.count(`${isActive ? "raised" : "cleared"}:${name}`);
    return isBehind ? changedMs + 1 : givenMs;
  }

  private dueMs({ heardMs, heldMs, link }: Watch, key: string, nowMs: number): number {
    const alarm = this.definitionOf(key);
    // Each entity gets its whole time anew after the gateway was away: what it sent meanwhile is unknown.
    const sinceMs = Math.max(heardMs, this.memory.backSinceMs);
    if (!alarm || this.isDrained) return NEVER;
    if (!alarm.raise) return sinceMs + alarm.waitMs;
    if (heldMs === undefined) return NEVER;
    // The reading that ends the condition may still be in a site's backlog.
    const linkedMs = link === undefined ? 0 : this.context.links.quietSinceMs(link, nowMs);
    return Math.max(sinceMs, linkedMs) + Math.max(1, alarm.waitMs - heldMs);
  }

  private definitionOf(key: string): AlarmDefinition | undefined {
    const { name } = partsOf(key);
    return this.definitions.find((alarm) => alarm.name === name);
  }

  private staleIn(table: StateTable<Watch>): [string, Watch][] {
    return table.some((key) => {
      const gateway = table.get(key)?.origin;
      return !this.definitionOf(key)?.selects({ ...partsOf(key), origin: gateway ? { gateway } : undefined });
    });
  }
}
