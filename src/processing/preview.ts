// What `explain` can tell of processing, with no channel and no connection.

import type { Log } from "../base/log.ts";
import type { Config } from "../config/load.ts";
import { DROPPED, type Routed } from "../rules/rules.ts";
import { Enricher } from "./enrich/enricher.ts";
import type { Selection } from "./options.ts";
import { compileSelection } from "./selection.ts";

/** The function joins an event with the `enrich` files, and names the steps that only a running gateway can take. */
export async function createPreview(config: Config, log: Log) {
  const enricher = await Enricher.open(config, { log });
  const step = (label: string, when: Selection) => ({ label, selects: compileSelection(when) });
  const selective = [
    ...Object.entries(config.rollups).map(([name, { when }]) => step(`rollup ${name}`, when)),
    ...Object.entries(config.enrich).flatMap(([name, { query, when }]) => (query ? step(`enrich ${name}`, when) : [])),
  ];
  return ({ reading, to, filters }: Routed) => {
    if (to === DROPPED) return { reading, to, steps: [] };
    const steps = [
      ...(filters?.dedupe ? ["dedupe"] : []),
      ...(filters?.hasDeadband ? ["deadband"] : []),
      ...selective.filter(({ selects }) => selects(reading)).map(({ label }) => label),
    ];
    return { reading: enricher.apply(reading), to, steps };
  };
}
