// Cygnus's two SQL layouts.
import * as v from "valibot";
import type { SubBatch } from "../../../contracts/sink.ts";
import type { Attribute, Event } from "../../../event/event.ts";
import { instantToMs } from "../../../event/time.ts";
import { type CygnusSqlOptions, cygnusPostgresOptions } from "../../cygnus/options.ts";
import type { Cell, NewColumn, Store, TableName } from "../dialect.ts";
import type { Layout } from "../layout.ts";
import type { SqlOptions } from "../options.ts";
import { createTable } from "../statements.ts";
import { ALTERATION, ColumnLayout, type Entry } from "./column-layout.ts";
import { type Server, sqlNames } from "./names.ts";
import { defaultType, eventCells, metadataText, storable, valueCell } from "./values.ts";

const ROW_COLUMNS = [
  "recvTimeTs",
  "recvTime",
  "fiwareServicePath",
  "entityId",
  "entityType",
  "attrName",
  "attrType",
  "attrValue",
  "attrMd",
];

function rowsOf({ event, attrs }: Entry, { nativeTypes, metadata }: CygnusSqlOptions): Cell[][] {
  const shared = [String(instantToMs(event.receivedAt)), ...Object.values(eventCells(event))];
  return attrs.map((attribute) => [
    ...shared,
    storable("attrName", attribute.name),
    storable("attrType", attribute.type ?? defaultType(attribute.value)),
    valueCell(attribute, nativeTypes),
    ...(metadata ? [metadataText(attribute)] : []),
  ]);
}

/** Where two attributes were mapped to one name, both rows get it. */
const rowAttributes = ({ attrs }: Event) =>
  attrs.map((attribute) =>
    attribute.wantedName === undefined ? attribute : { ...attribute, name: attribute.wantedName },
  );

const columnAttributes = ({ attrs }: Event) => attrs.filter(({ name }) => name !== ALTERATION);

export function cygnusLayout(server: Server, sinkOptions: SqlOptions, store: Store): Layout {
  const options = sinkOptions.cygnus ?? v.parse(cygnusPostgresOptions, {});
  const isRow = sinkOptions.layout === "cygnus-row";
  const attributesOf: (event: Event) => Attribute[] = isRow ? rowAttributes : columnAttributes;
  const names = sqlNames({ server, store, dataModel: sinkOptions.dataModel, options, attributesOf });
  const { destination, database, tableOfAttribute } = names;

  /** An event without attributes is in none of the tables. */
  function entriesByTable({ destination: { names }, events }: SubBatch): [TableName, Entry[]][] {
    const entries = events.flatMap((event) => {
      const attrs = attributesOf(event);
      if (!tableOfAttribute) return event.attrs.length > 0 ? [{ table: String(names.table), event, attrs }] : [];
      return attrs.map((attribute) => ({ table: tableOfAttribute(event, attribute.name), event, attrs: [attribute] }));
    });
    const schema = names.schema ?? names.database;
    return [...Map.groupBy(entries, ({ table }) => table)].map(([table, list]) => [{ schema, table }, list]);
  }

  const tables = (batch: SubBatch) => entriesByTable(batch).map(([table]) => table);

  if (!isRow) {
    const layout = new ColumnLayout(server, store.dialect, options);
    return {
      destination,
      database,
      tables: (batch) => tables(batch).flatMap((table) => layout.tables(table)),
      plan: (batch, lookUp) => ({
        steps: entriesByTable(batch).flatMap(([table, entries]) => layout.steps(table, entries, lookUp)),
        changes: [],
      }),
    };
  }

  const written = options.metadata ? ROW_COLUMNS : ROW_COLUMNS.slice(0, -1);
  // Cygnus leaves its names unquoted, which PostgreSQL reads as lower case.
  const columns = server === "postgres" ? written.map((name) => name.toLowerCase()) : written;
  const fixedColumns = columns.map((name): NewColumn => ({ name, type: "label" }));
  return {
    destination,
    database,
    tables,
    setUp: (table) => [{ table, statements: createTable(store.dialect, table, fixedColumns), rights: "INSERT" }],
    plan(batch, lookUp) {
      const groups = entriesByTable(batch);
      return {
        steps: groups.map(([table, entries]) => ({
          table,
          columns,
          rows: entries.flatMap((entry) => rowsOf(entry, options)),
        })),
        changes: groups.filter(([table]) => !lookUp(table)).map(([table]) => ({ table, columns: fixedColumns })),
      };
    },
  };
}
