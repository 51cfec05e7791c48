import { instantFromMs } from "../../../event/time.ts";
import type { StateTable } from "../../state/table.ts";
import { partsOf, type Watch } from "./watch.ts";

const MOST_LISTED = 1000;

/** Shows only what is synced. `activeAlarms` has the first thousand, and the counts have all. */
export function alarmsStatus(
  names: readonly string[],
  active: StateTable<Watch>,
  problems: ReadonlyMap<string, string>,
  count: (name: string) => number,
) {
  const all = active.committedKeys().map((key) => ({ key, ...partsOf(key) }));
  const byName = Map.groupBy(all, ({ name }) => name);
  const activeAlarms = all.slice(0, MOST_LISTED).map(({ key, name, owner: _, entityType, ...identity }) => {
    const { changedMs = 0, origin } = active.committed(key) as Watch;
    return { alarm: name, ...identity, deviceType: entityType, origin, since: instantFromMs(changedMs) };
  });
  const countsOf = (name: string) => ({
    active: byName.get(name)?.length ?? 0,
    raised: count(`raised:${name}`),
    cleared: count(`cleared:${name}`),
    older: count(`alarm-older:${name}`),
    failed: count(`alarm-failed:${name}`),
    problem: problems.get(name),
  });
  return {
    alarms: Object.fromEntries(names.map((name) => [name, countsOf(name)])),
    activeAlarms: activeAlarms.sort((a, b) => Number(a.since > b.since) - Number(a.since < b.since)),
  };
}

export type AlarmsStatus = ReturnType<typeof alarmsStatus>;
