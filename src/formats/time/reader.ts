import { BoundedCache } from "../../base/cache.ts";
import type { Value } from "../../event/event.ts";
import { stringifyJson } from "../../event/json.ts";
import { Refusal } from "../../event/message.ts";
import { type Instant, instantToMs } from "../../event/time.ts";
import type { Convention } from "../conventions.ts";
import { quoted } from "../limits.ts";
import { instantOf, instantOfEpoch, isDecimal, UNSET } from "./epoch.ts";
import {
  type DateOrder,
  provenOrder,
  spreadsheetMs,
  type TimeFormat,
  type TimeParts,
  usualTimeParts,
  writtenMs,
} from "./written.ts";
import type { Zone } from "./zone.ts";

const AMBIGUOUS = "ambiguous";
const LONGEST_TIME = 100;
const PREVIOUS_TIMES_BYTES = 16_000_000;

/** Reads the times of one message, in their order. */
export class TimeReader {
  /** Each entity's latest time, which tells the two passes through a repeated hour apart. */
  private previous: BoundedCache<{ instant: Instant }> | undefined;

  constructor(
    public zone: Zone,
    private readonly format: TimeFormat | undefined,
    private readonly dateOrder: Convention<DateOrder>,
  ) {}

  /** Undefined for an unset clock. `field` says where the value came from. */
  read(value: Value, field: string, entityId: string): Instant | undefined {
    const instant = this.interpret(value, entityId);
    if (instant === UNSET) return undefined;
    if (instant !== undefined && instant !== AMBIGUOUS) return instant;
    const subject = `the time ${quoted(typeof value === "string" ? value : stringifyJson(value))} in ${quoted(field)}`;
    if (instant === AMBIGUOUS) {
      throw new Refusal(`${subject} can have the day or the month first: set "dateOrder" to "dmy" or "mdy"`);
    }
    const order = this.dateOrder.value ? ` (read with "dateOrder" ${this.dateOrder.value})` : "";
    throw new Refusal(`${subject} is unreadable or impossible${order}: see "timeFormat" and "fields.time"`);
  }

  /** Undefined for anything but a usable time. */
  readIfValid(value: Value | undefined, entityId: string): Instant | undefined {
    const instant = value === undefined ? undefined : this.interpret(value, entityId);
    return instant === UNSET || instant === AMBIGUOUS ? undefined : instant;
  }

  /** Whether the text has the form of a time, possible or not. */
  looksLikeTime(text: string): boolean {
    return text.length <= LONGEST_TIME && (isDecimal(text) || this.partsOf(text) !== undefined);
  }

  private interpret(value: Value, entityId: string): Instant | undefined {
    if (typeof value === "object" || typeof value === "boolean") return undefined;
    const text = String(value);
    const instant = text.length > LONGEST_TIME ? undefined : this.instantIn(text.trim(), entityId);
    if (this.zone.changesClocks && instant !== undefined && instant !== UNSET && instant !== AMBIGUOUS) {
      this.previous ??= new BoundedCache(PREVIOUS_TIMES_BYTES, 100);
      (this.previous.get(entityId) ?? this.previous.add(entityId, { instant })).instant = instant;
    }
    return instant;
  }

  private partsOf(text: string): TimeParts | undefined {
    return (this.format instanceof RegExp && this.format.exec(text)?.groups) || usualTimeParts(text);
  }

  private instantIn(text: string, entityId: string): Instant | undefined {
    const { format } = this;
    if (format === "spreadsheet" && /^\d{1,7}(?:[.,]\d+)?$/.test(text))
      return this.local(spreadsheetMs(text), "", entityId);
    // With any other stated format, digits that miss it are a damaged date.
    if ((!format || format === "epoch") && isDecimal(text)) return instantOfEpoch(text);
    const parts = this.partsOf(text);
    if (!parts) return undefined;
    let order: DateOrder | undefined;
    if (parts.first !== undefined) {
      const proven = provenOrder(parts);
      if (Number.isNaN(writtenMs(parts, proven))) return undefined;
      if (proven) this.dateOrder.learn(proven);
      order = this.dateOrder.ask();
      if (!order) return this.dateOrder.isMissed ? UNSET : AMBIGUOUS;
    }
    const ms = writtenMs(parts, order);
    if (Number.isNaN(ms)) return undefined;
    const finer = parts.fraction?.slice(3) ?? "";
    return parts.offset ? instantOf(ms, finer) : this.local(ms, finer, entityId);
  }

  private local(ms: number, finer: string, entityId: string): Instant | undefined {
    const [earlier, later] = this.zone.instantsOf(ms);
    const previous = later === undefined ? undefined : this.previous?.get(entityId)?.instant;
    return instantOf(later !== undefined && previous && earlier <= instantToMs(previous) ? later : earlier, finer);
  }
}
