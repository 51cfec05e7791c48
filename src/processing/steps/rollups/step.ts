import * as v from "valibot";
import { componentName, described } from "../../../base/options.ts";
import { compileSelection } from "../../selection.ts";
import type { StepDescriptor } from "../../step.ts";
import { rollupOptions } from "./options.ts";
import { Rollups } from "./rollups.ts";

const options = {
  rollups: described("Summaries of windows of time, by name.", v.optional(v.record(componentName, rollupOptions), {})),
};

export const rollups: StepDescriptor<typeof options> = {
  // `held` comes first, since what it evicts goes into the windows.
  tables: { held: 3, rollups: 3 },
  options,
  routesTo: ({ rollups }) => Object.values(rollups).flatMap(({ to }) => to),
  check({ rollups, sinks }, mistakes) {
    for (const [name, { to }] of Object.entries(rollups)) {
      mistakes.requireKnown(["rollups", name, "to"], to, Object.keys(sinks), "sink");
    }
  },
  async preview({ rollups, gatewayId }) {
    const all = Object.entries(rollups).map(([name, { when }]) => ({
      name,
      selects: compileSelection(when, gatewayId),
    }));
    return ({ reading, steps }) => {
      for (const { name, selects } of all) if (selects(reading)) steps.push(`rollup ${name}`);
    };
  },
  open: (context) => new Rollups(context),
};
