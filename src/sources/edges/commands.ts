// Passes commands on to the sites that they are for, and brings their outcomes back.
import type { Command } from "../../contracts/commands.ts";
import type { SourceContext } from "../../contracts/source.ts";
import type { SiteNote } from "../../protocols/hub/messages.ts";
import type { SiteLink } from "./site-link.ts";

/** Of the commands that one site has been sent, and has given no outcome for. More wait at the hub. */
const MOST_AWAITED = 1000;

/** What one connection has settled about commands. */
interface Exchange {
  /** The site has these, or is being sent them. */
  sent: Set<string>;
  /** Sent on an earlier connection. Until the site says which of them it has, none goes, which keeps their order. */
  asked: Set<string>;
}

export class SiteCommands {
  readonly detach: () => void;
  /** By site and id, oldest first. */
  private readonly waiting = new Map<string, Map<string, Command>>();
  private readonly exchanges = new WeakMap<SiteLink, Exchange>();

  constructor(
    private readonly context: SourceContext,
    linkOf: (site: string) => SiteLink | undefined,
  ) {
    this.detach = context.commands.attach(context.name, {
      offer: (command) => {
        const { site = "", id } = command;
        this.waiting.set(site, (this.waiting.get(site) ?? new Map()).set(id, command));
        const link = linkOf(site);
        if (link) this.send(link);
      },
      withdraw: ({ site = "", id }) => {
        const own = this.waiting.get(site);
        if (own?.delete(id) && own.size === 0) this.waiting.delete(site);
      },
    });
  }

  /** Also asks about commands that have expired here, since the site may have delivered them in time. */
  greet(link: SiteLink): void {
    const { awaited = [] } = link.site.record;
    this.exchanges.set(link, { sent: new Set(), asked: new Set(awaited) });
    if (awaited.length > 0) link.tell({ askOutcomes: awaited });
    this.send(link);
  }

  send(link: SiteLink): void {
    const { site } = link;
    const exchange = this.exchanges.get(link);
    if (!exchange || exchange.asked.size > 0) return;
    for (const command of this.waiting.get(site.name)?.values() ?? []) {
      const { id, topic, payload } = command;
      const [remainingMs, awaited = []] = [command.remainingMs(), site.record.awaited];
      if (remainingMs === undefined || !link.hasRoom || awaited.length >= MOST_AWAITED) return;
      if (exchange.sent.has(id) || remainingMs <= 0) continue;
      exchange.sent.add(id);
      site.update({ awaited: [...awaited, id] });
      const expiresAtMs = Math.floor(link.ageMs + remainingMs);
      link.tell({ command: { id, topic, base64: Buffer.from(payload).toString("base64"), expiresAtMs } });
    }
  }

  hear(link: SiteLink, outcomes: NonNullable<SiteNote["outcomes"]>): void {
    const { site } = link;
    const exchange = this.exchanges.get(link);
    const awaited = new Set(site.record.awaited);
    for (const { id, state, reason } of outcomes) {
      // A site speaks only for the commands that it was sent.
      if (!awaited.has(id)) continue;
      exchange?.asked.delete(id);
      exchange?.sent[state === "queued" ? "add" : "delete"](id);
      if (state !== "queued") awaited.delete(id);
      // An id that the hub has forgotten may since have been given to another site's command.
      if (state === "queued" || state === "unknown" || this.context.commands.get(id)?.site !== site.name) continue;
      this.context.commands.settle(id, this.context.name, state, reason);
    }
    if (awaited.size !== site.record.awaited?.length) site.update({ awaited: [...awaited] });
    this.send(link);
  }
}
