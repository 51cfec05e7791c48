// Leaves out the values that have hardly changed since they were last stored.
import * as v from "valibot";
import { described } from "../../base/options.ts";
import type { Value } from "../../event/event.ts";
import { instantToMs } from "../../event/time.ts";
import { type MarkedAttribute, ruleExtension } from "../../rules/extension.ts";
import { finite, someTime } from "../../rules/options.ts";
import { identityKey } from "../../rules/rules.ts";
import { isNumber } from "../../rules/values.ts";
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
  },
  compile({ deadband: width, atLeastEvery }, { path, mistakes }) {
    if (width === undefined && atLeastEvery !== undefined) {
      mistakes.add([...path, "atLeastEvery"], 'this goes with "deadband": add one, or 0 to store every change');
    }
    return width === undefined ? undefined : { width, atLeastEveryMs: atLeastEvery ?? Number.POSITIVE_INFINITY };
  },
});

/** A number, or the fingerprint of any other value. */
type Level = number | bigint | string;

/** In doubles 20.3 - 20.2 is a little over 0.1, and 0.3 - 0.2 a little under. */
const TOLERANCE = 1 + 1e-9;

const levelOf = (value: Value): Level => (isNumber(value) ? value : fingerprint(value));
const isWhole = (number: number | bigint) => typeof number === "bigint" || Number.isInteger(number);

function hasMoved(from: Level, to: Level, width: number): boolean {
  if (typeof from === "string" || typeof to === "string") return from !== to;
  const needsBigInt = (typeof from === "bigint" || typeof to === "bigint") && isWhole(from) && isWhole(to);
  const distance = needsBigInt ? Number(BigInt(to) - BigInt(from)) : Number(to) - Number(from);
  return Math.abs(distance) > width * TOLERANCE;
}

class Deadbands implements Step {
  private readonly stored: StateTable<[level: Level, timeMs: number]>;

  constructor(private readonly memory: Memory) {
    this.stored = memory.table("deadband", "some values are stored although they have not changed");
  }

  status(count: (name: string) => number) {
    return { deadbanded: count("deadbanded"), deadbandedValues: count("deadbandedValues") };
  }

  pass(event: StepEvent): StepEvent | undefined {
    const { reading, receivedAt, to, filters } = event;
    if (!inRules.settingIn(filters) || to.length === 0) return event;
    const timeMs = instantToMs(reading.time ?? receivedAt);
    const attrs = reading.attrs.filter(({ name, value, settings }: MarkedAttribute) => {
      const deadband = inRules.settingIn(settings);
      if (!deadband) return true;
      const key = identityKey(`${name.length},${name}`, reading);
      const level = levelOf(value);
      const last = this.stored.get(key);
      // A time that lies far back counts too, or a clock that was put right would silence the attribute.
      const isDue = !last || Math.abs(timeMs - last[1]) >= deadband.atLeastEveryMs;
      if (!isDue && !hasMoved(last[0], level, deadband.width)) return false;
      this.stored.set(key, [level, timeMs]);
      return true;
    });
    if (attrs.length === reading.attrs.length) return event;
    this.memory.count("deadbandedValues", reading.attrs.length - attrs.length);
    if (attrs.length > 0) return { ...event, reading: { ...reading, attrs } };
    this.memory.count("deadbanded");
    return undefined;
  }
}

export const deadband: StepDescriptor = {
  tables: { deadband: 1 },
  inRules,
  open: ({ memory }) => new Deadbands(memory),
};
