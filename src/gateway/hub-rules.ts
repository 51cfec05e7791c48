// Takes rules files from a hub: checks each, keeps it for later starts, and puts it in force.
import { mkdir, open, rename, writeFile } from "node:fs/promises";
import { dirname } from "node:path";
import { rulesProblem } from "../config/hub-rules.ts";
import type { Config } from "../config/load.ts";
import { MOST_RULES_BYTES, rulesHashOf, type SiteReport } from "../protocols/hub/messages.ts";
import { HubUrgency } from "./hub-urgency.ts";
import type { GatewayParts } from "./parts.ts";

/** What a site needs of the floor above the gateway. */
export interface Judge {
  /** A line for each example of that file which fails under that configuration. */
  failedExamples(config: Config, file: string, text: string): Promise<string[]>;
}

export interface HubRulesParts extends GatewayParts {
  readonly admin: Judge | undefined;
  readonly reloader: { between(work: () => Promise<void>): Promise<void> };
}

async function keep(path: string, text: string): Promise<void> {
  await mkdir(dirname(path), { recursive: true });
  await writeFile(`${path}.new`, text, { flush: true });
  await rename(`${path}.new`, path);
  await using folder = await open(dirname(path));
  await folder.sync();
}

export class HubRules {
  /** By sink, the latest file if it was refused. */
  private readonly refused = new Map<string, { hash: string; text: string; problem: string }>();

  private readonly urgency: HubUrgency;

  constructor(private readonly gateway: HubRulesParts) {
    this.urgency = new HubUrgency(gateway);
  }

  /** For each entry of `rules` that is from a hub. */
  status() {
    const entries = [...this.gateway.core.config.rules.fromHubs].map(([sink, { text, problem }]) => {
      const refused = this.refused.get(sink);
      const hash = text === undefined ? undefined : rulesHashOf(text);
      return [sink, { hash, refusedHash: refused?.hash, problem: refused?.problem ?? problem }] as const;
    });
    return entries.length > 0 ? Object.fromEntries(entries) : undefined;
  }

  report(sink: string): Pick<SiteReport, "takesRules" | "rulesHash" | "refusedRulesHash" | "rulesProblem"> {
    const { hash = null, refusedHash = null, problem = null } = this.status()?.[sink] ?? {};
    const takesRules = this.gateway.core.config.rules.fromHubs.has(sink);
    return { takesRules, rulesHash: hash, refusedRulesHash: refusedHash, rulesProblem: problem };
  }

  /** Call it for each configuration that comes into force. It may suit a file that the last one did not. */
  configured(): void {
    this.gateway.core.config.rules.mayHurry = (reading, to) => this.urgency.allows(reading, to);
    for (const [sink, { text }] of this.refused) void this.take(sink, text);
  }

  take(sink: string, text: string): Promise<void> {
    return this.gateway.reloader.between(async () => {
      const {
        core: { config },
        admin,
      } = this.gateway;
      const log = this.gateway.log.child(`sink ${sink}`);
      const path = config.rules.fromHubs.get(sink)?.path;
      if (path === undefined || !admin || text.length > MOST_RULES_BYTES) return void this.refused.delete(sink);
      const hash = rulesHashOf(text);
      try {
        const rules = config.rules.tryFile(path, text);
        const failures = await admin.failedExamples({ ...config, rules }, path, text);
        if (failures.length > 0) throw new Error(failures.join("; "));
        await keep(path, text);
        config.rules.reload(path, text);
        this.refused.delete(sink);
        log.info(`took the rules ${hash} from the hub`);
      } catch (error) {
        const problem = config.redact(rulesProblem(path, error));
        this.refused.set(sink, { hash, text, problem });
        log.error(`keeping the last good rules, and not the hub's ${hash}: ${problem}`);
      }
    });
  }
}
