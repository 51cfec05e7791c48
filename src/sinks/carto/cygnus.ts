// The tables of Cygnus's Carto sink: the raw history and the snapshot, which the user makes, and the distances.
import { isStorable } from "../../base/storable.ts";
import type { Destination, SubBatch } from "../../contracts/sink.ts";
import { type Attribute, type Event, withOriginalNames } from "../../event/event.ts";
import { stringifyJson } from "../../event/json.ts";
import { checkedName, encodeEntity, joinAfterPath, NEW_ENCODINGS } from "../cygnus/encoding.ts";
import { destinationKey, keyParts } from "../names.ts";
import { coordinatesIn, eventCells, metadataText, valueCell } from "../sql/cygnus/values.ts";
import { type Layout, outcomeError, type TableLookup } from "../sql/layout.ts";
import { insertTuples, quoted, quotedTable, tableLabel, target } from "../sql/statements.ts";
import type { TableName } from "../sql/table-types.ts";
import type { Accounts } from "./accounts.ts";
import { cartoDialect as dialect, GEOMETRY_COLUMN } from "./dialect.ts";
import { DISTANCE_COLUMNS, distanceInsert } from "./distances.ts";
import { asDataset, fromGeoJson, pointAt } from "./geometry.ts";
import type { CygnusCartoOptions } from "./options.ts";

const LONGEST_NAME = 63;
const KEY = ["fiwareservicepath", "entityid", "entitytype"];
const encoding = NEW_ENCODINGS.postgres;

/** SQL expressions, by column. */
type Row = Map<string, string>;

function geometryOf(attribute: Attribute, swaps: boolean): string | undefined {
  const { name, type, value, metadata = [] } = attribute;
  const isPoint = type === "geo:point" || metadata.some((item) => item.name === "location" && item.value === "WGS84");
  if (!isPoint && type !== "geo:json") return undefined;
  if (value === null) return "NULL";
  const text = String(valueCell(attribute, false));
  if (!isPoint) return fromGeoJson(text);
  const [first, second] = coordinatesIn(text) ?? [];
  if (!first || !second)
    throw outcomeError("rejected", `the location "${name}" is not two numbers with a comma between`);
  return swaps ? pointAt(second, first) : pointAt(first, second);
}

function rowOf(mapped: Event, swaps: boolean): Row {
  const event = withOriginalNames(mapped);
  const cells = { ...eventCells(event), recvTime: `${event.receivedAt.slice(0, 23)}Z` };
  const row: Row = new Map(Object.entries(cells).map(([name, text]) => [name.toLowerCase(), dialect.literal(text)]));
  function put(name: string, expression: string): void {
    const column = name.toLowerCase();
    const couldExist = column !== "" && isStorable(column) && dialect.names.column.fits(column);
    if (!couldExist || row.has(column))
      throw outcomeError("rejected", `${stringifyJson(name.slice(0, 200))} can't have a column of its own`);
    row.set(column, expression);
  }
  for (const attribute of event.attrs) {
    const geometry = geometryOf(attribute, swaps);
    if (geometry) put(GEOMETRY_COLUMN, geometry);
    else {
      put(attribute.name, dialect.literal(valueCell(attribute, false)));
      put(`${attribute.name}_md`, dialect.literal(metadataText(attribute)));
    }
  }
  return row;
}

function columnsIn(table: TableName, rows: readonly Row[], lookUp: TableLookup): string[] {
  const known = lookUp(table);
  if (!known) throw outcomeError("failed", `there is no table ${tableLabel(table)}, and "cygnus-column" creates none`);
  const columns = [...new Set(rows.flatMap((row) => [...row.keys()]))];
  const lacking = columns.find((name) => !known.columns.has(name));
  if (lacking)
    throw outcomeError(
      "failed",
      `the table ${tableLabel(table)} has no column "${lacking}", and "cygnus-column" adds none`,
    );
  return columns;
}

/** An event that arrived earlier than the row's never replaces it. */
function snapshotSteps(table: TableName, row: Row): string[] {
  const name = quotedTable(dialect, table);
  const isSame = KEY.map((column) => `${column} = ${row.get(column)}`).join(" AND ");
  const isOlder = `(recvtime IS NULL OR recvtime::timestamptz <= ${row.get("recvtime")})`;
  const assignments = [...row].map(([column, expression]) => `${quoted(dialect, column)} = ${expression}`);
  return [
    `UPDATE ${name} SET ${assignments} WHERE ${isSame} AND ${isOlder}`,
    `INSERT INTO ${target(dialect, { table, columns: [...row.keys()] })} SELECT ${[...row.values()]} WHERE NOT EXISTS (SELECT FROM ${name} WHERE ${isSame})`,
  ];
}

export function cygnusCartoLayout(options: CygnusCartoOptions, dataModel: string, accounts: Accounts): Layout {
  const hasAccounts = options.keysFile !== undefined;
  // PostgreSQL cut the names that Cygnus did not measure.
  const suffixed = (name: string, suffix: string) => (name + encoding.separator + suffix).slice(0, LONGEST_NAME);

  function destination(event: Event): Destination {
    const account = checkedName("account", encoding.encode(event.service), LONGEST_NAME);
    const entity = dataModel === "by-entity" ? [encodeEntity(encoding, event)] : [];
    const table = checkedName("table", joinAfterPath(encoding, event.servicePath, ...entity), LONGEST_NAME);
    const names = {
      account,
      ...(options.rawHistoric && { table }),
      ...(options.rawSnapshot && { snapshot: suffixed(encoding.encodePath(event.servicePath), "rawsnapshot") }),
      ...(options.distanceHistoric && { distances: suffixed(table, "distance") }),
    };
    return { key: destinationKey(`cygnus-${dataModel}`, account, table), names };
  }

  function tablesOf({ destination: { names } }: SubBatch): (TableName | undefined)[] {
    const { schema } = accounts.get(names.account);
    return [names.table, names.snapshot, names.distances].map((table) => (table ? { schema, table } : undefined));
  }

  return {
    destination,
    database: (key) => (hasAccounts ? keyParts(key)[0] : undefined),
    tables: (batch) => tablesOf(batch).filter((table) => table !== undefined),
    plan(batch, lookUp) {
      const [history, snapshot, distances] = tablesOf(batch);
      const events = batch.events.filter(({ attrs }) => attrs.length > 0);
      const rows = events.map((event) => rowOf(event, options.swapCoordinates));
      const steps: string[][] = [];
      if (history) {
        const columns = columnsIn(history, rows, lookUp);
        const tuples = rows.map((row) => columns.map((column) => row.get(column) ?? "NULL").join());
        steps.push(insertTuples(target(dialect, { table: history, columns }), tuples));
      }
      if (snapshot) {
        columnsIn(snapshot, rows, lookUp);
        steps.push(rows.flatMap((row) => snapshotSteps(snapshot, row)));
      }
      if (!distances) return { steps: steps.flat(), changes: [] };
      const located = rows.filter((row) => (row.get(GEOMETRY_COLUMN) ?? "NULL") !== "NULL");
      const change = {
        table: distances,
        columns: [],
        designs: [{ clauses: [DISTANCE_COLUMNS] }, asDataset(distances)],
      };
      return {
        steps: [...steps.flat(), ...located.map((row) => distanceInsert(distances, row))],
        changes: lookUp(distances) || located.length === 0 ? [] : [change],
      };
    },
  };
}
