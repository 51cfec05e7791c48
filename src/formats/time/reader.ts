import { BoundedCache } from "../../base/cache.ts";
import type { Value } from "../../event/event.ts";
import { stringifyJson } from "../../event/json.ts";
import { Refusal } from "../../event/message.ts";
import { type Instant, instantToMs } from "../../event/time.ts";
import type { Conventions } from "../conventions.ts";
import type { Input } from "../input.ts";
import { quoted } from "../limits.ts";
import { instantOf, instantOfEpoch, isDecimal, isSetClock, presentMs, UNSET } from "./epoch.ts";
import { type DateOrder, seasonIn, spreadsheetMs, type TimeParts, usualTimeParts, writtenMs } from "./written.ts";
import type { Zone } from "./zone.ts";

/** Something under a name like `time` that is an uptime, a duration or another reading. */
export const NOT_A_TIME = "not a time";

/** Why a value is read as a time: its name suggests it, the input names it, or the format defines it as one. */
export type Ground = "guessed" | "named" | "defined";

/** Why a time can't be read. It ends a sentence about that time. */
interface Doubt {
  cause: string;
}

type Outcome = Instant | typeof UNSET | typeof NOT_A_TIME | Doubt;

const LONGEST_TIME = 100;
const PREVIOUS_TIMES_BYTES = 16_000_000;
const YEAR_MS = 365.25 * 86_400_000;
const START_OF_2000_MS = Date.UTC(2000, 0);
/** An unset clock leaves the present open. Up to 2033, an epoch's digits spell no date later than 2019. */
const NEAR_YEARS_WITHOUT_CLOCK = 7;

const NO_TIME = /^(?:now|null)?$/i;
/** ISO 8601's, Tasmota's, and a number with a unit. */
const DURATION = /^(?:PT?\d[\d.,YMWDTHS]*|\d{1,5}T\d\d:\d\d:\d\d|(?:\d+(?:\.\d+)? ?(?:[mµun]?s|sec|min|[mhd])\b ?)+)$/;
const MONTH_AND_DAY = "(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\\d|3[01])";
const HOUR = "(?:[01]\\d|2[0-3])";
/** As in 20260302, 2026030207 and 260302071500. */
export const DATE_IN_DIGITS = new RegExp(
  `^(?:(?:199|20[0-4])\\d${MONTH_AND_DAY}(?:${HOUR}(?:[0-5]\\d){0,2}(?:\\d{3})?)?|[0-4]\\d${MONTH_AND_DAY}${HOUR}(?:[0-5]\\d){1,2})$`,
);

const PACKED_DATE: Doubt = { cause: 'may be a date in digits: set "timeFormat", such as "%y%m%d%H%M%S", or "epoch"' };
const FAR_AHEAD: Doubt = { cause: 'is over ten years ahead as an epoch: set "timeFormat" to "epoch" if it is one' };
const NO_SEASONS: Doubt = { cause: 'is in summer or winter time: set "timeZone", such as "Europe/Amsterdam"' };

/** Reads the times of one message, in their order. */
export class TimeReader {
  zone: Zone;
  /** Set when the message hints at a zone that the input does not state. Times with no offset are then refused. */
  zoneDoubt: Doubt | undefined;
  /** Each entity's latest time, which tells the two passes through a repeated hour apart. */
  private previous: BoundedCache<{ instant: Instant }> | undefined;

  constructor(
    private readonly input: Input,
    private readonly conventions: Conventions,
    private readonly arrivalMs: number,
  ) {
    this.zone = input.zone;
  }

  /** Undefined for no time, or an unset clock. Only a guessed one can be NOT_A_TIME. `field` is where it came from. */
  read(value: Value, field: string, entityId: string, ground: Ground): Instant | typeof NOT_A_TIME | undefined {
    const outcome = this.interpret(value, entityId, ground);
    if (typeof outcome === "string") return outcome === UNSET ? undefined : outcome;
    const text = typeof value === "string" ? value : stringifyJson(value);
    throw new Refusal(`the time ${quoted(text)} in ${quoted(field)} ${outcome.cause}`);
  }

  /** Undefined for anything but a usable time. */
  readIfValid(value: Value | undefined, entityId: string, ground: Ground = "named"): Instant | undefined {
    const outcome = value === undefined ? UNSET : this.interpret(value, entityId, ground);
    return typeof outcome === "string" && outcome !== UNSET && outcome !== NOT_A_TIME ? outcome : undefined;
  }

  /** Undefined if the instant shows a clock that is not set. */
  ifSet(instant: Instant): Instant | undefined {
    const { notBefore } = this.input.options;
    return instant === UNSET || (notBefore !== undefined && instant < notBefore) ? undefined : instant;
  }

  /** Whether the text has the form of a time, possible or not. */
  looksLikeTime(text: string): boolean {
    return text.length <= LONGEST_TIME && (isDecimal(text) || this.partsOf(text) !== undefined);
  }

  private unreadable(): Doubt {
    const { stated } = this.conventions.dateOrder;
    const order = stated ? ` (read with "dateOrder" ${stated})` : "";
    return {
      cause: `is unreadable or impossible${order}: see "timeFormat" and "fields.time", which is false for none`,
    };
  }

  private interpret(value: Value, entityId: string, ground: Ground): Outcome {
    if (value === null) return UNSET;
    const text = typeof value === "object" || typeof value === "boolean" ? undefined : String(value).trim();
    const outcome =
      text === undefined || text.length > LONGEST_TIME ? undefined : this.outcomeOf(text, entityId, ground);
    if (typeof outcome !== "string") return outcome ?? this.unreadable();
    if (outcome === NOT_A_TIME) return outcome;
    const instant = this.ifSet(outcome);
    if (instant && this.zone.changesClocks) {
      this.previous ??= new BoundedCache(PREVIOUS_TIMES_BYTES, 100);
      (this.previous.get(entityId) ?? this.previous.add(entityId, { instant })).instant = instant;
    }
    return instant ?? UNSET;
  }

  private statedParts(text: string): TimeParts | undefined {
    const format = this.input.timeFormat;
    return format instanceof RegExp ? format.exec(text)?.groups : undefined;
  }

  private partsOf(text: string): TimeParts | undefined {
    return this.statedParts(text) ?? usualTimeParts(text);
  }

  private outcomeOf(text: string, entityId: string, ground: Ground): Outcome | undefined {
    const format = this.input.timeFormat;
    if (format === "spreadsheet" && /^\d{1,7}(?:[.,]\d+)?$/.test(text))
      return this.local(spreadsheetMs(text), "", entityId);
    // With any other stated format, digits that miss it are a damaged date.
    if ((!format || format === "epoch") && isDecimal(text)) {
      return format || ground === "defined" ? instantOfEpoch(text) : this.epochIfPlausible(text, ground);
    }
    const parts = this.partsOf(text);
    if (parts) return this.written(parts, text, entityId);
    if (NO_TIME.test(text)) return UNSET;
    return ground === "guessed" && DURATION.test(text) ? NOT_A_TIME : undefined;
  }

  /** Any number is some epoch. The evidence that it is meant as one is that it falls near the present. */
  private epochIfPlausible(text: string, ground: Ground): Outcome | undefined {
    const instant = instantOfEpoch(text);
    if (instant === undefined || text === "0") return instant;
    const ms = instant === UNSET ? 0 : instantToMs(instant);
    const yearsAhead = (ms - presentMs(this.arrivalMs)) / YEAR_MS;
    const nearYears = isSetClock(this.arrivalMs) ? 1 : NEAR_YEARS_WITHOUT_CLOCK;
    if (ms >= START_OF_2000_MS && yearsAhead < nearYears) return instant;
    if (DATE_IN_DIGITS.test(text)) return PACKED_DATE;
    if (ms >= START_OF_2000_MS && yearsAhead < 10) return instant;
    if (ground === "guessed") return NOT_A_TIME;
    return yearsAhead < 0 ? instant : FAR_AHEAD;
  }

  private written(parts: TimeParts, text: string, entityId: string): Outcome | undefined {
    let order: DateOrder | undefined;
    if (parts.first !== undefined) {
      if (Number(parts.first) > 12 && Number(parts.second) > 12) return undefined;
      const evidence = this.conventions.dateOrder;
      evidence.see(parts, text);
      const verdict = evidence.ask();
      // The message will be read again, once all its dates have been seen.
      if (verdict === undefined) return UNSET;
      if (!evidence.isAnswer(verdict)) return { cause: evidence.explain(verdict) };
      order = verdict;
    }
    const ms = writtenMs(parts, order);
    if (Number.isNaN(ms)) return undefined;
    const finer = parts.fraction?.slice(3) ?? "";
    if (parts.offset || parts.quarters) return instantOf(ms, finer);
    if (parts.season && !this.zone.changesClocks) return NO_SEASONS;
    return this.local(ms, finer, entityId, parts.season ?? (this.zone.changesClocks ? seasonIn(text) : undefined));
  }

  private local(ms: number, finer: string, entityId: string, season?: string): Outcome | undefined {
    if (this.zoneDoubt) return this.zoneDoubt;
    const [earlier, later] = this.zone.instantsOf(ms);
    if (later === undefined) return instantOf(earlier, finer);
    const previous = this.previous?.get(entityId)?.instant;
    const isLater = season ? season.toUpperCase() === "W" : previous !== undefined && earlier <= instantToMs(previous);
    return instantOf(isLater ? later : earlier, finer);
  }
}
