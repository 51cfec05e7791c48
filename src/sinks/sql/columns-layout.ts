// The `columns` layout: a row for each event, and a typed column for each attribute.
import { ColumnEvent, type Heading, haveSameHeadings, type Layout } from "../../event/column-event.ts";
import type { Attribute, Event } from "../../event/event.ts";
import { stringifyJson } from "../../event/json.ts";
import { storeName } from "../names.ts";
import { cellFor, mayRound, newTypeOf, type Present } from "./cells.ts";
import type { Cell, TableDialect } from "./dialect.ts";
import { type RowBuilder, SHARED_COLUMNS, type Slot } from "./row-builder.ts";

/** The columns that one attribute name may use, by the type of the value, or by "" for the first. */
interface Places {
  readonly stem: string;
  first: Slot | undefined;
  readonly names: Map<string, string>;
}

/** Where one row's values went, for the later events with the same headings. */
interface Pattern {
  readonly headings: readonly Heading[];
  readonly slots: readonly Slot[];
  /** The cell that holds the attributes' types. */
  readonly extra: { readonly index: number; readonly cell: Cell | undefined } | undefined;
}

/** Tells whether each value fits its column exactly. If not, the row is left as it was. */
function putLike({ slots, extra }: Pattern, event: ColumnEvent, { row }: RowBuilder, dialect: TableDialect): boolean {
  const { columns } = event.layout;
  for (let column = 0; column < slots.length; column++) {
    const { type, index } = slots[column] as Slot;
    const value = columns[column]?.[event.row] ?? null;
    if (value === null) continue;
    const cell = cellFor(dialect, type, value);
    if (cell === undefined || mayRound(type, value)) {
      for (const slot of slots) row[slot.index] = undefined;
      return false;
    }
    row[index] = cell;
  }
  if (extra) row[extra.index] = extra.cell;
  return true;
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

  /** Tells whether columns hold all the values exactly. */
  function putAll(attrs: readonly Attribute[]): boolean {
    let areHeld = true;
    for (const attribute of attrs) {
      const isHeld = put(attribute);
      areHeld &&= isHeld;
      if (!isHeld || attribute.type !== undefined || attribute.time || attribute.metadata) {
        builder.keepRest(attribute, { value: isHeld });
      }
    }
    return areHeld;
  }

  const patterns = new Map<Layout, Pattern>();
  let newest: Pattern | undefined;

  /** Each segment has layouts of its own, which are mostly those of the one before. */
  function patternFor(layout: Layout): Pattern | undefined {
    const known = patterns.get(layout);
    if (known || !newest || !haveSameHeadings(newest.headings, layout.headings)) return known;
    patterns.set(layout, newest);
    return newest;
  }

  /** From the row that has just been ended, in which `extra` holds types alone. */
  function learnPattern(layout: Layout): void {
    const { headings } = layout;
    const slots = headings.flatMap(({ name }) => placesByName.get(name)?.first ?? []);
    if (new Set(slots).size < headings.length) return;
    const slot = headings.some(({ type }) => type !== undefined) ? builder.find("extra") : undefined;
    newest = { headings, slots, extra: slot && { index: slot.index, cell: builder.row[slot.index] } };
    patterns.set(layout, newest);
  }

  for (const event of events) {
    builder.startRow(event, event.time);
    const isPlain = event instanceof ColumnEvent && builder.isRowPlain;
    const pattern = isPlain ? patternFor(event.layout) : undefined;
    const areHeld = (isPlain && pattern && putLike(pattern, event, builder, dialect)) || putAll(event.attrs);
    builder.endRow();
    if (isPlain && areHeld && !pattern) learnPattern(event.layout);
  }
}
