// Which table an event goes to, in our own layouts.
import type { Destination, SubBatch } from "../../contracts/sink.ts";
import { destinationKey, destinationsBy, type NameRules, storeName } from "../names.ts";
import type { DataModel } from "../options.ts";
import type { Store, TableDialect } from "./dialect.ts";
import type { TableName } from "./table-types.ts";

/** `more` adds to the names that `explain` shows. */
export function tableNames(
  model: DataModel,
  store: Pick<Store, "database" | "schema"> & { dialect: TableDialect },
  tableRules: NameRules = store.dialect.names.table,
  more?: (table: string) => Destination["names"] | undefined,
) {
  const { schemaWord, names: rules } = store.dialect;

  function destinationOf(service: string, name: string): Destination {
    const isDefault = service.toLowerCase() === "default";
    const prefix = schemaWord || isDefault || model === "by-service" ? "" : `${service}_`;
    const table = storeName(prefix + name, tableRules);
    const schema = rules.schema && !isDefault ? storeName(service, rules.schema) : store.schema;
    const names = {
      ...(store.database && { database: store.database }),
      ...(schemaWord && schema && { [schemaWord]: schema }),
      table,
      ...more?.(table),
    };
    return { key: destinationKey(model, ...(schema && !isDefault ? [schema, table] : [table])), names };
  }

  return {
    destination: destinationsBy(model, destinationOf),
    tableOf: ({ destination: { names } }: SubBatch): TableName => ({
      schema: schemaWord && names[schemaWord],
      table: String(names.table),
    }),
  };
}
