// This gateway as a site: what a sink that links it to a hub may ask of it.
import type { Site } from "../contracts/fleet.ts";
import { LONGEST_REPORTED_TEXT, MOST_REPORTED, type SiteReport } from "../protocols/hub/messages.ts";
import type { HubRules } from "./hub-rules.ts";
import type { GatewayParts } from "./parts.ts";
import type { Status } from "./status.ts";

export interface Wording {
  /** As the console gives them, worst first. */
  troublesOf(status: Status): string[];
}

export interface SiteParts extends GatewayParts {
  readonly hubRules: HubRules;
  readonly admin: Wording | undefined;
}

function shortList(lines: readonly string[], count = lines.length): string[] {
  const shown = lines.slice(0, count > MOST_REPORTED ? MOST_REPORTED - 1 : undefined);
  const rest = count > shown.length ? [`and ${count - shown.length} more`] : [];
  return [...shown.map((line) => line.slice(0, LONGEST_REPORTED_TEXT)), ...rest];
}

function reportOf(gateway: SiteParts, sink: string, status: Status): SiteReport {
  const own = status.sinks[sink];
  // The hub hears of the link's outage only once it is over, and words the trouble with its rules itself.
  const sinks = own?.state === "waiting" ? { ...status.sinks, [sink]: { ...own, state: "ok" as const } } : status.sinks;
  const raised = Object.values(status.processing.alarms).reduce((sum, { active }) => sum + active, 0);
  return {
    version: status.version,
    queued: own ? own.queued + own.parked : 0,
    oldestSeconds: own?.oldestSeconds ?? null,
    secondsUntilFull: status.channel.secondsUntilFull ?? null,
    monthBytes: own?.link?.monthBytes ?? null,
    troubles: shortList(gateway.admin?.troublesOf({ ...status, sinks, hubRules: undefined }) ?? []),
    alarms: shortList(
      status.alarms.map(({ alarm, deviceType, entityId }) => `${alarm}: ${deviceType} ${entityId}`),
      raised,
    ),
    ...gateway.hubRules.report(sink),
  };
}

export function siteOf(gateway: SiteParts, sink: string, status: () => Promise<Status>): Site {
  return {
    commands: gateway.core.commands,
    report: async () => reportOf(gateway, sink, await status()),
    takeRules: (text) => gateway.hubRules.take(sink, text),
  };
}
