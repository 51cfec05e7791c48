import * as v from "valibot";
import { UsageError } from "../../../base/errors.ts";
import { componentName, described } from "../../../base/options.ts";
import { compileSelection } from "../../selection.ts";
import type { StepDescriptor } from "../../step.ts";
import { Enricher, type EnricherParts } from "./enricher.ts";
import { enrichOptions } from "./options.ts";
import { QueryLookup } from "./query-lookup.ts";

const options = {
  enrich: described("Joins that add attributes, by name.", v.optional(v.record(componentName, enrichOptions), {})),
};

export const enrich: StepDescriptor<typeof options> = {
  tables: { enrich: 1 },
  options,
  takesResults: true,
  check({ enrich }, mistakes) {
    for (const [name, { file, on }] of Object.entries(enrich)) {
      if (file === undefined || !on || Object.keys(on).length > 0) continue;
      mistakes.add(["enrich", name, "on"], 'expected a column and a field, such as { "device": "entityId" }');
    }
  },
  async preview(config, log) {
    const enricher = await Enricher.open(config, { log });
    const asking = Object.entries(config.enrich).filter(([, { query }]) => query);
    const queries = asking.map(([name, { when }]) => ({ name, selects: compileSelection(when, config.gatewayId) }));
    return (event) => {
      for (const { name, selects } of queries) if (selects(event.reading)) event.steps.push(`enrich ${name}`);
      event.reading = enricher.apply(event.reading);
    };
  },
  open(context) {
    let enricher = new Enricher();
    return {
      async prepare(config, queries) {
        const queryLookup: EnricherParts["queryLookup"] = (query, options, log) => {
          if (!queries?.parametersOf(query)) throw new UsageError(`"enrich": there is no query "${query}"`);
          return new QueryLookup(query, options, { ...context, redact: config.redact, queries, log });
        };
        const onMiss = (name: string) => context.memory.count(`missed:${name}`);
        const next = await Enricher.open(config, { ...context, queryLookup, onMiss });
        return () => {
          enricher = next;
        };
      },
      selects: (reading) => enricher.selects(reading),
      pass(event) {
        const reading = event.to.length > 0 ? enricher.apply(event.reading) : event.reading;
        return reading === event.reading ? event : { ...event, reading };
      },
      tick(nowMs) {
        for (const { lookup } of enricher.joins) lookup.refresh(nowMs);
        return false;
      },
      status: (count) => ({
        enrich: Object.fromEntries(
          enricher.joins.map(({ name, lookup }) => [
            name,
            { missed: count(`missed:${name}`), problem: lookup.problem },
          ]),
        ),
      }),
    };
  },
};
