// The `rows` layout: a row for each attribute.
import type { Attribute, Event } from "../../event/event.ts";
import { cellFor, jsonCell, mayRound, newTypeOf } from "./cells.ts";
import type { NewColumn, TableDialect } from "./dialect.ts";
import { type RowBuilder, SHARED_COLUMNS } from "./row-builder.ts";

export const ROW_COLUMNS: readonly NewColumn[] = [
  ...SHARED_COLUMNS,
  { name: "name", type: "label" },
  { name: "type", type: "label" },
  { name: "value_number", type: "number" },
  { name: "value_text", type: "text" },
  { name: "value_bool", type: "bool" },
  { name: "value_json", type: "json" },
];

export function fillRows(builder: RowBuilder, events: readonly Event[], dialect: TableDialect): void {
  function slotFor(name: string) {
    const type = ROW_COLUMNS.find((column) => column.name === name)?.type;
    return builder.find(name) ?? (type && !builder.frozen && !builder.has(name) ? builder.add(name, type) : undefined);
  }
  const nameSlot = slotFor("name");
  if (!nameSlot) throw builder.lacks("name");
  const typeSlot = builder.find("type");

  /** Tells whether a column now holds the value exactly. */
  function put({ name, value }: Attribute): boolean {
    if (value === null) return true;
    const type = newTypeOf(value);
    // A double would round a large integer, while JSON keeps its digits.
    const column = type === "integer" ? "value_json" : `value_${type}`;
    const slot = slotFor(column);
    if (!slot && !builder.offersExtra) throw builder.lacks(column);
    const cell = slot && (column === "value_json" ? jsonCell(slot.type, value) : cellFor(dialect, slot.type, value));
    if (!slot || cell === undefined) {
      builder.needExtra(name, value);
      return false;
    }
    builder.row[slot.index] = cell;
    return !mayRound(slot.type, value);
  }

  for (const event of events) {
    if (event.attrs.length === 0) {
      builder.startRow(event, event.time);
      builder.endRow();
    }
    for (const attribute of event.attrs) {
      builder.startRow(event, attribute.time ?? event.time);
      builder.putText(nameSlot, attribute.name);
      if (attribute.type !== undefined) builder.putText(typeSlot, attribute.type);
      const isHeld = put(attribute);
      if (!isHeld || attribute.metadata || !typeSlot) {
        builder.keepRest(attribute, { value: isHeld, type: typeSlot !== undefined, time: true });
      }
      builder.endRow();
    }
  }
}
