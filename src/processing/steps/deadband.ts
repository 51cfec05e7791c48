// Leaves out the values that have hardly changed since they were last stored.
import * as v from "valibot";
import { described } from "../../base/options.ts";
import type { Attribute, Value } from "../../event/event.ts";
import { instantToMs } from "../../event/time.ts";
import { type MarkedAttribute, ruleExtension } from "../../rules/extension.ts";
import { finite, sinkNames, someTime } from "../../rules/options.ts";
import { isNumber } from "../../rules/values.ts";
import { difference } from "../counters.ts";
import { entityKey, isOlder } from "../entities.ts";
import { fingerprint } from "../fingerprint.ts";
import type { Memory } from "../state/memory.ts";
import type { StateTable } from "../state/table.ts";
import type { Step, StepDescriptor, StepEvent } from "../step.ts";

const inRules = ruleExtension({
  name: "deadband",
  level: "attribute",
  options: {
    deadband: described(
      "Leaves the attribute out until it differs by more than this from the value that was last stored.",
      v.optional(v.pipe(finite, v.minValue(0, "a number from 0 up"))),
    ),
    atLeastEvery: described(
      "With `deadband`: also stores a value whose time is this far from that of the last one stored.",
      v.optional(someTime),
    ),
    deadbandFor: described("With `deadband`: the sinks that it applies to. Unset, all.", v.optional(sinkNames)),
  },
  compile({ deadband: width, atLeastEvery, deadbandFor }, { path, mistakes, sinks }) {
    if (width === undefined && atLeastEvery !== undefined) {
      mistakes.add([...path, "atLeastEvery"], 'this goes with "deadband": add one, or 0 to store every change');
    }
    if (width === undefined && deadbandFor)
      mistakes.add([...path, "deadbandFor"], 'this goes with "deadband": add one');
    mistakes.requireKnown([...path, "deadbandFor"], deadbandFor, sinks, "sink");
    const appliesTo = (sink: string) => deadbandFor?.includes(sink) ?? true;
    const atLeastEveryMs = atLeastEvery ?? Number.POSITIVE_INFINITY;
    return width === undefined ? undefined : { width, atLeastEveryMs, appliesTo };
  },
});

type Deadband = NonNullable<ReturnType<typeof inRules.compile>>;

/** A number, or the fingerprint of any other value. */
type Level = number | bigint | string;

/** In doubles 20.3 - 20.2 is a little over 0.1, and 0.3 - 0.2 a little under. */
const TOLERANCE = 1 + 1e-9;

const levelOf = (value: Value): Level => (isNumber(value) ? value : fingerprint(value));

function hasMoved(from: Level, to: Level, width: number): boolean {
  if (typeof from === "string" || typeof to === "string") return from !== to;
  return Math.abs(difference(from, to)) > width * TOLERANCE;
}

/** Sinks to which the same deadbands apply share one form of the event. */
function groupsOf(to: readonly string[], deadbands: readonly Deadband[]): (readonly string[])[] {
  if (deadbands.every(({ appliesTo }) => to.every(appliesTo))) return [to];
  return [...Map.groupBy(to, (sink) => deadbands.map(({ appliesTo }) => appliesTo(sink)).join()).values()];
}

class Deadbands implements Step {
  private readonly stored: StateTable<[level: Level, timeMs: number]>;

  constructor(private readonly memory: Memory) {
    this.stored = memory.table("deadband", "some values are stored although they have not changed");
  }

  status(count: (name: string) => number) {
    return { deadbanded: count("deadbanded"), deadbandedValues: count("deadbandedValues") };
  }

  pass(event: StepEvent): StepEvent | StepEvent[] | undefined {
    const { reading, to, filters } = event;
    if (!inRules.settingIn(filters)) return event;
    const unchanged = new Map<Attribute, Deadband>();
    for (const attribute of reading.attrs as MarkedAttribute[]) {
      const deadband = inRules.settingIn(attribute.settings);
      if (!deadband || !to.some(deadband.appliesTo)) continue;
      if (!this.passes(event, attribute, deadband)) unchanged.set(attribute, deadband);
    }
    if (unchanged.size === 0) return event;
    this.memory.count("deadbandedValues", unchanged.size);
    const forms = groupsOf(to, [...unchanged.values()]).flatMap((sinks) => {
      const attrs = reading.attrs.filter((each) => !unchanged.get(each)?.appliesTo(sinks[0] as string));
      return attrs.length > 0 ? [{ ...event, reading: { ...reading, attrs }, to: sinks }] : [];
    });
    if (forms.length === 0) this.memory.count("deadbanded");
    return forms.length > 1 ? forms : forms[0];
  }

  private passes({ reading, receivedAt }: StepEvent, { name, value }: Attribute, deadband: Deadband): boolean {
    const timeMs = instantToMs(reading.time ?? receivedAt);
    const key = entityKey(`${name.length},${name}`, reading);
    const level = levelOf(value);
    const last = this.stored.get(key);
    // What was stored before an older value is no longer known, so it can't be called unchanged.
    if (last && isOlder(reading, timeMs, last[1], this.memory.wallMs)) return true;
    // A time that lies far back counts too, or a clock that was put right would silence the attribute.
    const isDue = !last || reading.urgent || Math.abs(timeMs - last[1]) >= deadband.atLeastEveryMs;
    if (!isDue && !hasMoved(last[0], level, deadband.width)) return false;
    this.stored.set(key, [level, timeMs]);
    return true;
  }
}

export const deadband: StepDescriptor = {
  tables: { deadband: 1 },
  inRules,
  open: ({ memory }) => new Deadbands(memory),
};
