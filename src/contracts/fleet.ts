// What the two ends of the link to a hub get from their gateways, and what a hub's source gives back.

import type { SiteReport } from "../protocols/hub/messages.ts";
import type { Commands } from "./commands.ts";

/** The gateway, as a sink that links it to a hub sees it. */
export interface Site {
  readonly commands: Commands;
  /** How the gateway is doing, with the backlog of this sink. */
  report(): Promise<SiteReport>;
  /** Puts the hub's rules file in force, or keeps the old rules. The next report tells which. */
  takeRules(text: string): Promise<void>;
}

/** One site, as its hub last knew it. The figures are null until it has reported them. */
export interface SiteStatus {
  name: string;
  /** The source that it links to. */
  source: string;
  connected: boolean;
  /** When it connected, or when it stopped being connected. */
  since: string | null;
  lastSeenAt: string | null;
  version: string | null;
  queued: number | null;
  oldestSeconds: number | null;
  secondsUntilFull: number | null;
  monthBytes: number | null;
  /** Of the hub's rules file that is in force there, and of the one that the hub has for it. */
  rulesHash: string | null;
  wantedRulesHash: string | null;
  troubles: string[];
  alarms: string[];
}

export interface ImportResult {
  site: string;
  events: number;
  /** Those of the file's events that the hub already had. */
  repeats: number;
  /** For the site, which releases the events that it names. */
  receipt: string;
}

/** The sites of one source. */
export interface Fleet {
  list(): SiteStatus[];
  /** Takes in a file that a site exported. `site` names the site, in place of what the file says. */
  importFile(path: string, site: string | undefined): Promise<ImportResult>;
  /** Removes a site that is gone for good. Gives false if there is none of that name. */
  forget(name: string): Promise<boolean>;
}

/** How a sink's backlog is carried in a file, where there is no link. */
export interface Carrier<Batch> {
  /** Gives the file's size. */
  write(path: string, batches: AsyncIterable<Batch>): Promise<number>;
  /** Gives, for a batch, the highest sequence of its stream that the receipt vouches for. */
  readReceipt(path: string): (batch: Batch) => number;
}
