// The table of marks that makes delivery exactly-once.
import { errorText } from "../../base/errors.ts";
import type { Catalog } from "./catalog.ts";
import type { Session, Store, TableName } from "./dialect.ts";
import { type Layout, OutcomeError } from "./layout.ts";
import { createTable, quotedTable, tableLabel } from "./statements.ts";

const CHECK_STREAM = { epoch: "check", sink: "check", destination: "check" };

/** The store answers, but no write can go on, whatever its table. */
export class ProgressError extends Error {}

export function progressTableName(option: string | false, store: Store): TableName | undefined {
  if (option === false) return undefined;
  const [table = option, schema = store.schema] = option.split(".").reverse();
  return { schema, table };
}

export class Progress {
  constructor(
    private readonly store: Store,
    private readonly table: TableName,
  ) {}

  /** Runs `read`, and creates the table first if it turns out to be missing. */
  async reading<T>(session: Session, catalog: Catalog, read: () => Promise<T>): Promise<T> {
    const { dialect } = this.store;
    try {
      return await read().catch(async (error) => {
        if (dialect.fault(error) !== "missing") throw error;
        await session.rollback();
        await catalog.create(session, this.table, dialect.progressColumns);
        return await read();
      });
    } catch (error) {
      const fault = error instanceof OutcomeError ? "failed" : dialect.fault(error);
      if (fault === "unavailable") throw error;
      const advice =
        fault === "busy"
          ? "an earlier write has not ended yet"
          : '"cygnet check --connect" prints the SQL to set it up, and "progressTable": false does without';
      throw new ProgressError(`cannot use ${tableLabel(this.table)}: ${errorText(error)}; ${advice}`);
    }
  }

  async prune(session: Session, epochs: readonly string[], maxAgeMs: number): Promise<void> {
    const { dialect } = this.store;
    const isOld = `updated_at < ${dialect.secondsAgo(Math.ceil(maxAgeMs / 1000))}`;
    const isDrained = `epoch IN (${epochs.map(dialect.literal).join(", ")})`;
    try {
      await session.execute([`DELETE FROM ${quotedTable(dialect, this.table)} WHERE ${isDrained} AND ${isOld}`]);
    } catch (error) {
      if (dialect.fault(error) !== "missing") throw error;
    }
  }

  /** Changes nothing. Gives the SQL that an account without CREATE needs, unless the table is ready. */
  async check(session: Session, layout: Layout): Promise<string[]> {
    const { dialect, grantee, schema } = this.store;
    const grant = (rights: string, table: TableName) =>
      grantee ? [`  GRANT ${rights} ON ${quotedTable(dialect, table)} TO ${grantee};`] : [];
    const grantMarks = grant("SELECT, INSERT, UPDATE, DELETE", this.table);
    const [columns] = await session.describe([this.table]);
    if (columns) {
      await session.begin([CHECK_STREAM]).catch((error) => {
        throw new ProgressError(
          [`cannot use ${tableLabel(this.table)}: ${errorText(error)}`, ...grantMarks].join("\n"),
        );
      });
      await session.rollback();
      return [];
    }
    const example = { schema, table: "TABLE_NAME" };
    const dataTables = layout.setUp?.(example);
    const dataTable = dataTables && [
      'and for each table that "cygnet explain" names, with a column for each attribute where the layout has them:',
      ...dataTables.flatMap(({ table, statements, rights }) => [
        ...statements.map((sql) => `  ${sql};`),
        ...grant(rights, table),
      ]),
    ];
    return [
      `the first write creates ${tableLabel(this.table)}. If the account may not create tables, have this run:`,
      `  ${createTable(dialect, this.table, dialect.progressColumns)};`,
      ...grantMarks,
      ...(dataTable ?? []),
    ];
  }
}
