// Decides when the site's status is worth its bytes.
import { isDeepStrictEqual } from "node:util";
import type { SiteReport } from "../../protocols/hub/messages.ts";

/** Figures that drift are brought up to date this often. Everything else goes as soon as it changes. */
const FIGURES_EVERY_MS = 300_000;

// A trouble that comes and goes must not use up a SIM card, so reports are paid from an allowance. It grows with time
// and with the events sent.
const MOST_ALLOWANCE_BYTES = 12_000;
const BYTES_A_SECOND = 1;
const SHARE_OF_EVENTS = 0.02;
/** TLS, TCP/IP and the acknowledgement. */
const OVERHEAD_BYTES = 130;

/** All but the figures, also those in a trouble's text, such as how long ago it was. */
function gistOf({ queued, oldestSeconds, secondsUntilFull, monthBytes, troubles, ...rest }: SiteReport): string {
  return JSON.stringify([rest, troubles.map((text) => text.replace(/\d[\d,.]*/g, ""))]);
}

export class Reporter {
  private last: SiteReport | undefined;
  private figuresAtMs = 0;
  private allowanceBytes = MOST_ALLOWANCE_BYTES;
  private earned = { atMs: 0, batchBytes: 0 };

  /** Events that are younger than `gatheringMs` only wait for their batch, and are no backlog. */
  constructor(private readonly gatheringMs: number) {}

  /** The next report is whole, and due. */
  startAnew(): void {
    this.last = undefined;
    this.earned.batchBytes = 0;
  }

  /** Has `send` tell the changes, if they are due. It gives the bytes that it took. */
  offer(report: SiteReport, nowMs: number, batchBytes: number, send: (changes: Partial<SiteReport>) => number): void {
    const { last, earned } = this;
    const income = (BYTES_A_SECOND * (nowMs - earned.atMs)) / 1000 + SHARE_OF_EVENTS * (batchBytes - earned.batchBytes);
    this.allowanceBytes = Math.min(MOST_ALLOWANCE_BYTES, this.allowanceBytes + income);
    this.earned = { atMs: nowMs, batchBytes };
    const changes = Object.entries(report).filter(
      ([key, value]) => !last || !isDeepStrictEqual(value, last[key as keyof SiteReport]),
    );
    if (last) {
      const isNews = gistOf(report) !== gistOf(last) || this.hasBacklogMoved(last, report);
      const isDue = isNews || nowMs - this.figuresAtMs >= FIGURES_EVERY_MS;
      if (changes.length === 0 || !isDue || this.allowanceBytes <= 0) return;
    }
    const bytes = OVERHEAD_BYTES + send(Object.fromEntries(changes));
    if (last) this.allowanceBytes -= bytes;
    this.last = report;
    this.figuresAtMs = nowMs;
  }

  private hasBacklogMoved(last: SiteReport, report: SiteReport): boolean {
    const isBehind = ({ oldestSeconds }: SiteReport) => 1000 * (oldestSeconds ?? 0) > this.gatheringMs;
    if (report.queued === last.queued) return false;
    return report.queued === 0 || isBehind(last) || isBehind(report);
  }
}
