// This gateway as a hub: the sites of all its sources.
import { suggestion } from "../base/document/nearest.ts";
import { UsageError } from "../base/errors.ts";
import { sourceDescriptor } from "../config/sources.ts";
import type { Fleet, SiteStatus } from "../contracts/fleet.ts";
import type { GatewayParts } from "./parts.ts";
import { sourceContext } from "./source-context.ts";

/** Sorts after any time. */
const NEVER = "9999";

/** Lower is worse. */
function rankOf({ connected, troubles, alarms, rulesHash, wantedRulesHash }: SiteStatus): number {
  const hasOldRules = wantedRulesHash !== null && rulesHash !== wantedRulesHash;
  return [!connected, alarms.length > 0, troubles.length > 0, hasOldRules, true].indexOf(true);
}

const worstFirst = (a: SiteStatus, b: SiteStatus) =>
  rankOf(a) - rankOf(b) ||
  (a.connected
    ? (b.oldestSeconds ?? 0) - (a.oldestSeconds ?? 0)
    : (a.since ?? NEVER).localeCompare(b.since ?? NEVER)) ||
  a.name.localeCompare(b.name);

export class Fleets {
  constructor(private readonly gateway: GatewayParts) {}

  async list(): Promise<SiteStatus[]> {
    const fleets = await Promise.all(this.names().map((name) => this.open(name)));
    return fleets.flatMap((fleet) => fleet?.list() ?? []).sort(worstFirst);
  }

  /** The fleet of the named source, or else of the only one that takes sites. */
  async of(wanted: string | undefined): Promise<Fleet> {
    const names = this.names();
    const [name] = wanted === undefined ? names : [wanted];
    if (name === undefined || names.length === 0) throw new UsageError('the configuration has no "edges" source');
    if (!names.includes(name)) {
      throw new UsageError(`there is no "edges" source "${name}": ${suggestion(name, names, "sources of that type")}`);
    }
    if (wanted === undefined && names.length > 1) throw new UsageError(`name the source: ${names.join(" or ")}`);
    const fleet = await this.open(name);
    if (!fleet) throw new Error(`source "${name}" is not running`);
    return fleet;
  }

  private names(): string[] {
    const sources = Object.entries(this.gateway.core.config.sources);
    return sources.flatMap(([name, options]) => (sourceDescriptor(options).openFleet ? [name] : []));
  }

  /** A running gateway has only its source's own fleet, since a second one would not see the first's marks rise. */
  private async open(name: string): Promise<Fleet | undefined> {
    const { sources, core, log } = this.gateway;
    if (sources.current.has(name)) return sources.current.get(name)?.fleet;
    const [options, intake] = [core.config.sources[name], core.intakes.get(name)];
    if (!options || !intake) return undefined;
    return await sourceDescriptor(options).openFleet?.(options, await sourceContext(core, name, intake, log));
  }
}
