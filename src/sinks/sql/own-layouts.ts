// Where our two layouts put an event.
import * as v from "valibot";
import type { Log } from "../../base/log.ts";
import type { Destination, SubBatch } from "../../contracts/sink.ts";
import { destinationKey, destinationsBy, storeName } from "../names.ts";
import { DATA_MODELS } from "../options.ts";
import { fillColumns } from "./columns-layout.ts";
import type { Store, TableName } from "./dialect.ts";
import type { Layout } from "./layout.ts";
import type { SqlOptions } from "./options.ts";
import { RowBuilder, SHARED_COLUMNS } from "./row-builder.ts";
import { fillRows, ROW_COLUMNS } from "./rows-layout.ts";

export function ownLayout(options: SqlOptions, store: Store, log: Log): Layout {
  const { dialect } = store;
  const { schemaWord, names: rules } = dialect;
  const model = v.parse(v.picklist(DATA_MODELS), options.dataModel);
  const [fixedColumns, fill] = options.layout === "rows" ? [ROW_COLUMNS, fillRows] : [SHARED_COLUMNS, fillColumns];
  const settings = { dialect, fixedColumns, maxColumns: options.maxColumns, log };

  function destinationOf(service: string, name: string): Destination {
    const isDefault = service.toLowerCase() === "default";
    const prefix = schemaWord || isDefault || model === "by-service" ? "" : `${service}_`;
    const table = storeName(prefix + name, rules.table);
    const schema = rules.schema && !isDefault ? storeName(service, rules.schema) : store.schema;
    const names = {
      ...(store.database && { database: store.database }),
      ...(schemaWord && schema && { [schemaWord]: schema }),
      table,
    };
    return { key: destinationKey(model, ...(schema && !isDefault ? [schema, table] : [table])), names };
  }

  function tableOf({ destination: { names } }: SubBatch): TableName {
    return { schema: schemaWord && names[schemaWord], table: String(names.table) };
  }

  return {
    fixedColumns,
    destination: destinationsBy(model, destinationOf),
    tables: (batch) => [tableOf(batch)],
    plan(batch, lookUp) {
      const table = tableOf(batch);
      const builder = new RowBuilder(settings, table, lookUp(table));
      fill(builder, batch.events, dialect);
      return builder.plan();
    },
  };
}
