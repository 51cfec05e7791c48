// Where our two layouts put an event.
import * as v from "valibot";
import type { Log } from "../../base/log.ts";
import { DATA_MODELS } from "../options.ts";
import { fillColumns } from "./columns-layout.ts";
import type { Store, TableName } from "./dialect.ts";
import { Latest } from "./latest.ts";
import type { Layout } from "./layout.ts";
import type { SqlOptions } from "./options.ts";
import { RowBuilder, SHARED_COLUMNS } from "./row-builder.ts";
import { fillRows, ROW_COLUMNS } from "./rows-layout.ts";
import { createTable } from "./statements.ts";
import { tableNames } from "./table-names.ts";

export function ownLayout(options: SqlOptions, store: Store, log: Log): Layout {
  const { dialect } = store;
  const model = v.parse(v.picklist(DATA_MODELS), options.dataModel);
  const [fixedColumns, fill] = options.layout === "rows" ? [ROW_COLUMNS, fillRows] : [SHARED_COLUMNS, fillColumns];
  const settings = { dialect, fixedColumns, maxColumns: options.maxColumns, log };
  const latest = options.latest ? new Latest({ ...settings, fixedColumns: SHARED_COLUMNS }) : undefined;
  const tableRules = latest?.historyNames ?? dialect.names.table;

  const { destination, tableOf } = tableNames(
    model,
    store,
    tableRules,
    (table) => latest && { latest: latest.tableOf({ table }).table },
  );

  const indexOf = (table: TableName) => (options.indexes ? [dialect.entityIndex(table)] : []);
  const designsOf = (table: TableName) => [
    ...(store.partitioning ? [store.partitioning.design(table)] : []),
    ...indexOf(table),
  ];

  return {
    destination,
    readsColumns: fill === fillColumns,
    tables: (batch) => (latest ? [tableOf(batch), latest.tableOf(tableOf(batch))] : [tableOf(batch)]),
    plan(batch, lookUp) {
      const table = tableOf(batch);
      const known = lookUp(table);
      const builder = new RowBuilder(settings, table, known);
      fill(builder, batch.events, dialect);
      const { steps, changes } = builder.plan();
      if (!known) return { steps, changes: changes.map((change) => ({ ...change, designs: designsOf(table) })) };
      return { steps, changes: [...changes, ...(latest?.changes(table, batch.events, lookUp) ?? [])] };
    },
    setUp: (table) => [
      { table, statements: createTable(dialect, table, fixedColumns, indexOf(table)), rights: "INSERT" },
      ...(latest ? [latest.setUp(table)] : []),
    ],
    ...(latest && { merge: (batch, lookUp) => latest.merge(tableOf(batch), batch.events, lookUp) }),
  };
}
