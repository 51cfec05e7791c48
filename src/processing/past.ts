// Answers `previous`, `delta` and `rate` for one event, and notes its values for the entity's next.
import type { Attribute, Reading, Value } from "../event/event.ts";
import { stringifyJson } from "../event/json.ts";
import { instantToMs } from "../event/time.ts";
import { type Expression, type Outcome, Unfit } from "../rules/expressions/expression.ts";
import type { LookBackName } from "../rules/expressions/rewrite.ts";
import type { MarkedAttribute, Past } from "../rules/extension.ts";
import { isNumber } from "../rules/values.ts";
import { type ArrivalClock, isTimedByArrival } from "./arrival-clock.ts";
import { difference, increase } from "./counters.ts";
import { isOlder } from "./entities.ts";

/** `era` is there if the time is that of the arrival, which a step of the clock changes. */
type Sample = [value: Value, timeMs: number, era?: number];

type PastClock = Pick<ArrivalClock, "wallMs" | "era" | "shiftSince">;

/** For a preview, in which no time passes. */
export const clockAt = (wallMs: number): PastClock => ({ wallMs, era: () => 0, shiftSince: () => 0 });

/** An entity's last values, by the expression that looks back and the attribute. Rules may scale one between two uses. */
export type Samples = Record<string, Sample>;

const LONGEST_TEXT = 1000;

function answer(name: LookBackName, from: Value, to: Value, elapsedMs: number): Outcome {
  if (name === "previous") return from;
  if (!isNumber(from) || !isNumber(to)) return undefined;
  const amount = name === "delta" || name === "rate" ? increase(from, to) : difference(from, to);
  if (name === "delta" || name === "change") return amount;
  return amount !== undefined && elapsedMs > 0 ? amount / (elapsedMs / 1000) : undefined;
}

export class EventPast implements Past {
  /** What to remember, if the event changed it. */
  next: Samples | undefined;
  isOlder = false;
  private values: Map<Attribute, Value | undefined> | undefined;

  constructor(
    private readonly reading: Reading,
    private readonly timeMs: number,
    private readonly clock: PastClock,
    private readonly last: Readonly<Samples> | undefined,
    private readonly onUnfit: (owner: string, reason: string) => void,
  ) {}

  valueOf(attribute: MarkedAttribute): Value | undefined {
    if (!attribute.pending) return attribute.value;
    this.values ??= new Map();
    if (!this.values.has(attribute)) this.values.set(attribute, attribute.pending(this));
    return this.values.get(attribute);
  }

  /** Gives the pending attributes their values, and leaves out those that get none. */
  resolve(attrs: readonly MarkedAttribute[]): Attribute[] {
    const resolved: MarkedAttribute[] = [];
    for (const attribute of attrs) {
      const value = this.valueOf(attribute);
      if (value !== undefined)
        resolved.push(attribute.pending ? { ...attribute, value, pending: undefined } : attribute);
    }
    return resolved;
  }

  evaluate(owner: string, expression: Expression, inputs: readonly Attribute[]): Value | undefined {
    const outcome = expression.evaluate(this.resolve(inputs), (name, attribute) =>
      this.lookBack(owner, name, attribute),
    );
    if (!(outcome instanceof Unfit)) return outcome;
    this.onUnfit(owner, outcome.reason);
    return undefined;
  }

  private lookBack(owner: string, name: LookBackName, { name: attribute, value, time }: Attribute): Outcome {
    if (name !== "previous" && !isNumber(value)) return new Unfit(`${name}() needs a number in "${attribute}"`);
    if (!isNumber(value) && stringifyJson(value).length > LONGEST_TEXT) {
      return new Unfit(`"${attribute}" has more than ${LONGEST_TEXT} characters, too many to remember`);
    }
    const key = `${owner}:${attribute}`;
    const last = this.last?.[key];
    const timeMs = time ? instantToMs(time) : this.timeMs;
    const shiftMs = last?.[2] === undefined ? 0 : this.clock.shiftSince(last[2]);
    if (last && isOlder(this.reading, timeMs, last[1] + (shiftMs ?? 0), this.clock.wallMs)) {
      this.isOlder = true;
      return undefined;
    }
    this.next ??= { ...this.last };
    this.next[key] = !time && isTimedByArrival(this.reading) ? [value, timeMs, this.clock.era()] : [value, timeMs];
    // How long the machine was off is not known for certain, so there is no rate across a reboot.
    return last && answer(name, last[0], value, shiftMs === undefined ? 0 : timeMs - last[1] - shiftMs);
  }
}
