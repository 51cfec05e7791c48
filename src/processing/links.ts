// Which of a hub's sites have sent all that they have. It is not stored: after a start, none has until its link says so.
export class Links {
  /** For each site that has a link, the running time since which it is caught up, or infinity. */
  private readonly caughtUpMs = new Map<string, number>();
  /** Tells the latest word of a site from an earlier one that was overtaken while it waited. */
  private readonly latest = new Map<string, object>();

  /** Marks the site as behind. The function marks it as caught up, unless it has fallen behind again since. */
  fallBehind(site: string): (nowMs: number) => void {
    const word = {};
    this.latest.set(site, word);
    this.caughtUpMs.set(site, Number.POSITIVE_INFINITY);
    return (nowMs) => {
      if (this.latest.get(site) === word) this.caughtUpMs.set(site, nowMs);
    };
  }

  isCaughtUp(site: string): boolean {
    return Number.isFinite(this.caughtUpMs.get(site));
  }

  /** The site, if a link speaks for it. */
  linkOf(site: string | undefined): string | undefined {
    return site !== undefined && this.caughtUpMs.has(site) ? site : undefined;
  }

  /** The earliest running time from which a site's silence may count. While it is behind, that is always now. */
  quietSinceMs(site: string, nowMs: number): number {
    return Math.min(this.caughtUpMs.get(site) ?? nowMs, nowMs);
  }
}
