// Leaves out the values that have hardly changed since they were last stored.
import type { Reading, Value } from "../event/event.ts";
import { type Instant, instantToMs } from "../event/time.ts";
import type { BandedAttribute } from "../rules/rule-set.ts";
import { identityKey } from "../rules/rules.ts";
import { isNumber } from "../rules/values.ts";
import { fingerprint } from "./fingerprint.ts";
import type { Memory } from "./memory.ts";
import type { Table } from "./table.ts";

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

export class Deadbands {
  private readonly stored: Table<[level: Level, timeMs: number]>;

  constructor(private readonly memory: Memory) {
    this.stored = memory.table("deadband", "some values are stored although they have not changed");
  }

  /** Undefined if no attribute is left. */
  filter(reading: Reading, receivedAt: Instant): Reading | undefined {
    const timeMs = instantToMs(reading.time ?? receivedAt);
    const attrs = reading.attrs.filter(({ name, value, deadband }: BandedAttribute) => {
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
    if (attrs.length === reading.attrs.length) return reading;
    this.memory.count("deadbandedValues", reading.attrs.length - attrs.length);
    if (attrs.length > 0) return { ...reading, attrs };
    this.memory.count("deadbanded");
    return undefined;
  }
}
