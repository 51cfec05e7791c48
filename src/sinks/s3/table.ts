// Events as columns, for CSV and Parquet.

import { isStorable } from "../../base/storable.ts";
import type { Attribute, Event } from "../../event/event.ts";
import { stringifyJson } from "../../event/json.ts";
import { fitsInt64, placeAttributes } from "../flat.ts";
import { newTypeOf } from "../sql/cells.ts";

export type Cell = string | number | bigint | boolean | null;

export interface Column {
  readonly name: string;
  readonly type: "time" | ReturnType<typeof newTypeOf>;
  readonly cells: Cell[];
}

const FIXED = {
  time: "time",
  entity_id: "entityId",
  entity_type: "entityType",
  service: "service",
  service_path: "servicePath",
  gateway: "gateway",
  received_at: "receivedAt",
  event_id: "eventId",
} as const;

const MOST_COLUMNS = 500;
const USABLE_NAME = /^[^\p{Cc}\p{Cs}]{1,200}$/u;
const HAS_SUFFIX = /_(number|text|bool|integer|json)$/;

/** The name alone decides the type, so that any of the objects can be read together. */
function columnName(attributeName: string, type: Column["type"]): string {
  const name = attributeName.toLowerCase();
  if (type !== "number" || HAS_SUFFIX.test(name)) return `${name}_${type}`;
  return Object.hasOwn(FIXED, name) || name === "extra" ? `attr_${name}` : name;
}

/** `timeLength` is how much of an instant's text the format keeps. */
export function tableOf(events: readonly Event[], timeLength: number): Column[] {
  const newColumn = (name: string, type: Column["type"]): Column => ({
    name,
    type,
    cells: new Array(events.length).fill(null),
  });
  const fixed = Object.entries(FIXED).map(([name, field]) => {
    const isTime = field === "time" || field === "receivedAt";
    return { field, isTime, column: newColumn(name, isTime ? "time" : "text") };
  });
  const extra = newColumn("extra", "json");
  const added = new Map<string, Column>();

  function put(row: number, { name: attributeName, value }: Attribute): boolean {
    if (value === null || (typeof value === "string" && !isStorable(value))) return false;
    if (typeof value === "bigint" && !fitsInt64(value)) return false;
    const type = newTypeOf(value);
    const name = columnName(attributeName, type);
    if (!added.has(name) && added.size < MOST_COLUMNS && USABLE_NAME.test(attributeName))
      added.set(name, newColumn(name, type));
    const cells = added.get(name)?.cells;
    if (cells?.[row] !== null) return false;
    cells[row] = typeof value === "object" ? stringifyJson(value) : value;
    return true;
  }

  events.forEach((event, row) => {
    const notes = new Map<string, object>();
    for (const { field, isTime, column } of fixed) {
      const value = event[field];
      const isExact = isTime ? value.length <= timeLength : isStorable(value);
      column.cells[row] = isExact ? value : value.toWellFormed().replaceAll("\0", "\ufffd");
      if (!isExact) notes.set(`cygnet_${column.name}`, { value });
    }
    extra.cells[row] = placeAttributes(event, (attribute) => put(row, attribute), notes) ?? null;
  });
  const sorted = [...added.values()].sort((a, b) => (a.name < b.name ? -1 : 1));
  return [...fixed.map(({ column }) => column), ...sorted, extra];
}
