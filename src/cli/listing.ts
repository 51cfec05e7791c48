// What the commands that list events share.
import type { EventFilter } from "../admin/event-filter.ts";
import { type publicEvent, stringifyJson } from "../event/json.ts";
import { TEXT_FLAG } from "./command.ts";

export const FILTER_FLAGS = {
  entity: TEXT_FLAG,
  type: TEXT_FLAG,
  service: TEXT_FLAG,
  "service-path": TEXT_FLAG,
  attribute: TEXT_FLAG,
};

export const FILTER_HELP = `Filters, of which an event must pass all. In their values * stands for any text:
  --entity ID   --type TYPE   --service NAME   --service-path PATH   --attribute NAME`;

export function filterOf(values: Partial<Record<keyof typeof FILTER_FLAGS, string>>): EventFilter {
  const { entity: entityId, type: entityType, service, "service-path": servicePath, attribute } = values;
  return { entityId, entityType, service, servicePath, attribute };
}

const LONGEST_VALUES = 400;

export function eventLine({ time, eventId, entityType, entityId, attrs }: ReturnType<typeof publicEvent>): string {
  const values = Object.entries(attrs)
    .map(([name, { value }]) => `${name}=${stringifyJson(value)}`)
    .join(" ");
  const shown = values.length > LONGEST_VALUES ? `${values.slice(0, LONGEST_VALUES)}…` : values;
  return `${time}  ${eventId}  ${entityType} ${entityId}  ${shown}`;
}

/** Waits for a slow reader, so that lines don't pile up in memory. False once the reader has gone. */
export function printAll(lines: readonly string[]): Promise<boolean> {
  if (lines.length === 0) return Promise.resolve(true);
  return new Promise((resolve) => process.stdout.write(`${lines.join("\n")}\n`, (error) => resolve(!error)));
}
