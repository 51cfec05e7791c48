import * as v from "valibot";
import { componentName, described } from "../../../base/options.ts";
import { compileExpression } from "../../../rules/expressions/expression.ts";
import { entityKey } from "../../entities.ts";
import { clockAt, EventPast, type Samples } from "../../past.ts";
import type { StepDescriptor } from "../../step.ts";
import { Alarms } from "./alarms.ts";
import { compileAlarms } from "./definition.ts";
import { alarmOptions } from "./options.ts";

const options = {
  alarms: described("Conditions to watch for, by name.", v.optional(v.record(componentName, alarmOptions), {})),
};

export const alarms: StepDescriptor<typeof options> = {
  tables: { alarms: 0.5, watched: 1 },
  options,
  takesObservations: true,
  routesTo: ({ alarms }) => Object.values(alarms).flatMap(({ to = [] }) => to),
  check({ alarms, sinks }, mistakes) {
    for (const [name, alarm] of Object.entries(alarms)) {
      mistakes.requireKnown(["alarms", name, "to"], alarm.to, Object.keys(sinks), "sink");
      if (!alarm.to && Object.values(sinks).every(({ routedOnly }) => routedOnly)) {
        mistakes.add(["alarms", name], 'every sink is "routedOnly", so none would get this alarm: add "to"');
      }
      for (const key of ["raise", "clear"] as const) {
        mistakes.attempt(["alarms", name, key], alarm[key], (source) => compileExpression(source, "condition"));
      }
    }
  },
  async preview(config) {
    const definitions = compileAlarms(config);
    const known = new Map<string, Samples | undefined>();
    return ({ reading, timeMs, receivedAtMs, steps, alarms, problems }) => {
      for (const { name, selects, raise } of definitions) {
        if (!selects(reading)) continue;
        steps.push(`alarm ${name}`);
        const key = entityKey(name, reading);
        const onUnfit = (_: string, reason: string) => problems.push(`alarm "${name}" can't be judged: ${reason}`);
        const past = new EventPast(reading, timeMs, clockAt(receivedAtMs), known.get(key), onUnfit);
        if (raise && past.evaluate("", raise, reading.attrs) === true) alarms.push(name);
        known.set(key, past.next ?? known.get(key));
      }
    };
  },
  open: (context) => new Alarms(context),
};
