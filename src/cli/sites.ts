import { ago, amount, secondsBetween, size, span } from "../admin/console/wording.ts";
import { systemClock } from "../base/clock.ts";
import type { SiteStatus } from "../contracts/fleet.ts";
import { instantFromMs } from "../event/time.ts";
import { withGateway } from "./admin-client.ts";
import { CONFIG_FLAG, JSON_FLAG, parseCall, report, TEXT_FLAG } from "./command.ts";
import { table } from "./table.ts";

export const help = `Usage: cygnet sites [--config FILE] [--json]
       cygnet sites --forget SITE [--source NAME] [--config FILE] [--json]

Lists a hub's sites, worst first, each as it last reported itself.

  --forget SITE    removes a site that is gone for good, and with it what tells its repeats from new events

Example: cygnet sites --config hub.json`;

const shown = <T>(value: T | null, text: (value: T) => string) => (value === null ? "-" : text(value));

function rulesText({ rulesHash, wantedRulesHash }: SiteStatus): string {
  const isOutdated = wantedRulesHash !== null && wantedRulesHash !== rulesHash;
  return shown(rulesHash, (hash) => hash.slice(0, 8)) + (isOutdated ? " (outdated)" : "");
}

function describe(sites: SiteStatus[], now: string): string[] {
  const rows = sites.map((site) => [
    site.name,
    site.connected
      ? "connected"
      : site.since === null
        ? "never connected"
        : `down for ${span(secondsBetween(site.since, now))}`,
    shown(site.lastSeenAt, (time) => ago(time, now)),
    shown(site.queued, amount),
    shown(site.oldestSeconds, span),
    shown(site.secondsUntilFull, span),
    shown(site.monthBytes, size),
    site.version ?? "-",
    rulesText(site),
  ]);
  const notes = sites.flatMap(({ name, alarms, troubles }) =>
    [...alarms.map((alarm) => `alarm ${alarm}`), ...troubles].map((text) => `${name}: ${text}`),
  );
  const headings = ["SITE", "LINK", "LAST SEEN", ">QUEUED", ">OLDEST", ">FULL IN", ">THIS MONTH", "VERSION", "RULES"];
  return [...table(headings, rows), ...(notes.length > 0 ? ["", ...notes] : [])];
}

export async function run(args: string[]): Promise<number> {
  const { values } = parseCall(args, { ...CONFIG_FLAG, ...JSON_FLAG, forget: TEXT_FLAG, source: TEXT_FLAG });
  const { forget, source, json } = values;
  await withGateway(values.config, async (ask) => {
    if (forget !== undefined) {
      const result = await ask<object>("POST", `/v1/sites/${encodeURIComponent(forget)}/forget`, { source });
      return report(json, result, [`forgot the site "${forget}"`]);
    }
    const all = await ask<{ sites: SiteStatus[] }>("GET", "/v1/sites");
    const sites = all.sites.filter((site) => site.source === (source ?? site.source));
    report(json, { sites }, sites.length > 0 ? describe(sites, instantFromMs(systemClock.wallMs())) : ["no sites"]);
  });
  return 0;
}
