// The sink options that exist only for compatibility with Cygnus. A sink takes them as one `cygnus` object.
import * as v from "valibot";
import { described, flag, text } from "../../base/options.ts";

/** What every Cygnus sink has. Spread them into a store's own `cygnus` object. */
export const cygnusNamingEntries = {
  encoding: flag("Cygnus's `enable_encoding`: writes special characters in names as `x002f` instead of `_`."),
  lowercase: flag("Cygnus's `enable_lowercase`. PostgreSQL's names are always in lower case."),
};

export const cygnusMetadataEntry = {
  metadata: flag("Cygnus's `attr_metadata_store`: writes `attrMd` or the `_md` columns.", true),
};

const lastData = v.strictObject({
  mode: described(
    "Cygnus's `last_data_mode`: `insert` keeps the history, `upsert` the latest row, `both` does both.",
    v.optional(v.picklist(["insert", "upsert", "both"]), "insert"),
  ),
  tableSuffix: described("Added to the history table's name.", v.optional(v.string(), "_last_data")),
  uniqueKey: described(
    "The columns of the table's unique constraint.",
    v.optional(v.pipe(v.array(text), v.nonEmpty("at least one column")), ["entityId"]),
  ),
  timestampKey: described("The column that tells which row is newer.", v.optional(text, "recvTime")),
  timestampFormat: described(
    "The format of a text `timestampKey`, in the store's own notation. Unset, ISO 8601 and `recvTime` are read.",
    v.optional(text),
  ),
});

const sqlEntries = {
  ...cygnusNamingEntries,
  nativeTypes: flag("Cygnus's `attr_native_types`: sends numbers, booleans and null as such, and not as text."),
  ...cygnusMetadataEntry,
  lastData: v.optional(lastData, {}),
};

export const cygnusMysqlOptions = v.strictObject(sqlEntries);

export const cygnusPostgresOptions = v.strictObject({
  ...sqlEntries,
  postgis: flag("Acts as Cygnus's PostGIS sink: `geo:point` and `geo:json` become geometries in `cygnus-column`."),
});

export type CygnusSqlOptions = v.InferOutput<typeof cygnusMysqlOptions> & { postgis?: boolean };

export const CYGNUS_LAYOUTS = ["cygnus-row", "cygnus-column"] as const;

/** A `dataModel` is Cygnus's `data_model` without the `dm-`. */
export const CYGNUS_MYSQL_MODELS = [
  "by-service-path",
  "by-entity",
  "by-entity-type",
  "by-fixed-entity-type",
  "by-attribute",
  "by-entity-database",
  "by-entity-type-database",
  "by-fixed-entity-type-database",
] as const;

export const CYGNUS_POSTGRES_MODELS = [
  ...CYGNUS_MYSQL_MODELS,
  "by-entity-database-schema",
  "by-entity-type-database-schema",
  "by-fixed-entity-type-database-schema",
] as const;

export function isCygnusLayout(layout: string): boolean {
  return layout.startsWith("cygnus-");
}

/** Refuses Cygnus's settings beside one of our own layouts, where they would do nothing. */
export function cygnusNeedsLayout<T extends { layout: string; cygnus?: unknown }>() {
  const isSuited = ({ layout, cygnus }: T) => !cygnus || isCygnusLayout(layout);
  const check = v.check(isSuited, 'a "cygnus-" layout, since "cygnus" is set');
  return v.forward<T, v.CheckIssue<T>, ["layout"]>(check, ["layout"] as never);
}
