// The sites of one source: what is remembered of them, and how they are shown.
import { systemClock } from "../../base/clock.ts";
import type { Fleet, ImportResult, SiteStatus } from "../../contracts/fleet.ts";
import type { SourceContext } from "../../contracts/source.ts";
import { instantFromMs } from "../../event/time.ts";
import type { Admitted } from "../../protocols/listening/access.ts";
import { importFile } from "./importing.ts";
import { checkedName, loginOfFile, NameRefused, siteName } from "./naming.ts";
import type { EdgesOptions } from "./options.ts";
import { Site } from "./site.ts";
import { SiteRules } from "./site-rules.ts";

/** A site starts a stream or two each time that it restarts. All sites share the marks, within these bounds for one. */
const MARKS = { inAll: 100_000, least: 32, most: 3000 };
/** Likewise the memory for what a connection remembers from batch to batch. */
const DICTIONARY_BYTES = { inAll: 100_000_000, least: 20_000, most: 8_000_000 };

const instantOrNull = (ms: number | undefined) => (ms === undefined ? null : instantFromMs(ms));

export class SourceFleet implements Fleet {
  readonly sites = new Map<string, Site>();
  readonly rules: SiteRules;
  /** Those that were connected when the source last ran. */
  readonly cutByRestart: readonly Site[];

  /** The source changes `options` in place at a reload. */
  constructor(
    private readonly options: EdgesOptions,
    private readonly context: SourceContext,
  ) {
    this.rules = new SiteRules(options, context.baseFolder);
    const marks: { site: Site; stream: string; turn: number; position: number }[] = [];
    for (const [key, text] of context.state) {
      const [, kind, name = "", stream = ""] = /^(site|mark)\/([^/]+)\/?(.*)$/.exec(key) ?? [];
      const value = kind && JSON.parse(text);
      if (kind === "site") this.add(name).record = value;
      if (kind === "mark") marks.push({ site: this.add(name), stream, turn: value[0], position: value[1] });
    }
    for (const { site, stream, turn, position } of marks.sort((a, b) => a.turn - b.turn)) {
      site.marks.set(stream, position);
      site.nextTurn = turn + 1;
    }
    this.cutByRestart = [...this.sites.values()].filter(({ record }) => record.isConnected);
    for (const { record } of this.cutByRestart)
      Object.assign(record, { isConnected: false, sinceMs: record.lastSeenMs });
  }

  get dictionaryBytes(): number {
    return this.shareOf(DICTIONARY_BYTES);
  }

  /** Throws NameRefused. */
  nameOf(login: Admitted, gatewayId: string): string {
    return siteName(this.options, login, gatewayId, (name) => this.sites.get(name)?.record.isCertified === true);
  }

  /** Throws NameRefused if it is new, and there is no room for it. */
  site(name: string): Site {
    const { maxSites, users = {} } = this.options;
    if (this.sites.has(name) || Object.hasOwn(users, name) || this.sites.size < maxSites) return this.add(name);
    throw new NameRefused(`the hub knows as many sites as "maxSites" (${maxSites}) allows`);
  }

  list(): SiteStatus[] {
    const names = new Set([...this.sites.keys(), ...Object.keys(this.options.users ?? {})]);
    return [...names].map((name) => this.statusOf(name));
  }

  statusOf(name: string): SiteStatus {
    const { isConnected = false, sinceMs, lastSeenMs, report = {} } = this.sites.get(name)?.record ?? {};
    const wanted = report.takesRules ? this.rules.of(name) : undefined;
    const troubles = [
      ...(report.rulesProblem ? [`it refuses the hub's rules: ${report.rulesProblem}`] : []),
      ...(wanted?.problem ? [`the hub has no rules for it: ${wanted.problem}`] : []),
      ...(report.troubles ?? []),
    ];
    return {
      name,
      source: this.context.name,
      connected: isConnected,
      since: instantOrNull(sinceMs),
      lastSeenAt: instantOrNull(lastSeenMs),
      version: report.version ?? null,
      queued: report.queued ?? null,
      oldestSeconds: report.oldestSeconds ?? null,
      secondsUntilFull: report.secondsUntilFull ?? null,
      monthBytes: report.monthBytes ?? null,
      rulesHash: report.rulesHash ?? null,
      wantedRulesHash: wanted?.hash ?? null,
      troubles,
      alarms: report.alarms ?? [],
    };
  }

  importFile(path: string, named: string | undefined): Promise<ImportResult> {
    return importFile(path, this.context.intake, (header) =>
      this.site(
        named === undefined ? this.nameOf(loginOfFile(this.options, header), header.gatewayId) : checkedName(named),
      ),
    );
  }

  async forget(name: string): Promise<boolean> {
    const site = this.sites.get(name);
    if (site?.record.isConnected) throw new Error(`the site "${name}" is connected: take its credentials away first`);
    this.sites.delete(name);
    await site?.forget();
    return site !== undefined;
  }

  private add(name: string): Site {
    const site = this.sites.get(name) ?? new Site(name, this.context.intake, () => this.shareOf(MARKS), systemClock);
    this.sites.set(name, site);
    return site;
  }

  private shareOf({ inAll, least, most }: typeof MARKS): number {
    const sites = Math.max(1, this.sites.size, Object.keys(this.options.users ?? {}).length);
    return Math.max(least, Math.min(most, Math.floor(inAll / sites)));
  }
}
