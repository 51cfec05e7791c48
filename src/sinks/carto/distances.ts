// Cygnus's table of distances: each row has the stage since the entity's last location, and running figures.
import { quotedTable } from "../sql/statements.ts";
import type { TableName } from "../sql/table-types.ts";
import { cartoDialect as dialect, GEOMETRY_COLUMN } from "./dialect.ts";

const MEASURES = ["distance", "time", "speed"];
/** Cygnus starts its maxima and minima from Java's smallest and largest float. */
const [NO_MAXIMUM, NO_MINIMUM] = ["1.4e-45", "3.4028235e38"];

/** By column, from the `last` row and the `stage` since. Each `sum2` is the square of the sum, as in Cygnus. */
const FIGURES = MEASURES.flatMap((measure) => {
  const [stage, sum] = [`stage.${measure}`, `coalesce(last.sum${measure}, 0) + coalesce(stage.${measure}, 0)`];
  return Object.entries({
    [`stage${measure}`]: `CASE WHEN last.recvtimems IS NULL THEN 0 ELSE ${stage} END`,
    [`sum${measure}`]: sum,
    [`sum2${measure}`]: `(${sum}) ^ 2`,
    [`max${measure}`]: `greatest(last.max${measure}, ${stage}, ${NO_MAXIMUM})`,
    [`min${measure}`]: `least(last.min${measure}, ${stage}, ${NO_MINIMUM})`,
  });
});

export const DISTANCE_COLUMNS = [
  "recvtimems bigint, fiwareservicepath text, entityid text, entitytype text",
  ...FIGURES.map(([column]) => `${column} float`),
  "numsamples bigint",
].join(", ");

/** `row` holds SQL expressions by column. Distances are in metres, and times in milliseconds. */
export function distanceInsert(table: TableName, row: ReadonlyMap<string, string>): string {
  const name = quotedTable(dialect, table);
  const [path, id, type] = ["fiwareservicepath", "entityid", "entitytype"].map((column) => row.get(column));
  const arrivalMs = `round(1000 * extract(epoch FROM timestamptz ${row.get("recvtime")}))::bigint`;
  return [
    `INSERT INTO ${name} (recvtimems, fiwareservicepath, entityid, entitytype, ${GEOMETRY_COLUMN}, ${FIGURES.map(([column]) => column)}, numsamples)`,
    `SELECT here.ms, ${path}, ${id}, ${type}, here.place, ${FIGURES.map(([, value]) => value)}, coalesce(last.numsamples, 0) + 1`,
    `FROM (SELECT ${arrivalMs} AS ms, ${row.get(GEOMETRY_COLUMN)} AS place) AS here`,
    `LEFT JOIN (SELECT * FROM ${name} WHERE entityid = ${id} AND entitytype = ${type} ORDER BY cartodb_id DESC LIMIT 1) AS last ON true,`,
    `LATERAL (SELECT ST_Distance(last.${GEOMETRY_COLUMN}::geography, here.place::geography) AS metres, here.ms - last.recvtimems AS ms) AS step,`,
    "LATERAL (SELECT step.metres AS distance, step.ms AS time, step.metres / nullif(step.ms, 0) AS speed) AS stage",
  ].join(" ");
}
