// What differs between two configurations, and which of it a running gateway can take up.
import { isDeepStrictEqual } from "node:util";
import type { Config } from "../../config/load.ts";
import { isSameAddress } from "../../protocols/listening/options.ts";

/** Not options, or compared in their own way. */
const NOT_COMPARED = ["file", "baseFolder", "warnings", "redact", "rules"];
const BY_NAME = ["sources", "sinks"] as const;

function differingKeys(before: object, after: object): string[] {
  const [old, next] = [new Map(Object.entries(before)), new Map(Object.entries(after))];
  return [...new Set([...old.keys(), ...next.keys()])].filter((key) => !isDeepStrictEqual(old.get(key), next.get(key)));
}

/** Gives `wanted` with the running values of whatever needs a restart, and the keys of those that differ. */
export function withinReach(running: Config, wanted: Config): { config: Config; needsRestart: string[] } {
  const channel = { ...running.channel, whenFull: wanted.channel.whenFull };
  // Credentials that suit the new address could leave the old one open, so none of the new section is used.
  const admin = isSameAddress(running.admin, wanted.admin) ? wanted.admin : running.admin;
  const needsRestart = [
    ...differingKeys(channel, wanted.channel).map((key) => `channel.${key}`),
    ...differingKeys(admin, wanted.admin).map((key) => `admin.${key}`),
  ];
  return { config: { ...wanted, channel, admin }, needsRestart };
}

export function hasSameSinkNames(running: Config, next: Config): boolean {
  return isDeepStrictEqual(new Set(Object.keys(running.sinks)), new Set(Object.keys(next.sinks)));
}

/** Whether the named queries, and the sinks that they ask, are the same. */
export function asksAlike(running: Config, next: Config): boolean {
  const isSinkSame = ({ sink }: { sink: string }) => isDeepStrictEqual(running.sinks[sink], next.sinks[sink]);
  return isDeepStrictEqual(running.queries, next.queries) && Object.values(next.queries).every(isSinkSame);
}

/** Such as `rules`, `log` and `sinks.history`. */
export function changedKeys(running: Config, next: Config): string[] {
  const keys = differingKeys(running, next).filter((key) => !NOT_COMPARED.includes(key));
  return [
    ...(running.rules.fingerprint === next.rules.fingerprint ? [] : ["rules"]),
    ...keys.flatMap((key) => {
      const group = BY_NAME.find((name) => name === key);
      return group ? differingKeys(running[group], next[group]).map((name) => `${group}.${name}`) : [key];
    }),
  ];
}
