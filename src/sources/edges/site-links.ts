// Keeps one link for each connected site, and acts on what passes over it besides events: status, rules and commands.
import type { Duplex } from "node:stream";
import type { WebSocket } from "ws-portable";
import { systemClock as clock } from "../../base/clock.ts";
import type { SourceContext } from "../../contracts/source.ts";
import type { SiteNote } from "../../protocols/hub/messages.ts";
import { SiteCommands } from "./commands.ts";
import type { SourceFleet } from "./fleet.ts";
import type { Site } from "./site.ts";
import { SiteLink } from "./site-link.ts";

const TICK_MS = 1000;
/** How many connected sites the alarms are shown in one tick. */
const SHOWN_A_TICK = 50;
const REPLACED = "another connection has come in under its name: do two sites share it?";

/** These calls fail only when the gateway stops, and the next start makes up for them. */
const inBackground = (work: Promise<unknown>) => work.catch(() => {});

export class SiteLinks {
  private readonly links = new Map<string, SiteLink>();
  private commands: SiteCommands | undefined;
  private timer: ReturnType<typeof setInterval> | undefined;
  private toShow: Site[] = [];
  private isShowing = false;
  private isStopping = false;

  constructor(
    private readonly fleet: SourceFleet,
    private readonly context: SourceContext,
  ) {}

  start(): void {
    this.commands = new SiteCommands(this.context, (site) => this.links.get(site));
    for (const site of this.fleet.sites.values()) if (site.record.isExpected) inBackground(site.expectBacklog(true));
    for (const site of this.fleet.cutByRestart) this.noteGone(site, true);
    this.timer = setInterval(() => this.tick(), TICK_MS);
  }

  all(): SiteLink[] {
    return [...this.links.values()];
  }

  /** An earlier connection of the site is most likely dead, and gives way. */
  add(site: Site, webSocket: WebSocket, socket: Duplex, keepaliveMs: number): SiteLink {
    const { context, links } = this;
    const earlier = links.get(site.name);
    links.delete(site.name);
    earlier?.end(REPLACED, false, { farewell: REPLACED });
    const settings = {
      context,
      keepaliveMs,
      dictionaryBytes: this.fleet.dictionaryBytes,
      onNote: (note: SiteNote) => this.hear(link, note),
      onEnd: (cause: string, isInOrder: boolean) => {
        if (links.get(site.name) !== link || this.isStopping) return;
        links.delete(site.name);
        context.log.debug(`the site "${site.name}" is no longer connected: ${cause}`);
        this.noteGone(site, !isInOrder || site.record.report?.queued !== 0);
      },
    };
    const link: SiteLink = new SiteLink(webSocket, socket, site, settings, clock);
    links.set(site.name, link);
    // Until its status or a batch says otherwise.
    inBackground(site.expectBacklog(true));
    site.update({ isConnected: true, isExpected: true, sinceMs: clock.wallMs(), lastSeenMs: clock.wallMs() });
    context.log.debug(`the site "${site.name}" has connected`);
    this.commands?.greet(link);
    return link;
  }

  async stop(): Promise<void> {
    this.isStopping = true;
    clearInterval(this.timer);
    this.commands?.detach();
    for (const { site } of this.all()) site.update({});
    await Promise.all(this.all().map((link) => link.finish()));
    for (const link of this.all()) link.end("the hub is stopping");
  }

  private noteGone(site: Site, isExpected: boolean): void {
    site.update({ isConnected: false, sinceMs: site.record.lastSeenMs, isExpected });
    inBackground(site.expectBacklog(isExpected));
    inBackground(this.showToAlarms(site));
  }

  private hear(link: SiteLink, { report, outcomes }: SiteNote): void {
    const { site } = link;
    if (outcomes) this.commands?.hear(link, outcomes);
    if (!report) return;
    site.update({ report: { ...(link.hasReported && site.record.report), ...report } });
    link.hasReported = true;
    this.offerRules(link);
  }

  private offerRules(link: SiteLink): void {
    const { takesRules, rulesHash, refusedRulesHash } = link.site.record.report ?? {};
    const file = link.hasReported && takesRules ? this.fleet.rules.of(link.site.name) : undefined;
    // The last file that it was given, which it either runs or has refused.
    const known = link.sentRulesHash ?? refusedRulesHash ?? rulesHash;
    if (file?.hash === undefined || file.hash === known || !link.hasRoom) return;
    link.sentRulesHash = file.hash;
    link.tell({ rules: file.text });
  }

  /** A connected site is shown again and again, so one that is not falls silent. */
  private showToAlarms({ name }: Site): Promise<void> {
    const { connected, queued, oldestSeconds, troubles } = this.fleet.statusOf(name);
    const values = { connected, queued: queued ?? 0, oldestSeconds: oldestSeconds ?? 0, troubles: troubles.length };
    const attrs = Object.entries(values).map(([name, value]) => ({ name, value }));
    return this.context.intake.observe({
      service: "default",
      servicePath: "/",
      entityType: "Site",
      entityId: name,
      attrs,
    });
  }

  private tick(): void {
    this.fleet.rules.look();
    for (const link of this.links.values()) {
      link.checkLife();
      this.offerRules(link);
      this.commands?.send(link);
    }
    if (this.isShowing) return;
    if (this.toShow.length === 0) this.toShow = this.all().map(({ site }) => site);
    const sites = this.toShow.splice(0, SHOWN_A_TICK).filter(({ record }) => record.isConnected);
    this.isShowing = true;
    inBackground(Promise.all(sites.map((site) => this.showToAlarms(site)))).then(() => (this.isShowing = false));
  }
}
