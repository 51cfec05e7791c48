// Cygnus's names for databases, schemas and tables.

import type { Destination } from "../../../contracts/sink.ts";
import type { Attribute, Event } from "../../../event/event.ts";
import { checkedName, encodeEntity, joinAfterPath, NEW_ENCODINGS, OLD_ENCODINGS } from "../../cygnus/encoding.ts";
import type { CygnusSqlOptions } from "../../cygnus/options.ts";
import { destinationKey, keyParts } from "../../names.ts";
import type { Store } from "../dialect.ts";

export type Server = "postgres" | "mysql";

export interface SqlNames {
  destination(event: Event): Destination;
  /** The database that a destination's key names, in the data models that give each service its own. */
  database(key: string): string | undefined;
  /** Only in `by-attribute`. */
  tableOfAttribute: ((event: Event, attributeName: string) => string) | undefined;
}

export interface NamingSettings {
  server: Server;
  store: Store;
  dataModel: string;
  options: CygnusSqlOptions;
  /** The attributes that the layout stores, each under the name that it uses. */
  attributesOf(event: Event): readonly Attribute[];
}

export function sqlNames({ server, store, dataModel, options, attributesOf }: NamingSettings): SqlNames {
  const isPostgres = server === "postgres";
  const model = dataModel.replace(/-database(-schema)?$/, "");
  const hasOwnDatabases = isPostgres && model !== dataModel;
  const encoding = options.encoding ? NEW_ENCODINGS[server] : OLD_ENCODINGS.sql;
  // A slip in Cygnus's PostgreSQL sink, which its PostGIS sink does not share, and which users' table names now show.
  const borrowsAlphabet = options.encoding && !options.postgis && model === "by-entity-type";
  const tableEncoding = borrowsAlphabet ? NEW_ENCODINGS.mysql : encoding;
  const isLowered = isPostgres || options.lowercase;
  const grouping = [
    `cygnus-${dataModel}`,
    options.encoding && "encoded",
    isLowered && "lower",
    options.postgis && "gis",
  ]
    .filter(Boolean)
    .join();

  function finished(what: string, name: string): string {
    checkedName(what, name, isPostgres ? 63 : 64);
    return isLowered ? name.toLowerCase() : name;
  }

  function tableName(event: Event, ...attributeNames: string[]): string {
    const { encode, encodePath } = tableEncoding;
    if (model === "by-service-path") return encodePath(event.servicePath);
    if (model === "by-fixed-entity-type") return encode(event.entityType);
    const subject = model === "by-entity-type" ? encode(event.entityType) : encodeEntity(tableEncoding, event);
    return joinAfterPath(tableEncoding, event.servicePath, subject, ...attributeNames.map(encode));
  }

  const tableOfAttribute = (event: Event, attributeName: string) => finished("table", tableName(event, attributeName));

  /** MySQL's is a database. */
  function schemaOf({ service, servicePath }: Event): string {
    const what = isPostgres ? "schema" : "database";
    const encoded = dataModel.endsWith("-schema") ? encoding.encodePath(servicePath) : encoding.encode(service);
    const name = finished(what, encoded);
    if (store.dialect.names.schema?.reserved?.test(name.toLowerCase())) {
      throw new Error(`cannot name the ${what} "${name}": it is the server's own`);
    }
    return isPostgres && name === "default" ? "default_service" : name;
  }

  function destination(event: Event): Destination {
    const schema = schemaOf(event);
    const own = hasOwnDatabases ? [finished("database", encoding.encode(event.service))] : [];
    // With a table for each attribute, it is the entity's events that keep their order.
    const series = finished("table", tableName(event));
    const tables =
      model === "by-attribute" ? attributesOf(event).map(({ name }) => tableOfAttribute(event, name)) : [series];
    const table = tables.join(", ");
    const database = own[0] ?? store.database;
    return {
      key: destinationKey(grouping, ...own, schema, series),
      names: isPostgres ? { ...(database && { database }), schema, table } : { database: schema, table },
    };
  }

  return {
    destination,
    database(key) {
      const parts = keyParts(key);
      return parts.length === 3 ? parts[0] : undefined;
    },
    tableOfAttribute: model === "by-attribute" ? tableOfAttribute : undefined,
  };
}
