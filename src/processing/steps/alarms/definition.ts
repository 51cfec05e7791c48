// One alarm of the configuration, compiled.
import { compileExpression, type Expression } from "../../../rules/expressions/expression.ts";
import { compileSelection, type Selected } from "../../selection.ts";
import type { CommonConfig } from "../../step.ts";
import type { AlarmOptions } from "./options.ts";

export const ALARM_TYPE = "Alarm";

export type AlarmsConfig = CommonConfig & { alarms: Readonly<Record<string, AlarmOptions>> };

export interface AlarmDefinition {
  name: string;
  selects(reading: Selected): boolean;
  /** Unset for an alarm of silence. */
  raise: Expression | undefined;
  clear: Expression | undefined;
  /** How long the condition, or the silence, must last. */
  waitMs: number;
  to: readonly string[];
}

const conditionOf = (source: string | undefined) => (source ? compileExpression(source, "condition") : undefined);

export function compileAlarms({ alarms, sinks, gatewayId }: AlarmsConfig): AlarmDefinition[] {
  const byDefault = Object.keys(sinks).filter((name) => !sinks[name]?.routedOnly);
  return Object.entries(alarms).map(([name, options]) => {
    const selects = compileSelection(options.when, gatewayId);
    // A hub also gets its sites' alarms, which are silent whenever all is well.
    const watchesAlarms = options.when.entityType !== undefined;
    return {
      name,
      selects: (reading) => (watchesAlarms || reading.entityType !== ALARM_TYPE) && selects(reading),
      raise: conditionOf(options.raise),
      clear: conditionOf(options.clear),
      waitMs: options.silentFor ?? options.for ?? 0,
      to: options.to ? [...new Set(options.to)] : byDefault,
    };
  });
}
