// An event's location as the column that CARTO maps.
import type { Attribute, Event } from "../../event/event.ts";
import { isValueObject, stringifyJson } from "../../event/json.ts";
import { coordinatesIn } from "../sql/cygnus/values.ts";
import type { Insert, Step, TableDesign } from "../sql/dialect.ts";
import type { Layout } from "../sql/layout.ts";
import { insertTuples, quoted, target } from "../sql/statements.ts";
import type { TableName } from "../sql/table-types.ts";
import { cartoDialect as dialect, GEOMETRY_COLUMN } from "./dialect.ts";

export const pointAt = (x: string, y: string) => `ST_SetSRID(ST_MakePoint(${x}, ${y}), 4326)`;

export const fromGeoJson = (json: string) =>
  `ST_Force2D(ST_SetSRID(ST_GeomFromGeoJSON(${dialect.literal(json)}), 4326))`;

/** Makes a new table one of the account's datasets. */
export function asDataset({ schema, table }: TableName): TableDesign {
  const owner = schema === undefined ? "current_schema()::text" : dialect.literal(schema);
  const name = (schema === undefined ? "" : `${quoted(dialect, schema)}.`) + quoted(dialect, table);
  return {
    clauses: ["cartodb_id bigserial PRIMARY KEY", `${GEOMETRY_COLUMN} geometry(Geometry, 4326)`],
    after: [`SELECT cdb_cartodbfytable(${owner}, ${dialect.literal(name)})`],
  };
}

function geometryOf({ name, type, value }: Attribute): string | undefined {
  if (type === "geo:point") {
    const [latitude, longitude] = coordinatesIn(String(value)) ?? [];
    return latitude && longitude && pointAt(longitude, latitude);
  }
  const isLocation = type === "geo:json" || type === "GeoProperty" || name === "location";
  return isLocation && isValueObject(value) && value.coordinates ? fromGeoJson(stringifyJson(value)) : undefined;
}

function locationOf({ attrs }: Event): string {
  const stated = attrs.map(geometryOf).find(Boolean);
  const numberOf = (names: RegExp) =>
    attrs.find(({ name, value }) => names.test(name) && typeof value === "number")?.value;
  const [latitude, longitude] = [numberOf(/^lat(itude)?$/i), numberOf(/^(lon|lng|longitude)$/i)];
  const isPlace = Math.abs(Number(latitude)) <= 90 && Math.abs(Number(longitude)) <= 180;
  return stated ?? (isPlace ? pointAt(String(longitude), String(latitude)) : "NULL");
}

function located({ table, columns, rows }: Insert, events: readonly Event[]): Step[] {
  const tuples = events.map((event, at) =>
    [...columns.map((_name, index) => dialect.literal(rows[at]?.[index] ?? null)), locationOf(event)].join(),
  );
  return insertTuples(target(dialect, { table, columns: [...columns, GEOMETRY_COLUMN] }), tuples);
}

/** The `columns` layout, whose rows follow the events one to one, with `the_geom` added. */
export function withGeometry(layout: Layout): Layout {
  return {
    ...layout,
    plan(batch, lookUp) {
      const { steps, changes } = layout.plan(batch, lookUp);
      const takesGeometry = (step: Step): step is Insert =>
        typeof step !== "string" && !!lookUp(step.table)?.columns.has(GEOMETRY_COLUMN);
      return {
        steps: steps.flatMap((step) => (takesGeometry(step) ? located(step, batch.events) : step)),
        changes: changes.map((change) => ({
          ...change,
          designs: [...(change.designs ?? []), asDataset(change.table)],
        })),
      };
    },
  };
}
