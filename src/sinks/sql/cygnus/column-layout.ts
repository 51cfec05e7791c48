// `cygnus-column`: a row for each event, in tables that the user makes. The values are literals, as Cygnus sends them,
// so that the server converts them to the user's types in the same way.

import { isStorable } from "../../../base/storable.ts";
import type { Event } from "../../../event/event.ts";
import { stringifyJson } from "../../../event/json.ts";
import type { CygnusSqlOptions } from "../../cygnus/options.ts";
import type { Column, Dialect, Step, TableName } from "../dialect.ts";
import { outcomeError, type TableLookup } from "../layout.ts";
import { insertTuples, tableLabel, target } from "../statements.ts";
import { deletion, type LastDataTable, type Row, upsert } from "./last-data.ts";
import type { Server } from "./names.ts";
import { eventCells, geometry, metadataText, valueCell } from "./values.ts";

/** Orion adds it to say what happened to the entity. It has no column. */
export const ALTERATION = "alterationType";

const ISO_TIME = /^\d{4}-\d\d-\d\dT\d/;

/** An event, or in `by-attribute` one attribute of it. */
export interface Entry {
  event: Event;
  attrs: Event["attrs"];
}

export class ColumnLayout {
  constructor(
    private readonly server: Server,
    private readonly dialect: Dialect,
    private readonly options: CygnusSqlOptions,
  ) {}

  private lastDataName({ schema, table }: TableName): TableName {
    const name = table + this.options.lastData.tableSuffix;
    // Cygnus neither quotes nor measures this name, so PostgreSQL folded and cut it, also when the user made the table.
    return { schema, table: this.server === "postgres" ? name.toLowerCase().slice(0, 63) : name };
  }

  tables(history: TableName): TableName[] {
    const { mode } = this.options.lastData;
    return [...(mode === "insert" ? [] : [this.lastDataName(history)]), ...(mode === "upsert" ? [] : [history])];
  }

  steps(history: TableName, entries: readonly Entry[], lookUp: TableLookup): Step[] {
    const { mode } = this.options.lastData;
    return [
      ...(mode === "insert" ? [] : this.lastDataSteps(this.lastDataName(history), entries, lookUp)),
      ...(mode === "upsert" ? [] : this.historySteps(history, entries, lookUp)),
    ];
  }

  private columnFinder(name: TableName, lookUp: TableLookup): (columnName: string) => Column {
    const table = lookUp(name);
    if (!table) {
      throw outcomeError(
        "failed",
        `there is no table ${tableLabel(name)} for this account, and "cygnus-column" creates none`,
      );
    }
    const { fits, forbidden } = this.dialect.names.column;
    return (columnName) => {
      const column = table.columns.get(columnName.toLowerCase());
      if (column) return column;
      const shown = stringifyJson(columnName.slice(0, 200));
      const couldExist =
        columnName !== "" && isStorable(columnName) && fits(columnName) && columnName.search(forbidden) < 0;
      if (!couldExist) throw outcomeError("rejected", `the store allows no column named ${shown}`);
      throw outcomeError(
        "failed",
        `the table ${tableLabel(name)} has no column ${shown}, and "cygnus-column" adds none`,
      );
    };
  }

  private row({ event, attrs }: Entry, find: (name: string) => Column): Row {
    const { dialect, options } = this;
    const row = new Map<Column, string>();
    function put(column: Column, expression: string): void {
      if (row.has(column))
        throw outcomeError("rejected", `two of the event's names lead to the column "${column.name}"`);
      row.set(column, expression);
    }
    for (const [name, text] of Object.entries(eventCells(event))) put(find(name), dialect.literal(text));
    for (const attribute of attrs) {
      const column = find(attribute.name);
      const cell = valueCell(attribute, options.nativeTypes);
      const isTime = column.type.kind === "time" && typeof cell === "string" && ISO_TIME.test(cell);
      const place = options.postgis ? geometry(attribute, dialect) : undefined;
      put(column, place ?? dialect.literal(isTime ? dialect.timeText(cell) : cell));
      if (options.metadata) put(find(`${attribute.name}_md`), dialect.literal(metadataText(attribute)));
    }
    return row;
  }

  private historySteps(table: TableName, entries: readonly Entry[], lookUp: TableLookup): Step[] {
    const find = this.columnFinder(table, lookUp);
    const rows = entries.map((entry) => this.row(entry, find));
    const columns = [...new Set(rows.flatMap((row) => [...row.keys()]))];
    const tuples = rows.map((row) => columns.map((column) => row.get(column) ?? "NULL").join());
    return insertTuples(target(this.dialect, { table, columns: columns.map(({ name }) => name) }), tuples);
  }

  /** A statement for each event, so that the outcome does not depend on where a batch ends. */
  private lastDataSteps(name: TableName, entries: readonly Entry[], lookUp: TableLookup): Step[] {
    const { mode, uniqueKey, timestampKey, timestampFormat } = this.options.lastData;
    const find = this.columnFinder(name, lookUp);
    const table: LastDataTable = { name, key: uniqueKey.map(find), timestamp: find(timestampKey), timestampFormat };
    return entries.flatMap((entry) => {
      const row = this.row(entry, find);
      const isDeletion = entry.event.attrs.some(({ name, value }) => name === ALTERATION && value === "entityDelete");
      const lacking = (isDeletion ? table.key : [...table.key, table.timestamp]).find((column) => !row.has(column));
      if (!lacking)
        return isDeletion ? deletion(this.dialect, table, row) : upsert(this.server, this.dialect, table, row);
      if (mode === "both") return [];
      throw outcomeError("rejected", `the event has no "${lacking.name}", which ${tableLabel(name)} needs to place it`);
    });
  }
}
