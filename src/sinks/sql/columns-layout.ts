// The `columns` layout: a row for each event, and a typed column for each attribute.
import type { Attribute, Event } from "../../event/event.ts";
import { stringifyJson } from "../../event/json.ts";
import { storeName } from "../names.ts";
import { cellFor, mayRound, newTypeOf, type Present } from "./cells.ts";
import type { TableDialect } from "./dialect.ts";
import { type RowBuilder, SHARED_COLUMNS, type Slot } from "./row-builder.ts";

/** The columns that one attribute name may use, by the type of the value, or by "" for the first. */
interface Places {
  readonly stem: string;
  first: Slot | undefined;
  readonly names: Map<string, string>;
}

export function fillColumns(builder: RowBuilder, events: readonly Event[], dialect: TableDialect): void {
  const placesByName = new Map<string, Places>();

  function columnName({ stem, names }: Places, suffix: string): string {
    const name = names.get(suffix) ?? storeName(stem + suffix, dialect.names.column);
    names.set(suffix, name);
    return name;
  }

  function placesOf(attributeName: string): Places {
    const name = attributeName.toLowerCase();
    const isTaken = dialect.systemColumns.includes(name) || SHARED_COLUMNS.some((column) => column.name === name);
    const places: Places = { stem: isTaken ? `attr_${name}` : name, first: undefined, names: new Map() };
    places.first = builder.find(columnName(places, ""));
    placesByName.set(attributeName, places);
    return places;
  }

  /** Finds or adds the column for a value that the first column does not take. */
  function otherSlot(places: Places, value: Present): Slot | undefined {
    const type = newTypeOf(value);
    const canAdd = !builder.frozen && cellFor(dialect, dialect.newTypes[type].type, value) !== undefined;
    for (const suffix of ["", `_${type}`]) {
      const name = columnName(places, suffix);
      const slot = canAdd && !builder.has(name) ? builder.add(name, type) : builder.find(name);
      if (suffix === "") places.first = slot;
      if (slot && cellFor(dialect, slot.type, value) !== undefined) return slot;
    }
    return undefined;
  }

  /** Tells whether a column now holds the value exactly. */
  function put({ name, value }: Attribute): boolean {
    const places = placesByName.get(name) ?? placesOf(name);
    const { row } = builder;
    let slot = places.first;
    if (value === null) return slot !== undefined && row[slot.index] === undefined;
    let cell = slot && cellFor(dialect, slot.type, value);
    if (cell === undefined) {
      slot = otherSlot(places, value);
      cell = slot && cellFor(dialect, slot.type, value);
    }
    if (slot && row[slot.index] === undefined && builder.takeRoom(cell)) {
      row[slot.index] = cell;
      return !mayRound(slot.type, value);
    }
    if (builder.offersExtra) return false;
    const couldHaveColumn = !slot && cellFor(dialect, dialect.newTypes[newTypeOf(value)].type, value) !== undefined;
    if (!couldHaveColumn) builder.needExtra(name, value);
    const { first } = places;
    // In a table that is closed to us, a text column is the only place that its maker left for this value.
    if (first?.type.kind !== "text" || row[first.index] !== undefined) {
      throw builder.lacks(columnName(places, first ? `_${newTypeOf(value)}` : ""));
    }
    row[first.index] = stringifyJson(value);
    return true;
  }

  for (const event of events) {
    builder.startRow(event, event.time);
    for (const attribute of event.attrs) {
      const isHeld = put(attribute);
      if (!isHeld || attribute.type !== undefined || attribute.time || attribute.metadata) {
        builder.keepRest(attribute, { value: isHeld });
      }
    }
    builder.endRow();
  }
}
