// Whether the dates of a message, such as 03/04/26, start with the day, the month or the year.
import { Evidence } from "../evidence.ts";
import { quoted } from "../limits.ts";
import { isSetClock, presentMs } from "./epoch.ts";
import { type DateOrder, midnightMs, provenOrder, type TimeParts } from "./written.ts";

const DAY_MS = 86_400_000;
/** How far a device's clock may be ahead of the gateway's. */
const AHEAD_MS = 7 * DAY_MS;

export type DateDoubt = "unproven" | "conflicting" | "mayBeYearFirst";

class Span {
  fromMs = Number.POSITIVE_INFINITY;
  toMs = Number.NEGATIVE_INFINITY;

  add(ms: number): void {
    this.fromMs = Math.min(this.fromMs, ms);
    this.toMs = Math.max(this.toMs, ms);
  }

  get ms(): number {
    return this.toMs - this.fromMs;
  }
}

export class DateEvidence extends Evidence<DateOrder, DateDoubt> {
  /** What a column's heading says, as in "Date (dd/mm/yy)". A date that proves otherwise wins. */
  labelled: DateOrder | undefined;
  private readonly proofs: Partial<Record<DateOrder, string>> = {};
  private readonly dayFirst = new Span();
  /** Gone once a date can't be read that way. */
  private yearFirst: Span | undefined = new Span();

  constructor(
    stated: DateOrder | undefined,
    private readonly arrivalMs: number,
  ) {
    super(stated);
  }

  see(parts: TimeParts, text: string): void {
    if (this.isSettled) return;
    const proven = provenOrder(parts);
    if (proven && !Number.isNaN(midnightMs(parts, proven))) this.proofs[proven] ??= text;
    if (!this.yearFirst) return;
    const ms = midnightMs(parts, "ymd");
    if (Number.isNaN(ms) || (isSetClock(this.arrivalMs) && ms > this.arrivalMs + AHEAD_MS)) this.yearFirst = undefined;
    this.yearFirst?.add(ms);
    this.dayFirst.add(midnightMs(parts, "dmy"));
  }

  /** Ends a sentence about one of the dates. */
  explain(doubt: DateDoubt): string {
    const { dmy = "", mdy = "" } = this.proofs;
    if (doubt === "mayBeYearFirst") return 'can have the year or the day first: set "dateOrder" to "ymd" or "dmy"';
    if (doubt === "conflicting") {
      return `has no sure order, since ${quoted(dmy)} has the day first and ${quoted(mdy)} the month: set "dateOrder"`;
    }
    return `can have the day or the month first: set "dateOrder" to "dmy" or "mdy"${this.yearFirst ? ', or "ymd" for the year' : ""}`;
  }

  isAnswer(verdict: DateOrder | DateDoubt): verdict is DateOrder {
    return verdict === "dmy" || verdict === "mdy" || verdict === "ymd";
  }

  protected verdict(): DateOrder | DateDoubt {
    const { labelled, proofs } = this;
    if (labelled === "ymd" && this.yearFirst) return labelled;
    if (proofs.dmy && proofs.mdy) return "conflicting";
    if (proofs.mdy) return "mdy";
    if (proofs.dmy) return labelled !== "dmy" && this.favoursYearFirst() ? "mayBeYearFirst" : "dmy";
    return labelled && labelled !== "ymd" ? labelled : "unproven";
  }

  /** A logger's dates lie close together, and close to the present. */
  private favoursYearFirst(): boolean {
    const { yearFirst, dayFirst, arrivalMs } = this;
    if (!yearFirst) return false;
    if (Number.isNaN(dayFirst.ms) || (isSetClock(arrivalMs) && dayFirst.toMs > arrivalMs + AHEAD_MS)) return true;
    if (yearFirst.ms !== dayFirst.ms) return yearFirst.ms < dayFirst.ms;
    return Math.abs(presentMs(arrivalMs) - yearFirst.toMs) < Math.abs(presentMs(arrivalMs) - dayFirst.toMs);
  }
}
