// `TABLE_latest`: a row in the `columns` layout for each gateway and entity, written in the history's transaction.
// Rows are read, merged here and written back whole, since no SQL that all the stores share could merge `extra`.
import type { Event } from "../../event/event.ts";
import { type NameRules, storeName } from "../names.ts";
import { fillColumns } from "./columns-layout.ts";
import type { Column, Dialect, Insert, TableDesign, TableName } from "./dialect.ts";
import { byEntity, mergeLatest } from "./latest-values.ts";
import { type Change, type KnownTable, type Merge, outcomeError, REVISION_COLUMN, type TableLookup } from "./layout.ts";
import { RowBuilder, type RowBuilderSettings } from "./row-builder.ts";
import { createTable, quoted, quotedTable, tableLabel } from "./statements.ts";

const KEY = "cygnet_key";
export const STATE_COLUMN = "cygnet_state";
const OWN_COLUMNS = [KEY, REVISION_COLUMN, STATE_COLUMN];
const KEYS_A_SELECT = 2000;

export class Latest {
  /** Keeps an entity type such as `pump_latest` out of the latest table of `pump`. */
  readonly historyNames: NameRules;
  private readonly design: TableDesign;
  /** A sub-batch is planned and merged in several steps. */
  private readonly groups = new WeakMap<readonly Event[], Map<string, Event[]>>();

  constructor(private readonly settings: RowBuilderSettings & { dialect: Dialect }) {
    const { names, newTypes } = settings.dialect;
    this.historyNames = { ...names.table, reserved: new RegExp(`${names.table.reserved?.source}|_latest$`) };
    const columns = [
      `${KEY} varchar(32) NOT NULL`,
      `${REVISION_COLUMN} bigint NOT NULL`,
      `${STATE_COLUMN} ${newTypes.text.sql}`,
    ];
    this.design = { clauses: [...columns, `PRIMARY KEY (${KEY})`] };
  }

  tableOf({ schema, table }: TableName): TableName {
    return { schema, table: storeName(`${table}_latest`, this.settings.dialect.names.table) };
  }

  setUp(history: TableName) {
    const { dialect, fixedColumns } = this.settings;
    const table = { ...history, table: `${history.table}_latest` };
    return {
      table,
      statements: createTable(dialect, table, fixedColumns, [this.design]),
      rights: "SELECT, INSERT, UPDATE",
    };
  }

  /** The table as attributes see it: our own columns take no value of theirs. */
  private forAttributes(name: TableName, table: KnownTable): KnownTable {
    if (!OWN_COLUMNS.every((column) => table.columns.has(column))) {
      throw outcomeError(
        "failed",
        `the table ${tableLabel(name)} was not made for "latest": rename it, or turn "latest" off`,
      );
    }
    const own = OWN_COLUMNS.map((name): [string, Column] => [name, { name, type: { kind: "computed" } }]);
    return { ...table, columns: new Map([...table.columns, ...own]) };
  }

  private entitiesOf(events: readonly Event[]): Map<string, Event[]> {
    const groups = this.groups.get(events) ?? byEntity(events);
    this.groups.set(events, groups);
    return groups;
  }

  changes(history: TableName, events: readonly Event[], lookUp: TableLookup): Change[] {
    const name = this.tableOf(history);
    const table = lookUp(name);
    const builder = new RowBuilder(this.settings, name, table && this.forAttributes(name, table));
    const merged = [...this.entitiesOf(events).values()].map((own) => mergeLatest(undefined, own).event);
    fillColumns(builder, merged, this.settings.dialect);
    return builder.plan().changes.map((change) => ({
      ...change,
      columns: change.columns.filter(({ name }) => !OWN_COLUMNS.includes(name)),
      designs: [this.design],
      isCompanion: true,
    }));
  }

  merge(history: TableName, events: readonly Event[], lookUp: TableLookup): Merge {
    const name = this.tableOf(history);
    const keys = [...this.entitiesOf(events).keys()].map((key) => `'${key}'`);
    const from = `SELECT ${OWN_COLUMNS} FROM ${quotedTable(this.settings.dialect, name)}`;
    const selects: string[] = [];
    while (keys.length > 0) selects.push(`${from} WHERE ${KEY} IN (${keys.splice(0, KEYS_A_SELECT)})`);
    const table = this.forAttributes(name, lookUp(name) as KnownTable);
    return { selects, steps: (selected, unseen) => [this.upsert(name, table, selected, unseen)] };
  }

  private upsert(name: TableName, table: KnownTable, selected: readonly unknown[][], events: readonly Event[]): Insert {
    const { dialect } = this.settings;
    const stored = new Map(selected.map(([key, revision, state]) => [key, { revision: Number(revision), state }]));
    const entities = [...this.entitiesOf(events)].map(([key, own]) => {
      const { revision = 0, state } = stored.get(key) ?? {};
      return { key, revision, ...mergeLatest(typeof state === "string" ? state : undefined, own) };
    });
    const builder = new RowBuilder(this.settings, name, { ...table, frozen: table.frozen ?? "the write has begun" });
    // Every column is written, so that a value which has changed its type leaves its old one empty.
    for (const column of table.columns.keys()) builder.find(column);
    fillColumns(
      builder,
      entities.map(({ event }) => event),
      dialect,
    );
    const [{ columns, rows }] = builder.plan().steps;

    const { onConflict, incoming } = dialect.upsert;
    const assignments = [STATE_COLUMN, ...columns]
      .map((column) => quoted(dialect, column))
      .map((column) => `${column} = ${incoming(column)}`);
    const [before, next] = [`${quoted(dialect, name.table)}.${REVISION_COLUMN}`, incoming(REVISION_COLUMN)];
    return {
      table: name,
      columns: [...OWN_COLUMNS, ...columns],
      rows: entities.map(({ key, revision, state }, at) => [key, revision + 1, state, ...(rows[at] ?? [])]),
      onConflict: `${onConflict(KEY)} ${REVISION_COLUMN} = CASE WHEN ${before} + 1 = ${next} THEN ${next} END, ${assignments}`,
    };
  }
}
