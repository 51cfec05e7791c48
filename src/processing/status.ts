import type { Enricher } from "./enrich/enricher.ts";
import { type Memory, TABLE_NAMES } from "./memory.ts";

/** The counts are those of synced commits, and go on from run to run. */
export function processingStatus(memory: Memory, rollups: readonly string[], enricher: Enricher) {
  const { counts } = memory.committed();
  const count = (name: string) => counts[name] ?? 0;
  return {
    repeats: count("repeats"),
    duplicates: count("duplicates"),
    deadbanded: count("deadbanded"),
    deadbandedValues: count("deadbandedValues"),
    rollups: Object.fromEntries(
      rollups.map((name) => [
        name,
        {
          results: count(`results:${name}`),
          partial: count(`partial:${name}`),
          late: count(`late:${name}`),
        },
      ]),
    ),
    enrich: Object.fromEntries(
      enricher.joins.map(({ name, lookup }) => [name, { missed: count(`missed:${name}`), problem: lookup.problem }]),
    ),
    memory: Object.fromEntries(
      TABLE_NAMES.map((name) => [name, { ...memory.usage(name), evicted: count(`evicted:${name}`) }]),
    ),
  };
}
