// What is known of one database's tables, and the changes to them. Other gateways may make the same ones at any time.

import { BoundedCache } from "../../base/cache.ts";
import { systemClock } from "../../base/clock.ts";
import { errorText } from "../../base/errors.ts";
import type { Log } from "../../base/log.ts";
import type { Column, NewColumn, Session, TableDesign, TableDialect, TableName } from "./dialect.ts";
import { type Change, type KnownTable, outcomeError, type TableLookup } from "./layout.ts";
import { addColumns, createSchema, createTable, tableLabel } from "./statements.ts";

/** After this long a table is looked at again, to notice what was altered meanwhile. Looking costs some 2 KB. */
const FRESH_MS = 300_000;
/** Sooner for a table that refused a column, whose owner may have given it, or the right to add it. */
const FROZEN_FRESH_MS = 60_000;

/** The part of a connection that reads and changes definitions. */
export type Definer = Pick<Session, "describe" | "execute">;

const keyOf = ({ schema = "", table }: TableName) => `${schema}\0${table}`;

function tableOf(columns: readonly Column[], isCrowded: boolean): KnownTable {
  const byName = new Map<string, Column>();
  for (const column of columns) {
    const key = column.name.toLowerCase();
    if (key === column.name || !byName.has(key)) byName.set(key, column);
  }
  return { columns: byName, isCrowded };
}

export class Catalog {
  private readonly tables = new BoundedCache<{ table: KnownTable; readAtMs: number }>(40_000_000, 2000);
  private readonly crowded = new BoundedCache<true>(1_000_000, 100);

  constructor(
    private readonly dialect: TableDialect,
    private readonly log: Log,
  ) {}

  /** Reads in one round trip all that is not known. Later changes to the catalog leave the answer as it is. */
  async load(session: Definer, names: readonly TableName[]): Promise<TableLookup> {
    const nowMs = systemClock.monotonicMs();
    const found = new Map<string, KnownTable>();
    const unknown: TableName[] = [];
    for (const name of names) {
      const known = this.tables.get(keyOf(name));
      if (known && nowMs - known.readAtMs < (known.table.frozen ? FROZEN_FRESH_MS : FRESH_MS))
        found.set(keyOf(name), known.table);
      else unknown.push(name);
    }
    const described = unknown.length ? await session.describe(unknown) : [];
    unknown.forEach((name, index) => {
      const columns = described[index];
      if (!columns) return;
      const table = tableOf(columns, this.crowded.get(keyOf(name)) ?? false);
      found.set(keyOf(name), table);
      this.tables.set(keyOf(name), { table, readAtMs: nowMs });
    });
    return (name) => found.get(keyOf(name));
  }

  forget(names: readonly TableName[]): void {
    for (const name of names) this.tables.delete(keyOf(name));
  }

  /** Has later plans keep these tables' rows narrow. Tells whether that is new. */
  markCrowded(names: readonly TableName[]): boolean {
    const unmarked = names.filter((name) => !this.crowded.get(keyOf(name)));
    for (const name of unmarked) this.crowded.set(keyOf(name), true);
    this.forget(unmarked);
    return unmarked.length > 0;
  }

  private async reload(session: Definer, name: TableName): Promise<KnownTable | undefined> {
    this.forget([name]);
    return (await this.load(session, [name]))(name);
  }

  /** Tells whether it was this call that created the table. */
  async create(
    session: Definer,
    name: TableName,
    columns: readonly NewColumn[] | string,
    designs: readonly TableDesign[] = [],
  ): Promise<boolean> {
    const { dialect } = this;
    const create = async () => {
      const error = await this.attempt(session, createTable(dialect, name, columns, designs));
      if (!error || !dialect.rowKey || dialect.fault(error) !== "needs-key") return error;
      return await this.attempt(
        session,
        createTable(dialect, name, columns, [...designs, { clauses: [dialect.rowKey] }]),
      );
    };
    let error = await create();
    if (error && dialect.fault(error) === "missing" && name.schema !== undefined) {
      // Only now, since it needs a right of its own even where the schema exists.
      const schemaError = await this.attempt(session, [createSchema(dialect, name.schema)]);
      error = await create();
      if (error && dialect.fault(error) === "missing") error = schemaError ?? error;
    }
    this.forget([name]);
    if (!error) this.log.debug(`created the table ${tableLabel(name)}`);
    else if (!(await this.reload(session, name))) {
      throw outcomeError("failed", `cannot create the table ${tableLabel(name)}: ${errorText(error)}`);
    }
    return !error;
  }

  /** A table that refuses the columns is frozen, so that the next plan does without them. */
  async extend(session: Definer, { table: name, columns }: Change): Promise<void> {
    const error = await this.attempt(session, addColumns(this.dialect, name, columns));
    const table = await this.reload(session, name);
    const lostRace = columns.some((column) => table?.columns.has(column.name));
    if (!error || !table || lostRace) return;
    const cause = `cannot add a column to ${tableLabel(name)}: ${errorText(error)}`;
    if (this.dialect.fault(error) === "busy") throw Object.assign(outcomeError("failed", cause), { cause: error });
    table.frozen = errorText(error);
    this.log.warnRarely("frozen", `${cause}; new attributes go to "extra"`);
  }

  /** Gives the error with which a reachable store refused. */
  private async attempt(session: Definer, statements: readonly string[]): Promise<unknown> {
    try {
      await session.execute(statements);
      return undefined;
    } catch (error) {
      if (this.dialect.fault(error) === "unavailable") throw error;
      return error;
    }
  }
}
